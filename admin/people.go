package admin

import (
	"context"
	"fmt"
	"strings"

	"connectrpc.com/connect"

	"github.com/emas/emas/internal/directory"
	"github.com/emas/emas/internal/refusal"
	adminv1 "github.com/emas/emas/proto/emas/admin/v1"
)

// person returns the one person whom user names.
func (a *API) person(ctx context.Context, user string) (*directory.Person, error) {
	found, err := a.Directory.Find(ctx, user)
	switch {
	case err != nil:
		return nil, err
	case len(found) == 0:
		return nil, fail(connect.CodeNotFound, fmt.Sprintf("nobody has the email, employee number or id %q; `emas users list` shows who is known", user))
	case len(found) == 1:
		return found[0], nil
	}
	var message strings.Builder
	fmt.Fprintf(&message, "%q fits %d people; give one of these ids:", user, len(found))
	for _, p := range found {
		fmt.Fprintf(&message, "\n  %s  %s (%s) at %s", p.ID, p.Email, p.Name, p.IdP)
	}
	return nil, fail(connect.CodeFailedPrecondition, message.String())
}

// personFilter returns the id of the person whom user names. No user is no filter.
func (a *API) personFilter(ctx context.Context, user string) (string, error) {
	if user == "" {
		return "", nil
	}
	p, err := a.person(ctx, user)
	if err != nil {
		return "", err
	}
	return p.ID, nil
}

func personProto(p *directory.Person) *adminv1.Person {
	out := &adminv1.Person{
		Id: p.ID, Idp: p.IdP, Subject: p.Subject, Email: p.Email, Name: p.Name, EmployeeNumber: p.EmployeeNumber,
		Confirmed: timestamp(p.Confirmed), Revoked: timestamp(p.Revoked),
	}
	for _, b := range p.Blocks {
		out.Blocks = append(out.Blocks, &adminv1.Block{Source: b.Source, Since: timestamp(b.Since), Leaver: b.Leaver})
	}
	return out
}

// ListPeople implements the RPC.
func (a *API) ListPeople(ctx context.Context, r *adminv1.ListPeopleRequest) (*adminv1.ListPeopleResponse, error) {
	cursor, err := cursorOf(r.PageToken)
	if err != nil {
		return nil, err
	}
	page, next, err := a.Directory.List(ctx, r.EmailPrefix, cursor, pageSize(r.PageSize))
	response := &adminv1.ListPeopleResponse{NextPageToken: pageToken(next)}
	for _, p := range page {
		response.People = append(response.People, personProto(p))
	}
	return response, err
}

// GetPerson implements the RPC.
func (a *API) GetPerson(ctx context.Context, r *adminv1.GetPersonRequest) (*adminv1.GetPersonResponse, error) {
	p, err := a.person(ctx, r.User)
	if err != nil {
		return nil, err
	}
	state := callFrom(ctx).state
	standing, err := a.Directory.Standing(p)
	if err != nil && !refusal.Final(err) {
		return nil, err
	}
	response := &adminv1.GetPersonResponse{
		Person: personProto(p), Groups: standing.Groups, AppRoles: standing.AppRoles,
		GroupsUnknown: standing.GroupsUnknown, Roles: state.Policy.RolesOf(standing.Principal),
	}
	grants, err := a.Grants.Live(ctx, state, p.ID)
	for _, g := range grants {
		response.Grants = append(response.Grants, grantProto(g))
	}
	return response, err
}

// RevokePerson implements the RPC.
func (a *API) RevokePerson(ctx context.Context, r *adminv1.RevokePersonRequest) (*adminv1.RevokePersonResponse, error) {
	p, err := a.person(ctx, r.User)
	if err != nil {
		return nil, err
	}
	out, err := a.Directory.Report(ctx, cause(ctx, "revoke", r.Reason), directory.Signal{Action: directory.SignOut, Who: directory.Who{Person: p.ID}})
	if err != nil {
		return nil, err
	}
	if p, err = a.Directory.Person(a.Directory.Store.View(ctx), p.ID); err != nil {
		return nil, err
	}
	return &adminv1.RevokePersonResponse{Person: personProto(p), Receipt: out.Receipt}, nil
}
