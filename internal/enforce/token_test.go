package enforce

import (
	"fmt"
	"net/http"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/emas/emas/internal/revocation"
	"github.com/emas/emas/internal/token"
)

func TestOnlyThisServersTokenInOneHeaderIsAccepted(t *testing.T) {
	f := setUp(t, "", reached)
	good := f.token("read")
	f.post(good, callTool("search")).want(200, "reached")
	f.post("", callTool("search"), "Authorization", "bearer "+good).want(200, "reached")

	const challenge = `resource_metadata="` + metadataURL + `", scope="read"`
	for reason, bad := range map[string]string{
		"another server":      f.token("read", func(c *token.Claims) { c.Audience += "/" }),
		"from this issuer":    f.token("read", func(c *token.Claims) { c.Issuer += "/other" }),
		"expired":             f.token("read", func(c *token.Claims) { c.Expires = time.Now().Unix() }),
		"current key":         (&issuer{url: f.issuer.url, signer: newSigner()}).token("read"),
		"not an access token": "junk",
	} {
		f.post(bad, callTool("search")).want(401, reason, "reference").wantHeader("WWW-Authenticate", `Bearer error="invalid_token", `+challenge)
	}

	unsent := []answer{
		f.post("", callTool("search")),
		f.post("", callTool("search"), "Authorization", "Basic "+good),
		f.post(good, callTool("search"), "Authorization", "Bearer "+good),
	}
	f.url += "?access_token=" + good
	for _, a := range append(unsent, f.post("", callTool("search")), f.post(good, callTool("search"))) {
		a.want(401).wantHeader("WWW-Authenticate", "Bearer "+challenge)
	}
}

func TestAWithdrawnKeyEndsTokensSeenBefore(t *testing.T) {
	f := setUp(t, "", reached)
	seen := f.token("read")
	f.post(seen, callTool("search")).want(200)
	f.rules.Jwks = keySet(newSigner())
	f.sendRules()
	f.post(seen, callTool("search")).want(401, "current key")
}

func TestTheServerGetsTheIdentityAndNoToken(t *testing.T) {
	headers := make(chan http.Header, 1)
	f := setUp(t, "", func(_ http.ResponseWriter, r *http.Request) { headers <- r.Header })
	f.post(f.token("write admin", func(c *token.Claims) { c.Name, c.Email = "Dana\r\nEmas-Roles: admin", "" }), callTool("search"),
		"Emas-Subject", "forged", "emas_email", "forged", "EMAS.Roles", "forged", "Emas-Future", "forged", "Mcp_Session_Id", "forged",
		"Connection", "Emas-Subject, forged", "Proxy-Authorization", "forged",
		"Traceparent", "kept", "Mcp-Param-Time_zone", "kept").want(200)
	got := <-headers
	if text := fmt.Sprint(got); strings.Contains(text, "forged") || strings.Contains(text, "Bearer") {
		t.Errorf("the server got %s", text)
	}
	server := answer{t: t, header: got}
	server.wantHeader(SubjectHeader, "usr_dana").wantHeader(EmailHeader, "").wantHeader(ClientIDHeader, "cli").wantHeader(RolesHeader, "support")
	server.wantHeader(ScopesHeader, "read write").wantHeader(NameHeader, "=?base64?RGFuYQ0KRW1hcy1Sb2xlczogYWRtaW4=?=")
	server.wantHeader("Traceparent", "kept").wantHeader("Mcp-Param-Time_zone", "kept")
}

func TestBrowsersCanDiscoverAndCall(t *testing.T) {
	f := setUp(t, "", reached)
	f.do(http.MethodOptions, "", "", "Access-Control-Request-Headers", "authorization,mcp-param-region").want(204).
		wantHeader("Access-Control-Allow-Origin", "*").wantHeader("Access-Control-Allow-Headers", "authorization,mcp-param-region")
	for _, a := range []answer{f.post("", callTool("search")), f.post(f.token("read"), callTool("search"))} {
		if !strings.Contains(a.wantHeader("Access-Control-Allow-Origin", "*").header.Get("Access-Control-Expose-Headers"), "WWW-Authenticate") {
			t.Errorf("the challenge is not exposed in %v", a.header)
		}
	}
	f.url = strings.TrimSuffix(f.url, "/tickets") + "/.well-known/oauth-protected-resource"
	f.do(http.MethodGet, "", "").want(404)
	f.url += "/tickets"
	f.do(http.MethodGet, "", "").wantHeader("Access-Control-Allow-Origin", "*").wantHeader("Content-Type", "application/json").
		want(200, `"resource":"`+resource+`"`, `"authorization_servers":["`+f.issuer.url+`"]`, `"scopes_supported":["read"]`)
}

// BenchmarkToken compares the check of a token seen before, with 100,000
// cutoffs held, to verifying its signature with go-jose.
func BenchmarkToken(b *testing.B) {
	f := setUp(b, "", reached)
	for i := range 100_000 {
		f.guard.cutoffs.Add(revocation.Person("usr_" + strconv.Itoa(i)).Below(1))
	}
	raw := f.token("read write")
	b.Run("guard", func(b *testing.B) {
		b.ReportAllocs()
		for b.Loop() {
			if _, _, refused := f.guard.checkToken(raw, 0); refused != nil {
				b.Fatal(refused.message)
			}
		}
	})
	b.Run("go-jose", func(b *testing.B) {
		keys := f.guard.state.Load().rules.keys
		for b.Loop() {
			if _, _, err := keys.Open(token.AccessType, raw); err != nil {
				b.Fatal(err)
			}
		}
	})
}
