package authz

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/emas/emas/idp"
	"github.com/emas/emas/internal/directory"
	"github.com/emas/emas/internal/grant"
	"github.com/emas/emas/internal/policy"
	"github.com/emas/emas/internal/refusal"
	"github.com/emas/emas/internal/store"
	"github.com/emas/emas/internal/trust"
)

var errAssertion = refusal.InvalidGrant.Say("The assertion is not acceptable.")

// verifyIDJAG checks the assertion, and that it is this client's to present.
func (x *exchange) verifyIDJAG() (err error) {
	client := x.client.client
	switch {
	case !x.client.proven && !client.Doc.PublicIdJag:
		return refusal.InvalidClient.Say("This client must authenticate in order to present an assertion.").
			Because("give it a secret or keys, or set public_id_jag")
	case !x.form.Has("assertion"):
		return refusal.InvalidRequest.Say("The request has no assertion.")
	}
	a, err := x.Trust.IDJAG(x.ctx, x.form.Get("assertion"))
	switch {
	case errors.Is(err, trust.ErrUnavailable):
		return err
	case err != nil:
		return errAssertion.Because(err.Error())
	case a.ClientID != client.ID:
		return errAssertion.Because(fmt.Sprintf("the assertion's client_id is %q, but %q presented it", a.ClientID, client.ID))
	case a.Key != nil && a.Key.Thumbprint != x.key():
		return errAssertion.Because("the assertion is bound to a key, and the request has no DPoP proof signed with it")
	case a.From.Limits != nil && !slices.Contains(a.From.Limits.Clients, client.Name):
		return errAssertion.Because(client.Name + " is not among the clients of " + a.From.Name)
	}
	x.idJAG, x.event.Actor = a, client.ID
	return nil
}

func (x *exchange) acceptIDJAG() (*tokenResponse, error) {
	a := x.idJAG
	r, err := x.request(x.client.client.Client)
	if err != nil {
		return nil, err
	}
	r.Asserted, r.Ceiling = true, policy.WithoutOIDC(strings.Fields(a.Scope))
	if len(r.Scopes) == 0 {
		r.Scopes = r.Ceiling
	}
	r.Authentication = directory.Authentication{Time: a.AuthTime.Time(), ACR: a.ACR, AMR: a.AMR}
	if r.Server, err = x.assertedServer(); err != nil {
		return nil, err
	}
	// An assertion that names scopes, but none of a server's, allows no more than the baseline.
	if a.Scope != "" && len(r.Ceiling) == 0 {
		if r.Ceiling = r.Server.Baseline; len(r.Ceiling) == 0 {
			return nil, refusal.InvalidScope.Say("The assertion allows no scope of this server.")
		}
	}
	if r.Person, err = x.assertedPerson(); err != nil {
		return nil, err
	}
	if !x.detoured && x.Directory.GroupsDue(r.Person) {
		x.detour = func(ctx context.Context) error { return x.Directory.ReadGroups(ctx, r.Person) }
		return nil, errDetour
	}
	if !x.client.proven || a.From.SingleUse {
		if err := x.spend(&a.Claims, errAssertion.Because("the assertion has been used before")); err != nil {
			return nil, err
		}
	}
	response, err := x.issue(r)
	if errors.Is(err, grant.ErrUnbound) {
		return nil, grant.ErrUnbound.Under(refusal.InvalidGrant) // as the draft has it
	}
	// With no directory to ask, waiting would not make the groups known.
	if errors.Is(err, grant.ErrGroupsUnknown) && x.Directory.GroupsSource(r.Person.IdP) != directory.FromDirectory {
		return nil, refusal.InvalidGrant.Say("No role that needs no group gives this access, and your groups are not known. Signing in through the browser makes them known.").
			Because("assertions carry no groups; provision them with SCIM, or use a role with everyone: true")
	}
	return response, err
}

// assertedServer returns the server that the request, the assertion or both name.
func (x *exchange) assertedServer() (*policy.Server, error) {
	a, resources := x.idJAG, x.form["resource"]
	if len(resources) == 0 {
		resources = a.Resources
	}
	server, err := x.ownServer(resources, x.client.client.Client)
	switch {
	case err != nil:
		return nil, err
	case len(a.Resources) > 0 && !slices.ContainsFunc(a.Resources, func(r string) bool { return x.state.Policy.ServerAt(r) == server }):
		return nil, refusal.InvalidTarget.Say("The assertion is not for this resource.").Because("its resource is " + strings.Join(a.Resources, ", "))
	case a.From.Limits != nil && !slices.Contains(a.From.Limits.Servers, server.Name):
		return nil, refusal.InvalidTarget.Say("The assertion's issuer may not open this resource.").Because(server.Name + " is not among the servers of " + a.From.Name)
	}
	return server, nil
}

// assertedPerson returns the same person that a sign-in would, creating them if need be.
func (x *exchange) assertedPerson() (p *directory.Person, err error) {
	a := x.idJAG
	if a.From.Limits.GetPeopleFrom() != "" {
		p, err = x.personByEmail()
	} else {
		p, err = x.personBySubject()
	}
	if err != nil {
		return nil, err
	}
	x.event = p.About(x.event)
	if !a.IssuedAt.Time().After(p.Revoked) {
		return nil, errAssertion.Because("the assertion was issued before the person was revoked at " + p.Revoked.UTC().Format(time.RFC3339))
	}
	return p, nil
}

// personBySubject writes only when it learns something, since a leaver is matched by email.
func (x *exchange) personBySubject() (*directory.Person, error) {
	a := x.idJAG
	p, err := x.Directory.Person(x.tx, directory.PersonID(a.From.IdP, a.Subject))
	if errors.Is(err, store.ErrNotFound) || err == nil && a.Email != "" && !strings.EqualFold(p.Email, a.Email) {
		return x.Directory.Admit(x.tx, a.From.IdP, &idp.Identity{Subject: a.Subject, Email: a.Email}, time.Now())
	}
	return p, err
}

func (x *exchange) personByEmail() (*directory.Person, error) {
	a := x.idJAG
	found, err := x.Directory.Find(x.ctx, a.Email)
	if err != nil {
		return nil, err
	}
	found = slices.DeleteFunc(found, func(p *directory.Person) bool { return p.IdP != a.From.IdP || !strings.EqualFold(p.Email, a.Email) })
	if len(found) != 1 {
		return nil, errAssertion.Because(fmt.Sprintf("%d people at %s have the email %s; exactly one must have signed in or been provisioned", len(found), a.From.IdP, a.Email))
	}
	return found[0], nil
}
