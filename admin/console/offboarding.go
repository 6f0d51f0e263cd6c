package console

import (
	"cmp"

	"github.com/emas/emas/internal/policy"
	adminv1 "github.com/emas/emas/proto/emas/admin/v1"
)

func showLeavers(v *visit) error {
	state := cmp.Or(v.Param("state"), "unmatched")
	found, err := v.api.ListLeavers(v.ctx, &adminv1.ListLeaversRequest{State: state, PageSize: pageSize, PageToken: v.Param("page")})
	if err != nil {
		return err
	}
	return show(v, "leavers.html", "Leavers", struct {
		*adminv1.ListLeaversResponse
		State string
	}{found, state})
}

func showReceipts(v *visit) error {
	if err := v.need(policy.Auditor); err != nil {
		return err
	}
	found, err := v.api.ListReceipts(v.ctx, &adminv1.ListReceiptsRequest{PageSize: pageSize, PageToken: v.Param("page")})
	if err != nil {
		return err
	}
	return show(v, "receipts.html", "Receipts", found)
}

type receiptPage struct {
	*adminv1.Receipt
	// Signed is empty for a receipt that came with an action's answer, which cannot be followed.
	Signed string
}

func showReceipt(v *visit) error {
	if err := v.need(policy.Auditor); err != nil {
		return err
	}
	found, err := v.api.GetReceipt(v.ctx, &adminv1.GetReceiptRequest{Id: v.r.PathValue("id")})
	if err != nil {
		return err
	}
	return show(v, "receipt.html", "Receipt "+found.Receipt.Id, receiptPage{found.Receipt, found.Signed})
}
