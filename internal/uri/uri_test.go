package uri

import (
	"strings"
	"testing"
)

// wantErrors checks each input against a part of its error; "" means none.
func wantErrors(t *testing.T, check func(string) error, cases map[string]string) {
	t.Helper()
	for raw, want := range cases {
		err := check(raw)
		if (err == nil) != (want == "") || err != nil && !strings.Contains(err.Error(), want) {
			t.Errorf("%.60q: got error %v, want %q", raw, err, want)
		}
	}
}

func TestIsLoopback(t *testing.T) {
	for host, want := range map[string]bool{
		"localhost": true, "LocalHost": true, "127.0.0.1": true, "127.9.9.9": true, "::1": true,
		"": false, "localhost.example": false, "127.0.0.1.example": false, "127.1": false, "0.0.0.0": false, "10.0.0.1": false,
	} {
		if got := IsLoopback(host); got != want {
			t.Errorf("IsLoopback(%q) = %t", host, got)
		}
	}
}

func TestHost(t *testing.T) {
	for raw, want := range map[string]string{
		"https://app.example/cb":       "app.example",
		"http://[::1]:8080/cb":         "[::1]:8080",
		"cursor://trusted.example/cb":  "cursor",
		"https://a.example@b.example/": "b.example",
		"https://[":                    "",
	} {
		if got := Host(raw); got != want {
			t.Errorf("Host(%q) = %q, want %q", raw, got, want)
		}
	}
}

func TestParseSecure(t *testing.T) {
	longest := "https://a.example/" + strings.Repeat("a", 2048-len("https://a.example/"))
	wantErrors(t, func(raw string) error { _, err := ParseSecure(raw); return err }, map[string]string{
		"https://a.example:8443/p?q=1":  "",
		"http://localhost:1/":           "",
		"http://[::1]/":                 "",
		longest:                         "",
		longest + "a":                   "longer than",
		"http://a.example/":             "must use https",
		"http://localhost.a.example/":   "must use https",
		"app://localhost/":              "must use https",
		"https:///p":                    "no host",
		"https:a.example":               "no host",
		"":                              "absolute",
		"//a.example/":                  "absolute",
		"https://a.example:port/":       "absolute",
		"https://a.example/#":           "fragment",
		"http://localhost@a.example/":   "user name",
		"https://a.example/a b":         "percent-encode",
		"https://a.example/\r\n":        "percent-encode",
		`https://a.example/"`:           "percent-encode",
		`https://a.example\.b.example/`: "percent-encode",
		"https://\u0430.example/":       "outside ASCII",
	})
}

func TestResourceKey(t *testing.T) {
	for raw, want := range map[string]string{
		"https://MCP.example:443/Tickets/": "https://mcp.example/Tickets",
		"https://mcp.example/":             "https://mcp.example",
		"https://mcp.example/a//":          "https://mcp.example/a/",
		"https://mcp.example:80/a":         "https://mcp.example:80/a",
		"https://mcp.example:8443/a%2Fb":   "https://mcp.example:8443/a%2Fb",
		"https://mcp.example/a/?t=X":       "https://mcp.example/a?t=X",
		"http://localhost:80/a":            "http://localhost/a",
		"http://localhost:443/a":           "http://localhost:443/a",
		"http://mcp.example/a":             "",
	} {
		if got, err := ResourceKey(raw); got != want || (err != nil) != (want == "") {
			t.Errorf("ResourceKey(%q) = %q, %v; want %q", raw, got, err, want)
		}
	}
}

func TestIsDocumentID(t *testing.T) {
	for id, want := range map[string]bool{"https://a.example/c": true, "http://a.example/c": true, "gemini-cli": false, "urn:app": false} {
		if got := IsDocumentID(id); got != want {
			t.Errorf("IsDocumentID(%q) = %t", id, got)
		}
	}
}

func TestCheckDocumentID(t *testing.T) {
	wantErrors(t, CheckDocumentID, map[string]string{
		"https://a.example:8443/.well-known/c.json": "",
		"https://a.example/c?v=1":                   "",
		"http://localhost/c":                        "must start with https://",
		"HTTPS://a.example/c":                       "must start with https://",
		"https:///c":                                "must start with https://",
		"https://a.example":                         "needs a path",
		"https://a.example/":                        "needs a path",
		"https://a.example/./c":                     ". or ..",
		"https://a.example/c/..":                    ". or ..",
		"https://a.example/%2e%2E/c":                ". or ..",
		"https://a.example/c#f":                     "fragment",
		"https://u:p@a.example/c":                   "user name",
	})
}
