package gateway_test

import (
	"context"
	"log/slog"
	"net"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"testing"

	"github.com/modelcontextprotocol/go-sdk/mcp"

	"github.com/emas/emas/authz/guard"
	"github.com/emas/emas/idp/idptest"
	"github.com/emas/emas/internal/emastest"
	"github.com/emas/emas/internal/gateway"
	"github.com/emas/emas/internal/need"
	"github.com/emas/emas/internal/sandbox"
	configv1 "github.com/emas/emas/proto/emas/config/v1"
	policyv1 "github.com/emas/emas/proto/emas/policy/v1"
)

// A deployment is a real emas, and a gateway yet to be started at addr.
type deployment struct {
	*emastest.Env
	t    testing.TB
	addr string
}

func deploy(t testing.TB) *deployment {
	return &deployment{Env: emastest.Start(t, emastest.Options{}), t: t, addr: need.Addr(t)}
}

// A peer is a server in the policy.
type peer struct {
	*configv1.GatewayServer
	resource string
}

// add lists a server that clients reach at front. The support role may use all
// of it but the tools named secret*, and needs to step up for those named write*.
func (d *deployment) add(name, front, upstream string, enforcement *policyv1.Enforcement) peer {
	all, resource := []string{"*"}, "http://"+front+"/"+name
	d.EditPolicy(func(p *policyv1.Policy) {
		p.Servers = append(p.Servers, &policyv1.Server{Name: name, Resource: resource, Enforcement: enforcement, Scopes: []*policyv1.Scope{
			{Name: "use", Baseline: true, Tools: all, Prompts: all, Resources: all},
			{Name: "write", Tools: []string{"write*"}},
			{Name: "secret", Tools: []string{"secret*", "get-env"}},
		}})
		p.Roles[0].Access = append(p.Roles[0].Access, &policyv1.Access{Server: name, Scopes: []string{"use", "write"}, Clients: all})
	})
	_, secret := d.ServerCredential(name)
	return peer{&configv1.GatewayServer{Name: name, ClientSecret: secret, Upstream: upstream}, resource}
}

// start runs the gateway, and returns a function that shuts it down and waits.
func (d *deployment) start(peers ...peer) (stop func() error) {
	cfg := &configv1.Gateway{Issuer: d.Issuer, Listen: d.addr}
	for _, p := range peers {
		cfg.Servers = append(cfg.Servers, p.GatewayServer)
	}
	d.Must(gateway.Check(cfg).Err())
	// A real file, so that benchmarks pay for their audit events.
	log, err := os.Create(filepath.Join(d.t.TempDir(), "gateway.log"))
	d.Must(err)
	g, err := gateway.New(cfg, slog.New(slog.NewJSONHandler(log, nil)))
	d.Must(err)
	l, err := net.Listen("tcp", d.addr)
	d.Must(err)
	ctx, cancel := context.WithCancel(context.Background())
	served := make(chan error, 1)
	go func() { served <- g.Serve(ctx, l) }()
	stop = sync.OnceValue(func() error {
		cancel()
		return <-served
	})
	d.t.Cleanup(func() {
		g.Close()
		// A connection that was dialled and never used would hold up the shutdown.
		http.DefaultClient.CloseIdleConnections()
		_ = stop()
		_ = log.Close()
	})
	need.Eventually(d.t, "the gateway is ready", func() bool { return d.get("http://"+d.addr+"/readyz").Status == http.StatusOK })
	return stop
}

// only starts the gateway for one server, and returns its URL.
func (d *deployment) only(upstream string, enforcement *policyv1.Enforcement) string {
	p := d.add("peer", d.addr, upstream, enforcement)
	d.start(p)
	return p.resource
}

func (d *deployment) token(person idptest.User, resource string) string {
	return d.Flow(person, "resource", resource).Tokens().AccessToken
}

func (d *deployment) get(url string) *sandbox.Reply {
	reply, err := sandbox.Do(d.t.Context(), http.MethodGet, url, "")
	d.Must(err)
	return reply
}

// post sends a message, with any further header names and values.
func (d *deployment) post(url, token, body string, header ...string) *sandbox.Reply {
	reply, err := sandbox.Do(d.t.Context(), http.MethodPost, url, body, append(header,
		"Authorization", "Bearer "+token, "Content-Type", "application/json", "Accept", "application/json, text/event-stream")...)
	d.Must(err)
	return reply
}

// connect takes the official client from a bare URL to a session, as Dana.
func (d *deployment) connect(resource string, options *mcp.ClientOptions) *mcp.ClientSession {
	oauth, err := sandbox.SignInHandler(d.AgentID, sandbox.NewBrowser(emastest.Dana.Subject))
	d.Must(err)
	client := mcp.NewClient(&mcp.Implementation{Name: "agent", Version: "1"}, options)
	session, err := client.Connect(d.t.Context(), &mcp.StreamableClientTransport{Endpoint: resource, OAuthHandler: oauth}, nil)
	d.Must(err)
	d.t.Cleanup(func() { _ = session.Close() })
	return session
}

func (d *deployment) want(reply *sandbox.Reply, status int, text string) {
	d.t.Helper()
	if reply.Status != status || !strings.Contains(reply.Body, text) {
		d.t.Errorf("got %d %.400s, want %d with %q", reply.Status, reply.Body, status, text)
	}
}

// wantTool calls a tool, and requires the text in its answer or its error.
func (d *deployment) wantTool(session *mcp.ClientSession, tool, want string) {
	d.t.Helper()
	got, err := sandbox.CallTool(d.t.Context(), session, tool)
	if err != nil {
		got = err.Error()
	}
	if !strings.Contains(got, want) {
		d.t.Errorf("%s: got %q, want %q", tool, got, want)
	}
}

func serve(t testing.TB, handler http.Handler) string {
	server := httptest.NewServer(handler)
	t.Cleanup(server.Close)
	return server.URL
}

// goServer runs the official SDK's server at /mcp. Its tools answer with what they know of their caller.
func goServer(t testing.TB, stateless bool) (*mcp.Server, string) {
	server := mcp.NewServer(&mcp.Implementation{Name: "peer", Version: "1"}, &mcp.ServerOptions{PageSize: 2})
	for _, name := range []string{"read", "secret", "write"} {
		mcp.AddTool(server, &mcp.Tool{Name: name}, func(_ context.Context, call *mcp.CallToolRequest, _ struct{}) (*mcp.CallToolResult, struct{}, error) {
			caller := guard.CallerFrom(call.Extra.Header)
			text := caller.Email + " " + strings.Join(caller.Scopes, ",") + " [" + call.Extra.Header.Get("Authorization") + "]"
			return &mcp.CallToolResult{Content: []mcp.Content{&mcp.TextContent{Text: text}}}, struct{}{}, nil
		})
	}
	mux := http.NewServeMux()
	mux.Handle("/mcp", mcp.NewStreamableHTTPHandler(func(*http.Request) *mcp.Server { return server }, &mcp.StreamableHTTPOptions{Stateless: stateless}))
	return server, serve(t, mux) + "/mcp"
}

const (
	callRead   = `{"jsonrpc":"2.0","id":1,"method":"tools/call","params":{"name":"read","arguments":{}}}`
	initialize = `{"jsonrpc":"2.0","id":1,"method":"initialize","params":{"protocolVersion":"2025-11-25","capabilities":{},"clientInfo":{"name":"a","version":"1"}}}`
)
