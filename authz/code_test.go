package authz_test

import (
	"net/http"
	"net/url"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/coreos/go-oidc/v3/oidc"
	"github.com/go-jose/go-jose/v4"
	"github.com/redis/go-redis/v9"
	"golang.org/x/oauth2"

	"github.com/emas/emas/internal/emastest"
	"github.com/emas/emas/internal/need"
	"github.com/emas/emas/internal/sandbox"
	"github.com/emas/emas/metadata"
	configv1 "github.com/emas/emas/proto/emas/config/v1"
	policyv1 "github.com/emas/emas/proto/emas/policy/v1"
)

var dana, sam, noor = emastest.Dana, emastest.Sam, emastest.Noor

// start gives a parallel test the standard deployment.
func start(t *testing.T) *emastest.Env {
	t.Parallel()
	return emastest.Start(t, emastest.Options{})
}

func want[Value comparable](t *testing.T, what string, got, want Value) {
	t.Helper()
	if got != want {
		t.Errorf("%s = %v, want %v", what, got, want)
	}
}

func wantIn(t *testing.T, text string, parts ...string) {
	t.Helper()
	for _, part := range parts {
		if !strings.Contains(text, part) {
			t.Errorf("%q is missing from:\n%s", part, text)
		}
	}
}

// replicasOf returns the URLs of two replicas on Redis, or of the only one on bbolt.
func replicasOf(e *emastest.Env) []string {
	if e.Redis == nil {
		return []string{e.URL}
	}
	return []string{e.URL, e.NewReplica().URL}
}

// race sends one token request 32 times at once, shared among the replicas.
func race(t *testing.T, e *emastest.Env, form url.Values) []*sandbox.Reply {
	return raceAt(t, replicasOf(e), form)
}

func raceAt(t *testing.T, replicas []string, form url.Values) []*sandbox.Reply {
	replies := make([]*sandbox.Reply, 32)
	var racers sync.WaitGroup
	for i := range replies {
		racers.Go(func() {
			var err error
			if replies[i], err = sandbox.PostForm(t.Context(), replicas[i%len(replicas)]+metadata.TokenPath, form); err != nil {
				replies[i] = &sandbox.Reply{Body: err.Error()}
			}
		})
	}
	racers.Wait()
	return replies
}

func TestAccessTokenIsRFC9068(t *testing.T) {
	e := start(t)
	for _, algorithm := range []string{"", "RS256"} {
		e.EditPolicy(func(p *policyv1.Policy) { p.Servers[0].SigningAlgorithm = algorithm })
		reply := e.Flow(dana, "resource", strings.ToUpper("http")+strings.TrimPrefix(e.Tickets.URL, "http")+"/").Tokens()
		want(t, "token_type", reply.TokenType, "Bearer")
		want(t, "expires_in", reply.ExpiresIn, 900)
		want(t, "Cache-Control", reply.Header.Get("Cache-Control"), "no-store")

		// A verifier that knows only the published keys.
		_, err := oidc.NewRemoteKeySet(t.Context(), e.Issuer+metadata.JWKSPath).VerifySignature(t.Context(), reply.AccessToken)
		e.Must(err)
		wanted := jose.ES256
		if algorithm != "" {
			wanted = jose.RS256
		}
		parsed, err := jose.ParseSignedCompact(reply.AccessToken, []jose.SignatureAlgorithm{wanted})
		e.Must(err)
		want(t, "typ", parsed.Signatures[0].Protected.ExtraHeaders[jose.HeaderType], "at+jwt")

		c := e.Claims(reply.AccessToken)
		want(t, "iss", c.Issuer, e.Issuer)
		want(t, "aud", c.Audience, e.Tickets.URL)
		want(t, "client_id", c.ClientID, "cli")
		want(t, "scope", c.Scope, "tickets:read")
		want(t, "life", c.Expires-c.IssuedAt, 900)
		want(t, "sub is a person", c.IsPerson(), true)
		next := e.Claims(e.OK(e.Refresh(reply.RefreshToken)).AccessToken)
		want(t, "a new jti", next.ID != c.ID && c.ID != "", true)
		want(t, "aud after refresh", next.Audience, e.Tickets.URL)
		e.Works(reply.AccessToken)
	}
}

func TestOneRacerRedeemsACode(t *testing.T) {
	emastest.EachStore(t, func(t *testing.T, o emastest.Options) {
		e := emastest.Start(t, o)
		flow := e.Flow(dana)
		winners := slices.DeleteFunc(race(t, e, flow.Redemption(flow.Code())), func(r *sandbox.Reply) bool {
			return r.Status != http.StatusOK && e.Refused(r, "invalid_grant") != nil
		})
		if len(winners) != 1 {
			t.Fatalf("%d racers got a token", len(winners))
		}
		want(t, "active after the replays", e.Active(winners[0].AccessToken), false)
		e.Dies(winners[0].AccessToken)
		e.Refused(e.Refresh(winners[0].RefreshToken), "invalid_grant")
	})
}

