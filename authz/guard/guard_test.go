package guard_test

import (
	"context"
	"errors"
	"log/slog"
	"net/http"
	"net/http/httptest"
	"os/exec"
	"regexp"
	"strings"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"

	"github.com/emas/emas/authz/guard"
	"github.com/emas/emas/internal/emastest"
	"github.com/emas/emas/internal/sandbox"
)

var quiet = slog.New(slog.DiscardHandler)

func TestAHandlerKnowsItsCaller(t *testing.T) {
	env := emastest.Start(t, emastest.Options{})
	id, secret := env.ServerCredential("tickets")
	// The client's time-out must not apply to the feed.
	g, err := guard.New(guard.Config{Issuer: env.Issuer, ClientID: id, ClientSecret: secret, Logger: quiet, HTTPClient: &http.Client{Timeout: time.Nanosecond}})
	env.Must(err)
	defer g.Close()
	env.Must(g.Ready(t.Context()))
	callers := make(chan guard.Caller, 1)
	server := httptest.NewServer(g.Wrap(http.HandlerFunc(func(_ http.ResponseWriter, r *http.Request) { callers <- guard.CallerFrom(r.Header) })))
	defer server.Close()

	token := env.Flow(emastest.Dana, "scope", "tickets:write").Tokens().AccessToken
	reply, err := sandbox.CallWith(t.Context(), server.URL, "create_ticket", token)
	env.Must(err)
	env.OK(reply)
	want := guard.Caller{
		Subject: env.Claims(token).Subject, Email: emastest.Dana.Email, Name: emastest.Dana.Name, ClientID: "cli",
		Scopes: []string{"tickets:read", "tickets:write"}, Roles: []string{"support"},
	}
	if diff := cmp.Diff(want, <-callers); diff != "" {
		t.Error(diff)
	}

	g.Close()
	reply, err = sandbox.CallWith(t.Context(), server.URL, "create_ticket", token)
	if env.Must(err); reply.Status != http.StatusServiceUnavailable {
		t.Errorf("a closed guard answers %v", reply)
	}
}

func TestReadyFails(t *testing.T) {
	env := emastest.Start(t, emastest.Options{})
	g, err := guard.New(guard.Config{Issuer: env.Issuer, ClientID: "srv_tickets", ClientSecret: "wrong", Logger: quiet})
	env.Must(err)
	defer g.Close()
	if err := g.Ready(t.Context()); err == nil || !strings.Contains(err.Error(), "refused its credential") {
		t.Errorf("with a wrong secret: %v", err)
	}

	down := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) { w.WriteHeader(http.StatusServiceUnavailable) }))
	defer down.Close()
	g, err = guard.New(guard.Config{Issuer: down.URL, ClientID: "srv_tickets", ClientSecret: "any", Logger: quiet})
	env.Must(err)
	defer g.Close()
	ctx, cancel := context.WithTimeout(t.Context(), 50*time.Millisecond)
	defer cancel()
	if err := g.Ready(ctx); !errors.Is(err, context.DeadlineExceeded) {
		t.Errorf("with the issuer down: %v", err)
	}
}

func TestNewChecksItsConfig(t *testing.T) {
	for _, c := range []struct{ issuer, id, secret, want string }{
		{"http://auth.acme.example", "srv_tickets", "s", "must use https"},
		{"https://auth.acme.example", "tickets", "s", "emas servers credential"},
		{"https://auth.acme.example", "srv_tickets", "", "emas servers credential"},
	} {
		if _, err := guard.New(guard.Config{Issuer: c.issuer, ClientID: c.id, ClientSecret: c.secret}); err == nil || !strings.Contains(err.Error(), c.want) {
			t.Errorf("%v: got %v", c, err)
		}
	}
}

func TestTheGuardLinksNoneOfTheServer(t *testing.T) {
	deps, err := exec.Command("go", "list", "-deps", ".").Output()
	if err != nil {
		t.Fatal(err)
	}
	if heavy := regexp.MustCompile(`.*(fosite|redis|bbolt).*`).FindAll(deps, -1); heavy != nil {
		t.Errorf("the guard links %s", heavy)
	}
}
