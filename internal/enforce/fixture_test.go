package enforce

import (
	"bytes"
	"context"
	"crypto/ecdsa"
	"crypto/elliptic"
	"crypto/rand"
	"errors"
	"fmt"
	"io"
	"log/slog"
	"net/http"
	"net/http/httptest"
	"net/url"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"connectrpc.com/connect"
	"github.com/go-jose/go-jose/v4"
	"github.com/go-json-experiment/json"
	"google.golang.org/protobuf/proto"

	"github.com/emas/emas/internal/need"
	"github.com/emas/emas/internal/revocation"
	"github.com/emas/emas/internal/token"
	"github.com/emas/emas/internal/yamlfile"
	feedv1 "github.com/emas/emas/proto/emas/feed/v1"
	"github.com/emas/emas/proto/emas/feed/v1/feedv1connect"
	policyv1 "github.com/emas/emas/proto/emas/policy/v1"
)

const (
	resource    = "https://mcp.acme.example/tickets"
	metadataURL = "https://mcp.acme.example/.well-known/oauth-protected-resource/tickets"
	secret      = "needs: escaping+%"
	testPolicy  = `
servers:
  - name: tickets
    resource: ` + resource + `
    contact: it@acme.example
    scopes:
      - {name: read, baseline: true, tools: [search, "export_*"], prompts: [triage], resources: ["file:///docs/*"]}
      - {name: write, implies: [read], tools: [create], prompts: [draft]}
      - {name: export, tools: [export_all]}
      - {name: comment, tools: [comment]}
      - {name: admin, tools: [delete], prompts: [purge], resources: ["file:///docs/hr/*", "file:///docs/pay.txt", "file:///etc/*"]}
clients: [{name: cli, client_id: cli}, {name: ide, client_id: ide}]
roles:
  - {name: support, access: [{server: tickets, scopes: [write, export, comment], clients: ["*"]}]}
  - {name: intern, access: [{server: tickets, scopes: [read], clients: ["*"]}]}
`
)

func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

func newSigner() *token.Signer {
	return must(token.NewSigner(must(ecdsa.GenerateKey(elliptic.P256(), rand.Reader))))
}

func keySet(s *token.Signer) []byte {
	return must(json.Marshal(jose.JSONWebKeySet{Keys: []jose.JSONWebKey{s.Public()}}))
}

// An issuer is a feed that sends only what the test tells it to. A nil message ends the stream.
type issuer struct {
	feedv1connect.UnimplementedFeedServiceHandler

	url      string
	signer   *token.Signer
	rules    *feedv1.Rules
	messages chan *feedv1.WatchResponse

	mu           sync.Mutex
	watches      int
	confirmFails int
	confirmed    []string
}

func newIssuer(t testing.TB, enforcement string) *issuer {
	i := &issuer{signer: newSigner(), messages: make(chan *feedv1.WatchResponse)}
	_, handler := feedv1connect.NewFeedServiceHandler(i)
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if id, password, _ := r.BasicAuth(); id != "srv_tickets" || password != url.QueryEscape(secret) {
			w.WriteHeader(http.StatusUnauthorized)
			return
		}
		handler.ServeHTTP(w, r)
	}))
	t.Cleanup(server.Close)
	i.url = server.URL
	i.rules = &feedv1.Rules{Issuer: i.url, Jwks: keySet(i.signer), Policy: &policyv1.Policy{}}
	text := strings.Replace(testPolicy, "    scopes:", "    enforcement: {"+enforcement+"}\n    scopes:", 1)
	must(yamlfile.Decode("policy", []byte(text), i.rules.Policy, yamlfile.Options{}))
	return i
}

func (i *issuer) Watch(ctx context.Context, _ *feedv1.WatchRequest, stream *connect.ServerStream[feedv1.WatchResponse]) error {
	i.mu.Lock()
	i.watches++
	i.mu.Unlock()
	for {
		select {
		case message := <-i.messages:
			if message == nil {
				return nil
			}
			if err := stream.Send(message); err != nil {
				return err
			}
		case <-ctx.Done():
			return nil
		}
	}
}

func (i *issuer) Confirm(_ context.Context, r *feedv1.ConfirmRequest) (*feedv1.ConfirmResponse, error) {
	i.mu.Lock()
	defer i.mu.Unlock()
	if i.confirmFails > 0 {
		i.confirmFails--
		return nil, connect.NewError(connect.CodeUnavailable, errors.New("not now"))
	}
	i.confirmed = append(i.confirmed, r.Receipts...)
	return &feedv1.ConfirmResponse{}, nil
}

func (i *issuer) hasConfirmed(receipt string) bool {
	i.mu.Lock()
	defer i.mu.Unlock()
	return slices.Contains(i.confirmed, receipt)
}

// token returns Dana's token with those scopes, after any edits.
func (i *issuer) token(scope string, edits ...func(*token.Claims)) string {
	claims := &token.Claims{
		Issuer: i.url, Audience: resource, Subject: "usr_dana", Email: "dana@acme.example", ClientID: "cli",
		Scope: scope, Roles: []string{"support"}, ID: rand.Text(), Expires: time.Now().Add(time.Hour).Unix(),
	}
	for _, edit := range edits {
		edit(claims)
	}
	return must(i.signer.Sign(claims))
}

