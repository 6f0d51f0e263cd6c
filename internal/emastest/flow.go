package emastest

import (
	"encoding/base64"
	"net/http"
	"net/url"
	"strings"

	"github.com/go-json-experiment/json"
	"golang.org/x/oauth2"

	"github.com/emas/emas/idp/idptest"
	"github.com/emas/emas/internal/need"
	"github.com/emas/emas/internal/sandbox"
	"github.com/emas/emas/internal/token"
	"github.com/emas/emas/metadata"
)

// A Flow is one authorization code flow, made by hand so that a test can bend it.
type Flow struct {
	// Params is the authorization request: by default the client "cli", for tickets.
	Params   url.Values
	Verifier string
	Browser  *sandbox.Browser

	env *Env
}

// Flow returns a flow in a new browser. Each pair of names and values replaces
// a parameter, or removes it if the value is empty.
func (e *Env) Flow(person idptest.User, pairs ...string) *Flow {
	verifier := oauth2.GenerateVerifier()
	return &Flow{Verifier: verifier, Browser: sandbox.NewBrowser(person.Subject), env: e, Params: Edit(url.Values{
		"response_type": {"code"}, "client_id": {"cli"}, "redirect_uri": {sandbox.LoopbackRedirect}, "state": {"some state"},
		"resource": {e.Tickets.URL}, "code_challenge": {oauth2.S256ChallengeFromVerifier(verifier)}, "code_challenge_method": {"S256"},
	}, pairs...)}
}

// Edit sets each pair of names and values in form, removing those whose value is empty.
func Edit(form url.Values, pairs ...string) url.Values {
	for i := 0; i < len(pairs); i += 2 {
		if form.Set(pairs[i], pairs[i+1]); pairs[i+1] == "" {
			form.Del(pairs[i])
		}
	}
	return form
}

// In makes the flow use a browser that may already be signed in.
func (f *Flow) In(b *sandbox.Browser) *Flow {
	f.Browser = b
	return f
}

// URL is the authorization request.
func (f *Flow) URL() string { return f.env.Issuer + metadata.AuthorizePath + "?" + f.Params.Encode() }

// Open signs in, and returns the page that follows.
func (f *Flow) Open() *sandbox.Page {
	f.env.t.Helper()
	page, err := f.Browser.Open(f.env.t.Context(), f.URL())
	f.env.Must(err)
	return page
}

// Code signs in, consents and returns the code.
func (f *Flow) Code() string {
	f.env.t.Helper()
	back, err := f.Browser.Authorize(f.env.t.Context(), f.URL())
	f.env.Must(err)
	if !back.Query().Has("code") {
		f.env.t.Fatalf("no code in %s", back)
	}
	return back.Query().Get("code")
}

// Redemption returns the token request for a code, edited by pairs.
func (f *Flow) Redemption(code string, pairs ...string) url.Values {
	return Edit(url.Values{}, append([]string{
		"grant_type", "authorization_code", "code", code, "code_verifier", f.Verifier,
		"client_id", f.Params.Get("client_id"), "redirect_uri", f.Params.Get("redirect_uri"),
	}, pairs...)...)
}

// Tokens runs the whole flow, which must succeed.
func (f *Flow) Tokens(pairs ...string) *sandbox.Reply {
	f.env.t.Helper()
	return f.env.OK(f.env.Token(f.Redemption(f.Code(), pairs...)))
}

// Post posts a form to a path of the issuer, with any header names and values.
func (e *Env) Post(path string, form url.Values, header ...string) *sandbox.Reply {
	e.t.Helper()
	reply, err := sandbox.PostForm(e.t.Context(), e.Issuer+path, form, header...)
	e.Must(err)
	return reply
}

// Token posts to the token endpoint.
func (e *Env) Token(form url.Values, header ...string) *sandbox.Reply {
	e.t.Helper()
	return e.Post(metadata.TokenPath, form, header...)
}

// RefreshForm returns the request of the client "cli" to refresh, edited by pairs.
func RefreshForm(refreshToken string, pairs ...string) url.Values {
	return Edit(url.Values{"grant_type": {"refresh_token"}, "refresh_token": {refreshToken}, "client_id": {"cli"}}, pairs...)
}

