package mcpwire_test

import (
	"cmp"
	"strings"
	"testing"

	"github.com/emas/emas/internal/mcpwire"
)

func TestParseURI(t *testing.T) {
	// An empty reading is the same as the normal one.
	for raw, want := range map[string]mcpwire.URI{
		"HTTPS://Wiki.Example:443/%7Ea/B": {Normal: "https://wiki.example/~a/B"},
		"file:///a/%2e%2E/b/./c":          {Normal: "file:///b/c", Literal: "file:///a/../b/./c"},
		"file:///../a/..":                 {Normal: "file:///", Literal: "file:///../a/.."},
		"file:///a%2fb//c/?q#f":           {Normal: "file:///a%2Fb//c/?q#f", Loose: "file:///a/b/c"},
		`file:///a\b%252Fc`:               {Normal: `file:///a\b%252Fc`, Loose: "file:///a/b/c"},
		"file://localhost/a":              {Normal: "file://localhost/a", Loose: "file:///a"},
		"file:/a":                         {Normal: "file:/a", Loose: "file:///a"},
		"db://Me:pw@Host/t":               {Normal: "db://Me:pw@host/t", Loose: "db://host/t"},
		"file:///é 1":                     {Normal: "file:///%C3%A9%201"},
		"demo://text/{id}":                {Normal: "demo://text/{id}"},
		"urn:x:100%":                      {Normal: "urn:x:100%"},
		"*":                               {Normal: "*"},
	} {
		want.Literal, want.Loose = cmp.Or(want.Literal, want.Normal), cmp.Or(want.Loose, want.Normal)
		if got, fault := mcpwire.ParseURI(raw); got != want {
			t.Errorf("%s: got %+v, %v; want %+v", raw, got, fault, want)
		}
	}
	for _, raw := range []string{
		"file:///a/..%2Fb", `file:///a/..\b`, "file:///a/%252e%252e/b", "file:///a?/../b", "docs://../b", "docs:a/../b",
		"file:///a/.\t./b", " file:///a", "file:///a%00.txt", "a:" + strings.Repeat("b", 8<<10),
	} {
		if got, fault := mcpwire.ParseURI(raw); fault == nil {
			t.Errorf("%.40q was read as %+v", raw, got)
		}
	}
}
