package e2e

import (
	"context"
	"net/http"
	"slices"
	"sync"
	"testing"

	"github.com/modelcontextprotocol/go-sdk/auth"
	"github.com/modelcontextprotocol/go-sdk/auth/extauth"
	"github.com/modelcontextprotocol/go-sdk/oauthex"

	"github.com/emas/emas/internal/emastest"
	"github.com/emas/emas/internal/sandbox"
	policyv1 "github.com/emas/emas/proto/emas/policy/v1"
)

// A challengeLog notes the status of each answer that makes the Go SDK authorize.
type challengeLog struct {
	auth.OAuthHandler
	mu       sync.Mutex
	statuses []int
}

func (l *challengeLog) Authorize(ctx context.Context, request *http.Request, response *http.Response) error {
	l.mu.Lock()
	l.statuses = append(l.statuses, response.StatusCode)
	l.mu.Unlock()
	return l.OAuthHandler.Authorize(ctx, request, response)
}

// take returns the statuses since it was last called.
func (l *challengeLog) take() (statuses []int) {
	l.mu.Lock()
	defer l.mu.Unlock()
	statuses, l.statuses = l.statuses, nil
	return statuses
}

func TestGoSDKSignsInStepsUpAndIsRevoked(t *testing.T) {
	emastest.EachStore(t, func(t *testing.T, o emastest.Options) {
		e := emastest.StartWithOIDCProvider(t, o)
		handler, err := sandbox.SignInHandler(e.AgentID, sandbox.NewBrowser(emastest.Dana.Subject))
		e.Must(err)
		challenges := &challengeLog{OAuthHandler: handler}
		session, err := sandbox.Connect(t.Context(), e.Tickets.URL, challenges)
		e.Must(err)
		defer session.Close()

		// call returns the token that the tool was reached with.
		call := func(tool string, challenge int) string {
			t.Helper()
			result, err := sandbox.CallTool(t.Context(), session, tool)
			e.Must(err)
			if met := challenges.take(); result != tool+" ran for "+emastest.Dana.Email || !slices.Equal(met, []int{challenge}) {
				t.Fatalf("got %q after the challenges %v, want one %d", result, met, challenge)
			}
			source, err := handler.TokenSource(t.Context())
			e.Must(err)
			token, err := source.Token()
			e.Must(err)
			return token.AccessToken
		}

		requireAgentToken(t, e, call("search_tickets", http.StatusUnauthorized), "tickets:read")
		steppedUp := call("create_ticket", http.StatusForbidden)
		requireAgentToken(t, e, steppedUp, "tickets:read tickets:write")

		e.Revoke(emastest.Dana)
		e.Dies(steppedUp)
		// The SDK answers the 401 with a new sign-in, which revocation allows.
		if again := call("search_tickets", http.StatusUnauthorized); e.Claims(again).SignIn == e.Claims(steppedUp).SignIn {
			t.Error("the sign-in outlived the revocation")
		}
	})
}

// requireAgentToken requires a token with that scope, for a client whose document was fetched.
func requireAgentToken(t *testing.T, e *emastest.Env, accessToken, scope string) {
	t.Helper()
	claims := e.Claims(accessToken)
	if claims.Scope != scope || claims.ClientID != e.AgentID || e.Web.Requests(e.AgentID) == 0 {
		t.Fatalf("got %+v after %d fetches of the document, want %q for %s", claims, e.Web.Requests(e.AgentID), scope, e.AgentID)
	}
}

func TestGoSDKActsForItself(t *testing.T) {
	t.Parallel()
	e := emastest.Start(t, emastest.Options{})
	// This SDK sends no resource with client credentials.
	editClient(e, "nightly", func(c *policyv1.Client) { c.DefaultServer = "tickets" })
	handler, err := extauth.NewClientCredentialsHandler(&extauth.ClientCredentialsHandlerConfig{Credentials: &oauthex.ClientCredentials{
		ClientID: "nightly", ClientSecretAuth: &oauthex.ClientSecretAuth{ClientSecret: e.ClientSecret("nightly")},
	}})
	e.Must(err)
	session, err := sandbox.Connect(t.Context(), e.Tickets.URL, handler)
	e.Must(err)
	defer session.Close()
	if result, err := sandbox.CallTool(t.Context(), session, "search_tickets"); result != "search_tickets ran for nightly" {
		t.Errorf("got %q, %v", result, err)
	}
}

func editClient(e *emastest.Env, name string, edit func(*policyv1.Client)) {
	e.EditPolicy(func(p *policyv1.Policy) {
		edit(p.Clients[slices.IndexFunc(p.Clients, func(c *policyv1.Client) bool { return c.Name == name })])
	})
}
