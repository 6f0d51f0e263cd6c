package idp

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/go-json-experiment/json/jsontext"
	"golang.org/x/oauth2"
)

const maxSubjectSize = 255 // OpenID Connect Core, section 2

// An Identity is what the provider says about a person.
type Identity struct {
	// Subject never changes and is never reused: sub, or oid for Entra.
	Subject string

	Email          string
	EmailVerified  bool
	Name           string
	EmployeeNumber string

	// Groups and AppRoles are sorted. If GroupsKnown is false, an empty Groups
	// does not mean "no groups", and GroupsProblem tells an admin why.
	Groups        []string
	AppRoles      []string
	GroupsKnown   bool
	GroupsProblem string

	// When and how the person authenticated; zero if the provider does not say.
	AuthTime time.Time
	ACR      string
	AMR      []string

	// RefreshToken is the one for the next Recheck, or empty if there is none.
	RefreshToken string `json:"-"`

	// Claims is a JSON object of the claims received. It holds no token.
	Claims jsontext.Value `json:",omitzero"`
}

// subjectClaim is oid for Entra, whose sub differs for each application and
// cannot be looked up in the directory.
func (p *Provider) subjectClaim() string {
	if p.cfg.Type == typeEntra {
		return "oid"
	}
	return "sub"
}

func (p *Provider) subject(c claims) string { return c.text(p.subjectClaim()) }

func (p *Provider) employeeNumberClaim() string {
	return cmp.Or(p.cfg.EmployeeNumberClaim, "employee_number")
}

// identify builds an identity from a verified ID token, and fetches what the
// token leaves out.
func (p *Provider) identify(ctx context.Context, m *metadata, c claims, token *oauth2.Token) (*Identity, error) {
	if p.cfg.Type == typeEntra { // its userinfo has nothing that the ID token lacks
		id, err := p.newIdentity(c, token)
		if err == nil && hasOverage(c) {
			id.setGroups(p.graph.groups(ctx, id.Subject))
		}
		return id, err
	}

	var userinfoErr error
	thin := !c.has(p.groupsClaim()) || !c.has("email") || p.cfg.EmployeeNumberClaim != "" && !c.has(p.cfg.EmployeeNumberClaim)
	if thin && m.UserinfoURL != "" {
		var userinfo claims
		userinfo, userinfoErr = p.fetchUserinfo(ctx, m, p.subject(c), token)
		if errors.Is(userinfoErr, ErrRefused) {
			return nil, userinfoErr
		}
		c.fill(userinfo)
	}
	id, err := p.newIdentity(c, token)
	if err == nil && userinfoErr != nil && !c.has(p.groupsClaim()) {
		id.setGroups(nil, userinfoErr)
	}
	return id, err
}

// identifyByUserinfo is for a refresh that brought no ID token.
func (p *Provider) identifyByUserinfo(ctx context.Context, m *metadata, subject string, token *oauth2.Token) (*Identity, error) {
	userinfo, err := p.fetchUserinfo(ctx, m, subject, token)
	if errors.Is(err, ErrRefused) {
		return nil, err
	}
	if err != nil {
		return unconfirmed(subject, token, err), nil
	}
	c := claims{}
	c.fill(userinfo)
	return p.newIdentity(c, token)
}

func (p *Provider) fetchUserinfo(ctx context.Context, m *metadata, subject string, token *oauth2.Token) (claims, error) {
	c, _, err := getJSON[claims](ctx, p.userinfo, m.UserinfoURL, token.AccessToken)
	switch {
	case err != nil:
		return nil, err
	case !c.has("sub"):
		return nil, fmt.Errorf("%w: %s: the answer has no sub", ErrUnavailable, p.userinfo.name)
	case c.text("sub") != subject:
		return nil, fmt.Errorf("%w: userinfo is about %q, not %q", ErrRefused, clip(c.text("sub")), subject)
	}
	return c, nil
}

// hasOverage reports whether Entra dropped the groups for being too many. The
// address in _claim_sources is ignored: it can name a retired API.
func hasOverage(c claims) bool {
	return c.isElsewhere("groups") || c.isTrue("hasgroups")
}

func (p *Provider) newIdentity(c claims, token *oauth2.Token) (*Identity, error) {
	shown, err := c.shown()
	if err != nil {
		return nil, fmt.Errorf("%w: the claims: %w", ErrRefused, err)
	}
	id := &Identity{
		Subject:        p.subject(c),
		Email:          c.text("email"),
		EmailVerified:  c.has("email") && c.isTrue("email_verified"),
		Name:           c.text("name"),
		EmployeeNumber: c.text(p.employeeNumberClaim()),
		AuthTime:       c.time("auth_time"),
		ACR:            c.text("acr"),
		RefreshToken:   token.RefreshToken,
		Claims:         shown,
	}
	id.AMR, _ = c.list("amr")
	roles, _ := c.list("roles")
	id.AppRoles = sortedSet(roles)
	if p.cfg.Type == typeEntra {
		id.EmailVerified = c.has("email") && c.isTrue("xms_edov")
		// An account without a mailbox has no email, but admins know it by its
		// sign-in name, which has the same form.
		if name := c.text("preferred_username"); id.Email == "" && strings.Contains(name, "@") {
			id.Email = name
		}
	}
	id.setGroups(p.claimedGroups(c))
	return id, nil
}

func (p *Provider) claimedGroups(c claims) ([]string, error) {
	name := p.groupsClaim()
	if !c.has(name) && c.isElsewhere(name) {
		return nil, fmt.Errorf("the provider keeps the %s claim at another source; have it send the groups themselves", name)
	}
	groups, ok := c.list(name)
	if !ok {
		return nil, fmt.Errorf("the %s claim is not a list of strings; change it at the provider, or set groups_claim", name)
	}
	return groups, nil
}

func (id *Identity) setGroups(groups []string, err error) {
	id.Groups, id.GroupsKnown, id.GroupsProblem = sortedSet(groups), err == nil, ""
	if err != nil {
		id.GroupsProblem = err.Error()
	}
}

func sortedSet(names []string) []string {
	names = slices.Compact(slices.Sorted(slices.Values(names)))
	if len(names) > 0 && names[0] == "" {
		return names[1:]
	}
	return names
}
