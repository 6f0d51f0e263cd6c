// Package grant decides what a caller gets, and issues it. Every grant type
// ends in [Service.Issue].
package grant

import (
	"cmp"
	"crypto/rand"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/emas/emas/internal/audit"
	"github.com/emas/emas/internal/directory"
	"github.com/emas/emas/internal/policy"
	"github.com/emas/emas/internal/refusal"
	"github.com/emas/emas/internal/registry"
	"github.com/emas/emas/internal/store"
	"github.com/emas/emas/internal/token"
	configv1 "github.com/emas/emas/proto/emas/config/v1"
	policyv1 "github.com/emas/emas/proto/emas/policy/v1"
)

// A Service decides and issues. It is safe for concurrent use.
type Service struct {
	Issuer    string
	Store     *store.Store
	Directory *directory.Directory
	Audit     *audit.Log
	Lifetimes *configv1.Lifetimes
}

// A Request asks for access to one server through one client.
type Request struct {
	State  *registry.State
	Client *policy.Client
	Server *policy.Server
	Scopes []string // as requested, less those of OpenID Connect

	// Person is nil when the client acts for itself.
	Person         *directory.Person
	Authentication directory.Authentication
	// Grant, if set, is the most that may be given.
	Grant *Grant
}

// A Decision is what a request may have.
type Decision struct {
	Roles  []string
	Scopes []string // sorted
	// Unmet scopes are permitted, but need a fresher or stronger sign-in.
	Unmet []*policyv1.Scope
	// Until is when the first scope's max_age runs out, if any has one.
	Until time.Time
}

// Decide applies the person's standing and the policy. A decision may have no
// scopes only if it has unmet ones.
func (s *Service) Decide(tx *store.Tx, r *Request) (*Decision, error) {
	who := directory.Standing{Principal: policy.Principal{Machine: r.Client.Name}}
	if r.Person != nil {
		var err error
		if who, err = s.Directory.Standing(tx, r.Person); err != nil {
			return nil, err
		}
	}
	permission := r.Server.Permit(who.Principal, r.Client)
	scopes := r.choose(permission.Scopes)
	if len(scopes) == 0 {
		return nil, r.refuse(who, permission)
	}
	d := &Decision{Roles: permission.Roles}
	for _, name := range scopes {
		d.admit(r, name)
	}
	return d, nil
}

// choose returns the permitted scopes that the request asks for.
func (r *Request) choose(permitted []string) []string {
	if r.Grant == nil {
		return r.Server.Grant(r.Client, r.Scopes, permitted)
	}
	permitted = policy.Intersect(r.Server.Expand(r.Grant.Scopes), permitted)
	switch {
	case len(r.Scopes) > 0 && !r.Client.AllScopes:
		return policy.Intersect(r.Scopes, permitted)
	case policy.Covers(permitted, r.Grant.Scopes) && !slices.ContainsFunc(r.Grant.Scopes, r.demanding):
		return r.Grant.Scopes
	}
	return permitted // a scope that falls away leaves behind those that it implied
}

func (r *Request) demanding(name string) bool {
	scope := r.Server.Scope(name)
	return scope.MaxAge != nil || len(scope.Acr)+len(scope.Amr) > 0
}

// A scope with less time left than this is not worth giving.
const shortestStay = time.Minute

// admit adds a scope if the sign-in meets its demands and those of all it implies.
func (d *Decision) admit(r *Request, name string) {
	auth, until, met := r.Authentication, d.Until, true
	for _, implied := range r.Server.Expand([]string{name}) {
		scope := r.Server.Scope(implied)
		ok := (len(scope.Acr) == 0 || slices.Contains(scope.Acr, auth.ACR)) &&
			(len(scope.Amr) == 0 || slices.ContainsFunc(auth.AMR, func(m string) bool { return slices.Contains(scope.Amr, m) }))
		if scope.MaxAge != nil {
			end := auth.Time.Add(scope.MaxAge.AsDuration())
			ok, until = ok && time.Until(end) > shortestStay, earlier(end, until)
		}
		if met = met && ok; !ok && !slices.Contains(d.Unmet, scope) {
			d.Unmet = append(d.Unmet, scope)
		}
	}
	if met {
		d.Scopes, d.Until = append(d.Scopes, name), until
	}
}

