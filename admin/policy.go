package admin

import (
	"context"
	"errors"
	"fmt"
	"strconv"

	"connectrpc.com/connect"

	"github.com/emas/emas/internal/store"
	adminv1 "github.com/emas/emas/proto/emas/admin/v1"
	policyv1 "github.com/emas/emas/proto/emas/policy/v1"
)

// GetPolicy implements the RPC.
func (a *API) GetPolicy(ctx context.Context, r *adminv1.GetPolicyRequest) (*adminv1.GetPolicyResponse, error) {
	if state := callFrom(ctx).state; r.Version == 0 {
		return &adminv1.GetPolicyResponse{Version: state.PolicyVersion, Policy: state.Policy.Doc}, nil
	}
	doc, err := a.policyAt(ctx, r.Version)
	return &adminv1.GetPolicyResponse{Version: r.Version, Policy: doc}, err
}

func (a *API) policyAt(ctx context.Context, version uint32) (*policyv1.Policy, error) {
	doc, err := a.Registry.PolicyAt(ctx, version)
	if errors.Is(err, store.ErrNotFound) {
		return nil, fail(connect.CodeNotFound, fmt.Sprintf("the policy has no version %d; `emas policy history` lists them", version))
	}
	return doc, err
}

var errNoPolicy = errors.New("the request has no policy")

// ApplyPolicy implements the RPC.
func (a *API) ApplyPolicy(ctx context.Context, r *adminv1.ApplyPolicyRequest) (*adminv1.ApplyPolicyResponse, error) {
	switch {
	case r.Policy == nil:
		return nil, connect.NewError(connect.CodeInvalidArgument, errNoPolicy)
	case len(r.Message) > 1000:
		return nil, fail(connect.CodeInvalidArgument, "the message is over the limit of 1000 bytes")
	}
	c := callFrom(ctx)
	c.by.Reason = r.Message
	applied, err := a.Registry.ApplyPolicy(ctx, c.by, c.admin, r.Policy, r.BaseVersion)
	return &adminv1.ApplyPolicyResponse{Version: applied.Version, Changed: applied.Changed, Narrowed: applied.Narrowed}, err
}

// RollbackPolicy implements the RPC.
func (a *API) RollbackPolicy(ctx context.Context, r *adminv1.RollbackPolicyRequest) (*adminv1.RollbackPolicyResponse, error) {
	doc, err := a.policyAt(ctx, r.Version)
	if err != nil {
		return nil, err
	}
	applied, err := a.ApplyPolicy(ctx, &adminv1.ApplyPolicyRequest{Policy: doc, BaseVersion: r.BaseVersion, Message: fmt.Sprintf("rollback to version %d", r.Version)})
	return &adminv1.RollbackPolicyResponse{Applied: applied}, err
}

// ListPolicyVersions implements the RPC.
func (a *API) ListPolicyVersions(ctx context.Context, r *adminv1.ListPolicyVersionsRequest) (*adminv1.ListPolicyVersionsResponse, error) {
	newest, size := uint64(callFrom(ctx).state.PolicyVersion), pageSize(r.PageSize)
	if r.PageToken != "" {
		var err error
		if newest, err = strconv.ParseUint(r.PageToken, 10, 32); err != nil {
			return nil, errPageToken()
		}
	}
	history, err := a.Registry.History(ctx, uint32(newest), size)
	if err != nil {
		return nil, err
	}
	var actors []string
	for _, v := range history {
		actors = append(actors, v.Actor)
	}
	emails, err := a.emailsOf(ctx, actors)
	response := &adminv1.ListPolicyVersionsResponse{}
	for _, v := range history {
		response.Versions = append(response.Versions, &adminv1.PolicyVersion{
			Version: v.Number, Time: timestamp(v.Time), Actor: v.Actor, Email: emails[v.Actor], Message: v.Message, Edits: v.Edits,
		})
	}
	if newest > uint64(size) {
		response.NextPageToken = fmt.Sprint(newest - uint64(size))
	}
	return response, err
}
