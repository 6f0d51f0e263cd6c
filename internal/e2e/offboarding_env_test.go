package e2e

import (
	"crypto/rand"
	"fmt"
	"net/http"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/go-json-experiment/json"
	standardwebhooks "github.com/standard-webhooks/standard-webhooks/libraries/go"

	"github.com/emas/emas/idp/idptest"
	"github.com/emas/emas/internal/emastest"
	"github.com/emas/emas/internal/need"
	"github.com/emas/emas/internal/receipt"
	"github.com/emas/emas/internal/sandbox"
	adminv1 "github.com/emas/emas/proto/emas/admin/v1"
	configv1 "github.com/emas/emas/proto/emas/config/v1"
)

const (
	hrSecret     = "whsec_c2FtcGxlIHNlY3JldCBvZiB0aGUgSFIgc3lzdGVt"
	signalSecret = "the sample secret of every other sender"
)

// A company is a deployment with the webhook "hr" and SCIM.
type company struct {
	*emastest.Env
	t testing.TB
}

func startCompany(t testing.TB, o emastest.Options) company {
	t.Helper()
	configure := o.Configure
	o.Configure = func(cfg *configv1.Config) {
		cfg.Webhooks = []*configv1.Webhook{{Name: "hr", Type: "standard", Secret: hrSecret}}
		if cfg.IdentityProviders[0].ScimToken = signalSecret; configure != nil {
			configure(cfg)
		}
	}
	return company{emastest.Start(t, o), t}
}

// run runs a subtest about someone who is new to the company, and has not signed in.
func (c company) run(name string, test func(company, idptest.User)) {
	c.t.(*testing.T).Run(name, func(t *testing.T) { test(company{c.With(t), t}, c.hire()) })
}

func (c company) hire() idptest.User {
	id := strings.ToLower(rand.Text()[:8])
	u := idptest.User{Subject: "sub-" + id, Email: id + "@acme.example", EmployeeNumber: "E1" + id, Groups: []string{"support-team"}}
	c.IdP.PutUser(u)
	return u
}

func (c company) send(method, path, body string, header ...string) *sandbox.Reply {
	c.t.Helper()
	reply, err := sandbox.Do(c.t.Context(), method, c.Issuer+path, body, header...)
	c.Must(err)
	return reply
}

func (c company) status(reply *sandbox.Reply, want int) *sandbox.Reply {
	c.t.Helper()
	if reply.Status != want {
		c.t.Fatalf("got %v, want %d", reply, want)
	}
	return reply
}

func (c company) field(reply *sandbox.Reply, name string) string {
	c.t.Helper()
	var body struct {
		ID      string `json:"id"`
		Receipt string `json:"receipt"`
		Status  string `json:"status"`
	}
	c.Must(json.Unmarshal([]byte(reply.Body), &body))
	return map[string]string{"id": body.ID, "receipt": body.Receipt, "status": body.Status}[name]
}

func (c company) standardHeaders(secret, id string, at time.Time, body string) []string {
	signer, err := standardwebhooks.NewWebhook(secret)
	c.Must(err)
	signature, err := signer.Sign(id, at, []byte(body))
	c.Must(err)
	return []string{"Webhook-Id", id, "Webhook-Timestamp", strconv.FormatInt(at.Unix(), 10), "Webhook-Signature", signature}
}

func hrBody(event string, at time.Time, data string) string {
	return fmt.Sprintf(`{"type":"employee.%s","timestamp":%q,"data":%s}`, event, at.Format(time.RFC3339Nano), data)
}

func byEmail(u idptest.User) string { return fmt.Sprintf(`{"email":%q}`, u.Email) }

// hr delivers a body to the webhook "hr", and returns the receipt's id.
func (c company) hr(body string) string {
	c.t.Helper()
	return c.field(c.OK(c.send(http.MethodPost, "/webhooks/hr", body, c.standardHeaders(hrSecret, rand.Text(), time.Now(), body)...)), "receipt")
}

func (c company) terminate(data string) string {
	c.t.Helper()
	return c.hr(hrBody("terminated", time.Now(), data))
}

func (c company) scim(method, path, body string) *sandbox.Reply {
	c.t.Helper()
	return c.send(method, "/idp/corp/scim/v2"+path, body, "Authorization", "Bearer "+signalSecret)
}

