package admin

import (
	"context"
	"time"

	"connectrpc.com/connect"
	"google.golang.org/protobuf/types/known/durationpb"
	"google.golang.org/protobuf/types/known/timestamppb"

	"github.com/emas/emas/internal/audit"
	"github.com/emas/emas/internal/policy"
	"github.com/emas/emas/internal/registry"
	adminv1 "github.com/emas/emas/proto/emas/admin/v1"
)

// CreateClientSecret implements the RPC.
func (a *API) CreateClientSecret(ctx context.Context, r *adminv1.CreateClientSecretRequest) (*adminv1.CreateClientSecretResponse, error) {
	c := callFrom(ctx)
	client, err := c.client(r.Name)
	if err != nil {
		return nil, err
	}
	if policy.IsBuiltIn(client.Name) {
		return nil, fail(connect.CodeFailedPrecondition, client.Name+" is a public client, and a secret would lock admins out; for automation, add a client of its own to the policy")
	}
	if !client.TakesSecret() {
		return nil, fail(connect.CodeFailedPrecondition, client.Name+" is identified by a document, keys or a workload, and such a client cannot have a secret")
	}
	c.by.Client = client.ID
	response := &adminv1.CreateClientSecretResponse{ClientId: client.ID}
	response.ClientSecret, response.EarlierExpire, err = a.newSecret(ctx, c.by, registry.ClientOwner(client), r.Overlap)
	return response, err
}

// CreateServerCredential implements the RPC.
func (a *API) CreateServerCredential(ctx context.Context, r *adminv1.CreateServerCredentialRequest) (*adminv1.CreateServerCredentialResponse, error) {
	c := callFrom(ctx)
	server, err := c.server(r.Name)
	if err != nil {
		return nil, err
	}
	c.by.Server = server.Name
	response := &adminv1.CreateServerCredentialResponse{ClientId: policy.ServerIDPrefix + server.Name}
	response.ClientSecret, response.EarlierExpire, err = a.newSecret(ctx, c.by, registry.ServerOwner(server), r.Overlap)
	return response, err
}

func (a *API) newSecret(ctx context.Context, by audit.Event, owner registry.Owner, requested *durationpb.Duration) (string, *timestamppb.Timestamp, error) {
	overlap := 24 * time.Hour
	if requested != nil {
		overlap = max(requested.AsDuration(), 0)
	}
	secret, replaced, err := a.Registry.NewSecret(ctx, by, owner, overlap)
	if !replaced {
		return secret, nil, err
	}
	return secret, timestamp(time.Now().Add(overlap)), err
}
