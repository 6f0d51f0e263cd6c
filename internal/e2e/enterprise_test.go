package e2e

import (
	"strings"
	"testing"

	"github.com/go-json-experiment/json"
	"github.com/modelcontextprotocol/go-sdk/auth/extauth"

	"github.com/emas/emas/idp/idptest"
	"github.com/emas/emas/internal/emastest"
	"github.com/emas/emas/internal/sandbox"
	configv1 "github.com/emas/emas/proto/emas/config/v1"
	policyv1 "github.com/emas/emas/proto/emas/policy/v1"
)

// startTwoCompanies starts a customer's emas, which has Entra behind it and
// issues ID-JAGs, and a vendor's, which accepts them for its wiki.
func startTwoCompanies(t *testing.T) (customer, vendor *emastest.Env, vendorSecret string) {
	t.Parallel()
	customer = emastest.Start(t, emastest.Options{IdP: idptest.Options{Flavor: idptest.Entra}})
	vendor = emastest.Start(t, emastest.Options{Configure: func(cfg *configv1.Config) {
		cfg.AssertionIssuers = []*configv1.AssertionIssuer{{
			Name: "acme", Issuer: customer.Issuer, Clients: []string{"acme-cli"}, Servers: []string{"wiki"}, Domains: []string{"acme.example"},
		}}
	}})
	vendor.EditPolicy(func(p *policyv1.Policy) {
		p.Clients = append(p.Clients, &policyv1.Client{Name: "acme-cli", ClientId: "acme-cli", GrantTypes: []string{"id_jag"}})
		p.Roles[1].Members = []*policyv1.Member{{Idp: "acme", Everyone: true}}
	})
	customer.EditPolicy(func(p *policyv1.Policy) {
		p.Servers = append(p.Servers, &policyv1.Server{
			Name: "vendor-wiki", Resource: vendor.Wiki.URL, Scopes: []*policyv1.Scope{{Name: "wiki:read", Baseline: true}},
			External: &policyv1.External{Issuer: vendor.Issuer, ClientIds: map[string]string{"cli": "acme-cli"}},
		})
		p.Roles[0].Access = append(p.Roles[0].Access, &policyv1.Access{Server: "vendor-wiki", Scopes: []string{"wiki:read"}, Clients: []string{"cli"}})
		p.Clients[1].GrantTypes = []string{"authorization_code", "refresh_token", "token_exchange"}
	})
	return customer, vendor, vendor.ClientSecret("acme-cli")
}

const danaSearched = "search_wiki ran for dana@acme.example"

func TestGoSDKCrossesBetweenTwoCompanies(t *testing.T) {
	customer, vendor, secret := startTwoCompanies(t)
	search := func(person idptest.User) (string, error) {
		oauth, err := sandbox.EnterpriseHandler(&extauth.EnterpriseHandlerConfig{
			IdPIssuerURL: customer.Issuer, IdPCredentials: sandbox.Credentials("cli", ""),
			MCPAuthServerURL: vendor.Issuer, MCPCredentials: sandbox.Credentials("acme-cli", secret), MCPResourceURI: vendor.Wiki.URL,
		}, sandbox.NewBrowser(person.Subject))
		vendor.Must(err)
		session, err := sandbox.Connect(t.Context(), vendor.Wiki.URL, oauth)
		if err != nil {
			return "", err
		}
		defer session.Close()
		return sandbox.CallTool(t.Context(), session, "search_wiki")
	}
	if result, err := search(emastest.Dana); result != danaSearched {
		t.Errorf("Dana got %q, %v", result, err)
	}
	if _, err := search(emastest.Noor); err == nil || !strings.Contains(err.Error(), "None of your roles") {
		t.Errorf("Noor, who has no role for it, got %v", err)
	}
	if n := vendor.IdP.Requests(idptest.Authorize); n != 0 {
		t.Errorf("there were %d sign-ins at the vendor", n)
	}
}

func TestTypeScriptSDKCrossesBetweenTwoCompanies(t *testing.T) {
	customer, vendor, secret := startTwoCompanies(t)
	options := map[string]string{
		"server": vendor.Wiki.URL, "tool": "search_wiki", "issuer": vendor.Issuer, "client_id": "acme-cli", "secret": secret,
		"idp": customer.Issuer, "idp_client_id": "cli",
		"id_token": customer.Flow(emastest.Dana, "resource", "", "scope", "openid").Tokens().IDToken,
	}
	want := func(text string) {
		t.Helper()
		argument, err := json.Marshal(options)
		vendor.Must(err)
		if out, _ := emastest.Node(t, "enterprise.mjs", string(argument)).CombinedOutput(); !strings.Contains(string(out), text) {
			t.Errorf("want %q in:\n%s", text, out)
		}
	}
	want(danaSearched + " with Bearer")

	vendor.EditPolicy(func(p *policyv1.Policy) { p.Servers[1].RequireDpop = true })
	options["dpop"] = "yes"
	want(danaSearched + " with DPoP")

	customer.Revoke(emastest.Dana)
	want("invalid_grant")
}