// earlier returns t, or limit if that is set and comes first.
func earlier(t, limit time.Time) time.Time {
	if !limit.IsZero() && limit.Before(t) {
		return limit
	}
	return t
}

// ErrGroupsUnknown refuses a person whom no role that needs no group admits.
var ErrGroupsUnknown = refusal.Unavailable.Say("Your groups could not be read from the identity provider, so your access is not known. Try again shortly.")

// refuse explains why nothing can be given.
func (r *Request) refuse(who directory.Standing, permission policy.Permission) *refusal.Error {
	p, server := r.State.Policy, cmp.Or(r.Server.Title, r.Server.Name)
	_, why := p.Explain(who.Principal, r.Client, r.Server, policy.Operation{})
	switch {
	case who.GroupsUnknown != "":
		return ErrGroupsUnknown.Because(who.GroupsUnknown)
	case r.Grant != nil && len(policy.Intersect(r.Server.Expand(r.Grant.Scopes), permission.Scopes)) == 0:
		return refusal.AccessDenied.Say(fmt.Sprintf("Your roles no longer give this access to %s.", server)).Because(why)
	case len(permission.Scopes) > 0 && len(r.Scopes) == 0:
		return refusal.InvalidScope.Say(fmt.Sprintf("The client asked for no scope, and no baseline scope of %s is permitted. It must name the scopes that it needs.", server)).Because(why)
	case len(permission.Scopes) > 0:
		return refusal.InvalidScope.Say(fmt.Sprintf("None of the scopes that the client asked for is permitted on %s.", server)).Because(why)
	case r.Person == nil:
		return refusal.InvalidScope.Say(fmt.Sprintf("No role gives this client access to %s.", server)).Because(why)
	}
	if others := p.ClientsFor(who.Principal, r.Server); len(others) > 0 {
		return refusal.AccessDenied.Say(fmt.Sprintf("You may use %s, but not through this client. Your roles allow: %s.", server, strings.Join(others, ", "))).Because(why)
	}
	return refusal.AccessDenied.Say(fmt.Sprintf("None of your roles gives access to %s.", server)).Because(why)
}

// ErrUnmet refuses a decision that has only unmet scopes.
var ErrUnmet = refusal.UnmetAuthentication.Say("This access needs a more recent or a multi-factor sign-in.")

// An Access is an issued access token.
type Access struct {
	Token  string
	Claims *token.Claims
}

// Issue decides a request, signs its token and audits it once tx commits.
func (s *Service) Issue(tx *store.Tx, r *Request, event audit.Event) (*Access, error) {
	d, err := s.Decide(tx, r)
	if err != nil {
		return nil, err
	}
	if len(d.Scopes) == 0 {
		return nil, ErrUnmet
	}
	now := time.Now()
	expires := earlier(now.Add(cmp.Or(r.Server.AccessTokenLifetime, s.Lifetimes.AccessToken).AsDuration()), d.Until)
	c := &token.Claims{
		Issuer: s.Issuer, Subject: r.Client.ID, Audience: r.Server.Resource, ClientID: r.Client.ID,
		Scope: strings.Join(d.Scopes, " "), Roles: d.Roles,
		ID: rand.Text(), IssuedAt: now.Unix(), Revision: r.State.Revision,
	}
	if p, auth := r.Person, r.Authentication; p != nil {
		c.Subject, c.Epoch, c.Email, c.Name, c.ACR, c.AMR = p.ID, p.Epoch, p.Email, p.Name, auth.ACR, auth.AMR
		if !auth.Time.IsZero() {
			c.AuthTime = auth.Time.Unix()
		}
	}
	if g := r.Grant; g != nil {
		c.Grant, c.SignIn, expires = g.ID, g.SignIn, earlier(expires, g.Expires)
	}
	c.Expires = expires.Unix()
	signed, err := r.State.Keys.Signer(r.Server.SigningAlgorithm).Sign(c)
	if err != nil {
		return nil, err
	}
	if len(signed) > token.MaxSize {
		return nil, fmt.Errorf("the token would be over %d bytes, because %d roles give this access; merge some", token.MaxSize, len(d.Roles))
	}
	event.Type, event.Token, event.Granted, event.Roles = "token.issued", c.ID, d.Scopes, d.Roles
	s.Audit.Note(tx, event)
	return &Access{signed, c}, nil
}
