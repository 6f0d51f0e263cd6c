package admin

import (
	"cmp"
	"context"
	"encoding/base64"
	"slices"
	"strings"

	"connectrpc.com/connect"

	"github.com/emas/emas/internal/grant"
	"github.com/emas/emas/internal/registry"
	adminv1 "github.com/emas/emas/proto/emas/admin/v1"
	policyv1 "github.com/emas/emas/proto/emas/policy/v1"
)

func errPageToken() error {
	return fail(connect.CodeInvalidArgument, "the page_token is not one that this call returned")
}

func pageToken(cursor string) string { return base64.RawURLEncoding.EncodeToString([]byte(cursor)) }

func cursorOf(token string) (string, error) {
	cursor, err := base64.RawURLEncoding.DecodeString(token)
	if err != nil {
		return "", errPageToken()
	}
	return string(cursor), nil
}

type pageRequest interface {
	GetPageSize() uint32
	GetPageToken() string
}

// pageOf pages through entries of the policy. The token is a key, not a
// position, so a change between two pages skips nothing that stays.
func pageOf[Entry any](all []Entry, key func(Entry) string, r pageRequest) (page []Entry, next string, err error) {
	after, err := cursorOf(r.GetPageToken())
	if err != nil {
		return nil, "", err
	}
	page = slices.DeleteFunc(slices.Clone(all), func(e Entry) bool { return key(e) <= after })
	slices.SortFunc(page, func(a, b Entry) int { return cmp.Compare(key(a), key(b)) })
	if size := pageSize(r.GetPageSize()); len(page) > size {
		return page[:size], pageToken(key(page[size-1])), nil
	}
	return page, "", nil
}

// ListServers implements the RPC.
func (a *API) ListServers(ctx context.Context, r *adminv1.ListServersRequest) (*adminv1.ListServersResponse, error) {
	state := callFrom(ctx).state
	wanted := slices.DeleteFunc(slices.Clone(state.Policy.Doc.Servers), func(s *policyv1.Server) bool { return !strings.HasPrefix(s.Name, r.NamePrefix) })
	page, next, err := pageOf(wanted, (*policyv1.Server).GetName, r)
	response := &adminv1.ListServersResponse{NextPageToken: next}
	for _, doc := range page {
		s := state.Policy.Server(doc.Name)
		response.Servers = append(response.Servers, &adminv1.ListedServer{Server: doc, Roles: s.RoleNames(), HasCredential: state.HasSecret(registry.ServerOwner(s))})
	}
	return response, err
}

// ListRoles implements the RPC.
func (a *API) ListRoles(ctx context.Context, r *adminv1.ListRolesRequest) (*adminv1.ListRolesResponse, error) {
	c := callFrom(ctx)
	roles := c.state.Policy.Doc.Roles
	if r.Server != "" {
		server, err := c.serverOrAdmin(r.Server)
		if err != nil {
			return nil, err
		}
		roles = nil
		for _, name := range server.RoleNames() {
			roles = append(roles, c.state.Policy.Role(name))
		}
	}
	page, next, err := pageOf(roles, (*policyv1.Role).GetName, r)
	return &adminv1.ListRolesResponse{Roles: page, NextPageToken: next}, err
}

// ListGrants implements the RPC.
func (a *API) ListGrants(ctx context.Context, r *adminv1.ListGrantsRequest) (*adminv1.ListGrantsResponse, error) {
	filter, err := a.grantFilter(ctx, r)
	if err != nil {
		return nil, err
	}
	cursor, err := cursorOf(r.PageToken)
	if err != nil {
		return nil, err
	}
	page, next, err := a.Grants.List(ctx, callFrom(ctx).state, filter, cursor, pageSize(r.PageSize))
	if err != nil {
		return nil, err
	}
	var people []string
	for _, g := range page {
		people = append(people, g.Person)
	}
	emails, err := a.emailsOf(ctx, slices.Compact(people))
	response := &adminv1.ListGrantsResponse{NextPageToken: pageToken(next)}
	for _, g := range page {
		response.Grants = append(response.Grants, &adminv1.ListedGrant{Grant: grantProto(g), Person: g.Person, Email: emails[g.Person]})
	}
	return response, err
}

func grantProto(g *grant.Grant) *adminv1.Grant {
	return &adminv1.Grant{
		Id: g.ID, ClientId: g.Client, Resource: g.Resource, Scopes: g.Scopes,
		Created: timestamp(g.Created), Used: timestamp(g.Used), Expires: timestamp(g.Expires),
	}
}

func (a *API) grantFilter(ctx context.Context, r *adminv1.ListGrantsRequest) (filter grant.Filter, err error) {
	c := callFrom(ctx)
	if filter.Person, err = a.personFilter(ctx, r.User); err != nil {
		return filter, err
	}
	if r.Server != "" {
		server, err := c.serverOrAdmin(r.Server)
		if err != nil {
			return filter, err
		}
		filter.Resource = server.Resource
	}
	if r.Client != "" {
		client, err := c.client(r.Client)
		if err != nil {
			return filter, err
		}
		for _, each := range c.state.Policy.ClientsNamed(client.Name) {
			filter.Clients = append(filter.Clients, each.ID)
		}
	}
	return filter, nil
}

// emailsOf returns the email of each id that is a person's.
func (a *API) emailsOf(ctx context.Context, ids []string) (map[string]string, error) {
	people, err := a.Directory.PeopleByID(ctx, ids)
	emails := map[string]string{}
	for _, p := range people {
		emails[p.ID] = p.Email
	}
	return emails, err
}
