package e2e

import (
	"fmt"
	"net/http"
	"strings"
	"testing"
	"time"

	"connectrpc.com/connect"
	"google.golang.org/protobuf/types/known/timestamppb"

	"github.com/emas/emas/idp/idptest"
	"github.com/emas/emas/internal/directory"
	"github.com/emas/emas/internal/emastest"
	"github.com/emas/emas/internal/need"
	"github.com/emas/emas/internal/sandbox"
	adminv1 "github.com/emas/emas/proto/emas/admin/v1"
	configv1 "github.com/emas/emas/proto/emas/config/v1"
)

func leavingAt(u idptest.User, date string) string {
	return fmt.Sprintf(`{"email":%q,"effective_at":%q}`, u.Email, date)
}

var leaverStories = map[string]func(company, idptest.User){
	"a code and a cookie end too": func(c company, u idptest.User) {
		flow := c.Flow(u)
		code := flow.Code()
		c.terminate(byEmail(u))
		if page := c.Flow(u).In(flow.Browser).Open(); page.Status != http.StatusForbidden {
			c.t.Fatalf("the signed-in browser got %v", page)
		}
		c.reinstate(u.Email)
		c.Refused(c.Token(flow.Redemption(code)), "invalid_grant")
	},
	"only a source lifts its own block": func(c company, u idptest.User) {
		tokens, path := c.signIn(u), "/Users/"+c.provision(u)
		c.terminate(byEmail(u))
		c.patch(path, `{"op":"replace","value":{"active":false}}`)
		c.patch(path, `{"op":"replace","value":{"active":true}}`)
		c.oktaHook(oktaEventBody("user.lifecycle.activate", time.Now(), u, ""))
		c.turnedAway(u)
		c.patch(path, `{"op":"replace","value":{"active":false}}`)
		c.hr(hrBody("rehired", time.Now(), byEmail(u)))
		c.turnedAway(u)
		c.patch(path, `{"op":"replace","value":{"active":true}}`)
		c.signIn(u)
		c.dead(tokens)
	},
	"a replay does not block a rehire": func(c company, u idptest.User) {
		c.signIn(u)
		body := hrBody("terminated", time.Now(), byEmail(u))
		deliver := func() *sandbox.Reply {
			return c.OK(c.send(http.MethodPost, "/webhooks/hr", body, c.standardHeaders(hrSecret, u.Subject, time.Now(), body)...))
		}
		first := deliver()
		c.reinstate(u.Email)
		tokens := c.signIn(u)
		c.equal("the receipt of the repeat", c.field(deliver(), "receipt"), c.field(first, "receipt"))
		c.alive(tokens)
	},
	"a body with no time can end a second employment": func(c company, u idptest.User) {
		for range 2 {
			tokens := c.signIn(u)
			c.OK(c.send(http.MethodPost, "/webhooks/bearer", `{"type":"employee.terminated","data":`+byEmail(u)+`}`, "Authorization", "Bearer "+signalSecret))
			c.dead(tokens)
			c.reinstate(u.Email)
		}
	},
	"events count in the order that they happened": func(c company, u idptest.User) {
		tokens, ago := c.signIn(u), func(hours time.Duration) time.Time { return time.Now().Add(-hours * time.Hour) }
		c.hr(hrBody("rehired", ago(3), byEmail(u)))
		c.equal("an earlier exit", c.effects(c.hr(hrBody("terminated", ago(4), byEmail(u)))), "late")
		c.alive(tokens)
		c.hr(hrBody("terminated", ago(1), byEmail(u)))
		c.equal("an earlier return", c.effects(c.hr(hrBody("rehired", ago(2), byEmail(u)))), "late")
		c.turnedAway(u)
		c.hr(hrBody("rehired", ago(-1000), byEmail(u)))
		c.equal("an exit after a return from the future", c.effects(c.terminate(byEmail(u))), "blocked")
	},
	"a leaver who fits nobody is blocked on turning up": func(c company, u idptest.User) {
		c.equal("the effect", c.effects(c.terminate(byEmail(u))), "unmatched")
		c.equal("the source", c.leaver("unmatched", u.Email).GetSource(), "webhook:hr")
		c.turnedAway(u)
		c.equal("the effect of turning up", c.effects(c.receipts(u.Email)[0].Id), "blocked")
		if c.leaver("unmatched", u.Email) != nil {
			c.t.Fatal("the leaver is still listed as unmatched")
		}
		c.reinstate(u.Email)
		c.signIn(u)
	},
	"an alias that comes late still blocks": func(c company, u idptest.User) {
		tokens := c.signIn(u)
		c.equal("the effect", c.effects(c.terminate(`{"hr_id":3100000000000001042}`)), "unmatched")
		c.alias("bearer", "3100000000000001042", u.Email)
		c.alive(tokens)
		c.alias("hr", "3100000000000001042", u.Email)
		c.dead(tokens)
	},
	"someone new gets a leaver's address, but not their number": func(c company, u idptest.User) {
		c.signIn(u)
		c.terminate(fmt.Sprintf(`{"email":%q,"employee_number":%q}`, u.Email, u.EmployeeNumber))
		heir, double := c.hire(), c.hire()
		heir.Email, double.EmployeeNumber = u.Email, u.EmployeeNumber
		c.IdP.PutUser(heir)
		c.IdP.PutUser(double)
		c.signIn(heir)
		c.turnedAway(double)
		c.hr(hrBody("rehired", time.Now(), fmt.Sprintf(`{"email":%q,"employee_number":%q}`, heir.Email, heir.EmployeeNumber)))
		c.turnedAway(u)
	},
	"HR blocks all whom an email fits, but an admin must choose": func(c company, u idptest.User) {
		twin := c.hire()
		twin.Email = u.Email
		c.IdP.PutUser(twin)
		first, second := c.signIn(u), c.signIn(twin)
		_, err := c.Admin.OffboardPerson(c.t.Context(), &adminv1.OffboardPersonRequest{User: u.Email, Remember: true})
		if connect.CodeOf(err) != connect.CodeFailedPrecondition || !strings.Contains(err.Error(), directory.PersonID("corp", twin.Subject)) {
			c.t.Fatalf("got %v, want the candidates", err)
		}
		c.alive(first)
		c.terminate(byEmail(u))
		c.dead(first)
		c.dead(second)
		c.reinstate(twin.EmployeeNumber)
		c.signIn(twin)
		c.turnedAway(u)
	},
	"SCIM with the wrong externalId still blocks": func(c company, u idptest.User) {
		mismapped := u
		mismapped.Subject, mismapped.EmployeeNumber = "nickname-"+u.Subject, "9"+u.EmployeeNumber
		tokens, path := c.signIn(u), "/Users/"+c.provision(mismapped)
		c.patch(path, `{"op":"Replace","path":"active","value":"False"}`)
		c.dead(tokens)
		c.patch(path, `{"op":"Replace","path":"active","value":"True"}`)
		tokens = c.signIn(u)
		c.terminate(fmt.Sprintf(`{"employee_number":%q}`, mismapped.EmployeeNumber))
		c.dead(tokens)
	},
	"an admin's block reaches someone whom SCIM knows by another id": func(c company, u idptest.User) {
		mismapped := u
		mismapped.Subject, mismapped.EmployeeNumber = "nickname-"+u.Subject, "9"+u.EmployeeNumber
		tokens := c.signIn(u)
		c.provision(mismapped)
		_, err := c.Admin.OffboardPerson(c.t.Context(), &adminv1.OffboardPersonRequest{User: mismapped.EmployeeNumber})
		c.Must(err)
		c.dead(tokens)
		c.turnedAway(u)
	},
	"so does an alias": func(c company, u idptest.User) {
		mismapped := u
		mismapped.Subject = "nickname-" + u.Subject
		c.provision(mismapped)
		c.alias("hr", "77", u.Email)
		tokens := c.signIn(u)
		c.terminate(`{"hr_id":"77"}`)
		c.dead(tokens)
	},
	"SCIM renames a leaver, and then mends their externalId": func(c company, u idptest.User) {
		mismapped := u
		mismapped.Subject = "nickname-" + u.Subject
		tokens, path := c.signIn(u), "/Users/"+c.provision(mismapped)
		c.patch(path, `{"op":"Replace","path":"userName","value":"abc123`+u.Email+`"},{"op":"Replace","path":"active","value":"False"}`)
		c.dead(tokens)
		c.patch(path, `{"op":"Replace","path":"externalId","value":"`+u.Subject+`"},{"op":"Replace","path":"active","value":"True"}`)
		c.signIn(u)
	},
	"an address changes before the last day": func(c company, u idptest.User) {
		c.signIn(u)
		c.terminate(leavingAt(u, time.Now().Add(time.Second).Format(time.RFC3339Nano)))
		u.Email = "new" + u.Email
		c.IdP.PutUser(u)
		need.Eventually(c.t, "the exit takes effect", func() bool { return c.Flow(u).Open().Status == http.StatusForbidden })
	},
	"an address's next holder leaves before signing in": func(c company, u idptest.User) {
		c.signIn(u)
		c.terminate(byEmail(u))
		heir := c.hire()
		heir.Email = u.Email
		c.IdP.PutUser(heir)
		c.terminate(byEmail(heir))
		c.turnedAway(heir)
	},
	"good news of an address's next holder frees nobody else": func(c company, u idptest.User) {
		c.signIn(u)
		c.terminate(fmt.Sprintf(`{"email":%q,"employee_number":%q}`, u.Email, u.EmployeeNumber))
		heir := c.hire()
		heir.Email = u.Email
		c.IdP.PutUser(heir)
		c.signIn(heir)
		c.terminate(leavingAt(heir, "2150-01-01"))
		c.equal("the effect", c.effects(c.hr(hrBody("termination_cancelled", time.Now(), byEmail(heir)))), "cancelled")
		c.turnedAway(u)
	},
	"an exit is sent again after it was cancelled": func(c company, u idptest.User) {
		for _, event := range []string{"terminated", "termination_cancelled", "terminated"} {
			body := fmt.Sprintf(`{"type":"employee.%s","data":%s}`, event, leavingAt(u, "2150-01-31"))
			c.OK(c.send(http.MethodPost, "/webhooks/bearer", body, "Authorization", "Bearer "+signalSecret))
		}
		c.equal("the source", c.leaver("scheduled", u.Email).GetSource(), "webhook:bearer")
	},
	"mending an alias moves the block": func(c company, u idptest.User) {
		innocent := c.hire()
		tokens := c.signIn(u)
		c.signIn(innocent)
		c.alias("hr", "88", innocent.Email)
		c.terminate(`{"hr_id":"88"}`)
		c.alias("hr", "88", u.Email)
		c.dead(tokens)
		c.signIn(innocent)
	},
	"a batch is undone, and earlier reports stand": func(c company, u idptest.User) {
		gone, going, unknown := c.hire(), c.hire(), c.hire()
		tokens := c.signIn(u)
		c.signIn(gone)
		c.terminate(byEmail(gone))
		c.terminate(leavingAt(going, "2150-01-31"))
		batch := c.terminate("[" + strings.Join([]string{byEmail(u), byEmail(gone), byEmail(unknown), leavingAt(going, "2151-01-31")}, ",") + "]")
		c.equal("the effects", c.effects(batch), "blocked blocked unmatched cancelled scheduled")
		c.withdraw(&adminv1.WithdrawLeaversRequest{Receipt: batch, DryRun: true})
		c.turnedAway(u)
		c.withdraw(&adminv1.WithdrawLeaversRequest{Receipt: batch})
		c.dead(tokens)
		c.signIn(u)
		c.signIn(unknown)
		c.turnedAway(gone)
		c.equal("the year of the exit", c.leaver("scheduled", going.Email).Effective.AsTime().Format("2006"), "2150")
	},
	"all that a source has said lately is undone": func(c company, u idptest.User) {
		earlier := c.hire()
		c.terminate(byEmail(earlier))
		time.Sleep(2 * time.Millisecond) // reports are filed by the millisecond
		since := timestamppb.Now()
		c.terminate(byEmail(u))
		c.withdraw(&adminv1.WithdrawLeaversRequest{Source: "webhook:hr", Since: since})
		c.signIn(u)
		c.turnedAway(earlier)
	},
	"a date takes the configured zone and hour, and can be moved and cancelled": func(c company, u idptest.User) {
		tokens := c.signIn(u)
		c.terminate(leavingAt(u, "2150-03-31"))
		c.terminate(leavingAt(u, "2150-01-31"))
		c.equal("a repeat", c.effects(c.terminate(leavingAt(u, "2150-01-31"))), "unchanged")
		c.equal("an older date", c.effects(c.hr(hrBody("terminated", time.Now().Add(-time.Hour), leavingAt(u, "2150-02-28")))), "late")
		l := c.leaver("scheduled", u.Email)
		c.equal("the time", l.Effective.AsTime().Format(time.RFC3339), "2150-01-31T08:00:00Z")
		c.withdraw(&adminv1.WithdrawLeaversRequest{Leaver: l.Id})
		c.terminate(leavingAt(u, "2150-01-31"))
		c.equal("the cancellation", c.effects(c.hr(hrBody("termination_cancelled", time.Now(), byEmail(u)))), "cancelled")
		c.alive(tokens)
	},
}

