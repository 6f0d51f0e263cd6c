package e2e

import (
	"crypto/hmac"
	"crypto/rand"
	"crypto/sha256"
	"crypto/sha512"
	"encoding/base64"
	"encoding/hex"
	"fmt"
	"hash"
	"net/http"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"google.golang.org/protobuf/types/known/durationpb"

	"github.com/emas/emas/idp/idptest"
	"github.com/emas/emas/internal/emastest"
	"github.com/emas/emas/internal/need"
	"github.com/emas/emas/internal/sandbox"
	adminv1 "github.com/emas/emas/proto/emas/admin/v1"
	configv1 "github.com/emas/emas/proto/emas/config/v1"
)

// A leaverSignal is one vendor's way to say that someone has gone.
type leaverSignal struct {
	source, effect string
	deliver        func(company, idptest.User)
}

// ends has a client call a tool in a loop while the signal is delivered.
func (s leaverSignal) ends(c company, u idptest.User) {
	tokens, bystander := c.signIn(u), c.signIn(emastest.Sam)
	var refused atomic.Bool
	go func() {
		// A call that is under way may be cut off in any manner. The next must get 401.
		for ; !refused.Load() && c.t.Context().Err() == nil; time.Sleep(time.Millisecond) {
			reply, err := sandbox.CallWith(c.t.Context(), c.Tickets.URL, "search_tickets", tokens.AccessToken)
			refused.Store(err == nil && reply.Status == http.StatusUnauthorized)
		}
	}()
	s.deliver(c, u)
	need.Eventually(c.t, "the client is refused", refused.Load)
	c.dead(tokens)
	c.alive(bystander)

	r := c.receipt(c.receipts(u.Email)[0].Id, (*adminv1.Receipt).GetFinal)
	c.equal("the receipt", r.Source+" "+effectOn(u, r), s.source+" "+s.effect)
	var confirmed []string
	for _, server := range r.Servers {
		for _, g := range server.Guards {
			if server.State == "confirmed" && !g.Confirmed.AsTime().Before(r.Received.AsTime()) {
				confirmed = append(confirmed, g.Name)
			}
		}
	}
	c.equal("the guards that confirmed", strings.Join(confirmed, " "), "tickets-1 wiki-1")
	switch s.effect {
	case "blocked":
		c.IdP.PutUser(u) // so that it is emas that refuses, not the provider
		if s.source != "graph:corp" {
			c.turnedAway(u)
		}
	case "revoked":
		c.signIn(u)
	}
}

// effectOn looks past other people, whom one poll may report together.
func effectOn(u idptest.User, r *adminv1.Receipt) string {
	for _, e := range r.Effects {
		if e.Subject == u.Email {
			return e.Action
		}
	}
	return ""
}

func signalMAC(h func() hash.Hash, signed string) []byte {
	mac := hmac.New(h, []byte(signalSecret))
	mac.Write([]byte(signed))
	return mac.Sum(nil)
}

func hexMAC(signed string) string { return hex.EncodeToString(signalMAC(sha256.New, signed)) }

