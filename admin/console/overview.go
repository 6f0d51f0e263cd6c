package console

import (
	"fmt"
	"slices"
	"time"

	"google.golang.org/protobuf/types/known/durationpb"

	"github.com/emas/emas/internal/policy"
	adminv1 "github.com/emas/emas/proto/emas/admin/v1"
)

// A timeRange is one of the overview's tabs.
type timeRange struct {
	Name, Title string
	period      time.Duration
	periods     uint32
	layout      string // of a period's start
}

var timeRanges = []timeRange{
	{"hour", "Hour", 2 * time.Minute, 30, "15:04"},
	{"day", "Day", time.Hour, 24, "Mon 15:04"},
	{"week", "Week", 6 * time.Hour, 28, "2 Jan 15:04"},
}

const delaysShown = 24

type overview struct {
	Ranges                 []timeRange
	Range                  timeRange
	Issued, Refused, Delay chart
	Leavers                *adminv1.ListLeaversResponse
	Requests               []*adminv1.ClientRequest
	*adminv1.GetServerAlertsResponse
}

func showOverview(v *visit) error {
	o := overview{Ranges: timeRanges}
	o.Range = timeRanges[max(0, slices.IndexFunc(timeRanges, func(r timeRange) bool { return r.Name == v.Param("range") }))]
	activity, err := v.api.GetActivity(v.ctx, &adminv1.GetActivityRequest{Period: durationpb.New(o.Range.period), Periods: o.Range.periods})
	if err != nil {
		return err
	}
	o.Issued = o.Range.chart(chart{Title: "Tokens issued", Note: "By every replica"}, activity.Periods, (*adminv1.Activity).GetIssued)
	o.Refused = o.Range.chart(chart{Title: "Requests refused", Note: "By every replica, not counting guards", Tone: "bad"}, activity.Periods, (*adminv1.Activity).GetRefused)
	if v.Has(policy.Auditor) {
		receipts, err := v.api.ListReceipts(v.ctx, &adminv1.ListReceiptsRequest{PageSize: delaysShown})
		if err != nil {
			return err
		}
		o.Delay = delayChart(receipts.Receipts)
	}
	if o.Leavers, err = v.api.ListLeavers(v.ctx, &adminv1.ListLeaversRequest{State: "unmatched", PageSize: pageSize}); err != nil {
		return err
	}
	requests, err := v.api.ListClientRequests(v.ctx, &adminv1.ListClientRequestsRequest{})
	if err != nil {
		return err
	}
	o.Requests = requests.Requests
	if o.GetServerAlertsResponse, err = v.api.GetServerAlerts(v.ctx, &adminv1.GetServerAlertsRequest{}); err != nil {
		return err
	}
	return show(v, "overview.html", "Overview", o)
}

func (r timeRange) chart(c chart, periods []*adminv1.Activity, of func(*adminv1.Activity) uint64) chart {
	var total uint64
	for _, p := range periods {
		total += of(p)
		c.Bars = append(c.Bars, bar{Label: p.Start.AsTime().Format(r.layout) + " UTC: " + count(of(p)), value: float64(of(p))})
	}
	c.Figure, c.Top = count(total), count(uint64(c.layOut(len(periods))))
	c.First, c.Last = periods[0].Start.AsTime().Format(r.layout)+" UTC", "now"
	return c
}

// delayChart has a bar for each receipt that all of its guards confirmed, and counts those that some did not.
func delayChart(receipts []*adminv1.Receipt) chart {
	c := chart{Title: "Revocation delay", Tone: "good", First: "older receipts", Last: "latest", Figure: "–"}
	var slowest time.Duration
	var unconfirmed int
	for _, r := range slices.Backward(receipts) {
		switch delay, confirmed, waiting := delayOf(r); {
		case waiting:
			unconfirmed++
		case confirmed:
			slowest = max(slowest, delay)
			c.Figure = span(slowest)
			c.Bars = append(c.Bars, bar{Label: r.Id + ": " + span(delay), value: delay.Seconds() * 1000})
		}
	}
	c.Top = count(uint64(c.layOut(delaysShown))) + " ms"
	switch {
	case unconfirmed > 0:
		c.Note = fmt.Sprintf("Slowest of %d confirmed; %d unconfirmed", len(c.Bars), unconfirmed)
	case len(c.Bars) > 0:
		c.Note = fmt.Sprintf("Slowest of the last %d to reach every guard", len(c.Bars))
	default:
		c.Note = "No guard has had one to confirm lately"
	}
	return c
}

// delayOf returns the time from the commit to the last confirmation.
func delayOf(r *adminv1.Receipt) (delay time.Duration, confirmed, waiting bool) {
	for _, server := range r.Servers {
		for _, g := range server.Guards {
			if g.Confirmed == nil {
				return 0, false, true
			}
			delay, confirmed = max(delay, g.Confirmed.AsTime().Sub(r.Committed.AsTime())), true
		}
	}
	return delay, confirmed, false
}
