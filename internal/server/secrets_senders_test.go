package server_test

import (
	"crypto/ecdsa"
	"crypto/elliptic"
	"crypto/hmac"
	"crypto/rand"
	"crypto/sha256"
	"encoding/hex"
	"fmt"
	"log/slog"
	"net/http"
	"net/http/httptest"
	"slices"
	"strings"
	"time"

	"github.com/go-jose/go-jose/v4"
	"github.com/go-json-experiment/json"
	standardwebhooks "github.com/standard-webhooks/standard-webhooks/libraries/go"

	"github.com/emas/emas/internal/emastest"
	"github.com/emas/emas/internal/gateway"
	"github.com/emas/emas/internal/need"
	"github.com/emas/emas/internal/sandbox"
	"github.com/emas/emas/internal/token"
	"github.com/emas/emas/metadata"
	configv1 "github.com/emas/emas/proto/emas/config/v1"
	policyv1 "github.com/emas/emas/proto/emas/policy/v1"
)

const (
	standardSecret = "whsec_d2hhdCB0aGUgcGF5cm9sbCBzeXN0ZW0gc2lnbnMgd2l0aA=="
	hmacSecret     = "the key of the contractors' system"
	oktaSecret     = "what Okta sends with each of its events"
)

// withSenders turns on everything that calls emas with a secret of its own.
func withSenders(cfg *configv1.Config) {
	p := cfg.IdentityProviders[0]
	p.AcceptIdJag, p.ScimToken, p.Signals = true, scimToken, &configv1.Signals{EventHookSecret: oktaSecret, GlobalTokenRevocation: true}
	cfg.Webhooks = []*configv1.Webhook{
		{Name: "hr", Type: "bearer", Secret: hrSecret},
		{Name: "payroll", Type: "standard", Secret: standardSecret},
		{Name: "contractors", Type: "hmac", Secret: hmacSecret, Signature: &configv1.WebhookSignature{Header: "Signature"}},
	}
	cfg.WorkloadIssuers = []*configv1.WorkloadIssuer{{Name: "platform", Issuer: p.Issuer}}
}

func (r *tour) assertions() {
	key, err := ecdsa.GenerateKey(elliptic.P256(), rand.Reader)
	r.Must(err)
	signer, err := token.NewSigner(key)
	r.Must(err)
	keys, err := json.Marshal(jose.JSONWebKeySet{Keys: []jose.JSONWebKey{signer.Public()}})
	r.Must(err)
	r.EditPolicy(func(p *policyv1.Policy) {
		grants, names := []string{"client_credentials"}, []string{"keyed", "job"}
		p.Clients = append(p.Clients,
			&policyv1.Client{Name: "keyed", ClientId: "keyed", GrantTypes: grants, Jwks: string(keys)},
			&policyv1.Client{Name: "job", ClientId: "job", GrantTypes: grants, Workload: &policyv1.Workload{
				Issuer: "platform", Owner: emastest.Dana.Email, Claims: map[string]string{"sub": "job"},
			}})
		p.Roles = append(p.Roles, &policyv1.Role{
			Name: "machines", Members: []*policyv1.Member{{Clients: names}}, Access: []*policyv1.Access{{Server: "tickets", Scopes: []string{"tickets:read"}, Clients: names}},
		})
	})
	own, err := signer.SignJSON("JWT", claims("keyed", "keyed", r.Issuer))
	r.Must(err)
	for client, jwt := range map[string]string{"keyed": own, "job": r.IdP.Sign("JWT", claims(r.IdP.Issuer(), "job", r.Issuer))} {
		r.post(metadata.TokenPath, r.MachineForm("", "client_id", client,
			"client_assertion_type", "urn:ietf:params:oauth:client-assertion-type:jwt-bearer", "client_assertion", r.note("the assertion of "+client, jwt)))
	}
}

func claims(issuer, subject, audience string) []byte {
	return fmt.Appendf(nil, `{"iss":%q,"sub":%q,"aud":%q,"jti":%q,"iat":%d,"exp":%d}`, issuer, subject, audience, rand.Text(), time.Now().Unix(), time.Now().Unix()+300)
}

// deliver sends a signal with each header spoilt, with its body spoilt, and then as it must work, and again.
func (r *tour) deliver(path, body string, header ...string) {
	r.t.Helper()
	send := func(body string, header []string) *sandbox.Reply {
		reply, err := sandbox.Do(r.t.Context(), http.MethodPost, r.Issuer+path, body, header...)
		r.Must(err)
		return reply
	}
	for i := 1; i < len(header); i += 2 {
		send(body, slices.Replace(slices.Clone(header), i, i+1, "x"+header[i]))
	}
	send("x"+body, header)
	if reply := send(body, header); reply.Status != http.StatusNoContent && !strings.Contains(reply.Body, `"applied"`) {
		r.t.Fatalf("%s gave %v", path, reply)
	}
	send(body, header)
}

