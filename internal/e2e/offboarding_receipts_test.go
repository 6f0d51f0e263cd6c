package e2e

import (
	"bufio"
	"context"
	"io"
	"log/slog"
	"net/http"
	"net/http/httptest"
	"slices"
	"strings"
	"testing"
	"time"

	"connectrpc.com/connect"
	"google.golang.org/protobuf/types/known/durationpb"

	"github.com/emas/emas/authz/guard"
	"github.com/emas/emas/internal/emastest"
	"github.com/emas/emas/internal/receipt"
	adminv1 "github.com/emas/emas/proto/emas/admin/v1"
	feedv1 "github.com/emas/emas/proto/emas/feed/v1"
	"github.com/emas/emas/proto/emas/feed/v1/feedv1connect"
	policyv1 "github.com/emas/emas/proto/emas/policy/v1"
)

// guardAt starts another guard of tickets, which follows the feed at a replica.
func (c company) guardAt(replicaURL string, next http.Handler) *httptest.Server {
	c.t.Helper()
	transport := &http.Transport{}
	g, err := guard.New(guard.Config{
		Issuer: c.Issuer, ClientID: c.Tickets.Credential.ClientId, ClientSecret: c.Tickets.Credential.ClientSecret,
		Logger: slog.New(slog.DiscardHandler), HTTPClient: &http.Client{Transport: toReplica{strings.TrimPrefix(replicaURL, "http://"), transport}},
	})
	c.Must(err)
	server := httptest.NewServer(g.Wrap(next))
	c.t.Cleanup(func() {
		g.Close()
		server.Close()
		transport.CloseIdleConnections()
	})
	c.Must(g.Ready(c.t.Context()))
	return server
}

// toReplica stands in for a load balancer.
type toReplica struct {
	host string
	next http.RoundTripper
}

func (t toReplica) RoundTrip(r *http.Request) (*http.Response, error) {
	r = r.Clone(r.Context())
	r.URL.Host = t.host
	return t.next.RoundTrip(r)
}

func serverStates(r *adminv1.Receipt) string {
	var states []string
	for _, s := range r.Servers {
		states = append(states, s.Name+":"+s.State)
	}
	return strings.Join(states, " ")
}

func TestOffboardingClosesOpenStreams(t *testing.T) {
	t.Parallel()
	c := startCompany(t, emastest.Options{})
	server := c.guardAt(c.URL, http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		w.Header().Set("Content-Type", "text/event-stream")
		_, _ = io.WriteString(w, `data: {"jsonrpc":"2.0","method":"notifications/tools/list_changed"}`+"\n\n")
		_ = http.NewResponseController(w).Flush()
		<-r.Context().Done()
	}))
	ctx, cancel := context.WithTimeout(t.Context(), 30*time.Second)
	defer cancel()
	request, err := http.NewRequestWithContext(ctx, http.MethodGet, server.URL+"/mcp", nil)
	c.Must(err)
	request.Header.Set("Authorization", "Bearer "+c.signIn(emastest.Dana).AccessToken)
	response, err := server.Client().Do(request)
	c.Must(err)
	defer response.Body.Close()
	stream := bufio.NewReader(response.Body)
	if line, err := stream.ReadString('\n'); !strings.Contains(line, "list_changed") {
		t.Fatalf("the stream began with %q, %v", line, err)
	}
	c.terminate(byEmail(emastest.Dana))
	if _, _ = io.Copy(io.Discard, stream); ctx.Err() != nil {
		t.Fatal("the stream stayed open")
	}
}

