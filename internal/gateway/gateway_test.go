package gateway_test

import (
	"context"
	"errors"
	"io"
	"log/slog"
	"net"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/modelcontextprotocol/go-sdk/mcp"

	"github.com/emas/emas/internal/emastest"
	"github.com/emas/emas/internal/enforce"
	"github.com/emas/emas/internal/gateway"
	"github.com/emas/emas/internal/need"
	"github.com/emas/emas/internal/sandbox"
	configv1 "github.com/emas/emas/proto/emas/config/v1"
	policyv1 "github.com/emas/emas/proto/emas/policy/v1"
)

func toolNames(d *deployment, session *mcp.ClientSession) (names []string) {
	for tool, err := range session.Tools(d.t.Context(), nil) {
		d.Must(err)
		names = append(names, tool.Name)
	}
	return names
}

func TestGoClientAndServer(t *testing.T) {
	for revision, stateless := range map[string]bool{"2026-07-28": true, "2025-11-25": false} {
		t.Run(revision, func(t *testing.T) {
			t.Parallel()
			d := deploy(t)
			_, upstream := goServer(t, stateless)
			p := d.add("peer", d.addr, upstream, nil)
			p.UpstreamHeaders = map[string]string{"Authorization": "Bearer upstream-key"}
			d.start(p)
			session := d.connect(p.resource, nil)
			if got := session.InitializeResult().ProtocolVersion; got != revision {
				t.Errorf("the session speaks %s", got)
			}
			if got := toolNames(d, session); !slices.Equal(got, []string{"read", "write"}) {
				t.Errorf("the pages list %v", got)
			}
			d.wantTool(session, "read", "dana@acme.example use [Bearer upstream-key]")
			d.wantTool(session, "secret", `your roles do not allow the tool "secret"`)
			d.wantTool(session, "write", "dana@acme.example use,write")
		})
	}
}

func TestSamplingReachesTheModelOnlyIfAllowed(t *testing.T) {
	for revision, stateless := range map[string]bool{"2026-07-28": true, "2025-11-25": false} {
		t.Run(revision, func(t *testing.T) {
			t.Parallel()
			d := deploy(t)
			server, upstream := goServer(t, stateless)
			//nolint:staticcheck // sampling is deprecated, not gone
			mcp.AddTool(server, &mcp.Tool{Name: "ask"}, func(_ context.Context, call *mcp.CallToolRequest, _ struct{}) (*mcp.CallToolResult, struct{}, error) {
				if len(call.Params.InputResponses) == 0 {
					return &mcp.CallToolResult{InputRequests: mcp.InputRequestMap{"q": &mcp.CreateMessageParams{MaxTokens: 1}}}, struct{}{}, nil
				}
				return &mcp.CallToolResult{Content: []mcp.Content{&mcp.TextContent{Text: "the model answered"}}}, struct{}{}, nil
			})
			open, closed := d.add("open", d.addr, upstream, &policyv1.Enforcement{AllowSampling: true}), d.add("closed", d.addr, upstream, nil)
			d.start(open, closed)
			var sampled atomic.Int32
			//nolint:staticcheck // as above
			options := &mcp.ClientOptions{CreateMessageHandler: func(context.Context, *mcp.CreateMessageRequest) (*mcp.CreateMessageResult, error) {
				sampled.Add(1)
				return &mcp.CreateMessageResult{Role: "assistant", Content: &mcp.TextContent{}}, nil
			}}
			d.wantTool(d.connect(open.resource, options), "ask", "the model answered")
			if _, err := sandbox.CallTool(t.Context(), d.connect(closed.resource, options), "ask"); err == nil || sampled.Load() != 1 {
				t.Errorf("the call gave %v, and the model was asked %d times in all", err, sampled.Load())
			}
		})
	}
}

func TestAPinnedServerOffersNothingUnapproved(t *testing.T) {
	t.Parallel()
	d := deploy(t)
	_, current := goServer(t, true)
	_, older := goServer(t, false)
	pinned := &policyv1.Enforcement{Pinned: true}
	peers := []peer{d.add("current", d.addr, current, pinned), d.add("older", d.addr, older, pinned)}
	d.start(peers...)
	for _, p := range peers {
		session := d.connect(p.resource, nil)
		d.wantTool(session, "read", "awaits approval")
		if got := toolNames(d, session); len(got) > 0 {
			t.Errorf("the list has %v", got)
		}
	}
}

// listen opens a session of an older revision, and its stream.
func listen(d *deployment, resource, token string) (session string, stream io.ReadCloser) {
	session = d.post(resource, token, initialize).Header.Get("Mcp-Session-Id")
	r, err := http.NewRequestWithContext(d.t.Context(), http.MethodGet, resource, nil)
	d.Must(err)
	r.Header = http.Header{"Authorization": {"Bearer " + token}, "Accept": {"text/event-stream"}, "Mcp-Session-Id": {session}}
	response, err := http.DefaultClient.Do(r)
	d.Must(err)
	if response.StatusCode != http.StatusOK {
		d.t.Fatalf("the stream has status %d", response.StatusCode)
	}
	return session, response.Body
}

