package enforce

import (
	"net/http"
	"net/http/httptest"
	"net/url"
	"regexp"
	"strings"
	"testing"

	"github.com/emas/emas/internal/mcpwire"
)

// Whatever a proxy passes on, a reader gets only a POST, with no token in its
// query, no forged header, and no tool that needs more than the scope read.
func FuzzForwardAuthHeaders(f *testing.F) {
	fixture := setUp(f, forwardAuthAllowed, nil)
	handler, reader := fixture.guard.ForwardAuth(func() error { return nil }), fixture.token("read")
	f.Add("POST", "/tickets", "search", "Accept", "*/*")
	f.Add("POST", "/tickets?a=1", "=?base64?c2VhcmNo?=", "Mcp-Param-A_b", "1")
	f.Add("GET", "/tickets", "search", "Accept", "")
	f.Add("POST", "/tickets?a&access%5Ftoken=1", "search", "Accept", "")
	f.Add("POST", "", "export_all", "Accept", "")
	for _, header := range []string{"Emas_Roles", "Mcp.Name", "Mcp-Name", "Mcp-Session-Id", "X-Forwarded-Method"} {
		f.Add("POST", "", "search", header, "delete")
	}
	f.Add("POST", "/tickets", "search", "X-Forwarded-Uri", "/tickets?access_token=1")
	forged := regexp.MustCompile(`(?i)^(emas[^a-z0-9]|mcp[^a-z0-9](name|method|session[^a-z0-9]id)$|x-forwarded-method$)`)
	ours := regexp.MustCompile(`(?i)^(emas|mcp|x-|authorization)`)
	headerName := regexp.MustCompile("^[-!#$%&'*+.^_`|~0-9A-Za-z]+$")
	f.Fuzz(func(t *testing.T, method, address, name, header, value string) {
		if !headerName.MatchString(header) {
			t.Skip()
		}
		r, w := httptest.NewRequest(http.MethodGet, "/", nil), httptest.NewRecorder()
		pairs := append(currentHeaders("tools/call", name), "Authorization", "Bearer "+reader, "X-Forwarded-Method", method, "X-Forwarded-Uri", address, header, value)
		for i := 0; i < len(pairs); i += 2 {
			r.Header.Add(pairs[i], pairs[i+1])
		}
		handler.ServeHTTP(w, r)

		tool, _ := mcpwire.DecodeValue(name)
		safe := method == http.MethodPost && !forged.MatchString(header) && (tool == "search" || strings.HasPrefix(tool, "export_") && tool != "export_all")
		for _, address := range r.Header["X-Forwarded-Uri"] {
			_, query, _ := strings.Cut(address, "?")
			values, _ := url.ParseQuery(query)
			safe = safe && !values.Has("access_token")
		}
		allowed, subject := w.Code == http.StatusOK, w.Header().Get(SubjectHeader)
		if allowed && !safe || !allowed && safe && tool == "search" && !ours.MatchString(header) || allowed != (subject == "usr_dana") {
			t.Errorf("%q gives %d for %q: %s", r.Header, w.Code, subject, w.Body)
		}
	})
}