func TestOffboardingReceiptNamesWhatIsLeft(t *testing.T) {
	t.Parallel()
	c := startCompany(t, emastest.Options{})
	c.EditPolicy(func(p *policyv1.Policy) {
		p.Servers = append(p.Servers, &policyv1.Server{
			Name: "legacy", Resource: "https://legacy.example/mcp", AccessTokenLifetime: durationpb.New(2 * time.Hour), Scopes: []*policyv1.Scope{{Name: "read", Baseline: true}},
		})
	})
	feed := feedv1connect.NewFeedServiceClient(&http.Client{}, c.Issuer)
	as := func(credential *adminv1.CreateServerCredentialResponse) context.Context {
		ctx, call := connect.NewClientContext(t.Context())
		call.RequestHeader().Set("Authorization", emastest.Basic(credential.GetClientId(), credential.GetClientSecret()))
		return ctx
	}
	slow := &feedv1.Guard{Id: "1", Name: "proxy", Mode: "forward-auth"}
	snapshot := func() *feedv1.WatchResponse {
		stream, err := feed.Watch(as(c.Tickets.Credential), &feedv1.WatchRequest{Guard: slow})
		if c.Must(err); !stream.Receive() {
			t.Fatal(stream.Err())
		}
		defer stream.Close()
		return stream.Msg()
	}
	confirm := func(credential *adminv1.CreateServerCredentialResponse, g *feedv1.Guard, ids ...string) string {
		if _, err := feed.Confirm(as(credential), &feedv1.ConfirmRequest{Guard: g, Receipts: ids}); err != nil {
			return connect.CodeOf(err).String()
		}
		return "ok"
	}
	snapshot()
	tokens := c.signIn(emastest.Dana)
	id := c.terminate(byEmail(emastest.Dana))

	c.equal("with no credential", confirm(nil, slow, id), "unauthenticated")
	c.equal("with a bad id", confirm(c.Tickets.Credential, slow, id+"/x"), "invalid_argument")
	c.equal("with too many", confirm(c.Tickets.Credential, slow, slices.Repeat([]string{id}, 2001)...), "invalid_argument")
	c.equal("with a long name", confirm(c.Tickets.Credential, &feedv1.Guard{Name: strings.Repeat("x", 256)}, id), "invalid_argument")
	c.equal("for another server's guard", confirm(c.Wiki.Credential, slow, id), "ok")
	r := c.receipt(id, func(r *adminv1.Receipt) bool {
		return serverStates(r) == "legacy:no_feed tickets:unconfirmed wiki:confirmed"
	})
	after := func(s *adminv1.ServerReceipt) string {
		return s.LastTokenExpires.AsTime().Sub(r.Committed.AsTime()).Round(time.Minute).String()
	}
	c.equal("the last tokens", after(r.Servers[0])+" "+after(r.Servers[1]), "2h0m0s 15m0s")
	if g := r.Servers[1].Guards[0]; r.Final || g.Name != "proxy" || g.Confirmed != nil || !g.StreamsLeftOpen {
		t.Fatalf("got %v, want an open receipt with a guard that cannot close streams", r)
	}

	// It was away when the revocation came, so its next snapshot asks.
	c.equal("confirming", confirm(c.Tickets.Credential, slow, snapshot().Receipts...), "ok")
	c.receipt(id, func(r *adminv1.Receipt) bool {
		return serverStates(r) == "legacy:no_feed tickets:confirmed wiki:confirmed"
	})

	signed, err := c.Admin.GetReceipt(t.Context(), &adminv1.GetReceiptRequest{Id: id})
	c.Must(err)
	c.status(c.Call(c.Tickets, "search_tickets", signed.Signed), http.StatusUnauthorized)
	if _, err := receipt.Verify(tokens.AccessToken, c.send(http.MethodGet, "/jwks.json", "").Body); err == nil {
		t.Error("an access token passed for a receipt")
	}
}

func TestOffboardingRevokesEachTarget(t *testing.T) {
	t.Parallel()
	c := startCompany(t, emastest.Options{})
	revoke := func(request *adminv1.RevokeTokensRequest) (*adminv1.Receipt, error) {
		done, err := c.Admin.RevokeTokens(t.Context(), request)
		return done.GetReceipt(), err
	}
	for _, target := range []string{"grant", "client", "server", "role", "all"} {
		ended := c.signIn(emastest.Dana)
		spared := c.Flow(emastest.Dana, "resource", c.Wiki.URL, "client_id", c.AgentID).Tokens()
		r, err := revoke(map[string]*adminv1.RevokeTokensRequest{
			"grant":  {Target: &adminv1.RevokeTokensRequest_Grant{Grant: c.Claims(ended.AccessToken).Grant}},
			"client": {Target: &adminv1.RevokeTokensRequest_Client{Client: "cli"}},
			"server": {Target: &adminv1.RevokeTokensRequest_Server{Server: "tickets"}},
			"role":   {Target: &adminv1.RevokeTokensRequest_Role{Role: "support"}},
			"all":    {Target: &adminv1.RevokeTokensRequest_All{All: true}},
		}[target])
		c.Must(err)
		want := "tickets:confirmed wiki:confirmed"
		if target == "grant" || target == "server" {
			want = "tickets:confirmed"
		}
		c.equal("the servers after revoking "+target, serverStates(c.receipt(r.Id, (*adminv1.Receipt).GetFinal)), want)
		c.status(c.Call(c.Tickets, "search_tickets", ended.AccessToken), http.StatusUnauthorized) // at once, since it confirmed
		c.dead(ended)
		if c.Active(spared.AccessToken) == (target == "all") {
			t.Errorf("revoking %s: the other token's state is wrong", target)
		}
	}
	kept := c.signIn(emastest.Dana)
	for _, bad := range []*adminv1.RevokeTokensRequest{
		{}, {Target: &adminv1.RevokeTokensRequest_All{}}, {Target: &adminv1.RevokeTokensRequest_Client{}},
		{Target: &adminv1.RevokeTokensRequest_Role{Role: "nobody"}}, {Target: &adminv1.RevokeTokensRequest_Grant{Grant: "none"}},
	} {
		if _, err := revoke(bad); err == nil {
			t.Errorf("%v was taken", bad)
		}
	}
	c.alive(kept)
}
