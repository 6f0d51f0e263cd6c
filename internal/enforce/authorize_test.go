package enforce

import (
	"io"
	"net/http"
	"regexp"
	"strings"
	"testing"
	"time"

	"github.com/emas/emas/internal/mcpwire"
	"github.com/emas/emas/internal/token"
)

func readResource(uri string) string { return request("resources/read", `"uri":"`+uri+`"`) }

func TestEveryMethodNeedsItsScopes(t *testing.T) {
	f := setUp(t, "", reached)
	reader := f.token("read")
	for _, body := range []string{
		callTool("search"), request("prompts/get", `"name":"triage"`),
		readResource("file:///docs/a.txt"), readResource("FILE:///%64ocs/x/../a.txt"),
		request("resources/subscribe", `"uri":"file:///docs/a.txt"`),
		request("completion/complete", `"ref":{"type":"ref/prompt","name":"triage"}`),
		request("completion/complete", `"ref":{"type":"ref/resource","uri":"file:///docs/{name}"}`),
		request("subscriptions/listen", `"notifications":{"resourceSubscriptions":["file:///docs/a.txt"]}`),
	} {
		f.post(reader, body).want(200, "reached")
		f.post(f.token(""), body).want(403, "scope read")
	}
	for _, body := range []string{
		request("initialize", ""), request("server/discover", ""), request("ping", ""), request("logging/setLevel", ""),
		request("tools/list", ""), request("prompts/list", ""), request("resources/list", ""), request("resources/templates/list", ""),
		request("subscriptions/listen", `"notifications":{"toolsListChanged":true}`), request("tasks/get", `"taskId":"t1"`),
		`{"jsonrpc":"2.0","method":"notifications/initialized"}`, `{"jsonrpc":"2.0","id":1,"result":{}}`,
	} {
		f.post(f.token(""), body).want(200, "reached")
	}
	f.do(http.MethodGet, f.token(""), "").want(200)
	f.do(http.MethodDelete, f.token(""), "").want(200)
}

func TestWhatRolesNeverAllowInvitesNoStepUp(t *testing.T) {
	f := setUp(t, "", reached)
	// The token names a scope that its roles do not give.
	overreaching := f.token("write admin")
	for _, body := range []string{
		callTool("delete"), callTool("unlisted"), callTool("Search"), request("prompts/get", `"name":"purge"`),
		`{"jsonrpc":"2.0","method":"tools/call","params":{"name":"delete"}}`,
		request("resources/subscribe", `"uri":"file:///etc/passwd"`),
		request("completion/complete", `"ref":{"type":"ref/prompt","name":"purge"}`),
		request("completion/complete", `"ref":{"type":"ref/resource","uri":"file:///docs/hr/{name}"}`),
		request("subscriptions/listen", `"notifications":{"resourceSubscriptions":["file:///docs/a.txt","file:///etc/passwd"]}`),
		readResource("file:///docs/../etc/passwd"), readResource("file:///docs/%2e%2E/etc/passwd"), readResource("file:///home/../docs/a.txt"),
		readResource("file:///docs/%68r/a"), readResource("file:///docs//hr/a"), readResource("file:///docs/hr%2Fa"),
		readResource("file:///docs/hr/../a.txt"), readResource("file:///docs/pay.txt?x"), readResource("file:///docs/pay.txt/"),
	} {
		f.post(overreaching, body).want(403, "ask it@acme.example").wantHeader("WWW-Authenticate", "")
	}
	f.post(f.token("read", func(c *token.Claims) { c.ClientID = "unlisted" }), callTool("search")).want(403, "your roles")
}

func TestOneChallengeNamesAllTheScopes(t *testing.T) {
	f := setUp(t, "", reached)
	for _, c := range []struct{ has, tool, ask string }{
		{"", "export_all", "export read"},
		{"read", "create", "write"},
		{"comment read", "create", "write comment"},
		{"write", "export_all", "export read write"},
	} {
		f.post(f.token(c.has), callTool(c.tool)).want(403, `"id":7`).
			wantHeader("WWW-Authenticate", `Bearer error="insufficient_scope", resource_metadata="`+metadataURL+`", scope="`+c.ask+`"`)
		f.post(f.token(c.ask), callTool(c.tool)).want(200)
	}
	f.post(f.token("write"), callTool("search")).want(200)
}

