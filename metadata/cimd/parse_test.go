package cimd

import (
	"errors"
	"fmt"
	"strings"
	"testing"

	"github.com/go-json-experiment/json"
	"github.com/google/go-cmp/cmp"

	"github.com/emas/emas/internal/uri"
)

const (
	testID = "https://app.example/client.json"
	// The base point of Ed25519 makes a well-formed public key.
	publicKey = `{"kty":"OKP","crv":"Ed25519","x":"WGZmZmZmZmZmZmZmZmZmZmZmZmZmZmZmZmZmZmZmZmY"}`
	signs     = `"token_endpoint_auth_method":"private_key_jwt"`
)

func document(id, members string) []byte {
	return fmt.Appendf(nil, `{"client_id":%q,%s}`, id, members)
}

func mustParse(t *testing.T, members string) *Document {
	t.Helper()
	doc, err := Parse(testID, document(testID, members))
	if err != nil {
		t.Fatalf("%s: %v", members, err)
	}
	return doc
}

func TestParseRealClients(t *testing.T) {
	const (
		grants = `"grant_types":["authorization_code","refresh_token"],"response_types":["code"],`
		public = `"token_endpoint_auth_method":"none"`
	)
	for _, client := range []struct{ name, id, redirects, members, methods, keys string }{
		{
			name: "Claude", id: "https://claude.ai/oauth/mcp-oauth-client-metadata",
			redirects: "https://claude.ai/api/mcp/auth_callback", methods: "none",
			members: `"grant_types":["authorization_code","refresh_token","urn:ietf:params:oauth:grant-type:jwt-bearer"],` + public,
		},
		{
			name: "Claude, confidential", id: "https://claude.ai/oauth/mcp-oauth-client-metadata/confidential_client",
			redirects: "https://claude.ai/api/mcp/auth_callback", methods: "private_key_jwt", keys: "https://claude.ai/v1/mcp/jwks",
			members: grants + signs + `,"jwks_uri":"https://claude.ai/v1/mcp/jwks"`,
		},
		{
			name: "Claude Code", id: "https://claude.ai/oauth/claude-code-client-metadata",
			redirects: "http://localhost/callback http://127.0.0.1/callback", methods: "none", members: grants + public,
		},
		{
			name: "VS Code", id: "https://vscode.dev/oauth/client-metadata.json",
			redirects: "http://127.0.0.1:33418/ https://vscode.dev/redirect", methods: "none",
			members: `"grant_types":["authorization_code","refresh_token","urn:ietf:params:oauth:grant-type:device_code"],
				"application_type":"native","logo_uri":"https://cdn.example/logo.png",` + public,
		},
		{
			name: "Copilot CLI", id: "https://github.com/copilot/cli/client-metadata.json",
			redirects: "http://127.0.0.1:33418/", methods: "none", members: grants + public + `,"application_type":"native"`,
		},
		{
			name: "Cursor", id: "https://cursor.com/oauth/mcp-client.json", methods: "none", members: grants + public,
			redirects: `https://www.cursor.com/agents/mcp/oauth/callback https://www.cursor.com/bot/mcp/oauth/callback
				https://grok.com/connectors-oauth-exchange-code/ http://localhost:8787/callback http://127.0.0.1:8787/callback`,
		},
		{
			name: "ChatGPT", id: "https://chatgpt.com/oauth/client.json",
			redirects: "https://chatgpt.com/connector_platform_oauth_redirect",
			methods:   "none private_key_jwt", keys: "https://chatgpt.com/oauth/jwks.json",
			members: grants + signs + `,"token_endpoint_auth_methods_supported":["none","private_key_jwt"],
				"token_endpoint_auth_signing_alg":"RS256","jwks_uri":"https://chatgpt.com/oauth/jwks.json"`,
		},
		{
			name: "Codex", id: "https://chatgpt.com/oauth/codex/client.json",
			redirects: "http://127.0.0.1/callback http://localhost/callback", methods: "none",
			members: grants + `"application_type":"native","token_endpoint_auth_methods_supported":["none"]`,
		},
		{
			name: "Zed", id: "https://zed.dev/oauth/client-metadata.json",
			redirects: "http://127.0.0.1/callback", methods: "none", members: grants + public,
		},
		{
			name: "Goose", id: "https://goose-docs.ai/oauth/client-metadata.json",
			redirects: "http://127.0.0.1/oauth_callback http://[::1]/oauth_callback", methods: "none",
			members: grants + public + `,"code_challenge_methods_supported":["S256"]`,
		},
	} {
		t.Run(client.name, func(t *testing.T) {
			redirects := strings.Fields(client.redirects)
			members := fmt.Sprintf(`"client_name":%q,"redirect_uris":["%s"],%s`, client.name, strings.Join(redirects, `","`), client.members)
			got, err := Parse(client.id, document(client.id, members))
			if err != nil {
				t.Fatal(err)
			}
			got.GrantTypes = got.GrantTypes[:2] // some clients list a third
			want := &Document{
				ClientID: client.id, Name: client.name, RedirectURIs: redirects,
				GrantTypes:  []string{"authorization_code", "refresh_token"},
				AuthMethods: strings.Fields(client.methods), JWKSURI: client.keys,
			}
			if diff := cmp.Diff(want, got); diff != "" {
				t.Error(diff)
			}
		})
	}
}

