package uri

import (
	"net/url"
	"strings"
	"testing"
)

func FuzzMatchRedirect(f *testing.F) {
	f.Add("http://localhost:8080/callback")
	f.Add("http://localhost:1@evil.example/callback")
	f.Fuzz(func(t *testing.T, requested string) {
		if !MatchRedirect([]string{"http://localhost/callback"}, requested) {
			return
		}
		u, err := url.Parse(requested)
		if err != nil || u.Hostname() != "localhost" || u.User != nil || u.Path != "/callback" || u.RawQuery != "" || CheckRedirect(requested) != nil {
			t.Errorf("%q matches", requested)
		}
	})
}

func FuzzResourceKey(f *testing.F) {
	f.Add("https://MCP.example:443/a/?b")
	f.Add("http://[::1]:80/")
	f.Fuzz(func(t *testing.T, raw string) {
		key, err := ResourceKey(raw)
		if err != nil {
			return
		}
		before, _ := url.Parse(raw)
		if after, err := url.Parse(key); err != nil || after.Scheme != before.Scheme || after.Hostname() != strings.ToLower(before.Hostname()) {
			t.Errorf("%q has the key %q: %v", raw, key, err)
		}
	})
}