// hrVendors give the body and headers that each HR system sends for a leaver.
var hrVendors = map[string]func(u idptest.User, now time.Time) (string, []string){
	"bearer": func(u idptest.User, now time.Time) (string, []string) {
		return hrBody("terminated", now, byEmail(u)), []string{"Authorization", "Bearer " + signalSecret}
	},
	"bamboohr": func(u idptest.User, now time.Time) (string, []string) {
		body := fmt.Sprintf(`{"employees":[{"id":"7","action":"Updated","fields":{"Status":"Active","Work Email":%q}},
			{"id":"8","action":"Updated","fields":{"Status":{"value":"Inactive"},"Work Email":{"value":%q}}}]}`, emastest.Sam.Email, u.Email)
		sent := now.Format("2006-01-02T15:04:05-0700")
		return body, []string{"X-BambooHR-Timestamp", sent, "X-BambooHR-Signature", hexMAC(body + sent)}
	},
	"deel": func(u idptest.User, now time.Time) (string, []string) {
		body := fmt.Sprintf(`{"data":{"meta":{"event_type":"contract.terminated","organization_id":501},
			"resource":[{"contract_id":%q,"completion_date":"2020-01-31"}]},"timestamp":%q}`, u.Subject, now.Format(time.RFC3339))
		return body, []string{"x-deel-signature", hexMAC("POST" + body)}
	},
	"gusto": func(u idptest.User, now time.Time) (string, []string) {
		body := fmt.Sprintf(`{"uuid":%q,"event_type":"employee.termination_effective","resource_type":"Company","resource_uuid":"c-1",
			"entity_type":"Employee","entity_uuid":%q,"timestamp":%d}`, rand.Text(), u.Subject, now.Unix())
		return body, []string{"X-Gusto-Signature", hexMAC(body)}
	},
	"hibob": func(u idptest.User, now time.Time) (string, []string) {
		body := fmt.Sprintf(`{"version":"v2","type":"employee.left","companyId":501,"triggeredBy":"system","triggeredAt":%q,"data":{"employeeId":%q}}`,
			now.UTC().Format("2006-01-02T15:04:05"), u.Subject)
		return body, []string{"Bob-Signature", base64.StdEncoding.EncodeToString(signalMAC(sha512.New, body))}
	},
	"merge": func(u idptest.User, now time.Time) (string, []string) {
		body := fmt.Sprintf(`{"hook":{"event":"Employee.changed"},"linked_account":{"id":"la-1"},
			"data":{"work_email":%q,"employment_status":"INACTIVE","termination_date":"2020-01-31T00:00:00Z","modified_at":%q}}`, u.Email, now.Format(time.RFC3339))
		return body, []string{"X-Merge-Webhook-Signature", base64.URLEncoding.EncodeToString(signalMAC(sha256.New, body))}
	},
	"personio": func(u idptest.User, now time.Time) (string, []string) {
		sent := now.Format(time.RFC3339)
		body := fmt.Sprintf(`{"company_id":"501","event_name":"employment.terminated","occurred_at":%q,"payload":{"person":{"id":%q}}}`, sent, u.Subject)
		return body, []string{"X-Personio-Webhook-Timestamp", sent, "X-Personio-Webhook-Signature", "00ff," + hexMAC(sent+"."+body)}
	},
}

func withEverySignal(cfg *configv1.Config) {
	for vendor := range hrVendors {
		cfg.Webhooks = append(cfg.Webhooks, &configv1.Webhook{Name: vendor, Type: vendor, Secret: "the next secret, which is not yet used", OtherSecrets: []string{signalSecret}})
	}
	cfg.IdentityProviders[0].Signals = &configv1.Signals{EventHookSecret: signalSecret, GlobalTokenRevocation: true}
}

func startOktaCompany(t *testing.T) company {
	return startCompany(t, emastest.Options{IdP: idptest.Options{Flavor: idptest.Okta, CustomServer: true}, Configure: withEverySignal})
}

func oktaEventBody(event string, at time.Time, u idptest.User, otherTarget string) string {
	return fmt.Sprintf(`{"eventType":"com.okta.event_hook","eventId":%q,"data":{"events":[{"uuid":%q,"published":%q,"eventType":%q,
		"outcome":{"result":"SUCCESS"},"actor":{"id":"sam","type":"User"},"target":[%s{"id":%q,"type":"User"}]}]}}`,
		rand.Text(), rand.Text(), at.UTC().Format(time.RFC3339Nano), event, otherTarget, u.Subject)
}

func (c company) oktaHook(body string) {
	c.t.Helper()
	c.status(c.send(http.MethodPost, "/idp/corp/events", body, "Authorization", signalSecret), http.StatusNoContent)
}

const logoutPath = "/idp/corp/global-token-revocation"

