package enforce

import (
	"errors"
	"net/http/httptest"
	"testing"
)

const forwardAuthAllowed = "allow_forward_auth: true, allow_sampling: true"

// setUpForwardAuth returns a function that asks, as a proxy would, about a POST by a reader.
func setUpForwardAuth(t *testing.T, enforcement string, probe error) (*fixture, func(body string, header ...string) answer) {
	f := setUp(t, enforcement, nil)
	server := httptest.NewServer(f.guard.ForwardAuth(func() error { return probe }))
	t.Cleanup(server.Close)
	f.url = server.URL
	return f, func(body string, header ...string) answer {
		return f.do("GET", f.token("read"), body, append(header, "X-Forwarded-Method", "POST")...)
	}
}

func TestForwardAuthJudgesABodyLikeTheGuard(t *testing.T) {
	f, ask := setUpForwardAuth(t, forwardAuthAllowed+", rate_limits: [{calls: 1, per: 24h}]", errors.New("unused"))
	ask(callTool("search")).want(200).wantHeader(SubjectHeader, "usr_dana")
	ask(callTool("search")).want(429)
	ask(callTool("create")).want(403, "scope write").wantHeader(SubjectHeader, "")
	ask(callTool("delete"), "Mcp-Name", "search").want(400, "-32020")

	ping := request("ping", "")
	ask(ping, "Mcp-Session-Id", "1").want(403, "cannot keep sessions")
	ask(ping, "Emas_Roles", "admin").want(400, "may not send")
	ask(ping, "X-Envoy-Auth-Partial-Body", "true").want(403, "not set up")
	ask(ping, "X-Forwarded-Method", "GET").want(403, "not set up")
	ask(ping, "X-Forwarded-Uri", "/tickets?access_token=x").want(401)
	f.post(f.token("read"), ping).want(403, "not set up")
	f.post(f.token("read"), "", "X-Forwarded-Method", "GET").want(405)
	f.post("", ping, "X-Forwarded-Method", "POST").want(401)
}

func TestForwardAuthBelievesHeadersOnlyIfTheServerChecksThem(t *testing.T) {
	_, ask := setUpForwardAuth(t, forwardAuthAllowed, nil)
	ask("", currentHeaders("tools/call", "search")...).want(200)
	ask("", currentHeaders("tools/call", "=?base64?ZGVsZXRl?=")...).want(403, "your roles")
	ask("", currentHeaders("tools/call", "")...).want(400)
	ask("", currentHeaders("", "")...).want(400)
	ask("", currentHeaders("subscriptions/listen", "")...).want(403, "cannot check")
	ask("", currentHeaders("completion/complete", "file:///docs/a")...).want(403, "cannot check")
	ask("", currentHeaders("resources/subscribe", "file:///docs/a")...).want(404, "-32601")
	ask("", "Mcp-Protocol-Version", "2025-11-25", "Mcp-Method", "ping").want(400, "-32022")

	f, ask := setUpForwardAuth(t, forwardAuthAllowed, errors.New("the upstream is gullible"))
	ask("", currentHeaders("ping", "")...).want(403, "cannot check")
	f.logged("gullible")
}

func TestPolicyThatNeedsRepliesRefusesForwardAuth(t *testing.T) {
	for _, enforcement := range []string{"", "allow_sampling: true", "allow_forward_auth: true", forwardAuthAllowed + ", pinned: true"} {
		_, ask := setUpForwardAuth(t, enforcement, nil)
		ask(callTool("search")).want(403, "not set up")
	}
}
