package admin

import (
	"cmp"
	"context"
	"fmt"
	"strings"

	"connectrpc.com/connect"

	"github.com/emas/emas/internal/directory"
	"github.com/emas/emas/internal/policy"
	"github.com/emas/emas/internal/refusal"
	adminv1 "github.com/emas/emas/proto/emas/admin/v1"
)

type question struct {
	server *policy.Server
	client *policy.Client // nil if none is named
	op     policy.Operation
	*policy.Reach
}

func (c call) question(asked *adminv1.Question) (q question, err error) {
	var one bool
	if q.op, one = policy.OneOperation(asked.GetTool(), asked.GetResource(), asked.GetPrompt()); !one || asked.GetServer() == "" {
		return q, fail(connect.CodeInvalidArgument, "name a server, and at most one of a tool, a resource and a prompt")
	}
	if q.server, err = c.serverOrAdmin(asked.Server); err == nil && asked.Client != "" {
		q.client, err = c.client(asked.Client)
	}
	if err == nil {
		q.Reach = c.state.Policy.Reach(q.server, q.op, q.client)
	}
	return q, err
}

// Explain implements the RPC.
func (a *API) Explain(ctx context.Context, r *adminv1.ExplainRequest) (*adminv1.ExplainResponse, error) {
	c := callFrom(ctx)
	q, err := c.question(r.Question)
	if err != nil {
		return nil, err
	}
	response, who := &adminv1.ExplainResponse{Needed: q.Needed}, policy.Principal{}
	switch {
	case q.client == nil:
		return nil, fail(connect.CodeInvalidArgument, "name the client, since access depends on it; `emas clients list` shows them")
	case r.User == "" && !q.client.MayUse(policy.ClientCredentials):
		return nil, fail(connect.CodeInvalidArgument, "name a user, since "+q.client.Name+" cannot act for itself")
	case r.User == "":
		who.Machine = q.client.Name
	case !q.client.ServesPeople():
		response.Reason = q.client.Name + " has no grant type by which it could act for a person"
		return response, nil
	default:
		if who, response.Notes, err = a.lastKnown(ctx, r.User); refusal.Final(err) {
			response.Reason = err.Error()
			return response, nil
		} else if err != nil {
			return nil, err
		}
	}
	permission := q.server.Permit(who, q.client)
	response.Roles, response.Permitted, response.Missing = permission.Roles, permission.Scopes, policy.Without(q.Needed, permission.Scopes)
	if response.Allowed, response.Reason = c.state.Policy.Explain(who, q.client, q.server, q.op); response.Allowed {
		response.Notes = append(response.Notes, q.conditions(c.state.Policy)...)
	} else {
		response.RolesThatWould = q.Roles()
	}
	return response, nil
}

// lastKnown returns what a person's next sign-in would probably give, with a note if it is in doubt.
func (a *API) lastKnown(ctx context.Context, user string) (who policy.Principal, notes []string, err error) {
	p, err := a.person(ctx, user)
	if err != nil {
		return who, nil, err
	}
	standing, err := a.Directory.Standing(p)
	if err != nil || standing.GroupsUnknown == "" {
		return standing.Principal, nil, err
	}
	who, err = a.Directory.LastKnown(p)
	return who, []string{"This goes by the groups last known, which give no role until they are confirmed: " + standing.GroupsUnknown + "."}, err
}

// conditions are what an operation that is allowed still depends on.
func (q question) conditions(p *policy.Policy) []string {
	var notes []string
	_, separated := p.Separated(q.client)
	for _, name := range q.server.Expand(q.Needed) {
		scope := q.server.Scope(name)
		if scope.MaxAge != nil {
			notes = append(notes, fmt.Sprintf("%s needs a sign-in within the last %v.", name, scope.MaxAge.AsDuration()))
		}
		if len(scope.Acr)+len(scope.Amr) > 0 {
			notes = append(notes, fmt.Sprintf("%s needs a stronger sign-in: acr %v, amr %v.", name, scope.Acr, scope.Amr))
		}
		if separated && len(scope.Labels) > 0 {
			notes = append(notes, fmt.Sprintf("%s is labelled %s, so a separation may hold it back.", name, strings.Join(scope.Labels, " and ")))
		}
	}
	if q.op.Kind == policy.Tool && q.server.Enforcement.GetPinned() {
		notes = append(notes, "The server's tools are pinned, so the guard also needs this one to be approved.")
	}
	return notes
}

// WhoCan implements the RPC.
func (a *API) WhoCan(ctx context.Context, r *adminv1.WhoCanRequest) (*adminv1.WhoCanResponse, error) {
	c := callFrom(ctx)
	q, err := c.question(r.Question)
	if err != nil {
		return nil, err
	}
	response := &adminv1.WhoCanResponse{Needed: q.Needed, Closed: q.Closed}
	if q.Closed != "" {
		return response, nil
	}
	for _, name := range q.Roles() {
		response.Roles = append(response.Roles, &adminv1.AllowedRole{Name: name, Members: policy.MemberNames(c.state.Policy.Role(name)), Clients: q.Through(name)})
	}
	err = a.Directory.Everyone(ctx, func(p *directory.Person, who policy.Principal) {
		roles := q.server.RolesHeld(who)
		if clients := q.ForPeople(roles); len(clients) > 0 {
			if response.PeopleCount++; response.PeopleCount <= cmp.Or(r.Limit, 100) {
				response.People = append(response.People, &adminv1.AllowedPerson{Id: p.ID, Email: p.Email, Roles: roles, Clients: clients})
			}
		}
	})
	return response, err
}
