package authz_test

import (
	"net/http"
	"net/url"
	"strings"
	"testing"

	"golang.org/x/oauth2"

	"github.com/emas/emas/internal/emastest"
	"github.com/emas/emas/internal/sandbox"
	"github.com/emas/emas/metadata"
	policyv1 "github.com/emas/emas/proto/emas/policy/v1"
)

func allowDevices(p *policyv1.Policy) {
	for _, client := range p.Clients[:2] {
		client.GrantTypes = []string{"device_code", "refresh_token"}
	}
}

func askForDevice(t *testing.T, e *emastest.Env) (*oauth2.DeviceAuthResponse, error) {
	config := oauth2.Config{ClientID: "cli", Scopes: []string{"tickets:write"}, Endpoint: oauth2.Endpoint{DeviceAuthURL: e.Issuer + metadata.DevicePath}}
	return config.DeviceAuth(t.Context(), oauth2.SetAuthURLParam("resource", e.Tickets.URL))
}

func poll(e *emastest.Env, client, code string) *sandbox.Reply {
	return e.Token(url.Values{"grant_type": {metadata.DeviceCodeGrant}, "client_id": {client}, "device_code": {code}})
}

func TestDeviceGrant(t *testing.T) {
	e := start(t)
	_, err := askForDevice(t, e)
	want(t, "off unless the client opts in", err != nil, true)
	e.EditPolicy(allowDevices)
	device, err := askForDevice(t, e)
	e.Must(err)
	want(t, "first poll", poll(e, "cli", device.DeviceCode).Error, "authorization_pending")
	var hasty *sandbox.Reply
	for range 5 {
		hasty = poll(e, "cli", device.DeviceCode)
	}
	want(t, "a hasty poll", hasty.Error, "slow_down")

	browser := sandbox.NewBrowser(dana.Subject)
	typed := strings.ToLower(strings.ReplaceAll(device.UserCode, "-", " "))
	page, err := browser.Send(t.Context(), http.MethodGet, device.VerificationURI, url.Values{"user_code": {typed}})
	e.Must(err)
	wantIn(t, page.HTML, "Create and edit tickets", "only if that terminal is yours")
	want(t, "the code shown", page.Text("user-code"), device.UserCode)
	done, err := browser.Press(t.Context(), page, "allow")
	e.Must(err)
	wantIn(t, done.Text("message"), "terminal")
	again, err := browser.Press(t.Context(), page, "allow")
	e.Must(err)
	want(t, "a second answer", again.Status, http.StatusBadRequest)

	e.Refused(poll(e, "cli", device.UserCode), "expired_token")
	e.Refused(poll(e, e.AgentID, device.DeviceCode), "invalid_grant")
	tokens := e.OK(poll(e, "cli", device.DeviceCode))
	want(t, "scope", tokens.Scope, "tickets:write")
	e.Refused(poll(e, "cli", device.DeviceCode), "expired_token")
	e.Works(e.OK(e.Refresh(tokens.RefreshToken)).AccessToken)

	// Having consented before does not shorten the page, and she can decline.
	device, err = askForDevice(t, e)
	e.Must(err)
	page, err = browser.Open(t.Context(), device.VerificationURIComplete)
	e.Must(err)
	want(t, "button", page.Text("allow"), "Allow")
	_, err = browser.Press(t.Context(), page, "deny")
	e.Must(err)
	e.Refused(poll(e, "cli", device.DeviceCode), "access_denied")
}

func TestUserCodesCannotBeGuessed(t *testing.T) {
	e := start(t)
	statuses := map[int]int{}
	for range 60 {
		page, err := sandbox.NewBrowser("").Open(t.Context(), e.Issuer+"/device?user_code=BCDF-GHJK")
		e.Must(err)
		statuses[page.Status]++
	}
	want(t, "some are wrong and the rest are not looked up", statuses[http.StatusBadRequest] > 0 && statuses[http.StatusServiceUnavailable] > 0, true)
}
