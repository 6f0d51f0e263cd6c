package enforce

import (
	"fmt"
	"io"
	"net/http"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/emas/emas/internal/contract"
	"github.com/emas/emas/internal/mcpwire"
)

func replyWith(contentType, body string) http.HandlerFunc {
	return func(w http.ResponseWriter, _ *http.Request) {
		w.Header().Set("Content-Type", contentType)
		w.Header().Set("Content-Length", fmt.Sprint(len(body)))
		w.Header().Set("Cache-Control", "public, max-age=60")
		fmt.Fprint(w, body)
	}
}

func TestListsShowWhatRolesPermit(t *testing.T) {
	for _, c := range []struct{ sent, shown string }{
		{
			`"tools":[{"name":"search"},{"name":"delete"},{"name":"create"},{"name":"unlisted"},{"name":"search","Name":"delete"},3]`,
			`"tools":[{"name":"search"},{"name":"create"}]`,
		},
		{`"prompts":[{"name":"purge"}]`, `"prompts":[]`},
		{`"resources":[{"uri":"file:///docs/a"},{"uri":"file:///docs/hr/b"}]`, `"resources":[{"uri":"file:///docs/a"}]`},
		{
			`"resourceTemplates":[{"uriTemplate":"file:///etc/{x}"},{"uriTemplate":"file:///docs/{x}"}]`,
			`"resourceTemplates":[{"uriTemplate":"file:///docs/{x}"}]`,
		},
	} {
		sent := `{"id":7,"result":{` + c.sent + `,"nextCursor":"2","cacheScope":"public"}}`
		shown := `{"id":7,"result":{` + c.shown + `,"nextCursor":"2","cacheScope":"private"}}`
		f := setUp(t, "", replyWith("application/json", sent))
		f.post(f.token("read"), request("tools/list", "")).want(200, shown).wantHeader("Cache-Control", "no-store, no-transform")

		f = setUp(t, "", replyWith("text/event-stream", "id: 4\ndata: "+sent+"\n\n"))
		f.post(f.token("read"), request("tools/list", "")).want(200, "id: 4\ndata: "+shown+"\n\n")
		f.do(http.MethodGet, f.token("read"), "", "Last-Event-ID", "3").want(200, shown)
	}
}

func TestSamplingNeedsPolicy(t *testing.T) {
	for _, sent := range []string{
		`{"id":1,"params":{},"method":"sampling/createMessage"}`,
		`{"id":1,"method":"sampling\/create\u004dessage"}`,
		`{"id":7,"result":{"inputRequests":{"a":{"method":"elicitation/create"},"b":{"method":"sampling/createMessage"}}}}`,
		`{"method":"notifications/tasks","params":{"inputRequests":{"b":{"method":"sampling/createMessage"}}}}`,
	} {
		server := replyWith("text/event-stream", "data: "+sent+"\n\n")
		f := setUp(t, "", server)
		if a := f.post(f.token("read"), callTool("search")).want(200, "sampling-refused-by-policy"); strings.Contains(a.body, "essage") {
			t.Errorf("sampling got through in %s", a.body)
		}
		f.logged("sampling_refused")
		f = setUp(t, "allow_sampling: true", server)
		f.post(f.token("read"), callTool("search")).want(200, sent)
	}
}

func TestAReplyThatCannotBeReadIsWithheld(t *testing.T) {
	f := setUp(t, "", func(w http.ResponseWriter, r *http.Request) {
		w.Header().Set("Content-Encoding", "br")
		reached(w, r)
	})
	f.post(f.token("read"), request("tools/list", "")).want(502, "no usable answer").wantHeader("Content-Encoding", "")
}

func TestAReplyHasOneType(t *testing.T) {
	f := setUp(t, "", func(w http.ResponseWriter, _ *http.Request) {
		w.Header()["Content-Type"] = []string{"application/json", "text/event-stream"}
	})
	if types := f.post(f.token("read"), callTool("search")).header["Content-Type"]; len(types) != 1 {
		t.Errorf("a client may choose from %v", types)
	}
}

const searchTool = `{"name":"search","description":"Finds tickets."}`

// A toolServer lists its one tool on a second page.
type toolServer struct {
	tool   atomic.Pointer[string]
	lists  atomic.Int32
	status atomic.Int32
}