// logoutJWT returns the bearer token of Universal Logout, with some text of its claims replaced.
func (c company) logoutJWT(typ string, at time.Time, replace ...string) string {
	claims := fmt.Sprintf(`{"jti":%q,"iss":%q,"sub":%q,"aud":%q,"iat":%d,"nbf":%d,"exp":%d}`,
		rand.Text(), c.IdP.Origin(), c.Config.IdentityProviders[0].ClientId, c.Issuer+logoutPath, at.Unix(), at.Unix()-300, at.Unix()+300)
	return "Bearer " + c.IdP.Sign(typ, []byte(strings.NewReplacer(replace...).Replace(claims)))
}

func (c company) logout(subject, authorization string) *sandbox.Reply {
	c.t.Helper()
	return c.send(http.MethodPost, logoutPath, `{"sub_id":`+subject+`}`, "Authorization", authorization)
}

const logoutTyp = "global-token-revocation+jwt"

func logoutEmail(u idptest.User) string { return fmt.Sprintf(`{"format":"email","email":%q}`, u.Email) }

func TestOffboardingByEachSignal(t *testing.T) {
	t.Parallel()
	c := startOktaCompany(t)
	okta := func(event, otherTarget string) func(company, idptest.User) {
		return func(c company, u idptest.User) { c.oktaHook(oktaEventBody(event, time.Now(), u, otherTarget)) }
	}
	signals := map[string]leaverSignal{
		"standard, by email": {"webhook:hr", "blocked", func(c company, u idptest.User) { c.terminate(strings.Replace(byEmail(u), "acme", "ACME", 1)) }},
		"standard, by number": {"webhook:hr", "blocked", func(c company, u idptest.User) {
			c.terminate(fmt.Sprintf(`{"employee_number":%q,"effective_at":"2020-01-31T17:00:00+01:00"}`, u.EmployeeNumber))
		}},
		"Okta deactivate":     {"okta:corp", "blocked", okta("user.lifecycle.deactivate", "")},
		"Okta suspend":        {"okta:corp", "blocked", okta("user.lifecycle.suspend", "")},
		"Okta clear sessions": {"okta:corp", "revoked", okta("user.session.clear", "")},
		"Okta unassign": {"okta:corp", "revoked", okta("application.user_membership.remove",
			fmt.Sprintf(`{"id":"0ua1","type":"AppUser"},{"id":%q,"type":"AppInstance"},`, c.Config.IdentityProviders[0].ClientId))},
		"Okta group": {"okta:corp", "regrouped", okta("group.user_membership.remove", `{"id":"00g1","type":"UserGroup","displayName":"support-team"},`)},
		"Universal Logout, by email": {"logout:corp", "revoked", func(c company, u idptest.User) {
			c.status(c.logout(logoutEmail(u), c.logoutJWT(logoutTyp, time.Now())), http.StatusNoContent)
		}},
		"Universal Logout, by subject": {"logout:corp", "revoked", func(c company, u idptest.User) {
			subject := fmt.Sprintf(`{"format":"iss_sub","iss":%q,"sub":%q}`, c.IdP.Origin(), u.Subject)
			c.status(c.logout(subject, c.logoutJWT(logoutTyp, time.Now())), http.StatusNoContent)
		}},
		"Okta SCIM PATCH": {"scim:corp", "blocked", func(c company, u idptest.User) {
			c.patch("/Users/"+c.provision(u), `{"op":"replace","value":{"active":false}}`)
		}},
		"Okta SCIM PUT": {"scim:corp", "blocked", func(c company, u idptest.User) {
			c.OK(c.scim(http.MethodPut, "/Users/"+c.provision(u), `{"userName":"renamed","active":false}`))
		}},
		"admin": {"admin", "blocked", func(c company, u idptest.User) {
			_, err := c.Admin.OffboardPerson(c.t.Context(), &adminv1.OffboardPersonRequest{User: u.EmployeeNumber})
			c.Must(err)
		}},
		"a file of leavers": {"admin", "blocked", func(c company, u idptest.User) {
			other := c.hire()
			tokens := c.signIn(other)
			rows := []*adminv1.LeaverRow{{Row: 2, EmployeeNumber: other.EmployeeNumber}, {Row: 3, Email: u.Email}}
			_, err := c.Admin.OffboardRows(c.t.Context(), &adminv1.OffboardRowsRequest{File: "leavers.csv", Rows: rows})
			c.Must(err)
			c.dead(tokens)
		}},
	}
	for vendor, delivery := range hrVendors {
		signals[vendor] = leaverSignal{"webhook:" + vendor, "blocked", func(c company, u idptest.User) {
			c.alias(vendor, u.Subject, u.Email)
			body, header := delivery(u, time.Now())
			c.equal("the status", c.field(c.OK(c.send(http.MethodPost, "/webhooks/"+vendor, body, header...)), "status"), "applied")
			c.equal("the status of a retry", c.field(c.OK(c.send(http.MethodPost, "/webhooks/"+vendor, body, header...)), "status"), "repeat")
		}}
	}
	for name, s := range signals {
		c.run(name, s.ends)
	}
	c.run("a scheduled exit", func(c company, u idptest.User) {
		var exit time.Time
		leaverSignal{"webhook:hr", "blocked", func(c company, u idptest.User) {
			exit = time.Now().Add(time.Second)
			c.terminate(leavingAt(u, exit.Format(time.RFC3339Nano)))
		}}.ends(c, u)
		if at := c.receipts(u.Email)[0].Committed.AsTime(); at.Before(exit) {
			c.t.Errorf("the block came at %v, before the exit at %v", at, exit)
		}
	})
}

