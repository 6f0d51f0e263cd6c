package report_test

import (
	"strings"
	"testing"

	"github.com/emas/emas/internal/emastest"
	"github.com/emas/emas/internal/need"
	"github.com/emas/emas/internal/report"
	"github.com/emas/emas/internal/sandbox"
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
		for _, want := range []string{"owner,attested,'=<script>;'=1", "=&lt;script&gt;", ": create_ticket\",take away", "support sees 2 of 3 tools", "check,no_evidence"} {
			if !strings.Contains(out.String(), want) {
				t.Errorf("want %s in %.3000s", want, &out)
			}
		}
	})
}