func TestRequestsThatCannotBeJudgedAreRefused(t *testing.T) {
	f := setUp(t, "", func(http.ResponseWriter, *http.Request) { t.Error("a request reached the server") })
	reader, search := f.token("read"), callTool("search")
	f.post(reader, "["+search+"]").want(400, "batches")
	f.post(reader, request("tools/call", `"name":"search","Name":"delete"`)).want(400, "-32600")
	f.post(reader, request("tools/call", "")).want(400, "-32602")
	f.post(reader, request("completion/complete", `"ref":{"type":"ref/prompt","name":"triage","uri":"file:///etc/{x}"}`)).want(400, "-32602")
	f.post(reader, readResource("file:///docs/..%2Fetc/passwd")).want(400, "-32602")
	f.post(reader, request("subscriptions/listen", `"notifications":{"resourceSubscriptions":[`+strings.Repeat(`"a:b",`, maxTargets)+`"a:b"]}`)).want(400, "1000")
	f.post(reader, request("admin/reset", "")).want(400, "-32601")
	f.post(reader, request("notifications/x", "")).want(400, "-32601")
	f.post(reader, request("admin/reset", currentMeta), currentHeaders("admin/reset", "")...).want(404, "-32601")
	f.post(reader, request("tasks/list", "")).want(403, "within a session")
	f.post(reader, callTool("delete"), "Mcp-Name", "search").want(400, "-32020")
	f.post(reader, search, "Content-Encoding", "gzip").want(415)
	f.post(reader, search, "Content-Type", "application/json; charset=utf-7").want(415)
	f.post(reader, search, "Content-Type", "application/x-www-form-urlencoded").want(415)
	f.post(reader, search+strings.Repeat(" ", mcpwire.MaxSize), "Expect", "100-continue").want(413, "16 MiB")
	f.do(http.MethodPut, reader, search).want(405)
}

func TestOlderRevisionsCanBeRefused(t *testing.T) {
	f := setUp(t, "refuse_older_revisions: true", reached)
	reader := f.token("read")
	f.post(reader, request("tools/list", currentMeta), currentHeaders("tools/list", "")...).want(200)
	f.post(reader, callTool("search"), "Mcp-Protocol-Version", "2025-11-25").want(400, "-32022", `"supported":["2026-07-28"],"requested":"2025-11-25"`)
	f.post(reader, callTool("search"), currentHeaders("tools/call", "search")...).want(400, "-32022")
	f.post(reader, request("initialize", currentMeta), currentHeaders("initialize", "")...).want(400, "-32022")
	f.do(http.MethodGet, reader, "").want(405)
}

func TestASessionIsUselessToAnotherCaller(t *testing.T) {
	server := func(w http.ResponseWriter, r *http.Request) {
		w.Header().Set("Got-Session", r.Header.Get(mcpwire.SessionHeader))
		w.Header().Set(mcpwire.SessionHeader, "own.id")
	}
	f, replica := setUp(t, "", server), setUp(t, "", server)
	id := f.post(f.token("read"), request("initialize", "")).header.Get(mcpwire.SessionHeader)
	replica.post(replica.token("write"), request("tasks/list", ""), mcpwire.SessionHeader, id).want(200).
		wantHeader("Got-Session", "own.id").wantHeader(mcpwire.SessionHeader, id)
	for _, method := range []string{http.MethodPost, http.MethodGet, http.MethodDelete} {
		f.do(method, f.token("read", asSam), callTool("search"), mcpwire.SessionHeader, id).want(404, "no such session")
	}
	f.post(f.token("read", func(c *token.Claims) { c.ClientID = "ide" }), callTool("search"), mcpwire.SessionHeader, id).want(404)
	f.post(f.token("read"), callTool("search"), mcpwire.SessionHeader, "own.id").want(404)
}