func TestOffboardingStories(t *testing.T) {
	emastest.EachStore(t, func(t *testing.T, o emastest.Options) {
		o.IdP.Flavor, o.Configure = idptest.Okta, func(cfg *configv1.Config) {
			withEverySignal(cfg)
			cfg.Offboarding = &configv1.Offboarding{TimeZone: "Asia/Tokyo", Hour: 17}
		}
		c := startCompany(t, o)
		for name, story := range leaverStories {
			c.run(name, story)
		}
	})
}

func TestOffboardingOnScheduleAndThroughOutages(t *testing.T) {
	t.Parallel()
	c := startCompany(t, emastest.Options{Redis: true})
	dana, sam := c.signIn(emastest.Dana), c.signIn(emastest.Sam)
	exit := time.Now().Add(1500 * time.Millisecond)
	c.terminate(leavingAt(emastest.Dana, exit.Format(time.RFC3339Nano)))
	c.Reconfigure(func(*configv1.Config) {})
	c.NewReplica()
	need.Eventually(t, "the exit takes effect", func() bool { return !c.Active(dana.AccessToken) })
	issued := c.receipts(emastest.Dana.Email)
	if len(issued) != 1 || issued[0].Committed.AsTime().Before(exit) {
		t.Fatalf("got %v, want one receipt from after %v", issued, exit)
	}
	c.dead(dana)

	body := hrBody("terminated", time.Now(), byEmail(emastest.Sam))
	deliver := func() int {
		return c.send(http.MethodPost, "/webhooks/hr", body, c.standardHeaders(hrSecret, "retried", time.Now(), body)...).Status
	}
	c.Redis.Kill()
	if status := deliver(); status != http.StatusServiceUnavailable {
		t.Fatalf("with no store the webhook answered %d", status)
	}
	c.Redis.Start()
	need.Eventually(t, "the retry is taken", func() bool { return deliver() == http.StatusOK })
	c.dead(sam)
}