// provision creates a SCIM user, and returns their id.
func (c company) provision(u idptest.User) string {
	c.t.Helper()
	return c.field(c.status(c.scim(http.MethodPost, "/Users", fmt.Sprintf(`{"userName":%q,"externalId":%q,"active":true,
		"urn:ietf:params:scim:schemas:extension:enterprise:2.0:User":{"employeeNumber":%q}}`, u.Email, u.Subject, u.EmployeeNumber)), http.StatusCreated), "id")
}

func (c company) patch(path, operations string) {
	c.t.Helper()
	reply := c.scim(http.MethodPatch, path, `{"schemas":["urn:ietf:params:scim:api:messages:2.0:PatchOp"],"Operations":[`+operations+`]}`)
	if reply.Status != http.StatusNoContent {
		c.OK(reply)
	}
}

// signIn returns tokens that work.
func (c company) signIn(u idptest.User) *sandbox.Reply {
	c.t.Helper()
	tokens := c.Flow(u).Tokens()
	c.Works(tokens.AccessToken)
	return tokens
}

func (c company) turnedAway(u idptest.User) {
	c.t.Helper()
	page := c.Flow(u).Open()
	if page.Status != http.StatusForbidden || !strings.Contains(page.Text("message"), "turned off") {
		c.t.Fatalf("signing in gave %v, want the refusal of someone who is blocked", page)
	}
}

func (c company) dead(tokens *sandbox.Reply) {
	c.t.Helper()
	if c.Active(tokens.AccessToken) {
		c.t.Fatal("introspection still calls the token active")
	}
	c.Dies(tokens.AccessToken)
	c.Refused(c.Refresh(tokens.RefreshToken), "invalid_grant")
}

func (c company) alive(tokens *sandbox.Reply) {
	c.t.Helper()
	if !c.Active(tokens.AccessToken) {
		c.t.Fatal("the token has been ended")
	}
}

func (c company) receipts(user string) []*adminv1.Receipt {
	c.t.Helper()
	page, err := c.Admin.ListReceipts(c.t.Context(), &adminv1.ListReceiptsRequest{User: user, PageSize: 1000})
	c.Must(err)
	return page.Receipts
}

// receipt returns what the signed form of a receipt says, once that meets a condition.
func (c company) receipt(id string, until func(*adminv1.Receipt) bool) (r *adminv1.Receipt) {
	c.t.Helper()
	need.Eventually(c.t, "the receipt is as it should be", func() bool {
		found, err := c.Admin.GetReceipt(c.t.Context(), &adminv1.GetReceiptRequest{Id: id})
		c.Must(err)
		keys, err := c.Admin.GetReceiptKeys(c.t.Context(), &adminv1.GetReceiptKeysRequest{})
		c.Must(err)
		r, err = receipt.Verify(found.Signed, keys.Jwks)
		c.Must(err)
		return until(r)
	})
	return r
}

// effects returns the actions on a receipt, once it is final.
func (c company) effects(id string) string {
	c.t.Helper()
	var actions []string
	for _, e := range c.receipt(id, (*adminv1.Receipt).GetFinal).Effects {
		actions = append(actions, e.Action)
	}
	return strings.Join(actions, " ")
}

func (c company) equal(what, got, want string) {
	c.t.Helper()
	if got != want {
		c.t.Fatalf("%s: got %q, want %q", what, got, want)
	}
}

// leaver returns the one report in a state that mentions someone, or nil.
func (c company) leaver(state, who string) (found *adminv1.Leaver) {
	c.t.Helper()
	page, err := c.Admin.ListLeavers(c.t.Context(), &adminv1.ListLeaversRequest{State: state})
	c.Must(err)
	for _, l := range page.Leavers {
		if strings.Contains(l.Who, who) {
			if found != nil {
				c.t.Fatalf("%s is %s twice", who, state)
			}
			found = l
		}
	}
	return found
}

func (c company) reinstate(user string) {
	c.t.Helper()
	_, err := c.Admin.ReinstatePerson(c.t.Context(), &adminv1.ReinstatePersonRequest{User: user})
	c.Must(err)
}

func (c company) withdraw(request *adminv1.WithdrawLeaversRequest) {
	c.t.Helper()
	_, err := c.Admin.WithdrawLeavers(c.t.Context(), request)
	c.Must(err)
}

func (c company) alias(webhook, id, user string) {
	c.t.Helper()
	_, err := c.Admin.SetAliases(c.t.Context(), &adminv1.SetAliasesRequest{Webhook: webhook, Aliases: []*adminv1.Alias{{HrId: id, User: user}}})
	c.Must(err)
}
