package e2e

import (
	"bufio"
	"crypto/ecdsa"
	"crypto/elliptic"
	"crypto/rand"
	"fmt"
	"io"
	"net/http"
	"slices"
	"testing"

	"github.com/go-jose/go-jose/v4"
	"github.com/go-json-experiment/json"

	"github.com/emas/emas/internal/emastest"
	"github.com/emas/emas/internal/sandbox"
	policyv1 "github.com/emas/emas/proto/emas/policy/v1"
)

// The two generations of the TypeScript SDK, by their names under @modelcontextprotocol.
const (
	typeScript2 = "client"
	typeScript1 = "sdk"
)

// These are the messages of client.mjs.
type (
	tsOptions struct {
		SDK        string           `json:"sdk"`
		Server     string           `json:"server"`
		ClientID   string           `json:"client_id"`
		Redirect   string           `json:"redirect,omitzero"`
		Issuer     string           `json:"issuer,omitzero"` // the only one that may be sent the secret
		Secret     string           `json:"secret,omitzero"`
		PrivateKey *jose.JSONWebKey `json:"private_key,omitzero"`
	}
	tsCommand struct {
		Callback   string   `json:"callback,omitzero"` // where the browser came back to
		SpoilToken bool     `json:"spoil_token,omitzero"`
		Tools      []string `json:"tools"` // called in parallel
	}
	tsAnswer struct {
		Results     []string    `json:"results"`
		Error       string      `json:"error"`
		Authorize   string      `json:"authorize"` // where it wants a browser sent
		Statuses    []int       `json:"statuses"`  // from the MCP server
		Refreshes   []tsRefresh `json:"refreshes"`
		AccessToken string      `json:"access_token"`
	}
	tsRefresh struct {
		Token  string `json:"token"`
		Status int    `json:"status"`
	}
)

// A tsClient is a running client.mjs, for the tickets server.
type tsClient struct {
	t        *testing.T
	e        *emastest.Env
	browser  *sandbox.Browser
	commands io.Writer
	answers  *bufio.Scanner
}

func startTSClient(t *testing.T, e *emastest.Env, o tsOptions) *tsClient {
	t.Helper()
	o.Server = e.Tickets.URL
	options, err := json.Marshal(o)
	e.Must(err)
	cmd := emastest.Node(t, "client.mjs", string(options))
	commands, err := cmd.StdinPipe()
	e.Must(err)
	answers, err := cmd.StdoutPipe()
	e.Must(err)
	emastest.StartLogged(t, cmd)
	return &tsClient{t, e, sandbox.NewBrowser(emastest.Dana.Subject), commands, bufio.NewScanner(answers)}
}

func startTSAgent(t *testing.T, e *emastest.Env, sdk string) *tsClient {
	t.Helper()
	return startTSClient(t, e, tsOptions{SDK: sdk, ClientID: e.AgentID, Redirect: sandbox.LoopbackRedirect})
}

func (c *tsClient) send(command tsCommand) (answer tsAnswer) {
	c.t.Helper()
	line, err := json.Marshal(command)
	c.e.Must(err)
	_, err = fmt.Fprintf(c.commands, "%s\n", line)
	c.e.Must(err)
	if !c.answers.Scan() {
		c.t.Fatalf("the client ended: %v", c.answers.Err())
	}
	c.e.Must(json.Unmarshal(c.answers.Bytes(), &answer))
	return answer
}

// succeeds requires every tool to run for the caller.
func (c *tsClient) succeeds(command tsCommand, caller string) tsAnswer {
	c.t.Helper()
	answer := c.send(command)
	if !slices.EqualFunc(answer.Results, command.Tools, func(result, tool string) bool { return result == tool+" ran for "+caller }) {
		c.t.Fatalf("calling %v got %+v", command.Tools, answer)
	}
	return answer
}

// challenged requires a call to meet that status, and the client to ask for a browser.
func (c *tsClient) challenged(tool string, status int) tsAnswer {
	c.t.Helper()
	answer := c.send(tsCommand{Tools: []string{tool}})
	if !slices.Contains(answer.Statuses, status) || answer.Authorize == "" || len(answer.Results) > 0 {
		c.t.Fatalf("calling %s got %+v, want %d and then a sign-in", tool, answer, status)
	}
	return answer
}

// authorizesFor takes the client through a challenge to the tool's result, and returns its token.
func (c *tsClient) authorizesFor(tool string, status int) string {
	c.t.Helper()
	back, err := c.browser.Authorize(c.t.Context(), c.challenged(tool, status).Authorize)
	c.e.Must(err)
	return c.succeeds(tsCommand{Callback: back.String(), Tools: []string{tool}}, emastest.Dana.Email).AccessToken
}