func TestParseDefaultsAndDrops(t *testing.T) {
	got := mustParse(t, `"redirect_uris":["app://callback","https://app.example/cb","com.example.app:/cb"],
		"jwks":null,"Client_Name":"Wrong case","unknown":{"a":[1]}`)
	want := &Document{
		ClientID: testID, Name: "app.example", RedirectURIs: []string{"https://app.example/cb"},
		GrantTypes: []string{"authorization_code"}, AuthMethods: []string{"none"},
	}
	if diff := cmp.Diff(want, got); diff != "" {
		t.Error(diff)
	}
}

func TestParseName(t *testing.T) {
	for claimed, want := range map[string]string{
		`  Two\n\twords `:                     "Two words",
		`a\u202eb\u2066c\u200bd\u0000e\u009b`: "abcde",
		`\u200f\u3164 `:                       "app.example",
		strings.Repeat("é", 500):              strings.Repeat("é", 80),
	} {
		if got := mustParse(t, `"client_name":"`+claimed+`"`).Name; got != want {
			t.Errorf("%s: got %q, want %q", claimed, got, want)
		}
	}
}

func TestParseRefuses(t *testing.T) {
	refused := func(id string, body []byte, want string) {
		t.Helper()
		if _, err := Parse(id, body); !errors.Is(err, ErrInvalid) || !strings.Contains(err.Error(), want) {
			t.Errorf("%.120s: got error %v, want %q", body, err, want)
		}
	}
	for _, test := range []struct{ members, want string }{
		{`"pad":"` + strings.Repeat("a", 64<<10) + `"`, "64 KiB"},
		{`"client_id":"` + testID + `"`, "duplicate"},
		{`"unknown":{"a":1,"a":2}`, "duplicate"},
		{`"redirect_uris":"https://app.example/cb"`, "redirect_uris"},
		{`"client_secret":""`, "no secret"},
		{`"client_secret_expires_at":0`, "no secret"},
		{`"token_endpoint_auth_method":"client_secret_basic"`, "shared secret"},
		{`"token_endpoint_auth_methods_supported":["none","client_secret_jwt"]`, "shared secret"},
		{`"token_endpoint_auth_method":"tls_client_auth"`, "no supported authentication method"},
		{`"redirect_uris":["https://app.example/cb","JavaScript:alert(1)"]`, "cannot receive a code"},
		{`"redirect_uris":["data:text/html,x"]`, "cannot receive a code"},
		{`"redirect_uris":["http://app.example/cb"]`, "must use https"},
		{`"redirect_uris":["https://app.example/cb#x"]`, "fragment"},
		{`"redirect_uris":["https://app.example@other.example/"]`, "user name"},
		{`"redirect_uris":["/cb"]`, "absolute"},
		{signs, "neither jwks nor jwks_uri"},
		{signs + `,"jwks":{"keys":[]}`, "no public signing key"},
		{`"jwks_uri":"http://localhost/keys"`, "https URL"},
		{`"jwks_uri":"keys.json"`, "https URL"},
		{`"jwks_uri":"https://app.example/keys","jwks":{"keys":[]}`, "both"},
		{`"jwks":"keys"`, "malformed"},
		{`"jwks":{"keys":[{"kty":"oct","k":"AAAA"}]}`, "private or symmetric"},
		{signs + `,"jwks":{"keys":[` + publicKey + `,{"kty":"EC","d":"AAAA"}]}`, "private or symmetric"},
	} {
		refused(testID, document(testID, test.members), test.want)
	}
	refused(testID, document("https://APP.example/client.json", `"a":1`), "not exactly")
	refused(testID, []byte("null"), "not exactly")
	refused(testID, []byte("<html>"), "invalid character")
	refused("https://app.example", document("https://app.example", `"a":1`), "needs a path")
}

func FuzzParse(f *testing.F) {
	f.Add(document(testID, `"client_name":"A\u202e b","redirect_uris":["http://[::1]/cb","app:/cb"],"grant_types":["refresh_token"]`))
	f.Add(document(testID, signs+`,"jwks":{"keys":[`+publicKey+`]}`))
	f.Add(document(testID, `"token_endpoint_auth_methods_supported":["private_key_jwt","x","none"],"jwks_uri":"https://app.example/k"`))
	f.Fuzz(func(t *testing.T, body []byte) {
		doc, err := Parse(testID, body)
		if err != nil {
			if !errors.Is(err, ErrInvalid) {
				t.Errorf("got error %v", err)
			}
			return
		}
		for _, redirect := range doc.RedirectURIs {
			if _, err := uri.ParseSecure(redirect); err != nil {
				t.Errorf("kept the redirect %q, which %v", redirect, err)
			}
		}
		served, err := Parse(testID, doc.Marshal())
		if err != nil || served.Name != doc.Name || len(doc.TrustChanges(served)) > 0 {
			t.Errorf("serving changed %+v to %+v, %v", doc, served, err)
		}
		encoded, err := json.Marshal(doc)
		var stored Document
		if err != nil || json.Unmarshal(encoded, &stored) != nil || string(stored.Marshal()) != string(doc.Marshal()) {
			t.Errorf("storing changed %+v to %+v, %v", doc, stored, err)
		}
	})
}
