package admin

import (
	"context"
	"maps"
	"slices"

	"connectrpc.com/connect"

	"github.com/emas/emas/internal/policy"
	"github.com/emas/emas/internal/refusal"
	"github.com/emas/emas/internal/store"
	"github.com/emas/emas/internal/usage"
	adminv1 "github.com/emas/emas/proto/emas/admin/v1"
)

// A traveller is whom an inventory is about.
type traveller struct {
	clients []*policy.Client
	permit  func(*policy.Server, *policy.Client) policy.Permission
	used    []*usage.Caller
}

// GetInventory implements the RPC.
func (a *API) GetInventory(ctx context.Context, r *adminv1.GetInventoryRequest) (*adminv1.GetInventoryResponse, error) {
	p, tx, response := callFrom(ctx).state.Policy, a.Directory.Store.View(ctx), &adminv1.GetInventoryResponse{}
	t, err := a.traveller(ctx, tx, r, response)
	if err != nil {
		return nil, err
	}
	visits, err := a.visits(ctx, t.used)
	if err != nil {
		return nil, err
	}
	for _, doc := range p.Doc.Servers {
		reach := t.reach(p.Server(doc.Name))
		if reach.Visits = visits[doc.Resource]; len(reach.Scopes)+len(reach.Visits) == 0 {
			continue
		}
		reported, err := usage.Of(tx, doc.Resource)
		if err != nil {
			return nil, err
		}
		reach.ReportedSince, reach.Incomplete = timestamp(reported.Since), !reported.Lost.IsZero()
		response.Servers = append(response.Servers, reach)
	}
	return response, nil
}

func (a *API) traveller(ctx context.Context, tx *store.Tx, r *adminv1.GetInventoryRequest, response *adminv1.GetInventoryResponse) (t traveller, err error) {
	c := callFrom(ctx)
	t.clients, t.permit = c.state.Policy.Clients, permitAnyone
	if r.Agent != "" {
		client, err := c.client(r.Agent)
		if err != nil {
			return t, err
		}
		t.clients = c.state.Policy.ClientsNamed(client.Name)
	} else if r.User == "" {
		return t, fail(connect.CodeInvalidArgument, "name a client with --agent, a person with --user, or both")
	}
	if r.User == "" {
		for _, client := range t.clients {
			used, more, err := usage.ByClient(tx, client.ID)
			if err != nil {
				return t, err
			}
			t.used, response.Truncated = append(t.used, used...), response.Truncated || more
		}
		return t, nil
	}
	person, err := a.person(ctx, r.User)
	if err != nil {
		return t, err
	}
	standing, err := a.Directory.Standing(person)
	if response.Caveat = standing.GroupsUnknown; refusal.Final(err) {
		standing.Principal, response.Caveat = policy.Principal{}, "the person is blocked"
	} else if err != nil {
		return t, err
	}
	t.clients = slices.DeleteFunc(slices.Clone(t.clients), actsOnlyForItself)
	t.permit = func(s *policy.Server, c *policy.Client) policy.Permission { return s.Permit(standing.Principal, c) }
	t.used, response.Truncated, err = usage.BySubject(tx, person.ID)
	t.used = slices.DeleteFunc(t.used, func(u *usage.Caller) bool {
		return r.Agent != "" && !slices.ContainsFunc(t.clients, func(c *policy.Client) bool { return c.ID == u.Client })
	})
	return t, err
}

func actsOnlyForItself(c *policy.Client) bool {
	return slices.Equal(c.GrantTypes, []string{policy.ClientCredentials})
}

// permitAnyone is the most that a client may have, whoever uses it.
func permitAnyone(s *policy.Server, c *policy.Client) policy.Permission {
	if actsOnlyForItself(c) {
		return s.Permit(policy.Principal{Machine: c.Name}, c)
	}
	return s.PermitRoles(s.RoleNames(), c)
}

func (t traveller) reach(s *policy.Server) *adminv1.Reach {
	r := &adminv1.Reach{Server: s.Name, Resource: s.Resource, Transport: s.Register.GetTransport(), ExecutionIdentity: s.Register.GetExecutionIdentity()}
	for _, client := range t.clients {
		if p := t.permit(s, client); len(p.Scopes) > 0 {
			r.Roles, r.Scopes, r.Clients = append(r.Roles, p.Roles...), append(r.Scopes, p.Scopes...), append(r.Clients, client.Name)
		}
	}
	for _, call := range s.Calls {
		r.Onward = append(r.Onward, call.Server)
	}
	for _, names := range []*[]string{&r.Roles, &r.Scopes, &r.Clients} {
		slices.Sort(*names)
		*names = slices.Compact(*names)
	}
	return r
}

// visits groups the use by resource, latest first.
func (a *API) visits(ctx context.Context, used []*usage.Caller) (map[string][]*adminv1.Visit, error) {
	slices.SortFunc(used, func(a, b *usage.Caller) int { return b.Last.Compare(a.Last) })
	subjects := make([]string, len(used))
	for i, u := range used {
		subjects[i] = u.Subject
	}
	emails, err := a.emailsOf(ctx, subjects)
	if err != nil {
		return nil, err
	}
	visits := map[string][]*adminv1.Visit{}
	for _, u := range used {
		v := &adminv1.Visit{Subject: u.Subject, Email: emails[u.Subject], ClientId: u.Client, Tools: slices.Sorted(maps.Keys(u.Tools)), Requests: u.Requests, Last: timestamp(u.Last)}
		visits[u.Resource] = append(visits[u.Resource], v)
	}
	return visits, nil
}
