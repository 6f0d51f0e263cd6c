package idptest

import (
	"maps"
	"slices"
	"strconv"

	"github.com/go-json-experiment/json/jsontext"
)

// A User is a person in the provider's directory.
type User struct {
	Subject         string // sub; for Entra oid, and sub is derived from it
	Email           string
	EmailUnverified bool
	Name            string
	EmployeeNumber  string
	Groups          []string
	AppRoles        []string
	AMR             []string // default: pwd
	ACR             string
	Guest           bool // Entra: the account's home is another tenant

	// Claims are added to the user's ID tokens last, so they can replace any other.
	Claims map[string]jsontext.Value
}

type status int

const (
	active status = iota
	disabled
	deleted
	unassigned
)

type account struct {
	User
	status status
	epoch  int // sign-ins from an earlier epoch are revoked
}

// PutUser adds a user, or replaces the one with the same subject. A user who
// was disabled, deleted or unassigned is active again.
func (p *IdP) PutUser(u User) {
	u.Groups, u.AppRoles, u.AMR = slices.Clone(u.Groups), slices.Clone(u.AppRoles), slices.Clone(u.AMR)
	u.Claims = maps.Clone(u.Claims)
	p.mu.Lock()
	defer p.mu.Unlock()
	if a := p.account(u.Subject); a != nil {
		a.User, a.status = u, active
		return
	}
	p.accounts = append(p.accounts, &account{User: u})
}

// SignInAs makes the authorization endpoint sign this user in with no page,
// unless login_hint is another user's email. An empty subject brings the page back.
func (p *IdP) SignInAs(subject string) {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.signInAs = subject
}

// DisableUser suspends an account, and revokes its tokens.
func (p *IdP) DisableUser(subject string) {
	p.editAccount(subject, func(a *account) { a.status = disabled; a.epoch++ })
}

// DeleteUser removes an account, and revokes its tokens.
func (p *IdP) DeleteUser(subject string) {
	p.editAccount(subject, func(a *account) { a.status = deleted; a.epoch++ })
}

// UnassignUser takes the application away from a user. It stops refreshes at
// Entra only, since Okta does not promise that it does.
func (p *IdP) UnassignUser(subject string) {
	p.editAccount(subject, func(a *account) { a.status = unassigned })
}

// RevokeRefreshTokens ends a user's sign-ins. They may sign in again.
func (p *IdP) RevokeRefreshTokens(subject string) {
	p.editAccount(subject, func(a *account) { a.epoch++ })
}

// editAccount panics for an unknown subject, or a test with a misspelt one
// would pass for the wrong reason.
func (p *IdP) editAccount(subject string, edit func(*account)) {
	p.mu.Lock()
	defer p.mu.Unlock()
	a := p.account(subject)
	if a == nil {
		panic("idptest: no user " + strconv.Quote(subject))
	}
	edit(a)
}

func (p *IdP) account(subject string) *account {
	for _, a := range p.accounts {
		if a.Subject == subject {
			return a
		}
	}
	return nil
}
