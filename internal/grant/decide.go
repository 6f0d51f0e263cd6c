package grant

import (
	"cmp"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/emas/emas/internal/directory"
	"github.com/emas/emas/internal/policy"
	"github.com/emas/emas/internal/refusal"
	"github.com/emas/emas/internal/registry"
	"github.com/emas/emas/internal/store"
	"github.com/emas/emas/internal/token"
	policyv1 "github.com/emas/emas/proto/emas/policy/v1"
)

// A Request asks for access to one server through one client.
type Request struct {
	State  *registry.State
	Client *policy.Client
	Server *policy.Server
	Scopes []string // as requested, less those of OpenID Connect

	// Person is nil when the client acts for itself.
	Person         *directory.Person
	Authentication directory.Authentication
	// Owner is the person with whom a workload stops, if any.
	Owner *directory.Person

	// Grant is set if the request is made under one, whose scopes are then the default.
	Grant *Grant
	// Ceiling, if it has any scopes, is the most that may be given.
	Ceiling []string
	// Parent is the token that a server has exchanged, and Caller that server.
	Parent *token.Claims
	Caller *policy.Server
	// Key is the thumbprint of the DPoP key to bind the token to, if any.
	Key string
	// Asserted is set for an ID-JAG, whose tokens have their own lifetime.
	Asserted bool
	// InBrowser is set while the person can still be asked for an approval.
	InBrowser bool
}

// ErrOwner refuses a workload that stops with its owner.
var ErrOwner = refusal.UnauthorizedClient.Say("This client has no owner in good standing.")

// A Decision is what a request may have.
type Decision struct {
	Roles  []string
	Scopes []string // sorted
	// Unmet scopes are permitted, but need a fresher or stronger sign-in.
	Unmet []*policyv1.Scope
	// Until is when the first scope's max_age or approval runs out, if any has one.
	Until time.Time
	// Approval is set if the scopes need the person to allow both separated labels, and is for how long.
	Approval time.Duration

	holding *holding // set if the scopes have a separated label
}

// Decide applies the person's standing and the policy. A decision may have no
// scopes only if it has unmet ones.
func (s *Service) Decide(tx *store.Tx, r *Request) (*Decision, error) {
	who := directory.Standing{Principal: policy.Principal{Machine: r.Client.Name}}
	if r.Person != nil {
		var err error
		if who, err = s.Directory.Standing(r.Person); err != nil {
			return nil, err
		}
	}
	if r.Owner != nil {
		if _, err := s.Directory.Standing(r.Owner); refusal.Final(err) {
			return nil, ErrOwner.Because("its owner " + r.Owner.Email + " is offboarded")
		} else if err != nil {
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
	return d, s.separate(tx, r, d)
}

// choose returns the permitted scopes that the request asks for.
func (r *Request) choose(permitted []string) []string {
	permitted = r.withinCeiling(permitted)
	switch {
	case r.Client.AllScopes && r.Parent == nil && r.Server != r.State.Policy.Identity:
		return permitted
	case len(r.Scopes) > 0:
		return policy.Intersect(r.Scopes, permitted)
	case r.Grant == nil:
		return policy.Intersect(r.Server.Baseline, permitted)
	case policy.Covers(permitted, r.Grant.Scopes) && !slices.ContainsFunc(permitted, r.demanding):
		return r.Grant.Scopes
	}
	return permitted // a scope that falls away leaves behind those that it implied
}

func (r *Request) withinCeiling(permitted []string) []string {
	if len(r.Ceiling) == 0 {
		return permitted
	}
	return policy.Intersect(r.Server.Expand(r.Ceiling), permitted)
}

func (r *Request) demanding(name string) bool {
	scope := r.Server.Scope(name)
	return scope.MaxAge != nil || len(scope.Acr)+len(scope.Amr)+len(scope.Labels) > 0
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
	case r.Grant != nil && len(r.withinCeiling(permission.Scopes)) == 0:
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

// RefuseUnmet returns [ErrUnmet], naming the scopes whose demands the sign-in does not meet.
func (d *Decision) RefuseUnmet(auth directory.Authentication) error {
	var names []string
	for _, scope := range d.Unmet {
		names = append(names, scope.Name)
	}
	return ErrUnmet.Because(fmt.Sprintf("the max_age, acr or amr of %s is not met: %s", cmp.Or(strings.Join(names, ", "), "the request"), auth))
}