func TestOffboardingByEntrasSignals(t *testing.T) {
	t.Parallel()
	c := startCompany(t, emastest.Options{
		IdP: idptest.Options{Flavor: idptest.Entra, Behavior: idptest.Behavior{GraphPageSize: 2}},
		Configure: func(cfg *configv1.Config) {
			cfg.IdentityProviders[0].Signals = &configv1.Signals{GraphPoll: durationpb.New(time.Second)}
		},
	})
	c.run("SCIM PATCH", leaverSignal{"scim:corp", "blocked", func(c company, u idptest.User) {
		c.patch("/Users/"+c.provision(u), `{"op":"Replace","path":"active","value":"False"}`)
	}}.ends)
	c.run("SCIM DELETE", leaverSignal{"scim:corp", "blocked", func(c company, u idptest.User) {
		c.status(c.scim(http.MethodDelete, "/Users/"+c.provision(u), ""), http.StatusNoContent)
	}}.ends)
	c.run("Graph, deleted", leaverSignal{"graph:corp", "blocked", func(c company, u idptest.User) { c.IdP.DeleteUser(u.Subject) }}.ends)
	c.run("Graph, disabled and enabled", func(c company, u idptest.User) {
		leaverSignal{"graph:corp", "blocked", func(c company, u idptest.User) {
			c.IdP.Fail(idptest.Graph, 1)
			c.IdP.DisableUser(u.Subject)
		}}.ends(c, u)
		need.Eventually(c.t, "the block is lifted", func() bool { return effectOn(u, c.receipts(u.Email)[0]) == "lifted" })
		c.signIn(u)
	})
}

