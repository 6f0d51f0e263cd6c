package e2e

import (
	"log/slog"
	"net/http"
	"net/http/httptest"
	"os"
	"os/exec"
	"strings"
	"testing"

	"github.com/emas/emas/authz/guard"
	"github.com/emas/emas/internal/emastest"
	"github.com/emas/emas/internal/need"
	"github.com/emas/emas/internal/sandbox"
	"github.com/emas/emas/internal/yamlfile"
)

func TestBinary(t *testing.T) {
	t.Parallel()
	binary := emastest.Binary(t)
	t.Run("a revocation survives kill -9", func(t *testing.T) {
		emastest.EachStore(t, func(t *testing.T, o emastest.Options) { revocationSurvivesKill(t, binary, o) })
	})
	t.Run("serve has no sample identity provider", func(t *testing.T) {
		t.Parallel()
		serveHasNoSampleProvider(t, binary)
	})
}

// serveBinary runs `emas serve` on the configuration and data of a stopped deployment.
func serveBinary(t *testing.T, binary string, e *emastest.Env) *exec.Cmd {
	t.Helper()
	cmd := exec.Command(binary, "serve", "--config", e.ConfigFile)
	emastest.StartLogged(t, cmd)
	need.Eventually(t, "emas is ready", func() bool {
		reply, err := sandbox.Do(t.Context(), http.MethodGet, "http://"+e.Config.AdminListen+"/readyz", "")
		return err == nil && reply.Status == http.StatusOK
	})
	return cmd
}

func revocationSurvivesKill(t *testing.T, binary string, o emastest.Options) {
	e := emastest.Start(t, o)
	e.Must(e.Stop())
	server := serveBinary(t, binary, e)
	spared := e.Flow(emastest.Sam).Tokens()
	var revoked []*sandbox.Reply
	for round := range 6 {
		tokens := e.Flow(emastest.Dana).Tokens()
		if !e.Active(tokens.AccessToken) {
			t.Fatalf("round %d: a new token is inactive", round)
		}
		revoked = append(revoked, tokens)

		output, err := exec.Command(binary, "users", "revoke", emastest.Dana.Email, "--yes", "--config", e.ConfigFile).CombinedOutput()
		need.Kill(server)
		if o.Redis && round%2 == 1 {
			e.Redis.Kill()
			e.Redis.Start()
		}
		if err != nil {
			t.Fatalf("round %d: %v: %s", round, err, output)
		}
		server = serveBinary(t, binary, e)

		// The guard goes first, since a refused refresh could itself end the grant.
		ping := startFreshGuard(t, e)
		for i, dead := range revoked {
			if status, active := ping(dead.AccessToken), e.Active(dead.AccessToken); status != http.StatusUnauthorized || active {
				t.Fatalf("round %d: the token of round %d gets HTTP %d from a guard, and has active=%v", round, i, status, active)
			}
			e.Refused(e.Refresh(dead.RefreshToken), "invalid_grant")
		}
		if status, active := ping(spared.AccessToken), e.Active(spared.AccessToken); status != http.StatusAccepted || !active {
			t.Fatalf("round %d: someone else's token gets HTTP %d from a guard, and has active=%v", round, status, active)
		}
		spared = e.OK(e.Refresh(spared.RefreshToken))
	}
}

// startFreshGuard starts a guard for tickets that knows only what its first
// snapshot says. A request that it lets through gets 202.
func startFreshGuard(t *testing.T, e *emastest.Env) (ping func(accessToken string) (status int)) {
	t.Helper()
	credential := e.Tickets.Credential
	g, err := guard.New(guard.Config{
		Issuer: e.Issuer, ClientID: credential.ClientId, ClientSecret: credential.ClientSecret, Logger: slog.New(slog.DiscardHandler),
	})
	e.Must(err)
	t.Cleanup(g.Close)
	e.Must(g.Ready(t.Context()))
	handler := g.Wrap(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) { w.WriteHeader(http.StatusAccepted) }))
	return func(accessToken string) int {
		request := httptest.NewRequest(http.MethodPost, e.Tickets.URL, strings.NewReader(`{"jsonrpc":"2.0","id":1,"method":"ping"}`))
		request.Header.Set("Content-Type", "application/json")
		request.Header.Set("Authorization", "Bearer "+accessToken)
		response := httptest.NewRecorder()
		handler.ServeHTTP(response, request)
		return response.Code
	}
}

// The binary holds the sample provider for `emas demo`, and it asks for no password.
func serveHasNoSampleProvider(t *testing.T, binary string) {
	e := emastest.Start(t, emastest.Options{})
	accounts := e.Flow(emastest.Dana).In(sandbox.NewBrowser("")).Open()
	if !accounts.Has("user-" + emastest.Dana.Subject) {
		t.Fatalf("got %v, want the sample provider's list of accounts", accounts)
	}
	e.Must(e.Stop())
	e.Config.IdentityProviders = nil
	text, err := yamlfile.Encode(e.Config)
	e.Must(err)
	e.Must(os.WriteFile(e.ConfigFile, text, 0o600))
	serveBinary(t, binary, e)

	if page := e.Flow(emastest.Dana).Open(); page.Status != http.StatusServiceUnavailable || !strings.Contains(page.Text("message"), "no identity provider") {
		t.Errorf("signing in with no provider configured got %v", page)
	}
	for _, base := range []string{e.Issuer, e.Issuer + "/idp/corp", "http://" + e.Config.AdminListen} {
		page, err := sandbox.NewBrowser("").Open(t.Context(), base+accounts.URL.RequestURI())
		e.Must(err)
		if page.Status < http.StatusBadRequest {
			t.Errorf("%s takes the sample provider's request: %v", base, page)
		}
	}
}
