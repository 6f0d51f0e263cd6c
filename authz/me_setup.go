package authz

import (
	"regexp"
	"strings"

	"github.com/go-json-experiment/json/jsontext"

	"github.com/emas/emas/internal/policy"
)

// A setup tells a person how to add one server to one client.
type setup struct{ Step, Snippet string }

const addAddress = "Add a remote MCP server with this address."

// setupFor follows the table in docs/clients.md.
func setupFor(c *policy.Client, server *policy.Server) setup {
	name, address := server.Name, server.Resource
	inFile := func(file, key, settings string) setup {
		snippet := jsontext.Value(`{"` + key + `": {` + jsonString(name) + `: {` + settings + `}}}`)
		_ = snippet.Indent(jsontext.WithIndent("  ")) // it is valid, since each string was quoted
		return setup{"Add this to " + file + ".", string(snippet)}
	}
	switch c.Doc.Preset {
	case "claude":
		return setup{"Add a custom connector with this address.", address}
	case "chatgpt":
		return setup{"Add a connector with this address, and choose OAuth.", address}
	case "copilot-cli":
		return setup{"Type /mcp add, and give this address.", address}
	case "inspector":
		return setup{"Set the client id to " + c.ID + ", and connect to this address.", address}
	case "claude-code":
		return setup{"Run this, then type /mcp in Claude Code to sign in.", shellCommand("claude", "mcp", "add", "--transport", "http", name, address)}
	case "codex":
		return setup{"Run these, with version 0.148 or later.", shellCommand("codex", "mcp", "add", name, "--url", address) + "\n" + shellCommand("codex", "mcp", "login", name)}
	case "mcp-remote":
		return setup{"Have your client run this as a local server.", shellCommand("npx", "mcp-remote", address, "--static-oauth-client-info", `{"client_id": `+jsonString(c.ID)+`}`)}
	case "vscode", "vscode-insiders":
		return inFile("mcp.json", "servers", `"type": "http", "url": `+jsonString(address))
	case "cursor":
		return inFile("mcp.json", "mcpServers", `"url": `+jsonString(address)+`, "auth": {"CLIENT_ID": `+jsonString(c.ID)+`}`)
	case "gemini-cli":
		return inFile("settings.json", "mcpServers", `"httpUrl": `+jsonString(address)+`, "oauth": {"enabled": true, "clientId": `+jsonString(c.ID)+`}`)
	case "":
		return setup{addAddress + " If it asks for a client id, give " + c.ID, address}
	}
	return setup{addAddress, address}
}

func jsonString(text string) string {
	quoted, _ := jsontext.AppendQuote(nil, text) // policy holds only valid UTF-8
	return string(quoted)
}

var plainWord = regexp.MustCompile(`^[A-Za-z0-9_./:-]+$`)

// shellCommand quotes the words for a POSIX shell.
func shellCommand(words ...string) string {
	quoted := make([]string, len(words))
	for i, word := range words {
		if quoted[i] = word; !plainWord.MatchString(word) {
			quoted[i] = "'" + strings.ReplaceAll(word, "'", `'\''`) + "'"
		}
	}
	return strings.Join(quoted, " ")
}
