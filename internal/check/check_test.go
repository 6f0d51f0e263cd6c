package check_test

import (
	"fmt"
	"net/http"
	"net/http/httptest"
	"net/url"
	"strings"
	"testing"
	"time"

	"github.com/go-jose/go-jose/v4"
	"github.com/go-json-experiment/json"
	"google.golang.org/protobuf/types/known/durationpb"

	"github.com/emas/emas/internal/emastest"
	"github.com/emas/emas/internal/finding"
	"github.com/emas/emas/internal/sandbox"
	"github.com/emas/emas/internal/token"
	adminv1 "github.com/emas/emas/proto/emas/admin/v1"
	policyv1 "github.com/emas/emas/proto/emas/policy/v1"
)

// broken is a server with one fault, which is named after the topic that should find it.
type broken struct {
	env        *emastest.Env
	id, secret string
	fault      string
}

func (b broken) pick(fault, wrong, right string) string {
	if b.fault == fault {
		return wrong
	}
	return right
}

func (b broken) admits(r *http.Request) bool {
	raw := strings.TrimPrefix(r.Header.Get("Authorization"), "Bearer ")
	signed, err := jose.ParseSignedCompact(raw, []jose.SignatureAlgorithm{jose.ES256})
	var c token.Claims
	if err != nil || json.Unmarshal(signed.UnsafePayloadWithoutVerification(), &c) != nil {
		return b.fault == "authentication"
	}
	switch {
	case c.Audience != "http://"+r.Host+"/mcp":
		return b.fault == "audience"
	case c.Expires < time.Now().Unix():
		return b.fault == "expiry"
	}
	return b.fault != "valid_token" && (b.fault == "signature" || b.fault == "revocation" || b.isActive(r, raw))
}

func (b broken) isActive(r *http.Request, raw string) bool {
	reply, err := sandbox.PostForm(r.Context(), b.env.Issuer+"/introspect", url.Values{"token": {raw}, "client_id": {b.id}, "client_secret": {b.secret}})
	return err == nil && strings.Contains(reply.Body, `"active":true`)
}

func (b broken) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	var body struct {
		Method string `json:"method"`
	}
	_ = json.UnmarshalRead(r.Body, &body)
	switch method := r.Header.Get("Mcp-Method"); {
	case strings.Contains(r.URL.Path, "protected-resource"):
		fmt.Fprintf(w, `{"resource":"http://%s%s","authorization_servers":["%s%s"],"scopes_supported":[%q]}`,
			r.Host, b.pick("metadata", "", "/mcp"), b.env.Issuer, b.pick("issuer", "/", ""), b.pick("baseline", "admin", "read"))
	case strings.Contains(r.URL.Path, "authorization-server"):
		fmt.Fprint(w, b.pick("dynamic_registration", `{"registration_endpoint":"/register"}`, "{}"))
	case !b.admits(r):
		w.Header().Set("WWW-Authenticate", b.pick("challenge", "Basic", `Bearer resource_metadata="http://`+r.Host+`/.well-known/oauth-protected-resource/mcp"`))
		w.WriteHeader(http.StatusUnauthorized)
	case r.Method == http.MethodGet:
		w.Header().Set("Content-Type", "text/event-stream")
		fmt.Fprint(w, b.pick("http_sse", "event: endpoint\ndata: /post\n\n", ""))
	case b.fault != "headers" && method != "" && (method != body.Method || r.Header.Get("Mcp-Name") != ""):
		http.Error(w, `{"error":{"code":-32020}}`, http.StatusBadRequest)
	default:
		fmt.Fprintf(w, `{"result":{%s,"capabilities":{"tools":{}%s},"tools":[{"name":%q}]}}`,
			b.pick("revisions", `"protocolVersion":"2025-11-25"`, `"supportedVersions":["2026-07-28"]`),
			b.pick("logging", `,"logging":{}`, ""), b.pick("contract", "other", b.pick("nameless", "", "get")))
	}
}

