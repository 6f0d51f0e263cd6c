package authz_test

import (
	"net/http"
	"net/url"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/go-json-experiment/json"

	"github.com/emas/emas/internal/emastest"
	"github.com/emas/emas/internal/need"
	"github.com/emas/emas/internal/policy"
	"github.com/emas/emas/internal/sandbox"
	"github.com/emas/emas/metadata"
	adminv1 "github.com/emas/emas/proto/emas/admin/v1"
	policyv1 "github.com/emas/emas/proto/emas/policy/v1"
)

// A realClient is the shape of one client's requests, as its source, its
// vendor's pages or bug reports record it. In values, ${tickets} is the server's URL.
type realClient struct {
	preset   string // if empty, it uses the document of "agent"
	id       string
	redirect string
	// Each edits the usual request, which has resource and no scope.
	authorize, redeem, refresh []string
	// auth is how it authenticates: by default with its id in the body.
	auth string
	// twoResources repeats the resource.
	twoResources bool
	stepsUp      bool
}

const (
	emptyBasic   = "Basic, with its id encoded and no password"
	rawBasic     = "Basic, with its id as it is and no password"
	emptySecret  = "an empty client_secret"
	keyForIssuer = "private_key_jwt, addressed to the issuer"
	keyForToken  = "private_key_jwt, addressed to the token endpoint"
)

const claudeID = "https://claude.ai/oauth/mcp-oauth-client-metadata"

var noResource = []string{"resource", ""}

var realClients = map[string]realClient{
	"Claude": {
		preset: "claude", id: claudeID, redirect: "https://claude.ai/api/mcp/auth_callback",
		authorize: []string{"resource", "${tickets}/", "scope", "tickets:read offline_access", "prompt", "consent"},
	},
	"Claude, confidential": {preset: "claude", id: claudeID + "/confidential_client", redirect: "https://claude.ai/api/mcp/auth_callback", auth: keyForIssuer},
	"Claude Code": {
		preset: "claude-code", id: "https://claude.ai/oauth/claude-code-client-metadata", redirect: "http://localhost:53124/callback",
		authorize: []string{"resource", "${tickets}/"}, redeem: noResource, refresh: noResource,
	},
	"Claude Code on 127.0.0.1": {preset: "claude-code", id: "https://claude.ai/oauth/claude-code-client-metadata", redirect: "http://127.0.0.1:53124/callback"},
	"VS Code": {
		preset: "vscode", id: "https://vscode.dev/oauth/client-metadata.json", redirect: "https://vscode.dev/redirect",
		authorize: []string{"state", "vscode://dynamicauthprovider/auth.acme.example/authorize?nonce=a+b%3D&windowId=1"},
	},
	"VS Code on loopback": {preset: "vscode", id: "https://vscode.dev/oauth/client-metadata.json", redirect: "http://127.0.0.1:33418"},
	"VS Code Insiders":    {preset: "vscode-insiders", id: "https://insiders.vscode.dev/oauth/client-metadata.json", redirect: "http://127.0.0.1:33418/"},
	"Copilot CLI": {
		preset: "copilot-cli", id: "https://github.com/copilot/cli/client-metadata.json", redirect: "http://127.0.0.1:60412/",
		refresh: []string{"scope", "tickets:read tickets:write"},
	},
	"Cursor": {preset: "cursor", id: "https://cursor.com/oauth/mcp-client.json", redirect: "http://localhost:8787/callback", authorize: []string{"state", ""}},
	"ChatGPT": {
		preset: "chatgpt", id: "https://chatgpt.com/oauth/client.json", redirect: "https://chatgpt.com/connector_platform_oauth_redirect",
		authorize: []string{"scope", "openid email tickets:read", "id_token_hint", "a.b.c"}, auth: keyForToken,
	},
	"ChatGPT, public": {preset: "chatgpt", id: "https://chatgpt.com/oauth/client.json", redirect: "https://chatgpt.com/connector_platform_oauth_redirect"},
	"Codex": {
		preset: "codex", id: "https://chatgpt.com/oauth/codex/client.json", redirect: "http://127.0.0.1:41873/callback",
		twoResources: true, refresh: []string{"scope", "tickets:read tickets:write offline_access", "resource", ""},
	},
	"Gemini CLI": {
		preset: "gemini-cli", id: "gemini-cli", redirect: "http://localhost:7777/oauth/callback",
		authorize: []string{"scope", "openid profile email", "audience", "tickets"},
		redeem:    []string{"audience", "tickets"}, refresh: []string{"scope", "tickets:read tickets:admin", "audience", "tickets"},
	},
	"Zed":       {preset: "zed", id: "https://zed.dev/oauth/client-metadata.json", redirect: "http://127.0.0.1:50111/callback"},
	"Goose":     {preset: "goose", id: "https://goose-docs.ai/oauth/client-metadata.json", redirect: "http://[::1]:50112/oauth_callback"},
	"Inspector": {preset: "inspector", id: "mcp-inspector", redirect: "http://localhost:6274/oauth/callback", stepsUp: true},
	"mcp-remote": {
		preset: "mcp-remote", id: "mcp-remote", redirect: "http://localhost:14117/oauth/callback",
		authorize: []string{"scope", "openid email profile"}, refresh: []string{"scope", "openid email profile"},
	},
	"TypeScript SDK":        {id: "${agent}", redirect: "http://localhost:3000/callback", authorize: []string{"state", ""}, stepsUp: true},
	"TypeScript SDK, Basic": {id: "${agent}", redirect: "http://localhost:3000/callback", auth: rawBasic, stepsUp: true},
	"Go SDK":                {id: "${agent}", redirect: "http://localhost:3000/callback", auth: emptyBasic, refresh: noResource, stepsUp: true},
	"Python SDK": {
		id: "${agent}", redirect: "http://localhost:3030/callback",
		authorize: []string{"scope", "tickets:read offline_access", "prompt", "consent"}, refresh: noResource, stepsUp: true,
	},
	"C# SDK": {id: "${agent}", redirect: "http://localhost:1179/callback", auth: emptySecret, stepsUp: true},
}

