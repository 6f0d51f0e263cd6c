package admin_test

import (
	"errors"
	"testing"

	"github.com/emas/emas/internal/bench/crowd"
	"github.com/emas/emas/internal/emastest"
	adminv1 "github.com/emas/emas/proto/emas/admin/v1"
)

func TestAWidePlanIsEstimatedAndListsPage(t *testing.T) {
	t.Parallel()
	e, ctx, size := emastest.Start(t, emastest.Options{NoPolicy: true}), t.Context(), crowd.Size{People: 1250, Servers: 20}
	e.Must(errors.Join(e.Stop(), size.Fill(ctx, e.Config), e.Resume(ctx)))
	fewer := size.Policy()
	fewer.Clients = fewer.Clients[1:]
	for _, exact := range []bool{false, true} {
		plan, err := e.Admin.PlanPolicy(ctx, &adminv1.PlanPolicyRequest{Policy: fewer, Exact: exact})
		if err != nil || plan.PeopleLosing != 1250 || plan.GrantsEnding != 1250 || plan.GrantsEstimated == exact || len(plan.Changes) != 20 {
			t.Errorf("exact %t: %.300v, %v", exact, plan, err)
		}
	}
	seen := map[string]bool{}
	for grants, more := (&adminv1.ListGrantsRequest{Client: crowd.Client(1), PageSize: 300}), true; more; more = grants.PageToken != "" {
		page, err := e.Admin.ListGrants(ctx, grants)
		e.Must(err)
		for _, g := range page.Grants {
			if seen[g.Email] || g.Grant.ClientId != crowd.Client(1) {
				t.Fatalf("got %v", g)
			}
			seen[g.Email] = true
		}
		grants.PageToken = page.NextPageToken
	}
	for roles, more := (&adminv1.ListRolesRequest{PageSize: 30}), true; more; more = roles.PageToken != "" {
		page, err := e.Admin.ListRoles(ctx, roles)
		e.Must(err)
		for _, role := range page.Roles {
			seen[role.Name] = true
		}
		roles.PageToken = page.NextPageToken
	}
	if len(seen) != 1250+100 {
		t.Errorf("saw %d grants and roles", len(seen))
	}
	if _, err := e.Admin.ListServers(ctx, &adminv1.ListServersRequest{PageToken: "?"}); err == nil {
		t.Error("a page token that is not ours was taken")
	}
}