func (r *tour) signals() {
	const logout = "/idp/corp/global-token-revocation"
	jwt := r.IdP.Sign("global-token-revocation+jwt", claims(r.IdP.Origin(), r.Config.IdentityProviders[0].ClientId, r.Issuer+logout))
	r.deliver(logout, `{"sub_id":{"format":"opaque","id":"noor"}}`, "Authorization", "Bearer "+r.note("a logout's JWT", jwt))

	r.deliver("/idp/corp/events", fmt.Sprintf(`{"eventId":"1","data":{"events":[{"uuid":"1","published":%q,"eventType":"user.lifecycle.suspend",
		"outcome":{"result":"SUCCESS"},"target":[{"id":"noor","type":"User"}]}]}}`, time.Now().Format(time.RFC3339Nano)), "Authorization", r.note("the event hook's secret", oktaSecret))

	body, now := fmt.Sprintf(`{"type":"employee.terminated","data":{"email":%q}}`, emastest.Noor.Email), time.Now()
	signer, err := standardwebhooks.NewWebhook(r.note("a webhook's key", standardSecret))
	r.Must(err)
	signature, err := signer.Sign("1", now, []byte(body))
	r.Must(err)
	r.deliver("/webhooks/payroll", body, "Webhook-Id", "1", "Webhook-Timestamp", fmt.Sprint(now.Unix()), "Webhook-Signature", r.note("a webhook's signature", signature))

	mac := hmac.New(sha256.New, []byte(r.note("a webhook's key", hmacSecret)))
	mac.Write([]byte(body))
	r.deliver("/webhooks/contractors", body, "Signature", r.note("a webhook's signature", hex.EncodeToString(mac.Sum(nil))))
}

// gateway makes calls that pass, are refused and find the upstream gone, and returns the gateway's log.
func (r *tour) gateway() string {
	var log lockedBuffer
	upstream := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
		w.Header().Set("Content-Type", "application/json")
		fmt.Fprintf(w, `{"jsonrpc":"2.0","id":1,"result":{"text":%q}}`, "the result, which only the caller may see")
	}))
	defer upstream.Close()
	r.note("a tool's result", "the result, which only the caller may see")
	g, err := gateway.New(&configv1.Gateway{Issuer: r.Issuer, Servers: []*configv1.GatewayServer{
		{
			Name: "tickets", ClientSecret: r.Tickets.Credential.ClientSecret, Upstream: upstream.URL + "/mcp?key=" + r.note("the upstream's key", rand.Text()),
			UpstreamHeaders: map[string]string{"Authorization": "Bearer " + r.note("the upstream's token", rand.Text())},
		},
	}}, debugLogger(&log))
	r.Must(err)
	front := httptest.NewServer(g)
	body := fmt.Sprintf(`{"jsonrpc":"2.0","id":1,"method":"tools/call","params":{"name":"search_tickets","arguments":{"password":%q}}}`, r.note("a tool's argument", rand.Text()))
	call := func(query, body, authorization string, header ...string) int {
		reply, err := sandbox.Do(r.t.Context(), http.MethodPost, front.URL+"/mcp"+query, body,
			append(header, "Authorization", authorization, "Content-Type", "application/json", "Mcp-Protocol-Version", "2025-11-25")...)
		r.Must(err)
		return reply.Status
	}
	tokens := r.Flow(emastest.Dana).Tokens()
	access := r.note("an access token", tokens.AccessToken)
	need.Eventually(r.t, "a call passes the gateway", func() bool { return call("", body, "Bearer "+access) == http.StatusOK })
	refused := []int{
		call("", body, "Bearer x"+access), call("", body, "Bearer "+r.note("a refresh token", tokens.RefreshToken)), call("?access_token="+access, body, ""),
		call("", body, "DPoP "+access, "DPoP", r.proof()), call("", body+"x", "Bearer "+access), call("", strings.Replace(body, "search_tickets", "delete_ticket", 1), "Bearer "+access),
		call("", body, "Bearer "+access, "Mcp-Session-Id", r.note("a session's id", rand.Text())),
	}
	upstream.Close()
	if refused = append(refused, call("", body, "Bearer "+access)); slices.Contains(refused, http.StatusOK) {
		r.t.Errorf("the gateway answered %v", refused)
	}
	front.Close()
	g.Close()
	log.Lock()
	defer log.Unlock()
	return log.buffer.String()
}

func debugLogger(to *lockedBuffer) *slog.Logger {
	return slog.New(slog.NewJSONHandler(to, &slog.HandlerOptions{Level: slog.LevelDebug}))
}