func TestTypeScriptSDKSignsInStepsUpAndIsRevoked(t *testing.T) {
	t.Parallel()
	for name, c := range map[string]struct {
		sdk                string
		refreshes, stepsUp bool
	}{
		"2.x": {typeScript2, true, true},
		// 1.x answers a 403 with a refresh if it can, which never widens the scope.
		"1.x":                       {typeScript1, true, false},
		"1.x with no refresh token": {typeScript1, false, true},
	} {
		t.Run(name, func(t *testing.T) {
			emastest.EachStore(t, func(t *testing.T, o emastest.Options) {
				e := emastest.StartWithOIDCProvider(t, o)
				if !c.refreshes {
					editClient(e, "agent", func(agent *policyv1.Client) { agent.GrantTypes = []string{"authorization_code"} })
				}
				client := startTSAgent(t, e, c.sdk)
				token := client.authorizesFor("search_tickets", http.StatusUnauthorized)
				requireAgentToken(t, e, token, "tickets:read")
				if c.stepsUp {
					token = client.authorizesFor("create_ticket", http.StatusForbidden)
					if scopes := new(e.Claims(token)).Scopes(); !slices.Contains(scopes, "tickets:write") {
						t.Fatalf("it stepped up to %q", scopes)
					}
				}

				e.Revoke(emastest.Dana)
				e.Dies(token)
				tried := client.challenged("search_tickets", http.StatusUnauthorized).Refreshes
				if c.refreshes && (len(tried) != 1 || tried[0].Status != http.StatusBadRequest) {
					t.Errorf("got the refreshes %+v, want one that is refused", tried)
				}
			})
		})
	}
}

func TestTypeScriptSDKStaysSignedInThroughParallelRefreshes(t *testing.T) {
	t.Parallel()
	for _, sdk := range []string{typeScript2, typeScript1} {
		t.Run(sdk, func(t *testing.T) {
			emastest.EachStore(t, func(t *testing.T, o emastest.Options) {
				e := emastest.Start(t, o)
				client := startTSAgent(t, e, sdk)
				grant := e.Claims(client.authorizesFor("search_tickets", http.StatusUnauthorized)).Grant

				// The second race starts from whichever token the first left it with.
				five := tsCommand{SpoilToken: true, Tools: slices.Repeat([]string{"search_tickets"}, 5)}
				var previous string
				for range 2 {
					answer := client.succeeds(five, emastest.Dana.Email)
					if len(answer.Refreshes) == 0 {
						t.Fatal("it did not refresh")
					}
					token := answer.Refreshes[0].Token
					if !slices.Equal(answer.Refreshes, slices.Repeat([]tsRefresh{{token, http.StatusOK}}, 5)) || token == previous {
						t.Fatalf("got %+v, want five accepted refreshes with one new token", answer.Refreshes)
					}
					if previous = token; e.Claims(answer.AccessToken).Grant != grant {
						t.Fatal("it is on another grant")
					}
				}
			})
		})
	}
}

func TestTypeScriptSDKActsForItself(t *testing.T) {
	t.Parallel()
	for method, register := range map[string]func(*emastest.Env) tsOptions{
		"secret": func(e *emastest.Env) tsOptions { return tsOptions{Secret: e.ClientSecret("nightly")} },
		"private_key_jwt": func(e *emastest.Env) tsOptions {
			key, err := ecdsa.GenerateKey(elliptic.P256(), rand.Reader)
			e.Must(err)
			public, err := json.Marshal(jose.JSONWebKeySet{Keys: []jose.JSONWebKey{{Key: key.Public()}}})
			e.Must(err)
			editClient(e, "nightly", func(c *policyv1.Client) { c.Jwks = string(public) })
			return tsOptions{PrivateKey: &jose.JSONWebKey{Key: key}}
		},
	} {
		for _, sdk := range []string{typeScript2, typeScript1} {
			t.Run(method+"/"+sdk, func(t *testing.T) {
				t.Parallel()
				e := emastest.Start(t, emastest.Options{})
				o := register(e)
				o.SDK, o.ClientID, o.Issuer = sdk, "nightly", e.Issuer
				client := startTSClient(t, e, o)
				first := client.succeeds(tsCommand{Tools: []string{"search_tickets"}}, "nightly")
				second := client.succeeds(tsCommand{SpoilToken: true, Tools: []string{"search_tickets"}}, "nightly")
				if first.AccessToken == second.AccessToken {
					t.Error("it did not get a second token")
				}
			})
		}
	}
}
