package admin

import (
	"context"
	"fmt"
	"strings"

	"connectrpc.com/connect"

	"github.com/emas/emas/internal/clients"
	"github.com/emas/emas/internal/policy"
	"github.com/emas/emas/internal/registry"
	adminv1 "github.com/emas/emas/proto/emas/admin/v1"
)

func clientProto(state *registry.State, c *policy.Client, approval *registry.Approval) *adminv1.Client {
	out := &adminv1.Client{Name: c.Name, ClientId: c.ID, PendingChanges: clients.PendingChanges(approval, c)}
	doc := clients.InForce(approval, c)
	if doc == nil {
		return out
	}
	out.RedirectUris, out.AuthMethods = (&clients.Client{Client: c, Document: doc}).Redirects(), doc.AuthMethods
	if c.TakesSecret() && state.HasSecret(registry.ClientOwner(c)) {
		out.AuthMethods = []string{"client_secret"}
	}
	return out
}

// ListClients implements the RPC.
func (a *API) ListClients(ctx context.Context, r *adminv1.ListClientsRequest) (*adminv1.ListClientsResponse, error) {
	state := callFrom(ctx).state
	page, next, err := pageOf(state.Policy.Clients, func(c *policy.Client) string { return c.Name + " " + c.ID }, r)
	response := &adminv1.ListClientsResponse{NextPageToken: next}
	for _, c := range page {
		response.Clients = append(response.Clients, clientProto(state, c, state.Approval(c.ID)))
	}
	return response, err
}

// ReviewClientDocument implements the RPC.
func (a *API) ReviewClientDocument(ctx context.Context, r *adminv1.ReviewClientDocumentRequest) (*adminv1.ReviewClientDocumentResponse, error) {
	c := callFrom(ctx)
	client, err := c.client(r.Client)
	if err != nil {
		return nil, err
	}
	if !client.Fetched() {
		return nil, fail(connect.CodeFailedPrecondition, client.Name+" has no document of its own; policy describes it")
	}
	approval, err := a.Clients.Review(ctx, client)
	if err != nil {
		return nil, connect.NewError(connect.CodeFailedPrecondition, err)
	}
	return &adminv1.ReviewClientDocumentResponse{Client: clientProto(c.state, client, approval)}, nil
}

// AcceptClientDocument implements the RPC.
func (a *API) AcceptClientDocument(ctx context.Context, r *adminv1.AcceptClientDocumentRequest) (*adminv1.AcceptClientDocumentResponse, error) {
	c := callFrom(ctx)
	client, err := c.client(r.Client)
	if err != nil {
		return nil, err
	}
	return &adminv1.AcceptClientDocumentResponse{}, a.Clients.Accept(ctx, c.by, client, r.Changes)
}

// ListClientRequests implements the RPC.
func (a *API) ListClientRequests(ctx context.Context, _ *adminv1.ListClientRequestsRequest) (*adminv1.ListClientRequestsResponse, error) {
	requests, err := a.Clients.Requests(ctx, callFrom(ctx).state)
	response := &adminv1.ListClientRequestsResponse{}
	for _, r := range requests {
		response.Requests = append(response.Requests, &adminv1.ClientRequest{
			ClientId: r.ClientID, RedirectUri: r.RedirectURI, Server: r.Server, People: r.People,
			Count: r.Count, Last: timestamp(r.Last), Preset: policy.PresetFor(r.ClientID),
		})
	}
	return response, err
}

// ApproveClient implements the RPC.
func (a *API) ApproveClient(ctx context.Context, r *adminv1.ApproveClientRequest) (*adminv1.ApproveClientResponse, error) {
	c := callFrom(ctx)
	if len(r.Roles) == 0 {
		return nil, fail(connect.CodeInvalidArgument, "name the roles that may use the client")
	}
	for _, name := range r.Roles {
		if _, err := c.role(name); err != nil {
			return nil, err
		}
	}
	added := c.state.Policy.WithClient(r.ClientId, r.Name, r.RedirectUris, r.Roles)
	if len(added.Wildcards) > 0 && !r.AlsoWildcardRoles {
		return nil, fail(connect.CodeFailedPrecondition, fmt.Sprintf(
			`these roles admit every listed client with "*", so they would get it too: %s; name their clients in the policy, or add --also-wildcard-roles`, strings.Join(added.Wildcards, ", ")))
	}
	c.by.Client = r.ClientId
	applied, err := a.Registry.ApplyPolicy(ctx, c.by, c.admin, added.Doc, &c.state.PolicyVersion)
	return &adminv1.ApproveClientResponse{Name: added.Name, Version: applied.Version}, err
}
