package admin

import (
	"context"

	"connectrpc.com/connect"

	adminv1 "github.com/emas/emas/proto/emas/admin/v1"
)

// GetPolicy implements the RPC.
func (a *API) GetPolicy(ctx context.Context, _ *adminv1.GetPolicyRequest) (*adminv1.GetPolicyResponse, error) {
	state := callFrom(ctx).state
	return &adminv1.GetPolicyResponse{Version: state.PolicyVersion, Policy: state.Policy.Doc}, nil
}

// ApplyPolicy implements the RPC.
func (a *API) ApplyPolicy(ctx context.Context, r *adminv1.ApplyPolicyRequest) (*adminv1.ApplyPolicyResponse, error) {
	if r.Policy == nil {
		return nil, fail(connect.CodeInvalidArgument, "the request has no policy")
	}
	c := callFrom(ctx)
	applied, err := a.Registry.ApplyPolicy(ctx, c.by, c.admin, r.Policy, r.BaseVersion)
	return &adminv1.ApplyPolicyResponse{Version: applied.Version, Changed: applied.Changed, Narrowed: applied.Narrowed}, err
}
