package console

import (
	"github.com/emas/emas/internal/policy"
	adminv1 "github.com/emas/emas/proto/emas/admin/v1"
)

func showAudit(v *visit) error {
	if err := v.need(policy.Auditor); err != nil {
		return err
	}
	found, err := searchEvents(v)
	fault, err := besideForm(err)
	if err != nil {
		return err
	}
	return show(v, "audit.html", "Audit log", struct {
		*adminv1.ListEventsResponse
		Fault string
	}{found, fault})
}

func searchEvents(v *visit) (*adminv1.ListEventsResponse, error) {
	if ref := v.Param("ref"); ref != "" {
		found, err := v.api.GetEvent(v.ctx, &adminv1.GetEventRequest{Ref: ref})
		return &adminv1.ListEventsResponse{Events: []*adminv1.Event{found.GetEvent()}}, err
	}
	r := &adminv1.ListEventsRequest{User: v.Param("user"), Server: v.Param("server"), PageSize: pageSize, PageToken: v.Param("page")}
	return v.api.ListEvents(v.ctx, r)
}