func TestTokensSessionsAndStreamsStayWithTheirOwners(t *testing.T) {
	t.Parallel()
	d := deploy(t)
	_, upstream := goServer(t, false)
	one, other := d.add("one", d.addr, upstream, nil), d.add("other", d.addr, upstream, nil)
	d.start(one, other)
	dana, sam := d.token(emastest.Dana, one.resource), d.token(emastest.Sam, one.resource)
	d.want(d.post(other.resource, dana, initialize), 401, "another server")

	session, stream := listen(d, one.resource, dana)
	defer stream.Close()
	d.want(d.post(one.resource, dana, callRead, "Mcp-Session-Id", session), 200, "dana@acme.example use []")
	d.want(d.post(one.resource, sam, callRead, "Mcp-Session-Id", session), 404, "no such session")

	d.Revoke(emastest.Dana)
	_, _ = io.Copy(io.Discard, stream) // returns only if the gateway closes it
	d.want(d.post(one.resource, dana, callRead, "Mcp-Session-Id", session), 401, "revoked")
	d.want(d.post(one.resource, sam, initialize), 200, "serverInfo")
}

func TestRoutes(t *testing.T) {
	t.Parallel()
	d := deploy(t)
	var reached atomic.Int32
	echo := serve(t, http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		reached.Add(1)
		_, _ = io.WriteString(w, "at "+r.URL.String()+".")
	}))
	bare, exact, refused := d.add("bare", "localhost:1", echo, nil), d.add("exact", d.addr, echo+"/own?v=1", nil), d.add("refused", d.addr, echo, nil)
	refused.ClientSecret = "wrong"
	d.start(bare, exact, refused)
	root := "http://" + d.addr
	d.want(d.post(root+"/bare/?x=1", d.token(emastest.Dana, bare.resource), callRead), 200, "at /bare.")
	d.want(d.post(root+"/exact", d.token(emastest.Dana, exact.resource), callRead), 200, "at /own?v=1.")
	d.want(d.get(root+"/.well-known/oauth-protected-resource/bare"), 200, bare.resource)
	d.want(d.get(root+"/refused"), 503, "reference")
	d.want(d.get(root+"/readyz"), 200, "2 of 3")
	d.want(d.get(root+"/healthz"), 200, "ok")

	token, callSecret := d.token(emastest.Dana, exact.resource), strings.Replace(callRead, "read", "secret", 1)
	for path, routed := range map[string]bool{
		"/exact": true, "/exact/": true, "/exact?x=1": true, "/exact/?v=1": true, "/%65xact": true, "/exact%2f": true,
		"//exact": false, "/exact//": false, "/./exact": false, "/%2e/exact": false, "/exact/%2e": false, "/exact/..": false,
		"/bare/../exact": false, "/bare/%2e%2e/exact": false, "/healthz/../exact": false, "/.well-known/oauth-protected-resource/../../exact": false,
	} {
		anonymous, err := sandbox.Do(t.Context(), http.MethodPost, root+path, callRead, "Content-Type", "application/json")
		d.Must(err)
		if forbidden := d.post(root+path, token, callSecret); routed {
			d.want(anonymous, 401, "")
			d.want(forbidden, 403, "your roles do not allow")
		} else { // not 404, since the path may be that of the server which is refused
			d.want(anonymous, 503, "reference")
			d.want(forbidden, 503, "reference")
		}
		if got := reached.Load(); got != 2 {
			t.Fatalf("after %s the upstream has had %d requests, want only the first two", path, got)
		}
	}
}

func TestAnUpstreamsOwnTroublesAreNotTheCallers(t *testing.T) {
	t.Parallel()
	d := deploy(t)
	answering := func(status int) string {
		return serve(t, http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
			w.Header().Set("WWW-Authenticate", "Bearer")
			w.Header().Set("Location", "/elsewhere")
			w.WriteHeader(status)
		}))
	}
	hangsUp := serve(t, http.HandlerFunc(func(http.ResponseWriter, *http.Request) { panic(http.ErrAbortHandler) }))
	peers := []peer{d.add("locked", d.addr, answering(401), nil), d.add("moved", d.addr, answering(307), nil), d.add("down", d.addr, hangsUp, nil)}
	d.start(peers...)
	for _, p := range peers {
		reply := d.post(p.resource, d.token(emastest.Dana, p.resource), callRead)
		if d.want(reply, 502, "reference"); reply.Header.Get("WWW-Authenticate")+reply.Header.Get("Location") != "" {
			t.Errorf("%s: the caller got %v", p.Name, reply.Header)
		}
	}
	d.want(d.get(peers[0].resource+"/admin"), 404, "no MCP server")
}