func asSam(c *token.Claims) { c.Subject = "usr_sam" }

func revokeDana() *feedv1.WatchResponse {
	return &feedv1.WatchResponse{Cutoffs: []*feedv1.Cutoff{revocation.Person("usr_dana").Below(1).Proto()}}
}

// A fixture is a guard, served over HTTP, between an issuer and a handler.
type fixture struct {
	*issuer
	t     testing.TB
	guard *Guard
	url   string

	logMu sync.Mutex
	log   bytes.Buffer
}

var patient = timing{silence: time.Hour, stall: time.Hour, sweep: time.Hour, relist: time.Hour}

// reached answers that the call got through.
func reached(w http.ResponseWriter, _ *http.Request) { fmt.Fprint(w, `{"result":{"reached":true}}`) }

// setUp returns a guard that has its snapshot.
func setUp(t testing.TB, enforcement string, next http.HandlerFunc) *fixture {
	f := startFixture(t, newIssuer(t, enforcement), patient, next)
	f.sendRules()
	return f
}

func startFixture(t testing.TB, i *issuer, timing timing, next http.HandlerFunc) *fixture {
	f := &fixture{issuer: i, t: t}
	f.guard = must(start(Config{Issuer: i.url, ClientID: "srv_tickets", ClientSecret: secret, Logger: slog.New(slog.NewJSONHandler(f, nil))}, timing))
	server := httptest.NewServer(f.guard.Wrap(next))
	t.Cleanup(server.Close)
	t.Cleanup(f.guard.Close)
	f.url = server.URL + "/tickets"
	return f
}

func (f *fixture) Write(p []byte) (int, error) {
	f.logMu.Lock()
	defer f.logMu.Unlock()
	return f.log.Write(p)
}

// logged waits for a log line with the text, and returns every such line.
func (f *fixture) logged(text string) (lines []string) {
	f.t.Helper()
	need.Eventually(f.t, "the log has "+text, func() bool {
		f.logMu.Lock()
		defer f.logMu.Unlock()
		lines = slices.DeleteFunc(strings.Split(f.log.String(), "\n"), func(line string) bool { return !strings.Contains(line, text) })
		return len(lines) > 0
	})
	return lines
}

// send returns once the message is in force.
func (f *fixture) send(message *feedv1.WatchResponse) {
	f.t.Helper()
	receipt := rand.Text()
	message.Receipts = []string{receipt}
	f.messages <- message
	need.Eventually(f.t, "the guard confirms", func() bool { return f.hasConfirmed(receipt) })
}

func (f *fixture) sendRules() { f.send(&feedv1.WatchResponse{Rules: proto.CloneOf(f.rules)}) }

// open sends a request, with pairs of header names and values, and leaves the reply unread.
func (f *fixture) open(method, accessToken, body string, header ...string) *http.Response {
	r := must(http.NewRequestWithContext(f.t.Context(), method, f.url, strings.NewReader(body)))
	if accessToken != "" {
		r.Header.Set("Authorization", "Bearer "+accessToken)
	}
	for i := 0; i < len(header); i += 2 {
		r.Header.Add(header[i], header[i+1])
	}
	if r.Header.Get("Content-Type") == "" {
		r.Header.Set("Content-Type", "application/json")
	}
	response, err := http.DefaultTransport.RoundTrip(r)
	if err != nil {
		f.t.Error(err)
		return &http.Response{Body: http.NoBody}
	}
	return response
}

type answer struct {
	t      testing.TB
	status int
	header http.Header
	body   string
}

func (f *fixture) do(method, accessToken, body string, header ...string) answer {
	response := f.open(method, accessToken, body, header...)
	defer response.Body.Close()
	text, _ := io.ReadAll(response.Body) // a reply that is cut off shows in its text
	return answer{f.t, response.StatusCode, response.Header, string(text)}
}

func (f *fixture) post(accessToken, body string, header ...string) answer {
	return f.do(http.MethodPost, accessToken, body, header...)
}

// want requires the status, and each of the texts in the body.
func (a answer) want(status int, texts ...string) answer {
	a.t.Helper()
	if a.status != status || slices.ContainsFunc(texts, func(text string) bool { return !strings.Contains(a.body, text) }) {
		a.t.Errorf("got %d %.400s\nwant %d with %q", a.status, a.body, status, texts)
	}
	return a
}

func (a answer) wantHeader(name, value string) answer {
	a.t.Helper()
	if got := a.header.Get(name); got != value {
		a.t.Errorf("%s is %q, want %q", name, got, value)
	}
	return a
}

func request(method, params string) string {
	return fmt.Sprintf(`{"jsonrpc":"2.0","id":7,"method":%q,"params":{%s}}`, method, params)
}

func callTool(name string) string { return request("tools/call", `"name":"`+name+`"`) }

const currentMeta = `"_meta":{"io.modelcontextprotocol/protocolVersion":"2026-07-28"}`

func currentHeaders(method, name string) []string {
	return []string{"Mcp-Protocol-Version", "2026-07-28", "Mcp-Method", method, "Mcp-Name", name}
}
