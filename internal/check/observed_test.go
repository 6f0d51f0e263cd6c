package check_test

import (
	"fmt"
	"io"
	"log/slog"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"

	"github.com/emas/emas/authz/guard"
	"github.com/emas/emas/internal/emastest"
	"github.com/emas/emas/internal/finding"
	"github.com/emas/emas/internal/need"
	"github.com/emas/emas/internal/sandbox"
	adminv1 "github.com/emas/emas/proto/emas/admin/v1"
	policyv1 "github.com/emas/emas/proto/emas/policy/v1"
)

// asking is a server whose tool streams one message.
func asking(message string) http.HandlerFunc {
	return func(w http.ResponseWriter, r *http.Request) {
		if body, _ := io.ReadAll(r.Body); !strings.Contains(string(body), "tools/call") {
			w.Header().Set("Content-Type", "application/json")
			fmt.Fprint(w, `{"result":{"supportedVersions":["2026-07-28"],"capabilities":{"tools":{}},"tools":[{"name":"search_tickets"}]}}`)
			return
		}
		w.Header().Set("Content-Type", "text/event-stream")
		fmt.Fprintf(w, "data: %s\n\n", message)
	}
}

func TestCheckWarnsOfWhatAGuardSawAServerAskFor(t *testing.T) {
	t.Parallel()
	const (
		request = `{"jsonrpc":"2.0","id":7,"method":%q,"params":{}}`
		result  = `{"jsonrpc":"2.0","id":1,"result":{"resultType":"input_required","inputRequests":{"a":{"method":%q,"params":{}}}}}`
	)
	for name, c := range map[string]struct{ message, used, unused string }{
		"roots in a request":    {fmt.Sprintf(request, "roots/list"), "roots", "sampling"},
		"roots in a result":     {fmt.Sprintf(result, "roots/list"), "roots", "sampling"},
		"sampling in a request": {fmt.Sprintf(request, "sampling/createMessage"), "sampling", "roots"},
		"sampling in a result":  {fmt.Sprintf(result, "sampling/createMessage"), "sampling", "roots"},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			e := emastest.Start(t, emastest.Options{})
			server := httptest.NewUnstartedServer(nil)
			t.Cleanup(server.Close)
			peer := &sandbox.MCPServer{URL: "http://" + server.Listener.Addr().String() + "/mcp"}
			e.EditPolicy(func(p *policyv1.Policy) { p.Servers[0].Resource = peer.URL })
			accessToken := e.Flow(emastest.Dana, "resource", peer.URL).Tokens().AccessToken
			id, secret := e.ServerCredential("tickets")
			g, err := guard.New(guard.Config{Issuer: e.Issuer, ClientID: id, ClientSecret: secret, Logger: slog.New(slog.DiscardHandler)})
			e.Must(err)
			t.Cleanup(g.Close)
			server.Config.Handler = g.Wrap(asking(c.message))
			server.Start()
			e.Must(g.Ready(t.Context()))

			e.OK(e.Call(peer, "search_tickets", accessToken))
			var found finding.List
			need.Eventually(t, "the check warns of "+c.used, func() bool {
				checked, err := e.Admin.CheckServer(t.Context(), &adminv1.CheckServerRequest{Server: "tickets"})
				e.Must(err)
				found = checked.Findings
				return found.About(c.used).GetStatus() == finding.Warn
			})
			if f := found.About(c.used); !strings.Contains(f.Detail, "a guard saw") || f.Fix == "" || found.About(c.unused).GetStatus() != finding.NoEvidence {
				t.Error(found)
			}
		})
	}
}
