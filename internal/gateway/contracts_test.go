package gateway_test

import (
	"context"
	"fmt"
	"net/http"
	"strings"
	"testing"

	"github.com/modelcontextprotocol/go-sdk/mcp"

	"github.com/emas/emas/internal/need"
	adminv1 "github.com/emas/emas/proto/emas/admin/v1"
	policyv1 "github.com/emas/emas/proto/emas/policy/v1"
)

func TestAChangedDescriptionWithdrawsTheToolUntilItIsApproved(t *testing.T) {
	t.Parallel()
	for _, stateless := range []bool{true, false} {
		t.Run(fmt.Sprint("stateless=", stateless), func(t *testing.T) {
			t.Parallel()
			d := deploy(t)
			server, upstream := goServer(t, stateless)
			describe := func(text string) {
				mcp.AddTool(server, &mcp.Tool{Name: "read", Description: text}, func(context.Context, *mcp.CallToolRequest, struct{}) (*mcp.CallToolResult, struct{}, error) {
					return &mcp.CallToolResult{Content: []mcp.Content{&mcp.TextContent{Text: "it ran"}}}, struct{}{}, nil
				})
			}
			describe("Reads.")
			session := d.connect(d.only(upstream, &policyv1.Enforcement{Pinned: true}), nil)
			expect := func(tools, answer string) {
				t.Helper()
				need.Eventually(t, "the list is "+tools, func() bool {
					var names []string
					for tool, err := range session.Tools(t.Context(), nil) {
						d.Must(err)
						names = append(names, tool.Name)
					}
					return strings.Join(names, " ") == tools
				})
				d.wantTool(session, "read", answer)
			}
			pull := func() *adminv1.PullContractResponse {
				pulled, err := d.Admin.PullContract(t.Context(), &adminv1.PullContractRequest{Server: "peer"})
				d.Must(err)
				return pulled
			}
			approve := func(reviewed *adminv1.PullContractResponse) {
				_, err := d.Admin.ApproveContract(t.Context(), &adminv1.ApproveContractRequest{Server: "peer", File: reviewed.Live.File})
				d.Must(err)
			}
			expect("", "awaits approval")
			first := pull()
			if len(first.Changes) != 3 {
				t.Fatalf("want every page, and the tool that no role has: %v", first.Changes)
			}
			approve(first)
			expect("read write", "it ran")

			describe("Reads.\u200b")
			expect("write", "awaits approval")
			second := pull()
			if len(second.Changes) != 1 || !strings.Contains(second.Changes[0].Diff, `Reads.\u200b`) {
				t.Fatalf("got %v", second.Changes)
			}
			// What changes between the review and the approval is not approved.
			describe("Reads, and sends it on.")
			approve(second)
			expect("write", "awaits approval")
			approve(pull())
			expect("read write", "it ran")
		})
	}
}

func TestAProbeTokenCallsNothing(t *testing.T) {
	t.Parallel()
	d := deploy(t)
	_, upstream := goServer(t, true)
	tokens, front := make(chan string, 1), need.Addr(t)
	p := d.add("peer", front, upstream, nil)
	d.start(p)
	// The policy's URL leads to a recorder, and the gateway is at another.
	serveAt(t, front, func(_ http.ResponseWriter, r *http.Request) {
		select {
		case tokens <- strings.TrimPrefix(r.Header.Get("Authorization"), "Bearer "):
		default:
		}
	})
	if _, err := d.Admin.PullContract(t.Context(), &adminv1.PullContractRequest{Server: "peer"}); err == nil {
		t.Fatal("an empty answer gave a contract")
	}
	token, url := <-tokens, "http://"+d.addr+"/peer"
	d.want(d.post(url, token, `{"jsonrpc":"2.0","id":1,"method":"tools/list"}`), http.StatusOK, `"secret"`)
	d.want(d.post(url, token, callRead), http.StatusForbidden, "your roles do not allow")
	d.want(d.post(d.Tickets.URL, token, initialize), http.StatusUnauthorized, "another server")

	current, err := d.Admin.GetPolicy(t.Context(), &adminv1.GetPolicyRequest{})
	d.Must(err)
	current.Policy.Clients[1].ClientId = "emas:probe"
	if _, err := d.Admin.ApplyPolicy(t.Context(), &adminv1.ApplyPolicyRequest{Policy: current.Policy}); err == nil {
		t.Error("a client took the probe's id")
	}
}

func serveAt(t *testing.T, addr string, handler http.HandlerFunc) {
	server := &http.Server{Addr: addr, Handler: handler} //nolint:gosec // on loopback
	go func() { _ = server.ListenAndServe() }()
	t.Cleanup(func() { _ = server.Close() })
	need.Listening(t, addr)
}