func TestCheckFindsEachFaultAndNoOther(t *testing.T) {
	t.Parallel()
	e := emastest.Start(t, emastest.Options{})
	for fault := range strings.FieldsSeq(`none authentication challenge metadata issuer baseline valid_token signature audience
		expiry revocation headers contract revisions logging dynamic_registration http_sse`) {
		peer := broken{env: e, fault: fault}
		server := httptest.NewServer(&peer)
		t.Cleanup(server.Close)
		resource := server.URL + "/mcp"
		e.EditPolicy(func(p *policyv1.Policy) {
			p.Servers = append(p.Servers[:2], &policyv1.Server{Name: "peer", Resource: resource, Scopes: []*policyv1.Scope{{Name: "read", Baseline: true, Tools: []string{"*"}}}})
		})
		peer.id, peer.secret = e.ServerCredential("peer")
		_, err := e.Admin.ApproveContract(t.Context(), &adminv1.ApproveContractRequest{Server: "peer", File: `{"resource":"` + resource + `","tools":[{"name":"get"}]}`})
		e.Must(err)
		result, err := e.Admin.CheckServer(t.Context(), &adminv1.CheckServerRequest{Server: "peer", Patience: durationpb.New(20 * time.Millisecond)})
		e.Must(err)
		if sse := finding.List(result.Findings).About("http_sse"); fault == "valid_token" && sse.GetStatus() == finding.Pass {
			t.Errorf("a refused GET gave %v", sse)
		}
		// These faults bring another with them.
		also := map[string]string{"authentication": "challenge", "signature": "revocation", "revocation": "signature"}[fault]
		for _, f := range result.Findings {
			found := f.Status == finding.Fail || f.Status == finding.Warn
			if found != (f.Topic == fault || f.Topic == also) || found && f.Fix == "" {
				t.Errorf("with the fault %s: %v", fault, f)
			}
		}
	}
}

func TestTheReportFailsAToolListThatCannotBeRead(t *testing.T) {
	t.Parallel()
	e := emastest.Start(t, emastest.Options{})
	peer := broken{env: e}
	server := httptest.NewServer(&peer)
	t.Cleanup(server.Close)
	e.EditPolicy(func(p *policyv1.Policy) {
		p.Servers = append(p.Servers, &policyv1.Server{Name: "peer", Resource: server.URL + "/mcp", Scopes: []*policyv1.Scope{{Name: "read", Baseline: true, Tools: []string{"*"}}}})
	})
	peer.id, peer.secret = e.ServerCredential("peer")
	_, err := e.Admin.ApproveContract(t.Context(), &adminv1.ApproveContractRequest{Server: "peer", File: `{"resource":"` + server.URL + `/mcp","tools":[{"name":"get"}]}`})
	e.Must(err)
	for _, peer.fault = range []string{"none", "nameless"} {
		_, err := e.Admin.CheckServer(t.Context(), &adminv1.CheckServerRequest{Server: "peer"})
		e.Must(err)
		review, err := e.Admin.GetReport(t.Context(), &adminv1.GetReportRequest{})
		e.Must(err)
		if passed := strings.Contains(review.String(), "the tools are the approved ones"); passed != (peer.fault == "none") {
			t.Errorf("with the fault %s, the contract passed: %t", peer.fault, passed)
		}
	}
}

func TestCheckPassesAGuardThatRequiresDPoP(t *testing.T) {
	t.Parallel()
	e := emastest.Start(t, emastest.Options{})
	e.EditPolicy(func(p *policyv1.Policy) { p.Servers[0].RequireDpop = true })
	result, err := e.Admin.CheckServer(t.Context(), &adminv1.CheckServerRequest{Server: "tickets"})
	e.Must(err)
	if found := finding.List(result.Findings); found.Weakest() == finding.Fail || found.About("revocation").Status != finding.Pass {
		t.Error(result)
	}
}