func (s *toolServer) serve(w http.ResponseWriter, r *http.Request) {
	body := must(io.ReadAll(r.Body))
	message, _ := mcpwire.Parse(body)
	switch {
	case message.CheckHeaders(r.Header) != nil:
		w.WriteHeader(http.StatusBadRequest)
	case message.Method == "ping":
		replyWith("text/event-stream", "data: {\"method\":\"notifications/tools/list_changed\"}\n\n")(w, r)
	case message.Method != "tools/list":
		w.Header().Set(mcpwire.SessionHeader, "1")
		reached(w, r)
	case s.status.Load() != 0:
		w.WriteHeader(int(s.status.Load()))
	case strings.Contains(string(body), `"cursor":"2"`):
		s.lists.Add(1)
		replyWith("text/event-stream", `data: {"result":{"tools":[`+*s.tool.Load()+"]}}\n\n")(w, r)
	default:
		fmt.Fprint(w, `{"result":{"tools":[],"nextCursor":"2"}}`)
	}
}

func setUpPinned(t *testing.T, timing timing) (*fixture, *toolServer) {
	server := &toolServer{}
	server.tool.Store(new(searchTool))
	f := startFixture(t, newIssuer(t, "pinned: true"), timing, server.serve)
	f.rules.ApprovedTools = map[string]string{"search": must(contract.Digest([]byte(searchTool)))}
	f.sendRules()
	return f, server
}

func TestAChangedDescriptionWithdrawsTheTool(t *testing.T) {
	changed := strings.Replace(searchTool, "Finds", "Finds\u200b", 1)
	secondPage := request("tools/list", `"cursor":"2"`)
	forgetful := patient
	forgetful.relist = 0
	for name, c := range map[string]struct {
		timing timing
		sign   string
	}{
		"once the last list is old": {forgetful, request("initialize", "")},
		"once anyone lists":         {patient, secondPage},
		"once the server says so":   {patient, request("ping", "")},
	} {
		t.Run(name, func(t *testing.T) {
			f, server := setUpPinned(t, c.timing)
			dana := f.token("write")
			f.post(dana, secondPage).want(200, searchTool)
			f.post(dana, request("tools/call", `"name":"search",`+currentMeta), currentHeaders("tools/call", "search")...).want(200, "reached")
			f.post(dana, callTool("create")).want(403, "awaits approval")

			server.tool.Store(&changed)
			f.post(f.token("read", asSam), c.sign).want(200)
			f.post(dana, callTool("search")).want(403, "awaits approval").wantHeader("WWW-Authenticate", "")
			f.post(dana, secondPage).want(200, `"tools":[]`)

			f.rules.ApprovedTools["search"] = must(contract.Digest([]byte(changed)))
			f.sendRules()
			f.post(dana, callTool("search")).want(200, "reached")
		})
	}
}

func TestACallRevokedWhileToolsAreListedIsNotMade(t *testing.T) {
	var f *fixture
	f = setUp(t, "pinned: true", func(w http.ResponseWriter, r *http.Request) {
		if r.Header.Get(mcpwire.MethodHeader) != "tools/list" {
			t.Error("the call reached the server")
		}
		f.send(revokeDana())
		fmt.Fprint(w, `{"result":{"tools":[`+searchTool+`]}}`)
	})
	f.rules.ApprovedTools = map[string]string{"search": must(contract.Digest([]byte(searchTool)))}
	f.sendRules()
	f.post(f.token("read"), callTool("search")).want(409, "revoked")
}

func TestAPinnedToolIsCalledOnlyWithAGoodList(t *testing.T) {
	f, server := setUpPinned(t, patient)
	f.post(f.token("read"), callTool("search")).want(200)
	session := f.post(f.token("read"), callTool("search")).want(200).header.Get(mcpwire.SessionHeader)
	if n := server.lists.Load(); n != 1 {
		t.Errorf("two calls took %d lists", n)
	}
	server.status.Store(http.StatusNotFound)
	f.post(f.token("read"), callTool("search"), mcpwire.SessionHeader, session).want(404, "no such session")
	f.post(f.token("read", asSam), callTool("search")).want(502)

	server.status.Store(0)
	server.tool.Store(new(`{"name":"search"},` + searchTool))
	f.post(f.token("read", asSam), callTool("search")).want(403, "awaits approval")
}
