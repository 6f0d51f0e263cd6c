package authz_test

import (
	"net/http"
	"net/url"
	"strings"
	"testing"

	"github.com/go-json-experiment/json"

	"github.com/emas/emas/idp/idptest"
	"github.com/emas/emas/internal/emastest"
	"github.com/emas/emas/internal/sandbox"
	"github.com/emas/emas/metadata"
	configv1 "github.com/emas/emas/proto/emas/config/v1"
	policyv1 "github.com/emas/emas/proto/emas/policy/v1"
)

func TestMetadata(t *testing.T) {
	e := start(t)
	reply, err := sandbox.Do(t.Context(), http.MethodGet, e.Issuer+metadata.ServerPath, "")
	e.Must(err)
	var doc metadata.Server
	e.Must(json.Unmarshal([]byte(e.OK(reply).Body), &doc))
	want(t, "issuer", doc.Issuer, e.Issuer)
	want(t, "Content-Type", reply.Header.Get("Content-Type"), "application/json")
	wantIn(t, reply.Body,
		`"token_endpoint_auth_methods_supported":["client_secret_post","client_secret_basic","private_key_jwt","none"]`,
		`"code_challenge_methods_supported":["S256"]`, `"response_types_supported":["code"]`,
		`"client_id_metadata_document_supported":true`, `"authorization_response_iss_parameter_supported":true`)
	for _, absent := range []string{"registration_endpoint", "implicit", "password", "tickets:", "offline_access"} {
		want(t, absent+" is listed", strings.Contains(reply.Body, absent), false)
	}
	reply, err = sandbox.Do(t.Context(), http.MethodPost, e.Issuer+"/register", `{"redirect_uris":["https://evil.example"]}`)
	e.Must(err)
	want(t, "dynamic registration", reply.Status, http.StatusNotFound)

	for address, allowed := range map[string]string{
		e.Issuer + metadata.ServerPath: "*", doc.JWKSURI: "*", doc.TokenEndpoint: "*", doc.RevocationEndpoint: "*", doc.AuthorizationEndpoint: "",
	} {
		reply, err := sandbox.Do(t.Context(), http.MethodOptions, address, "", "Origin", "https://app.example")
		e.Must(err)
		want(t, "origins allowed at "+address, reply.Header.Get("Access-Control-Allow-Origin"), allowed)
		want(t, "credentials allowed", reply.Header.Get("Access-Control-Allow-Credentials"), "")
	}
}

func TestIssuerWithAPath(t *testing.T) {
	t.Parallel()
	e := emastest.Start(t, emastest.Options{Configure: func(cfg *configv1.Config) { cfg.Issuer += "/mcp/auth/" }})
	oauth, err := sandbox.SignInHandler(e.AgentID, sandbox.NewBrowser(dana.Subject))
	e.Must(err)
	session, err := sandbox.Connect(t.Context(), e.Tickets.URL, oauth)
	e.Must(err)
	defer session.Close()
	text, err := sandbox.CallTool(t.Context(), session, "create_ticket")
	e.Must(err)
	want(t, "result", text, "create_ticket ran for "+dana.Email)
}

func TestUnverifiedRedirectsGetAPage(t *testing.T) {
	e := start(t)
	for _, pairs := range [][]string{
		{"client_id", ""},
		{"client_id", "stranger"},
		{"client_id", "https://stranger.example/client.json"},
		{"redirect_uri", ""}, // it has two
		{"redirect_uri", "https://evil.example/callback"},
		{"redirect_uri", "https://localhost/callback"},
		{"redirect_uri", "http://localhost:1/callback/more"},
		{"redirect_uri", "http://localhost:1/callback?next=x"},
		{"redirect_uri", "http://localhost:1/callback#x"},
		{"redirect_uri", "http://evil.example@localhost:1/callback"},
		{"redirect_uri", "http://localhost.evil.example/callback"},
		{"redirect_uri", "http://localho%C5%BFt:1/callback"},
		{"redirect_uri", "http://[::1]:1/callback"},
		{"client_id", e.AgentID, "redirect_uri", "https://agent.example:8443/callback"},
		{"state", strings.Repeat("s", 7<<10)},
	} {
		// A second fault must not turn the page into a redirect.
		page := e.Flow(dana, append(pairs, "response_type", "token")...).Open()
		if page.Status != http.StatusBadRequest || page.Has("return") || page.Text("ref") == "" {
			t.Errorf("%.80q: %v", pairs, page)
		}
	}
	want(t, "trips to the identity provider", e.IdP.Requests(idptest.Authorize), 0)
	want(t, "fetches of an unlisted document", e.Web.Requests("https://stranger.example/client.json"), 0)
}

