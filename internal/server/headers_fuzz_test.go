package server_test

import (
	"net/http"
	"net/url"
	"strings"
	"testing"

	"golang.org/x/net/http/httpguts"

	"github.com/emas/emas/internal/emastest"
	"github.com/emas/emas/internal/sandbox"
	"github.com/emas/emas/metadata"
	"github.com/emas/emas/proto/emas/admin/v1/adminv1connect"
)

func FuzzAuthorizationHeader(f *testing.F) {
	e := emastest.Start(f, emastest.Options{})
	for _, header := range []string{"Bearer", "Bearer a.b.c", "DPoP  e30.e30.", emastest.Basic("nightly", "%zz"), emastest.Basic("nightly", "")} {
		f.Add(header)
	}
	const form = "application/x-www-form-urlencoded"
	f.Fuzz(func(t *testing.T, header string) {
		if !httpguts.ValidHeaderFieldValue(header) || len(header) > 32<<10 {
			t.Skip()
		}
		for _, c := range []struct{ url, contentType, body string }{
			{e.Issuer + metadata.UserinfoPath, form, ""},
			{e.Issuer + metadata.TokenPath, form, "grant_type=client_credentials&resource=" + url.QueryEscape(e.Wiki.URL)},
			{e.Issuer + metadata.IntrospectPath, form, "token=a"},
			{"http://" + e.Config.AdminListen + adminv1connect.PolicyServiceGetPolicyProcedure, "application/json", "{}"},
			{e.Tickets.URL, "application/json", `{"jsonrpc":"2.0","id":1,"method":"ping"}`},
		} {
			reply, err := sandbox.Do(t.Context(), http.MethodPost, c.url, c.body, "Content-Type", c.contentType, "Authorization", header)
			if err != nil || reply.Status != http.StatusUnauthorized && reply.Status != http.StatusBadRequest {
				t.Errorf("%q at %s gives %v, %v", header, c.url, reply, err)
			}
		}
	})
}

// A made-up cookie for a real sign-in leads to the identity provider, as no cookie does.
func FuzzSessionCookie(f *testing.F) {
	e := emastest.Start(f, emastest.Options{})
	flow := e.Flow(emastest.Dana)
	flow.Tokens()
	issuer, err := url.Parse(e.Issuer)
	e.Must(err)
	signedIn := func(t testing.TB, cookie string) bool {
		request, err := http.NewRequestWithContext(t.Context(), http.MethodGet, e.Issuer+"/me", nil)
		e.With(t).Must(err)
		request.Header.Set("Cookie", cookie)
		response, err := http.DefaultTransport.RoundTrip(request)
		e.With(t).Must(err)
		defer response.Body.Close()
		return !strings.HasPrefix(response.Header.Get("Location"), e.IdP.Origin())
	}
	var start string
	for _, cookie := range flow.Browser.HTTP.Jar.Cookies(issuer) {
		if signedIn(f, cookie.String()) {
			start, _, _ = strings.Cut(cookie.String(), ".")
		}
	}
	if start == "" {
		f.Fatal("no cookie stands for the sign-in")
	}
	f.Add("")
	f.Add(".AAAA.")
	f.Fuzz(func(t *testing.T, rest string) {
		if httpguts.ValidHeaderFieldValue(rest) && len(rest) < 32<<10 && signedIn(t, start+rest) {
			t.Errorf("%q was not sent to sign in", start+rest)
		}
	})
}
