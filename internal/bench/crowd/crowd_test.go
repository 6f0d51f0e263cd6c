package crowd_test

import (
	"errors"
	"net/http"
	"strings"
	"testing"

	"github.com/emas/emas/internal/bench/crowd"
	"github.com/emas/emas/internal/emastest"
	"github.com/emas/emas/internal/sandbox"
	adminv1 "github.com/emas/emas/proto/emas/admin/v1"
	configv1 "github.com/emas/emas/proto/emas/config/v1"
)

func TestAFilledDeploymentHasTheCompany(t *testing.T) {
	emastest.EachStore(t, func(t *testing.T, o emastest.Options) {
		o.Configure = func(cfg *configv1.Config) { cfg.IdentityProviders[0].ScimToken = strings.Repeat("sample", 8) }
		e, ctx, size := emastest.Start(t, o), t.Context(), crowd.Size{People: 120, Servers: 4, Revocations: 30}
		e.Must(errors.Join(e.Stop(), size.Fill(ctx, e.Config), e.Resume(ctx)))

		grants, err := e.Admin.ListGrants(ctx, &adminv1.ListGrantsRequest{PageSize: 1000})
		if err != nil || len(grants.Grants) != 600 {
			t.Errorf("got %d live grants, %v", len(grants.GetGrants()), err)
		}
		accounts, err := sandbox.Do(ctx, http.MethodGet, e.Issuer+"/idp/corp/scim/v2/Users?count=0", "", "Authorization", "Bearer "+e.Config.IdentityProviders[0].ScimToken)
		if e.Must(err); !strings.Contains(accounts.Body, `"totalResults":120`) {
			t.Errorf("SCIM has %s", accounts.Body)
		}
		events, err := e.Admin.ListEvents(ctx, &adminv1.ListEventsRequest{PageSize: 1000})
		if e.Must(err); strings.Count(events.String(), "person.groups_lost") != 30 {
			t.Errorf("the audit log has %v", events)
		}
		e.IdP.PutUser(size.Person(7))
		e.Flow(size.Person(7), "client_id", crowd.Client(1), "resource", crowd.Resource(3), "redirect_uri", sandbox.LoopbackRedirect, "scope", "write").Tokens()
		e.Flow(emastest.Dana).Tokens() // the policy that was in force is still there
	})
}
