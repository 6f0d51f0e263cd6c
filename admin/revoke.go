package admin

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"strings"

	"connectrpc.com/connect"

	"github.com/emas/emas/internal/receipt"
	"github.com/emas/emas/internal/revocation"
	"github.com/emas/emas/internal/store"
	adminv1 "github.com/emas/emas/proto/emas/admin/v1"
)

// RevokeTokens implements the RPC.
func (a *API) RevokeTokens(ctx context.Context, r *adminv1.RevokeTokensRequest) (*adminv1.RevokeTokensResponse, error) {
	c := cause(ctx, "revoke", r.Reason)
	issued, err := a.commit(ctx, false, func(tx *store.Tx) (*adminv1.Receipt, error) {
		if r.GetGrant() != "" {
			return a.revokeGrant(tx, c, strings.ToUpper(r.GetGrant()))
		}
		return a.revokeWidely(tx, callFrom(ctx), c, r)
	})
	return &adminv1.RevokeTokensResponse{Receipt: issued}, err
}

func (a *API) revokeGrant(tx *store.Tx, c receipt.Cause, id string) (*adminv1.Receipt, error) {
	g, err := a.Grants.Get(tx, id)
	if errors.Is(err, store.ErrNotFound) {
		return nil, fail(connect.CodeNotFound, fmt.Sprintf("there is no grant %q; `emas grants list USER` shows a person's", id))
	} else if err != nil {
		return nil, err
	}
	by := c.Audit()
	by.Reason = cmp.Or(by.Reason, "an admin revoked it")
	if err := a.Grants.End(tx, g, by); err != nil {
		return nil, err
	}
	return a.issueRevoked(tx, c, &adminv1.Effect{Subject: "grant " + g.ID, Person: g.Person}, g.Resource)
}

func (a *API) revokeWidely(tx *store.Tx, admin call, c receipt.Cause, r *adminv1.RevokeTokensRequest) (*adminv1.Receipt, error) {
	targets, subject, by := []revocation.Target{revocation.All()}, "everything", c.Audit()
	switch {
	case r.GetClient() != "":
		client, err := admin.client(r.GetClient())
		if err != nil {
			return nil, err
		}
		targets, subject, by.Client = nil, "client "+client.Name, client.ID
		for _, alias := range admin.state.Policy.ClientsNamed(client.Name) {
			targets = append(targets, revocation.Client(alias.ID))
		}
	case r.GetServer() != "":
		server, err := admin.server(r.GetServer())
		if err != nil {
			return nil, err
		}
		targets[0], subject, by.Server = revocation.Server(server.Resource), "server "+server.Name, server.Name
	case r.GetRole() != "":
		role, err := admin.role(r.GetRole())
		if err != nil {
			return nil, err
		}
		targets[0], subject, by.Roles = revocation.Role(role.Name), "role "+role.Name, []string{role.Name}
	case !r.GetAll():
		return nil, fail(connect.CodeInvalidArgument, "name a grant, a client, a server or a role, or ask for all")
	}
	if err := a.Registry.Revoke(tx, by, targets...); err != nil {
		return nil, err
	}
	return a.issueRevoked(tx, c, &adminv1.Effect{Subject: subject}, targets[0].Server)
}

func (a *API) issueRevoked(tx *store.Tx, c receipt.Cause, effect *adminv1.Effect, resource string) (*adminv1.Receipt, error) {
	r := c.Draft()
	effect.Action, r.Effects = receipt.Revoked, []*adminv1.Effect{effect}
	return r, a.Directory.Receipts().Issue(tx, r, resource)
}