// discover goes from the server's URL to the authorization server's metadata and the scope to ask for.
func discover(t *testing.T, e *emastest.Env) (doc metadata.Server, scope string) {
	get := func(address string) []byte {
		reply, err := sandbox.Do(t.Context(), http.MethodGet, address, "", "Mcp-Protocol-Version", "2025-11-25")
		e.Must(err)
		return []byte(e.OK(reply).Body)
	}
	reply, err := sandbox.Do(t.Context(), http.MethodPost, e.Tickets.URL, "")
	e.Must(err)
	challenge := regexp.MustCompile(`resource_metadata="(.*?)", scope="(.*?)"`).FindStringSubmatch(reply.Header.Get("WWW-Authenticate"))
	if challenge == nil {
		t.Fatalf("no challenge in %v", reply.Header)
	}
	var resource struct {
		Resource string   `json:"resource"`
		Issuers  []string `json:"authorization_servers"`
	}
	e.Must(json.Unmarshal(get(challenge[1]), &resource))
	e.Must(json.Unmarshal(get(resource.Issuers[0]+metadata.ServerPath), &doc))
	want(t, "resource", resource.Resource, e.Tickets.URL)
	want(t, "issuer", doc.Issuer, resource.Issuers[0])
	return doc, challenge[2]
}

// The clients' own hosts are down throughout, apart from their keys.
func TestRealClientsFromDiscoveryToRefresh(t *testing.T) {
	e := start(t)
	key := newKeyPair(t)
	e.Web.Publish("https://claude.ai/v1/mcp/jwks", key.jwks())
	e.Web.Publish("https://chatgpt.com/oauth/jwks.json", key.jwks())
	untested := policy.PresetNames()
	for _, preset := range untested {
		e.AddClient(&policyv1.Client{Preset: preset})
	}
	for name, c := range realClients {
		untested = slices.DeleteFunc(untested, func(preset string) bool { return preset == c.preset })
		t.Run(name, func(t *testing.T) { c.connect(t, e.With(t), key) })
	}
	want(t, "presets with no test", strings.Join(untested, " "), "")
}