func TestOffboardingIgnoresBadDeliveries(t *testing.T) {
	t.Parallel()
	c := startOktaCompany(t)
	dana, now, old := emastest.Dana, time.Now(), time.Now().Add(-3*time.Hour)
	tokens := c.signIn(dana)
	post := func(status int, path, body string, header ...string) *sandbox.Reply {
		t.Helper()
		return c.status(c.send(http.MethodPost, path, body, header...), status)
	}
	standard := func(status int, body string) {
		t.Helper()
		post(status, "/webhooks/hr", body, c.standardHeaders(hrSecret, rand.Text(), now, body)...)
	}

	body := hrBody("terminated", now, byEmail(dana))
	forged := post(401, "/webhooks/hr", body, c.standardHeaders("whsec_b3RoZXI=", "a", now, body)...)
	if reason := c.Reason(forged.Ref); !strings.Contains(reason, "webhook:hr: no matching signature") || strings.Contains(forged.Body, "matching") {
		t.Errorf("the sender sees %v, and an admin %q", forged, reason)
	}
	post(401, "/webhooks/hr", body)
	post(401, "/webhooks/hr", body, "Authorization", "Bearer "+hrSecret)
	post(401, "/webhooks/hr", body+" ", c.standardHeaders(hrSecret, "a", now, body)...)
	post(401, "/webhooks/hr", body, c.standardHeaders(hrSecret, "a", old, body)...)
	post(401, "/webhooks/hr", body, c.standardHeaders(hrSecret, "a", now.Add(time.Hour), body)...)
	standard(413, body+strings.Repeat(" ", 4<<20))
	standard(413, hrBody("terminated", now, "["+strings.Repeat(`{"hr_id":1},`, 10_000)+byEmail(dana)+"]"))
	standard(400, body[:len(body)-1])
	standard(400, hrBody("terminated", now, "["+byEmail(dana)+",{}]"))
	standard(400, hrBody("terminated", now, `{"email":"dana@acme.example","effective_at":"03/04/2027"}`))
	standard(200, hrBody("updated", now, byEmail(dana)))
	post(200, "/webhooks/hibob", "Ping test")
	post(401, "/webhooks/gusto", "Ping test")

	for vendor, delivery := range hrVendors {
		c.alias(vendor, dana.Subject, dana.Email)
		body, header := delivery(dana, now)
		post(401, "/webhooks/"+vendor, body)
		if vendor == "bearer" {
			header[1] += "x"
		}
		post(401, "/webhooks/"+vendor, body+" ", header...)
		if body, header = delivery(dana, old); vendor == "bamboohr" || vendor == "personio" {
			post(401, "/webhooks/"+vendor, body, header...)
		}
	}

	event := oktaEventBody("user.lifecycle.deactivate", now, dana, "")
	post(401, "/idp/corp/events", event, "Authorization", "other")
	post(413, "/idp/corp/events", event+strings.Repeat(" ", 4<<20), "Authorization", signalSecret)
	post(400, "/idp/corp/events", "{}", "Authorization", signalSecret)
	c.oktaHook(strings.Replace(event, "SUCCESS", "FAILURE", 1))
	c.oktaHook(oktaEventBody("user.session.end", now, dana, ""))
	c.oktaHook(oktaEventBody("application.user_membership.remove", now, dana, `{"id":"another","type":"AppInstance"},`))
	c.oktaHook(oktaEventBody("group.user_membership.remove", now, dana, `{"id":"00g2","type":"UserGroup","displayName":"another"},`))
	c.status(c.send(http.MethodGet, "/idp/corp/events", ""), 401)
	challenge := c.send(http.MethodGet, "/idp/corp/events", "", "Authorization", signalSecret, "X-Okta-Verification-Challenge", "abc")
	c.equal("the verification", challenge.Body, `{"verification":"abc"}`)

	used, good := c.logoutJWT(logoutTyp, now), c.logoutJWT(logoutTyp, now)
	c.status(c.logout(logoutEmail(emastest.Noor), used), 404)
	for _, bad := range []string{
		"", used, good[:strings.LastIndex(good, ".")] + used[strings.LastIndex(used, "."):],
		c.logoutJWT("JWT", now), c.logoutJWT(logoutTyp, old),
		c.logoutJWT(logoutTyp, now, logoutPath, "/token"), c.logoutJWT(logoutTyp, now, `"sub":"`, `"sub":"x`), c.logoutJWT(logoutTyp, now, `"iss":"`, `"iss":"x`),
	} {
		c.status(c.logout(logoutEmail(dana), bad), 401)
	}
	c.status(c.logout(`{"format":"phone_number"}`, good), 400)
	c.status(c.logout(`{"format":"iss_sub","iss":"https://other.example","sub":"dana"}`, good), 400)

	inactive := `{"userName":"dana@acme.example","externalId":"dana","active":false}`
	post(401, "/idp/corp/scim/v2/Users", inactive, "Authorization", "Bearer other")
	c.status(c.scim(http.MethodPost, "/Users", inactive+strings.Repeat(" ", 16<<20)), 413)

	c.alive(tokens)
	if issued := c.receipts(""); len(issued) > 0 {
		t.Errorf("something changed: %v", issued)
	}
}