// Refresh sends [RefreshForm].
func (e *Env) Refresh(refreshToken string, pairs ...string) *sandbox.Reply {
	e.t.Helper()
	return e.Token(RefreshForm(refreshToken, pairs...))
}

// MachineForm returns the request of the client "nightly" for a token for tickets, edited by pairs.
func (e *Env) MachineForm(secret string, pairs ...string) url.Values {
	return Edit(url.Values{
		"grant_type": {"client_credentials"}, "client_id": {"nightly"}, "client_secret": {secret}, "resource": {e.Tickets.URL},
	}, pairs...)
}

// Basic returns the value of an Authorization header, with neither part encoded.
func Basic(id, secret string) string {
	return "Basic " + base64.StdEncoding.EncodeToString([]byte(id+":"+secret))
}

// OK requires HTTP 200.
func (e *Env) OK(reply *sandbox.Reply) *sandbox.Reply {
	e.t.Helper()
	if reply.Status != http.StatusOK {
		e.t.Fatalf("got %v, want 200", reply)
	}
	return reply
}

// Refused requires an OAuth error with that code, its usual status and a reference.
func (e *Env) Refused(reply *sandbox.Reply, code string) *sandbox.Reply {
	e.t.Helper()
	status := map[string]int{"invalid_client": http.StatusUnauthorized, "temporarily_unavailable": http.StatusServiceUnavailable}[code]
	if status == 0 {
		status = http.StatusBadRequest
	}
	if reply.Error != code || reply.Status != status || reply.Ref == "" || reply.AccessToken != "" {
		e.t.Fatalf("got %v, want %d %s", reply, status, code)
	}
	return reply
}

// Claims returns what an access token says, without verifying it.
func (e *Env) Claims(accessToken string) (claims token.Claims) {
	e.t.Helper()
	payload, err := base64.RawURLEncoding.DecodeString(strings.Split(accessToken+".", ".")[1])
	e.Must(err)
	e.Must(json.Unmarshal(payload, &claims))
	return claims
}

// Call calls a tool with a token.
func (e *Env) Call(server *sandbox.MCPServer, tool, accessToken string) *sandbox.Reply {
	e.t.Helper()
	reply, err := sandbox.CallWith(e.t.Context(), server.URL, tool, accessToken)
	e.Must(err)
	return reply
}

// search calls the baseline tool of the token's own server.
func (e *Env) search(accessToken string) (*sandbox.Reply, error) {
	e.t.Helper()
	if e.Claims(accessToken).Audience == e.Wiki.URL {
		return sandbox.CallWith(e.t.Context(), e.Wiki.URL, "search_wiki", accessToken)
	}
	return sandbox.CallWith(e.t.Context(), e.Tickets.URL, "search_tickets", accessToken)
}

// Works waits until a token reaches a tool of its server, since the guard may
// be a moment behind a change of policy.
func (e *Env) Works(accessToken string) {
	e.t.Helper()
	need.Eventually(e.t, "the token reaches a tool", func() bool {
		reply, err := e.search(accessToken)
		e.Must(err)
		return strings.Contains(reply.Body, " ran for ")
	})
}

// Dies waits until a token gets 401 from its server.
func (e *Env) Dies(accessToken string) {
	e.t.Helper()
	need.Eventually(e.t, "the token is refused", func() bool {
		reply, err := e.search(accessToken) // a call that is open when the revocation comes is cut off
		return err == nil && reply.Status == http.StatusUnauthorized
	})
}

// Active introspects a token as its server would. Unlike a guard, this sees
// every acknowledged revocation at once.
func (e *Env) Active(accessToken string) bool {
	e.t.Helper()
	server := e.Tickets
	if e.Claims(accessToken).Audience == e.Wiki.URL {
		server = e.Wiki
	}
	form := url.Values{"token": {accessToken}, "client_id": {server.Credential.ClientId}, "client_secret": {server.Credential.ClientSecret}}
	return e.OK(e.Post(metadata.IntrospectPath, form)).Active
}