func TestRateLimitsCountEachCallersToolCalls(t *testing.T) {
	f := setUp(t, `rate_limits: [{calls: 3, per: 24h}, {roles: [support], tools: ["export_*"], calls: 1, per: 24h}]`, reached)
	dana := f.token("read")
	f.post(dana, callTool("export_a")).want(200)
	if a := f.post(dana, callTool("export_b")).want(429, "limit of 1 calls"); len(a.header.Get("Retry-After")) != len("86400") {
		t.Errorf("Retry-After is %q, want about a day", a.header.Get("Retry-After"))
	}
	// Neither the refused call nor a new policy has changed the wider count.
	f.sendRules()
	f.post(dana, callTool("search")).want(200)
	f.post(dana, callTool("search")).want(200)
	f.post(f.token("read"), callTool("search")).want(429, "limit of 3 calls")
	f.post(dana, request("tools/list", "")).want(200)

	intern := f.token("read", asSam, func(c *token.Claims) { c.Roles = []string{"intern"} })
	f.post(intern, callTool("export_a")).want(200)
	f.post(intern, callTool("export_a")).want(200)
}

func TestEachCallIsOneEventWithoutItsArguments(t *testing.T) {
	f := setUp(t, "", reached)
	const trace = "0af7651916cd43dd8448eb211c80319c"
	dana := f.token("read")
	f.post(dana, request("tools/call", `"name":"search","arguments":{"q":"private"}`), "Traceparent", "00-"+trace+"-b7ad6b7169203331-01")
	events := f.logged(`"tool":"search"`)
	answer{t: t, status: len(events), body: events[0]}.want(1, `"outcome":"allowed"`, `"subject":"usr_dana"`, `"status":200`, trace)

	f.post(dana, readResource("file:///etc/a?private"))
	f.logged(`"resource":"file:///etc/a"`)
	refused := f.post(dana, callTool("delete")).want(403)
	events = f.logged(regexp.MustCompile(`reference (\w+)`).FindStringSubmatch(refused.body)[1])
	answer{t: t, status: len(events), body: events[0]}.want(1, `"outcome":"refused"`, "it needs [admin]")
	if all := strings.Join(f.logged("{"), ""); strings.Contains(all, "private") || strings.Contains(all, dana) || strings.Contains(refused.body, "[admin]") {
		t.Errorf("too much is shown in %s or in %s", all, refused.body)
	}
}

func TestASuffixCannotHideInAQueryOrFragment(t *testing.T) {
	f := setUp(t, "", reached)
	f.rules.Policy.Servers[0].Scopes[0].Resources = []string{"file:///repo/*.md", "file:///docs/*", "db://tables?name=*"}
	f.sendRules()
	for uri, status := range map[string]int{
		"file:///repo/a.md": 200, "file:///docs/": 200, "file:///docs/a?b": 200, "db://tables?name=users": 200,
		"file:///repo/.env#.md": 403, "file:///repo/.env?.md": 403, "file:///docs/%2F..?x": 400,
	} {
		f.post(f.token("read"), readResource(uri)).want(status)
	}
}

func TestASlowBodyCannotOutlastItsToken(t *testing.T) {
	f := setUp(t, "", func(http.ResponseWriter, *http.Request) { t.Error("the request reached the server") })
	expiry := time.Unix(time.Now().Unix()+2, 0)
	body, send := io.Pipe()
	time.AfterFunc(time.Until(expiry)+50*time.Millisecond, func() {
		_, err := io.WriteString(send, callTool("search"))
		send.CloseWithError(err)
	})
	r, err := http.NewRequestWithContext(t.Context(), http.MethodPost, f.url, body)
	if err != nil {
		t.Fatal(err)
	}
	r.Header.Set("Authorization", "Bearer "+f.token("read", func(c *token.Claims) { c.Expires = expiry.Unix() }))
	r.Header.Set("Content-Type", "application/json")
	reply, err := http.DefaultClient.Do(r)
	if err != nil {
		t.Fatal(err)
	}
	defer reply.Body.Close()
	if reply.StatusCode != http.StatusUnauthorized {
		t.Errorf("got %s, want 401", reply.Status)
	}
}
