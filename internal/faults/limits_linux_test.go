package faults

import (
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"net/url"
	"os"
	"os/exec"
	"strings"
	"sync"
	"testing"

	"github.com/emas/emas/internal/config"
	"github.com/emas/emas/internal/emastest"
	"github.com/emas/emas/internal/need"
	"github.com/emas/emas/internal/sandbox"
	"github.com/emas/emas/metadata"
	"github.com/emas/emas/proto/emas/admin/v1/adminv1connect"
	policyv1 "github.com/emas/emas/proto/emas/policy/v1"
)

const memoryCap = 512 << 20

type letters struct{}

func (letters) Read(p []byte) (int, error) {
	for i := range p {
		p[i] = 'a'
	}
	return len(p), nil
}

// flood is more than the cap, and does not say how long it is.
func flood() io.Reader { return io.LimitReader(letters{}, 2*memoryCap) }

// startGateway guards a server that answers with the size of what reached it.
func startGateway(l *lab) (address string) {
	upstream := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		n, _ := io.Copy(io.Discard, r.Body) // a failure shows in the size
		w.Header().Set("Content-Type", "application/json")
		fmt.Fprintf(w, `{"jsonrpc":"2.0","id":1,"result":{"received":%d}}`, n)
	}))
	l.t.Cleanup(upstream.Close)
	addr, c := need.Addr(l.t), l.Tickets.Credential
	cmd := exec.Command(l.binary, "gateway", "--issuer", l.Issuer, "--server", "tickets", "--upstream", upstream.URL+"/mcp", "--listen", addr)
	cmd.Env = []string{"EMAS_CLIENT_ID=" + c.ClientId, "EMAS_CLIENT_SECRET=" + c.ClientSecret}
	need.Start(l.t, cmd)
	l.capMemory("the gateway", cmd, memoryCap)
	await(l.t, "the gateway is ready", func() bool {
		reply, err := sandbox.CallWith(l.t.Context(), "http://"+addr+"/mcp", "search_tickets", "")
		return err == nil && reply.Status == http.StatusUnauthorized
	})
	return "http://" + addr + "/mcp"
}

// managedClient lists a client that redeems ID-JAGs, and returns its request without one.
func (l *lab) managedClient() url.Values {
	l.AddClient(&policyv1.Client{Name: "managed", ClientId: "managed", GrantTypes: []string{"id_jag"}})
	return url.Values{"grant_type": {metadata.JWTBearerGrant}, "client_id": {"managed"}, "client_secret": {l.ClientSecret("managed")}}
}

// Each limit is named when it is just passed, and holds against four floods at
// once, in processes that the kernel would stop at the cap.
func TestLimitsUnderAMemoryCap(t *testing.T) {
	t.Parallel()
	l := newLab(t, emastest.Binary(t), nil)
	l.capMemory("emas", l.replicas[0].cmd, memoryCap)
	gateway, access := startGateway(l), l.Flow(bystander).Tokens().AccessToken
	breakGlass, err := os.ReadFile(config.AdminTokenFile(l.Config))
	l.Must(err)
	const form, json = "application/x-www-form-urlencoded", "application/json"
	over := func(size int) string { return strings.Repeat("a", size+1) }
	for _, c := range []struct{ url, contentType, bearer, body, want string }{
		{l.Issuer + metadata.TokenPath, form, "", over(64 << 10), "64 KiB"},
		{l.Issuer + metadata.RevokePath, form, "", over(64 << 10), "64 KiB"},
		{l.Issuer + metadata.IntrospectPath, form, "", over(64 << 10), "64 KiB"},
		{l.Issuer + metadata.DevicePath, form, "", over(64 << 10), "64 KiB"},
		{l.Issuer + "/webhooks/hr", json, webhookSecret, over(4 << 20), "4 MiB"},
		{l.Issuer + "/idp/corp/scim/v2/Users", json, scimToken, over(16 << 20), "16 MiB"},
		{"http://" + l.Config.AdminListen + adminv1connect.PolicyServiceApplyPolicyProcedure, json, strings.TrimSpace(string(breakGlass)), over(16 << 20), "16 MiB"},
		{gateway, json, access, over(16 << 20), "16 MiB"},
		{gateway, json, access, `{"jsonrpc":"2.0","id":1,"method":"ping","params":{"a":` + strings.Repeat("[", 15<<20), "128 levels"},
		{gateway, json, access, mcpRequest(1<<10, 129), "128 levels"},
		{gateway, json, over(16 << 10), "{}", "16 KiB"},
	} {
		send := func(body io.Reader) (string, error) {
			request, _ := http.NewRequestWithContext(t.Context(), http.MethodPost, c.url, body)
			request.Host, request.Close = strings.Split(l.Tickets.URL, "/")[2], true
			request.Header.Set("Content-Type", c.contentType)
			request.Header.Set("Authorization", "Bearer "+c.bearer)
			if strings.HasPrefix(c.url, l.Issuer) {
				request.URL.Host = l.Config.Listen
			}
			response, err := http.DefaultClient.Do(request)
			if err != nil {
				return "", err
			}
			defer response.Body.Close()
			text, err := io.ReadAll(response.Body)
			return string(text), err
		}
		var floods sync.WaitGroup
		for range 4 {
			floods.Go(func() { _, _ = send(flood()) }) // a refusal may come as a reset
		}
		floods.Wait()
		var text string
		await(t, c.url+" answers", func() bool {
			text, err = send(strings.NewReader(c.body))
			return err == nil
		})
		if !strings.Contains(text, c.want) {
			t.Errorf("%s said %.300q, want %q", c.url, text, c.want)
		}
	}

	jwt := over(16 << 10)
	for what, reply := range map[string]*sandbox.Reply{
		"client assertion": l.Token(l.MachineForm("", "client_assertion_type", "urn:ietf:params:oauth:client-assertion-type:jwt-bearer", "client_assertion", jwt)),
		"DPoP proof":       l.Token(l.MachineForm(l.ClientSecret("nightly")), "DPoP", jwt),
		"ID-JAG":           l.Token(emastest.Edit(l.managedClient(), "assertion", jwt)),
	} {
		if reason := l.Reason(reply.Ref); !strings.Contains(reason, "16 KiB") {
			t.Errorf("a large %s was refused because %q", what, reason)
		}
	}
	id := l.Web.URL + "/endless.json"
	l.Web.Handle(id, func(w http.ResponseWriter, _ *http.Request) {
		w.Header().Set("Content-Type", json)
		_, _ = io.Copy(w, flood())
	})
	l.AddClient(&policyv1.Client{Name: "endless", ClientId: id})
	if reason := l.Reason(l.Refresh("any", "client_id", id).Ref); !strings.Contains(reason, "65536 bytes") {
		t.Errorf("an endless document was refused because %q", reason)
	}
	l.Works(l.Flow(bystander).Tokens().AccessToken)
}
