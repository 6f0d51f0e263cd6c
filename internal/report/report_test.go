package report_test

import (
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/emas/emas/internal/emastest"
	"github.com/emas/emas/internal/finding"
	"github.com/emas/emas/internal/need"
	"github.com/emas/emas/internal/policy"
	"github.com/emas/emas/internal/report"
	"github.com/emas/emas/internal/sandbox"
	"github.com/emas/emas/internal/usage"
	adminv1 "github.com/emas/emas/proto/emas/admin/v1"
	policyv1 "github.com/emas/emas/proto/emas/policy/v1"
)

func TestUseReachesTheInventoryAndTheReport(t *testing.T) {
	emastest.EachStore(t, func(t *testing.T, o emastest.Options) {
		e, ctx := emastest.Start(t, o), t.Context()
		e.EditPolicy(func(p *policyv1.Policy) { p.Servers[0].Register = &policyv1.Register{Owner: "=<script>;=1"} })
		oauth, err := sandbox.SignInHandler(e.AgentID, sandbox.NewBrowser("dana"))
		e.Must(err)
		session, err := sandbox.Connect(ctx, e.Tickets.URL, oauth)
		e.Must(err)
		defer session.Close()
		_, err = sandbox.CallTool(ctx, session, "search_tickets")
		e.Must(err)
		need.Eventually(t, "the call is reported", func() bool {
			found, err := e.Admin.GetInventory(ctx, &adminv1.GetInventoryRequest{Agent: "agent"})
			e.Must(err)
			v := found.Servers[0].Visits
			return len(v) == 1 && v[0].Email == emastest.Dana.Email && len(v[0].Tools) == 1
		})
		_, err = e.Admin.PullContract(ctx, &adminv1.PullContractRequest{Server: "tickets"})
		e.Must(err)
		review, err := e.Admin.GetReport(ctx, &adminv1.GetReportRequest{})
		e.Must(err)
		var out strings.Builder
		e.Must(report.CSV(&out, review))
		e.Must(report.HTML(&out, review))
		for _, want := range []string{"owner,attested,'=<script>;'=1", "=&lt;script&gt;", ": create_ticket\",take away", "support sees 2 of 3 tools", "check,no_evidence", "lasts 15 minutes", "--accent: #"} {
			if !strings.Contains(out.String(), want) {
				t.Errorf("want %s in %.3000s", want, &out)
			}
		}
	})
}

// answers reviews a server that guards have seen use these features, and returns the answers by title.
func answers(used map[string]time.Time, words ...*policyv1.Attestation) map[string]*adminv1.ReviewAnswer {
	server := &policyv1.Server{Name: "a", Resource: "https://a.example/mcp", Register: &policyv1.Register{Attestations: words}}
	facts := report.Facts{
		Server: policy.Compile(&policyv1.Policy{Servers: []*policyv1.Server{server}}, "").ServerAt(server.Resource),
		Usage:  &usage.Server{Features: used},
	}
	byTitle := map[string]*adminv1.ReviewAnswer{}
	for _, a := range facts.Review().Answers {
		byTitle[a.Title] = a
	}
	return byTitle
}

func TestAnAttestationIsNeverAPass(t *testing.T) {
	t.Parallel()
	word := func(topic string) *policyv1.Attestation {
		return &policyv1.Attestation{Topic: topic, By: "Sam", Date: "2026-03-01", Statement: "I saw to " + topic}
	}
	all := answers(nil, word("handles"), word("approvals"), word("evaluation"))
	for topic, title := range map[string]string{"handles": "Handles", "approvals": "Approvals", "evaluation": "Approvals"} {
		f := finding.List(all[title].Findings).About(topic)
		if all[title].Status != finding.Attested || f.GetStatus() != finding.Attested ||
			f.Detail != "Sam attests: I saw to "+topic || f.Time.AsTime().Format(time.DateOnly) != "2026-03-01" {
			t.Errorf("%s: got %v", topic, all[title])
		}
	}
	if a := answers(nil, word("handles"), word("approvals"))["Approvals"]; a.Status != finding.NoEvidence {
		t.Errorf("with no word on an evaluation: got %v", a)
	}
}

func TestAMigrationFailsOnceItIsOverdue(t *testing.T) {
	t.Parallel()
	plan := &policyv1.Attestation{Topic: "migration", Feature: "roots", Due: "2026-06-30", By: "Sam", Date: "2026-03-01", Statement: "paths become arguments"}
	july := time.Date(2026, time.July, 1, 0, 0, 0, 0, time.UTC)
	for name, c := range map[string]struct {
		used map[string]time.Time
		want []string
	}{
		"not used":             {nil, []string{finding.Attested}},
		"used on the last day": {map[string]time.Time{"roots": july.Add(-time.Second)}, []string{finding.Attested}},
		"used the day after":   {map[string]time.Time{"roots": july.Add(time.Second)}, []string{finding.Attested, finding.Fail}},
		"another feature used": {map[string]time.Time{"sampling": july.Add(time.Second)}, []string{finding.Attested, finding.NoEvidence}},
	} {
		a := answers(c.used, plan)["Deprecations"]
		var got []string
		for _, f := range a.Findings {
			if f.Topic == "migration" {
				got = append(got, f.Status)
			}
		}
		if !slices.Equal(got, c.want) || (a.Status == finding.Fail) != slices.Contains(c.want, finding.Fail) {
			t.Errorf("%s: got %v, want %v", name, a, c.want)
		}
	}
}
