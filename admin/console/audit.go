package console

import (
	"net/http"
	"time"

	"google.golang.org/protobuf/types/known/timestamppb"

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
	var sinceErr, untilErr error
	r.Since, sinceErr = midnight(v.Param("from"), 0)
	r.Until, untilErr = midnight(v.Param("to"), 1)
	if sinceErr != nil || untilErr != nil {
		return nil, errBadDate
	}
	return v.api.ListEvents(v.ctx, r)
}

var errBadDate = &notice{http.StatusBadRequest, "That can’t be read", "Write dates as 2027-01-31."}

// midnight returns the start in UTC of a date plus some days, or nil for no date.
func midnight(date string, days int) (*timestamppb.Timestamp, error) {
	if date == "" {
		return nil, nil
	}
	start, err := time.Parse(time.DateOnly, date)
	return timestamppb.New(start.AddDate(0, 0, days)), err
}