func (c realClient) connect(t *testing.T, e *emastest.Env, key keyPair) {
	doc, scope := discover(t, e)
	id := e.Expand(c.id)
	shape := func(form url.Values, pairs []string) url.Values {
		form.Set("resource", e.Tickets.URL)
		for i := 0; i < len(pairs); i += 2 {
			emastest.Edit(form, pairs[i], strings.ReplaceAll(pairs[i+1], "${tickets}", e.Tickets.URL))
		}
		if c.twoResources && form.Has("resource") {
			form.Add("resource", e.Tickets.URL)
		}
		return form
	}
	send := func(form url.Values) *sandbox.Reply {
		var header []string
		switch form.Set("client_id", id); c.auth {
		case emptyBasic:
			header = []string{"Authorization", emastest.Basic(url.QueryEscape(id), "")}
		case rawBasic:
			header = []string{"Authorization", emastest.Basic(id, "")}
		case emptySecret:
			form.Set("client_secret", "")
		case keyForIssuer, keyForToken:
			audience := map[string]string{keyForIssuer: doc.Issuer, keyForToken: doc.TokenEndpoint}[c.auth]
			emastest.Edit(form, asserting(key.sign("JWT", marshal(t, clientClaims(id, audience))))...)
		}
		if header != nil {
			form.Del("client_id")
		}
		reply, err := sandbox.PostForm(t.Context(), doc.TokenEndpoint, form, header...)
		e.Must(err)
		return e.OK(reply)
	}

	flow := e.Flow(dana, "client_id", id, "redirect_uri", c.redirect, "scope", scope)
	back, err := flow.Browser.Authorize(t.Context(), doc.AuthorizationEndpoint+"?"+shape(flow.Params, c.authorize).Encode())
	e.Must(err)
	want(t, "sent back to", strings.Split(back.String(), "?")[0], c.redirect)
	want(t, "state", back.Query().Get("state"), flow.Params.Get("state"))
	want(t, "iss", back.Query().Get("iss"), doc.Issuer)

	granted := "tickets:read tickets:write"
	if c.stepsUp {
		granted = "tickets:read"
	}
	first := send(shape(flow.Redemption(back.Query().Get("code")), c.redeem))
	// Several of its processes may refresh with the same token.
	for _, tokens := range []*sandbox.Reply{
		first, send(shape(emastest.RefreshForm(first.RefreshToken), c.refresh)), send(shape(emastest.RefreshForm(first.RefreshToken), c.refresh)),
	} {
		want(t, "scope", tokens.Scope, granted)
		want(t, "aud", e.Claims(tokens.AccessToken).Audience, e.Tickets.URL)
		e.Works(tokens.AccessToken)
	}
}

func TestPresetLeavesOutOtherProducts(t *testing.T) {
	e := start(t)
	const id, foreign, added = "https://cursor.com/oauth/mcp-client.json", "https://grok.com/connectors-oauth-exchange-code/", "https://cursor.com/new"
	e.AddClient(&policyv1.Client{Preset: "cursor"})
	e.Web.Publish(id, document(id, "http://localhost:8787/callback", foreign, added))
	status := func(redirect string) int {
		return e.Flow(dana, "client_id", id, "redirect_uri", redirect).Open().Status
	}
	want(t, "a redirect that the preset lacks", status(added), http.StatusBadRequest)
	need.Eventually(t, "the document is fetched", func() bool { return e.Web.Requests(id) > 0 })

	review, err := e.Admin.ReviewClientDocument(t.Context(), &adminv1.ReviewClientDocumentRequest{Client: "cursor"})
	e.Must(err)
	_, err = e.Admin.AcceptClientDocument(t.Context(), &adminv1.AcceptClientDocumentRequest{Client: "cursor", Changes: review.Client.PendingChanges})
	e.Must(err)
	want(t, "once accepted", status(added), http.StatusOK)
	want(t, "the other product", status(foreign), http.StatusBadRequest)
}

func TestGrantOfAClientThatAuthenticatedNeedsItsKey(t *testing.T) {
	e := start(t)
	const id = "https://chatgpt.com/oauth/client.json" // which may also act as a public client
	key := newKeyPair(t)
	e.Web.Publish("https://chatgpt.com/oauth/jwks.json", key.jwks())
	e.AddClient(&policyv1.Client{Preset: "chatgpt"})
	tokens := e.Flow(dana, "client_id", id, "redirect_uri", "").Tokens(asserting(key.sign("JWT", marshal(t, clientClaims(id, e.Issuer))))...)
	e.Refused(e.Refresh(tokens.RefreshToken, "client_id", id), "invalid_client")
}

func TestRevokingAPresetReachesEachOfItsIDs(t *testing.T) {
	e := start(t)
	const id = claudeID + "/confidential_client"
	key := newKeyPair(t)
	e.Web.Publish("https://claude.ai/v1/mcp/jwks", key.jwks())
	e.AddClient(&policyv1.Client{Preset: "claude"})
	tokens := e.Flow(dana, "client_id", id, "redirect_uri", "").Tokens(asserting(key.sign("JWT", marshal(t, clientClaims(id, e.Issuer))))...)
	_, err := e.Admin.RevokeTokens(t.Context(), &adminv1.RevokeTokensRequest{Target: &adminv1.RevokeTokensRequest_Client{Client: "claude"}})
	e.Must(err)
	want(t, "active", e.Active(tokens.AccessToken), false)
}

func TestConfidentialPresetNeedsItsKey(t *testing.T) {
	e := start(t)
	e.AddClient(&policyv1.Client{Preset: "claude"})
	flow := e.Flow(dana, "client_id", claudeID+"/confidential_client", "redirect_uri", "")
	e.Refused(e.Token(flow.Redemption(flow.Code())), "invalid_client")
}