func TestWrongRedemptionsSpareTheCode(t *testing.T) {
	e := start(t)
	for _, c := range []struct{ name, parameter, value, code string }{
		{"no verifier", "code_verifier", "", "invalid_grant"},
		{"wrong verifier", "code_verifier", oauth2.GenerateVerifier(), "invalid_grant"},
		{"another port", "redirect_uri", "http://localhost:1/callback", "invalid_grant"},
		{"another client", "client_id", e.AgentID, "invalid_grant"},
		{"unknown client", "client_id", "stranger", "invalid_client"},
		{"no client", "client_id", "", "invalid_client"},
		{"a secret that the client lacks", "client_secret", "guess", "invalid_client"},
		{"another server", "resource", e.Wiki.URL, "invalid_target"},
		{"unknown server", "resource", "https://other.example/mcp", "invalid_target"},
		{"no code", "code", "", "invalid_request"},
		{"made-up code", "code", "A.0.B", "invalid_grant"},
		{"no grant type", "grant_type", "", "invalid_request"},
		{"password grant", "grant_type", "password", "unsupported_grant_type"},
		{"a grant type that the client lacks", "grant_type", "client_credentials", "unauthorized_client"},
	} {
		t.Run(c.name, func(t *testing.T) {
			e := e.With(t)
			flow := e.Flow(dana)
			code := flow.Code()
			e.Refused(e.Token(flow.Redemption(code, c.parameter, c.value)), c.code)
			e.OK(e.Token(flow.Redemption(code)))
		})
	}
}

func TestVerifierMustBeWellFormed(t *testing.T) {
	e := start(t)
	for _, verifier := range []string{strings.Repeat("a", 42), strings.Repeat("a", 129), strings.Repeat("!", 43)} {
		flow := e.Flow(dana, "code_challenge", oauth2.S256ChallengeFromVerifier(verifier))
		e.Refused(e.Token(flow.Redemption(flow.Code(), "code_verifier", verifier)), "invalid_grant")
	}
}

func TestGuessesAtAVerifierAreLimited(t *testing.T) {
	e := start(t)
	flow := e.Flow(dana)
	code := flow.Code()
	for range 3 {
		e.Refused(e.Token(flow.Redemption(code, "code_verifier", oauth2.GenerateVerifier())), "invalid_grant")
	}
	e.Refused(e.Token(flow.Redemption(code)), "invalid_grant")
}

func TestSpentCodeAloneCannotEndAGrant(t *testing.T) {
	e := start(t)
	flow := e.Flow(dana)
	code := flow.Code()
	tokens := e.OK(e.Token(flow.Redemption(code, "redirect_uri", ""))) // as OAuth 2.1 allows
	for range 4 {
		e.Refused(e.Token(flow.Redemption(code, "code_verifier", oauth2.GenerateVerifier())), "invalid_grant")
	}
	e.Refused(e.Refresh(code), "invalid_grant")
	e.Refused(e.Token(flow.Redemption(tokens.RefreshToken)), "invalid_grant")
	want(t, "active", e.Active(tokens.AccessToken), true)
	e.OK(e.Refresh(tokens.RefreshToken))
}

func TestMalformedTokenRequests(t *testing.T) {
	e := start(t)
	good := e.MachineForm(e.ClientSecret("nightly")).Encode()
	const form = "application/x-www-form-urlencoded"
	send := func(method, query, contentType, body string) *sandbox.Reply {
		reply, err := sandbox.Do(t.Context(), method, e.Issuer+metadata.TokenPath+query, body, "Content-Type", contentType)
		e.Must(err)
		return reply
	}
	e.OK(send(http.MethodPost, "", form+"; charset=UTF-8", good+"&code=&scope=&resource="+url.QueryEscape(e.Tickets.URL+"/")))
	e.Refused(send(http.MethodPost, "", "application/json", good), "invalid_request")
	e.Refused(send(http.MethodPost, "", "multipart/form-data; boundary=x", good), "invalid_request")
	e.Refused(send(http.MethodPost, "", form, good+"&client_id=nightly"), "invalid_request")
	e.Refused(send(http.MethodPost, "", form, good+"&x=%zz"), "invalid_request")
	e.Refused(send(http.MethodPost, "", form, good+"&resource="+url.QueryEscape(e.Wiki.URL)), "invalid_target")
	e.Refused(send(http.MethodPost, "", form, good+"&scope="+strings.Repeat("a+", 201)), "invalid_scope")
	e.Refused(send(http.MethodPost, "?"+good, form, ""), "invalid_client")
	wantIn(t, e.Refused(send(http.MethodPost, "", form, good+"&x="+strings.Repeat("a", 64<<10)), "invalid_request").Description, "64 KiB")
	want(t, "GET", send(http.MethodGet, "?"+good, form, "").Status, http.StatusMethodNotAllowed)
}

func TestACodeThatNoReplicaConfirmedCanBeTriedAgain(t *testing.T) {
	t.Parallel()
	e := emastest.Start(t, emastest.Options{Redis: true})
	client := redis.NewClient(&redis.Options{Addr: e.Redis.Addr})
	defer client.Close()
	e.Must(client.ConfigSet(t.Context(), "repl-diskless-sync-delay", "0").Err())
	addReplica := func() *need.RedisServer {
		replica := need.Redis(t, need.ReplicaOf(e.Redis.Addr)...)
		need.Eventually(t, "the replica follows", func() bool { return client.Wait(t.Context(), 1, time.Millisecond).Val() == 1 })
		return replica
	}
	replica := addReplica()
	e.Reconfigure(func(cfg *configv1.Config) { cfg.Redis.Replicas = new(uint32(1)) })
	flow := e.Flow(dana)
	redemption := flow.Redemption(flow.Code())

	replica.Kill()
	e.Refused(e.Token(redemption), "temporarily_unavailable")
	addReplica()
	tokens := e.OK(e.Token(redemption))
	e.OK(e.Refresh(tokens.RefreshToken))
	e.Refused(e.Token(redemption), "invalid_grant")
}
