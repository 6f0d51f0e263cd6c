package uri

import "testing"

func TestCheckRedirect(t *testing.T) {
	wantErrors(t, CheckRedirect, map[string]string{
		"https://app.example/cb": "",
		"http://127.0.0.1/cb":    "",
		"com.example.app:/cb":    "",
		"cursor://app/cb":        "",
		"http://app.example/cb":  "must use https",
		"JavaScript:alert(1)":    "cannot receive a code",
		"data:text/html,x":       "cannot receive a code",
		"file:///cb":             "cannot receive a code",
		"java\tscript:alert(1)":  "percent-encode",
		"cursor://app/cb#f":      "fragment",
		"/cb":                    "absolute",
	})
}

func TestMatchRedirect(t *testing.T) {
	registered := []string{
		"https://app.example/cb", "https://localhost:8443/tls", "app://localhost/cb",
		"http://localhost/cb", "http://127.0.0.1:33418/", "http://[::1]/v6?a=1",
	}
	for requested, want := range map[string]bool{
		"https://app.example/cb":             true,
		"app://localhost/cb":                 true,
		"http://localhost:5000/cb":           true,
		"http://127.0.0.1:5000/":             true,
		"http://127.0.0.1:5000":              true,
		"http://[::1]:5000/v6?a=1":           true,
		"":                                   false,
		"https://app.example/cb/":            false,
		"https://APP.example/cb":             false,
		"https://app.example:443/cb":         false,
		"https://app.example/cb?next=1":      false,
		"https://localhost:5000/tls":         false,
		"app://localhost:5000/cb":            false,
		"http://127.0.0.1:5000/cb":           false,
		"http://localhost:5000/cb/../cb":     false,
		"http://localhost:5000/%63b":         false,
		"http://localhost:5000/cb?":          false,
		"http://localhost:5000/cb#f":         false,
		"http://[::1]:5000/v6":               false,
		"http://localhost:1@evil.example/cb": false,
		"http://evil.example@localhost:1/cb": false,
		"http://localhost.evil.example/cb":   false,
	} {
		if got := MatchRedirect(registered, requested); got != want {
			t.Errorf("MatchRedirect(%q) = %t", requested, got)
		}
	}
}

func TestIsLoopbackRedirect(t *testing.T) {
	for raw, want := range map[string]bool{
		"http://localhost:1/cb": true, "https://[::1]/cb": true, "cursor://app/cb": true,
		"https://app.example/cb": false, "https://[": false,
	} {
		if got := IsLoopbackRedirect(raw); got != want {
			t.Errorf("IsLoopbackRedirect(%q) = %t", raw, got)
		}
	}
}