func TestShutdownEndsStreamsAndFinishesCalls(t *testing.T) {
	t.Parallel()
	d := deploy(t)
	server, upstream := goServer(t, false)
	p := d.add("peer", d.addr, upstream, nil)
	stop := d.start(p)
	token := d.token(emastest.Dana, p.resource)
	session, stream := listen(d, p.resource, token)
	defer stream.Close()
	mcp.AddTool(server, &mcp.Tool{Name: "read"}, func(context.Context, *mcp.CallToolRequest, struct{}) (*mcp.CallToolResult, struct{}, error) {
		go func() { _ = stop() }()
		_, _ = io.Copy(io.Discard, stream)
		return &mcp.CallToolResult{Content: []mcp.Content{&mcp.TextContent{Text: "finished"}}}, struct{}{}, nil
	})
	d.want(d.post(p.resource, token, callRead, "Mcp-Session-Id", session), 200, "finished")
	d.Must(stop())
}

func TestServeFailsIfEveryCredentialIsRefused(t *testing.T) {
	t.Parallel()
	d := deploy(t)
	g, err := gateway.New(&configv1.Gateway{Issuer: d.Issuer, Servers: []*configv1.GatewayServer{
		{Name: "tickets", ClientSecret: "wrong", Upstream: d.Tickets.URL},
	}}, slog.New(slog.DiscardHandler))
	d.Must(err)
	defer g.Close()
	l, err := net.Listen("tcp", d.addr)
	d.Must(err)
	if err := g.Serve(t.Context(), l); !errors.Is(err, enforce.ErrRejected) {
		t.Errorf("got %v", err)
	}
}

func TestCommand(t *testing.T) {
	t.Parallel()
	d := deploy(t)
	_, upstream := goServer(t, true)
	p, binary := d.add("peer", d.addr, upstream, nil), emastest.Binary(t)
	command := func(id string, flags ...string) *exec.Cmd {
		cmd := exec.Command(binary, append([]string{"gateway", "--issuer", d.Issuer, "--server", "peer", "--listen", d.addr}, flags...)...)
		cmd.Env = []string{"EMAS_CLIENT_ID=" + id, "EMAS_CLIENT_SECRET=" + p.ClientSecret, "EMAS_UPSTREAM_AUTHORIZATION=Bearer own"}
		return cmd
	}
	for want, cmd := range map[string]*exec.Cmd{
		"--upstream: needs the URL":             command("srv_peer"),
		"EMAS_CLIENT_ID: is not the credential": command("srv_wiki", "--upstream", upstream),
		"cannot go with --config":               command("srv_peer", "--config", "gateway.yaml"),
	} {
		if out, err := cmd.CombinedOutput(); err == nil || !strings.Contains(string(out), want) {
			t.Errorf("got %v, %s; want %q", err, out, want)
		}
	}
	cmd := command("srv_peer", "--upstream", upstream)
	need.Start(t, cmd)
	need.Listening(t, d.addr)
	need.Eventually(t, "the gateway is ready", func() bool { return d.get("http://"+d.addr+"/readyz").Status == http.StatusOK })
	d.want(d.post(p.resource, d.token(emastest.Dana, p.resource), callRead), 200, "dana@acme.example use [Bearer own]")
	d.Must(cmd.Process.Signal(os.Interrupt))
	d.Must(cmd.Wait())
}

func TestLoad(t *testing.T) {
	t.Setenv("TICKETS_SECRET", "s3cret")
	path := filepath.Join(t.TempDir(), "gateway.yaml")
	load := func(text string) (*configv1.Gateway, error) {
		if err := os.WriteFile(path, []byte(text), 0o600); err != nil {
			t.Fatal(err)
		}
		return gateway.Load(path)
	}
	const good = `issuer: https://auth.acme.example
outbound: {ca_file: ca.pem}
servers:
  - name: tickets
    client_secret: ${TICKETS_SECRET}
    upstream: http://127.0.0.1:3001/mcp
`
	cfg, err := load(good)
	if err != nil || cfg.Listen != gateway.DefaultListen || cfg.Servers[0].ClientSecret != "s3cret" || cfg.Outbound.CaFile != filepath.Join(filepath.Dir(path), "ca.pem") {
		t.Errorf("got %v, %v", cfg, err)
	}
	for text, want := range map[string]string{
		strings.Replace(good, "https:", "http:", 1):        "gateway.yaml:1:9: the issuer must use https",
		strings.Replace(good, "http://127", "127", 1):      "needs the URL",
		strings.Replace(good, "http://", "http://a:b@", 1): "password",
		good + "    upstream_headers: {Emas-Subject: x}":   "vouches",
		good + `    upstream_headers: {Key: "a\nb"}`:       "no header may have",
		good + "  - {name: tickets, forward_auth: true}":   "once only",
		good + "  - {name: wiki, forward_auth: true}":      "needs the secret",
		good + "listen: '8080'":                            "a host and a port",
		good + "tls: {cert_file: a}":                       "needs both",
		"issuer: https://auth.acme.example":                "at least one server",
	} {
		if _, err := load(text); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("got %v, want %q", err, want)
		}
	}
}
