package inventory_test

import (
	"fmt"
	"strings"
	"testing"

	"github.com/emas/emas/internal/inventory"
	"github.com/emas/emas/internal/policy"
	policyv1 "github.com/emas/emas/proto/emas/policy/v1"
)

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
