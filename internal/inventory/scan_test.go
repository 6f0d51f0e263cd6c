package inventory_test

import (
	"fmt"
	"slices"
	"strings"
	"testing"

	"github.com/emas/emas/internal/inventory"
	"github.com/emas/emas/internal/policy"
	policyv1 "github.com/emas/emas/proto/emas/policy/v1"
)

func TestScanReadsEachClientsFile(t *testing.T) {
	t.Parallel()
	p := policy.Compile(&policyv1.Policy{Servers: []*policyv1.Server{{Name: "tickets", Resource: "https://tickets.example/mcp"}}}, "")
	const nested = `{"servers": {"db": {"command": "uvx", "env": {"DB_PASSWORD": "hidden", "API_KEY": "${input:key}"}}}}`
	inVSCode := []string{"/db local uvx [env.DB_PASSWORD]"}
	for file, c := range map[string]struct {
		text string
		want []string // project/name, kind, target and the places of keys
	}{
		".claude.json": {`{"numStartups": 4,
			"mcpServers": {"git": {"type": "stdio", "command": "/usr/bin/npx", "args": ["git-mcp", "--token", "hidden"]}},
			"projects": {"empty": {"allowedTools": []}, "shop": {"mcpServers": {"desk": {"type": "http", "url": "https://tickets.example/mcp"}}}}}`,
			[]string{"/git local npx [args[2]]", "shop/desk registered tickets []"}},
		".cursor/mcp.json": {`{"mcpServers": {
			"crm": {"url": "https://crm.example/mcp?api_key=hidden", "auth": {"CLIENT_ID": "cursor", "CLIENT_SECRET": "hidden"}},
			"desk": {"url": "https://tickets.example/mcp", "headers": {"Authorization": "Bearer ${env:DESK_TOKEN}"}}}}`,
			[]string{"/crm unregistered https://crm.example [url auth.CLIENT_SECRET]", "/desk registered tickets []"}},
		".gemini/settings.json": {`{"mcp": {"allowed": ["crm", "desk"]}, "mcpServers": {
			"crm": {"httpUrl": "https://crm.example/mcp?token=hidden", "oauth": {"enabled": true, "scopes": ["read"], "clientSecret": "hidden"}},
			"desk": {"httpUrl": "https://tickets.example/mcp", "headers": {"Authorization": "Bearer hidden"}, "timeout": 5000}}}`,
			[]string{"/crm unregistered https://crm.example [url oauth.clientSecret]", "/desk registered tickets [headers.Authorization]"}},
		"settings.json":       {`{"editor.tabSize": 2, "mcp": ` + nested + `}`, inVSCode},
		"dotted.json":         {strings.Replace(nested, "servers", "mcp.servers", 1), inVSCode},
		"shop.code-workspace": {`{"folders": [{"path": "."}], "settings": {"mcp": ` + nested + `}}`, inVSCode},
		"devcontainer.json":   {`{"customizations": {"vscode": {"mcp": ` + nested + `}}}`, inVSCode},
	} {
		found, err := inventory.Scan(file, []byte(c.text), p)
		var got []string
		for _, s := range found {
			got = append(got, fmt.Sprintf("%s/%s %s %s %v", s.Project, s.Name, s.Kind, s.Target, s.Keys))
		}
		if err != nil || !slices.Equal(got, c.want) || strings.Contains(fmt.Sprint(found), "hidden") {
			t.Errorf("%s: got %v, %v; want %q", file, found, err, c.want)
		}
	}
}

func TestACommandShowsNoKey(t *testing.T) {
	for _, command := range []string{"https://mcp.example/s/aB3hiddenxxxxxxxxxxxxxxxxxx", "postgres://u:hidden@db", `server\tsk-hiddenxxxxxxxxxxxx`} {
		found, err := inventory.Scan("a.json", []byte(`{"servers":{"a":{"command":"`+command+`"}}}`), policy.Compile(&policyv1.Policy{}, ""))
		if shown := fmt.Sprint(found); err != nil || strings.Contains(shown, "hidden") || !strings.Contains(shown, "command") {
			t.Errorf("%s: got %s, %v", command, shown, err)
		}
	}
}

func FuzzScanShowsNoKey(f *testing.F) {
	f.Add("x")
	f.Add(`" x`)
	f.Fuzz(func(t *testing.T, rest string) {
		key := "ghp_0123456789abcdef" + rest
		for file, text := range map[string]string{
			"a.json": `{"servers":{"a":{"command":"x","env":{"A":"` + key + `"}}}}`,
			"b.json": `{"servers":` + key + `}`,
			"a.toml": "[mcp_servers.a]\nbearer_token = " + key,
		} {
			found, err := inventory.Scan(file, []byte(text), policy.Compile(&policyv1.Policy{}, ""))
			if shown := fmt.Sprint(found, err); strings.Contains(shown, "0123456789") && !strings.Contains(rest, "0123456789") {
				t.Fatal(shown)
			}
		}
	})
}