func TestFaultyRequestsGoBackBeforeAnySignIn(t *testing.T) {
	e := start(t)
	for _, c := range [][3]string{
		{"response_type", "", "unsupported_response_type"},
		{"response_type", "token", "unsupported_response_type"},
		{"response_type", "code id_token", "unsupported_response_type"},
		{"response_type", "CODE", "unsupported_response_type"},
		{"code_challenge", "", "invalid_request"},
		{"code_challenge", "short", "invalid_request"},
		{"code_challenge_method", "", "invalid_request"},
		{"code_challenge_method", "plain", "invalid_request"},
		{"response_mode", "fragment", "invalid_request"},
		{"request_uri", "https://evil.example/request", "invalid_request"},
		{"max_age", "soon", "invalid_request"},
		{"resource", "", "invalid_target"},
		{"resource", e.Tickets.URL + "/more", "invalid_target"},
		{"resource", e.Tickets.URL + "#x", "invalid_target"},
		{"prompt", "none", "interaction_required"},
	} {
		page := e.Flow(dana, c[0], c[1]).Open()
		back := page.URL.Query()
		if page.Status != 0 || back.Get("error") != c[2] || back.Get("iss") != e.Issuer || back.Get("state") != "some state" || back.Has("code") {
			t.Errorf("%s=%q: %v, want %s", c[0], c[1], page, c[2])
		}
	}
	want(t, "trips to the identity provider", e.IdP.Requests(idptest.Authorize), 0)
}

func TestStateIsEchoedExactly(t *testing.T) {
	e := start(t)
	for _, state := range []string{"", "x", "vscode://a.b/c?d=1&e=2+3 %41#é", strings.Repeat("s", 4<<10)} {
		flow := e.Flow(dana, "state", state, "response_mode", "query")
		back, err := flow.Browser.Authorize(t.Context(), flow.URL())
		e.Must(err)
		want(t, "state", back.Query().Get("state"), state)
		want(t, "has state", back.Query().Has("state"), state != "")
		want(t, "iss", back.Query().Get("iss"), e.Issuer)
		code := back.Query().Get("code")
		want(t, "the code needs no encoding", url.QueryEscape(code), code)
	}
}

func TestLeastScope(t *testing.T) {
	e := start(t)
	browser := sandbox.NewBrowser(dana.Subject)
	for asked, granted := range map[string]string{
		"":                                    "tickets:read",
		"openid profile email offline_access": "tickets:read",
		"tickets:write":                       "tickets:write",
		"tickets:write tickets:read tickets:admin wiki:read": "tickets:read tickets:write",
	} {
		want(t, "scope for "+asked, e.Flow(dana, "scope", asked).In(browser).Tokens().Scope, granted)
	}
	for _, asked := range []string{"tickets:admin", "TICKETS:READ", "wiki:read", "*"} {
		page := e.Flow(dana, "scope", asked).In(browser).Open()
		want(t, "status for "+asked, page.Status, http.StatusForbidden)
		wantIn(t, page.HTML, "error=invalid_scope")
	}
	e.EditPolicy(func(p *policyv1.Policy) { p.Clients[1].AllScopes, p.Clients[1].DefaultServer = new(true), "tickets" })
	tokens := e.Flow(dana, "scope", "tickets:read", "resource", "").In(browser).Tokens()
	want(t, "all scopes", tokens.Scope, "tickets:read tickets:write")
	want(t, "all scopes after a refresh", e.OK(e.Refresh(tokens.RefreshToken, "scope", "tickets:read")).Scope, tokens.Scope)
}

func TestRefusalPageSaysWhyAndWhomToAsk(t *testing.T) {
	e := start(t)
	page := e.Flow(noor).Open()
	want(t, "status", page.Status, http.StatusForbidden)
	wantIn(t, page.HTML, "None of your roles gives access to tickets", "mailto:it-help@acme.example", noor.Email, "error=access_denied")
	wantIn(t, e.Reason(page.Text("ref")), "they hold staff; tickets is given by support, reporting")

	e.EditPolicy(func(p *policyv1.Policy) {
		p.Roles[0].Access[0].Clients, p.Servers[0].Contact = []string{"agent"}, "#support-tools"
	})
	wantIn(t, e.Flow(dana).Open().HTML, "not through this client", "agent", "#support-tools")
}

func TestNoPolicyRefusesEverything(t *testing.T) {
	t.Parallel()
	e := emastest.Start(t, emastest.Options{NoPolicy: true})
	wantIn(t, e.Flow(dana).Open().Text("message"), "emas policy apply")
	wantIn(t, e.Refused(e.Token(e.MachineForm("secret")), "invalid_client").Description, "emas policy apply")
}
