package admin

import (
	"context"
	"fmt"
	"time"

	"connectrpc.com/connect"

	"github.com/emas/emas/internal/contract"
	"github.com/emas/emas/internal/grant"
	"github.com/emas/emas/internal/probe"
	"github.com/emas/emas/internal/registry"
	adminv1 "github.com/emas/emas/proto/emas/admin/v1"
)

// prober returns the source of probe tokens for a server in policy, and the key that presents them.
func (a *API) prober(ctx context.Context, name string) (p grant.Prober, key probe.Key, err error) {
	c := callFrom(ctx)
	server, err := c.server(name)
	if err != nil {
		return p, key, err
	}
	if server.External != nil {
		return p, key, fail(connect.CodeFailedPrecondition, name+" is a third party's server, which takes no token of ours, so it cannot be probed")
	}
	key, err = probe.NewKey(server.RequireDpop)
	return grant.Prober{Service: a.Grants, State: c.state, Server: server, By: c.by, Key: key.Thumbprint}, key, err
}

// PullContract implements the RPC.
func (a *API) PullContract(ctx context.Context, r *adminv1.PullContractRequest) (*adminv1.PullContractResponse, error) {
	prober, key, err := a.prober(ctx, r.Server)
	if err != nil {
		return nil, err
	}
	token, _, err := prober.Issue(ctx, "to list the server's tools", nil)
	if err != nil {
		return nil, err
	}
	resource := prober.Server.Resource
	live, err := probe.Client{HTTP: a.Probes, URL: resource, Credential: key.Present(token)}.Contract(ctx)
	if err != nil {
		return nil, fail(connect.CodeFailedPrecondition, fmt.Sprintf("cannot list the tools at %s: %v; `emas check %s` looks closer", resource, err, r.Server))
	}
	approved, err := a.Registry.ApprovedContract(ctx, resource)
	if err != nil {
		return nil, err
	}
	return &adminv1.PullContractResponse{
		Live:    contractProto(registry.Contract{Contract: live, Time: time.Now(), Actor: prober.By.Actor}),
		Changes: contract.Diff(approved.Contract, live),
	}, a.Registry.NoteContract(ctx, prober.By.Actor, live)
}

// GetContract implements the RPC.
func (a *API) GetContract(ctx context.Context, r *adminv1.GetContractRequest) (*adminv1.GetContractResponse, error) {
	c := callFrom(ctx)
	server, err := c.server(r.Server)
	if err != nil {
		return nil, err
	}
	approved, seen, err := a.Registry.Contracts(ctx, server.Resource)
	if err != nil {
		return nil, err
	}
	if r.Role != "" {
		if _, err := c.role(r.Role); err != nil {
			return nil, err
		}
		allowed := server.AllowsTool(server.ScopesOf(r.Role))
		approved.Contract, seen.Contract = approved.View(r.Role, allowed), seen.View(r.Role, allowed)
	}
	response := &adminv1.GetContractResponse{Approved: contractProto(approved), LastSeen: contractProto(seen), Pinned: server.Enforcement.GetPinned()}
	if response.LastSeen != nil {
		response.Changes = contract.Diff(approved.Contract, seen.Contract)
	}
	return response, nil
}

func contractProto(c registry.Contract) *adminv1.Contract {
	if c.Time.IsZero() {
		return nil
	}
	file := c.File()
	return &adminv1.Contract{File: file, Time: timestamp(c.Time), Actor: c.Actor, Sha256: registry.ContractDigest(file)}
}

// ApproveContract implements the RPC.
func (a *API) ApproveContract(ctx context.Context, r *adminv1.ApproveContractRequest) (*adminv1.ApproveContractResponse, error) {
	c := callFrom(ctx)
	server, err := c.server(r.Server)
	if err != nil {
		return nil, err
	}
	reviewed, err := contract.Parse(r.File)
	if err != nil {
		return nil, connect.NewError(connect.CodeInvalidArgument, err)
	}
	if reviewed.Resource != server.Resource {
		return nil, fail(connect.CodeInvalidArgument, fmt.Sprintf("the contract is that of %.200q, but %s is at %s", reviewed.Resource, server.Name, server.Resource))
	}
	c.by.Server = server.Name
	return &adminv1.ApproveContractResponse{Tools: uint32(len(reviewed.Tools)), Pinned: server.Enforcement.GetPinned()}, a.Registry.ApproveContract(ctx, c.by, reviewed, r.BaseSha256)
}
