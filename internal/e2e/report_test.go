package e2e

import (
	"net/url"
	"os"
	"path/filepath"
	"testing"

	"github.com/emas/emas/internal/emastest"
	"github.com/emas/emas/internal/report"
	adminv1 "github.com/emas/emas/proto/emas/admin/v1"
	policyv1 "github.com/emas/emas/proto/emas/policy/v1"
)

func TestTheReportOpensFromAFile(t *testing.T) {
	t.Parallel()
	b := startChromium(t)
	e := emastest.Start(t, emastest.Options{})
	// The check finds logging in use, so the overdue migration puts a failure on the page.
	e.EditPolicy(func(p *policyv1.Policy) {
		p.Servers[0].Register = &policyv1.Register{Owner: "Support <tools>", Attestations: []*policyv1.Attestation{
			{Topic: "handles", By: "Sam", Date: "2026-03-01", Statement: "each handle is bound to its user"},
			{Topic: "migration", By: "Sam", Date: "2020-03-01", Statement: "logs go to standard error", Feature: "logging", Due: "2020-06-30"},
		}}
	})
	_, err := e.Admin.CheckServer(t.Context(), &adminv1.CheckServerRequest{Server: "tickets"})
	e.Must(err)
	review, err := e.Admin.GetReport(t.Context(), &adminv1.GetReportRequest{})
	e.Must(err)
	file, err := os.Create(filepath.Join(t.TempDir(), "report.html"))
	e.Must(err)
	e.Must(report.HTML(file, review))
	e.Must(file.Close())

	b.open((&url.URL{Scheme: "file", Path: file.Name()}).String())
	b.shows("MCP security review", "Support <tools>", "Sam attests: each handle", "logging was still in use after 2020-06-30", "run emas check wiki")
	b.checkLayout("report")
	b.requireNoComplaints()
}
