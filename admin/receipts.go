package admin

import (
	"context"
	"errors"
	"fmt"
	"strings"

	"connectrpc.com/connect"

	"github.com/emas/emas/internal/policy"
	"github.com/emas/emas/internal/store"
	adminv1 "github.com/emas/emas/proto/emas/admin/v1"
	"github.com/emas/emas/proto/emas/admin/v1/adminv1connect"
)

// ListReceipts implements the RPC.
func (a *API) ListReceipts(ctx context.Context, r *adminv1.ListReceiptsRequest) (*adminv1.ListReceiptsResponse, error) {
	about, err := a.personFilter(ctx, r.User)
	if err != nil {
		return nil, err
	}
	page, next, err := a.Directory.Receipts().List(ctx, about, r.PageToken, pageSize(r.PageSize))
	return &adminv1.ListReceiptsResponse{Receipts: page, NextPageToken: next}, err
}

// GetReceipt implements the RPC.
func (a *API) GetReceipt(ctx context.Context, r *adminv1.GetReceiptRequest) (*adminv1.GetReceiptResponse, error) {
	found, signed, err := a.Directory.Receipts().Get(ctx, strings.ToUpper(strings.TrimSpace(r.Id)))
	if errors.Is(err, store.ErrNotFound) {
		return nil, fail(connect.CodeNotFound, fmt.Sprintf("there is no receipt %q; `emas receipts list` shows the latest", r.Id))
	} else if err != nil {
		return nil, err
	}
	// Ids are no secret: the list of leavers has them.
	if c := callFrom(ctx); found.Actor != c.by.Actor && !c.has(policy.Auditor) {
		return nil, a.refuse(ctx, c.by, adminv1connect.OffboardingServiceGetReceiptProcedure, connect.CodePermissionDenied,
			"a receipt for a change that you did not make needs the admin scope "+policy.Auditor)
	}
	return &adminv1.GetReceiptResponse{Receipt: found, Signed: signed}, nil
}

// GetReceiptKeys implements the RPC.
func (a *API) GetReceiptKeys(ctx context.Context, _ *adminv1.GetReceiptKeysRequest) (*adminv1.GetReceiptKeysResponse, error) {
	keys, err := a.Directory.Receipts().Keys(ctx)
	return &adminv1.GetReceiptKeysResponse{Jwks: keys}, err
}
