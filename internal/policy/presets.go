package policy

import (
	"maps"
	"slices"
)

// A Registration is what a well-known client says about itself. It stands in
// for the client's document until an admin accepts a newer one.
type Registration struct {
	ID           string
	RedirectURIs []string
	// Foreign redirects are in the client's document but lead to other
	// products. They are never accepted.
	Foreign []string
	JWKSURI string
	// KeysOptional is set for a client that has keys but may also act as a public client.
	KeysOptional bool
}

type preset struct {
	title string
	// Set unless the client is known to answer a 403 by asking for more scopes.
	cannotStepUp  bool
	registrations []Registration
}

var presets = map[string]preset{
	"claude": {title: "Claude", cannotStepUp: true, registrations: []Registration{{
		ID:           "https://claude.ai/oauth/mcp-oauth-client-metadata",
		RedirectURIs: []string{"https://claude.ai/api/mcp/auth_callback"},
	}, {
		ID:           "https://claude.ai/oauth/mcp-oauth-client-metadata/confidential_client",
		RedirectURIs: []string{"https://claude.ai/api/mcp/auth_callback"},
		JWKSURI:      "https://claude.ai/v1/mcp/jwks",
	}}},
	"claude-code": {title: "Claude Code", cannotStepUp: true, registrations: []Registration{{
		ID:           "https://claude.ai/oauth/claude-code-client-metadata",
		RedirectURIs: []string{"http://localhost/callback", "http://127.0.0.1/callback"},
	}}},
	"vscode": {title: "Visual Studio Code", cannotStepUp: true, registrations: []Registration{{
		ID:           "https://vscode.dev/oauth/client-metadata.json",
		RedirectURIs: []string{"http://127.0.0.1:33418/", "https://vscode.dev/redirect"},
	}}},
	"vscode-insiders": {title: "Visual Studio Code Insiders", cannotStepUp: true, registrations: []Registration{{
		ID:           "https://insiders.vscode.dev/oauth/client-metadata.json",
		RedirectURIs: []string{"http://127.0.0.1:33418/", "https://insiders.vscode.dev/redirect"},
	}}},
	"copilot-cli": {title: "GitHub Copilot CLI", cannotStepUp: true, registrations: []Registration{{
		ID:           "https://github.com/copilot/cli/client-metadata.json",
		RedirectURIs: []string{"http://127.0.0.1:33418/"},
	}}},
	"cursor": {title: "Cursor", cannotStepUp: true, registrations: []Registration{{
		ID: "https://cursor.com/oauth/mcp-client.json",
		RedirectURIs: []string{
			"https://www.cursor.com/agents/mcp/oauth/callback", "https://www.cursor.com/bot/mcp/oauth/callback",
			"http://localhost:8787/callback", "http://127.0.0.1:8787/callback",
		},
		Foreign: []string{"https://grok.com/connectors-oauth-exchange-code/"},
	}}},
	"chatgpt": {title: "ChatGPT", cannotStepUp: true, registrations: []Registration{{
		ID:           "https://chatgpt.com/oauth/client.json",
		RedirectURIs: []string{"https://chatgpt.com/connector_platform_oauth_redirect"},
		JWKSURI:      "https://chatgpt.com/oauth/jwks.json",
		KeysOptional: true,
	}}},
	"codex": {title: "Codex", cannotStepUp: true, registrations: []Registration{{
		ID:           "https://chatgpt.com/oauth/codex/client.json",
		RedirectURIs: []string{"http://127.0.0.1/callback", "http://localhost/callback"},
	}}},
	"gemini-cli": {title: "Gemini CLI", cannotStepUp: true, registrations: []Registration{{
		ID:           "gemini-cli",
		RedirectURIs: []string{"http://localhost/oauth/callback"},
	}}},
	"zed": {title: "Zed", cannotStepUp: true, registrations: []Registration{{
		ID:           "https://zed.dev/oauth/client-metadata.json",
		RedirectURIs: []string{"http://127.0.0.1/callback"},
	}}},
	"goose": {title: "Goose", cannotStepUp: true, registrations: []Registration{{
		ID:           "https://goose-docs.ai/oauth/client-metadata.json",
		RedirectURIs: []string{"http://127.0.0.1/oauth_callback", "http://[::1]/oauth_callback"},
	}}},
	"inspector": {title: "MCP Inspector", registrations: []Registration{{
		ID:           "mcp-inspector",
		RedirectURIs: []string{"http://localhost:6274/oauth/callback", "http://127.0.0.1:6276/oauth/callback"},
	}}},
	"mcp-remote": {title: "mcp-remote", cannotStepUp: true, registrations: []Registration{{
		ID:           "mcp-remote",
		RedirectURIs: []string{"http://localhost/oauth/callback"},
	}}},
}

// PresetNames returns the names of all presets, sorted.
func PresetNames() []string { return slices.Sorted(maps.Keys(presets)) }

// PresetFor returns the name of the preset that has this client_id, or "".
func PresetFor(clientID string) string {
	for name, p := range presets {
		if slices.ContainsFunc(p.registrations, func(r Registration) bool { return r.ID == clientID }) {
			return name
		}
	}
	return ""
}
