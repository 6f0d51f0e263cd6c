package authz_test

import (
	"net/http"
	"net/url"
	"testing"
	"time"

	"github.com/coreos/go-oidc/v3/oidc"
	"golang.org/x/oauth2"
	"google.golang.org/protobuf/types/known/durationpb"

	"github.com/emas/emas/internal/emastest"
	"github.com/emas/emas/internal/sandbox"
	"github.com/emas/emas/metadata"
	configv1 "github.com/emas/emas/proto/emas/config/v1"
	policyv1 "github.com/emas/emas/proto/emas/policy/v1"
)

// letCall lets the wiki and tickets call each other.
func letCall(p *policyv1.Policy) {
	p.Servers[0].Calls = []*policyv1.Call{{Server: "wiki", Scopes: []string{"wiki:read"}}}
	p.Servers[1].Calls = []*policyv1.Call{{Server: "tickets", Scopes: []string{"tickets:read", "tickets:admin"}}}
}

func hopForm(from, to *sandbox.MCPServer, subject string, pairs ...string) url.Values {
	return emastest.Edit(url.Values{
		"grant_type": {metadata.TokenExchangeGrant}, "subject_token": {subject}, "subject_token_type": {metadata.AccessTokenType},
		"resource": {to.URL}, "client_id": {from.Credential.ClientId}, "client_secret": {from.Credential.ClientSecret},
	}, pairs...)
}

func TestServerExchangesItsCallersToken(t *testing.T) {
	e := start(t)
	e.EditPolicy(func(p *policyv1.Policy) { p.Servers[1].AccessTokenLifetime = durationpb.New(7 * time.Minute) })
	parent := e.Flow(dana, "resource", e.Wiki.URL).Tokens().AccessToken
	hop := func(subject string, pairs ...string) *sandbox.Reply {
		return e.Token(hopForm(e.Wiki, e.Tickets, subject, pairs...))
	}
	e.Refused(hop(parent), "invalid_target")
	e.EditPolicy(letCall)

	reply := e.OK(hop(parent, "scope", "tickets:read tickets:write tickets:admin"))
	want(t, "what both the hop and her roles allow", reply.Scope+reply.RefreshToken, "tickets:read")
	child, of := e.Claims(reply.AccessToken), e.Claims(parent)
	want(t, "sub, act and aud", [3]string{child.Subject, child.Actor.Subject, child.Audience}, [3]string{of.Subject, "srv_wiki", e.Tickets.URL})
	want(t, "exp", child.Expires, of.Expires)
	e.Works(reply.AccessToken)

	e.Refused(hop(reply.AccessToken), "invalid_grant") // not the wiki's token
	e.Refused(hop(e.Flow(noor, "resource", e.Wiki.URL).Tokens().AccessToken), "invalid_grant")
	e.Refused(hop(parent, "client_secret", e.Tickets.Credential.ClientSecret), "invalid_client")
	e.Refused(hop(parent, "client_id", "cli", "client_secret", ""), "unauthorized_client")
	e.Refused(hop(parent, "requested_token_type", metadata.IDJAGType), "invalid_request")
	e.Refused(hop(parent, "resource", e.Wiki.URL), "invalid_target")

	chain, from, to := parent, e.Wiki, e.Tickets
	for range 4 {
		chain, from, to = e.OK(e.Token(hopForm(from, to, chain))).AccessToken, to, from
	}
	want(t, "the actor before", e.Claims(chain).Actor.Actor.Subject, "srv_wiki")
	e.Refused(e.Token(hopForm(from, to, chain)), "invalid_grant")
}

func TestExchangedTokenDiesWithItsParent(t *testing.T) {
	t.Parallel()
	revoke := func(e *emastest.Env, token string) {
		e.OK(e.Post(metadata.RevokePath, url.Values{"client_id": {"cli"}, "token": {token}}))
	}
	for name, end := range map[string]func(*emastest.Env, *sandbox.Reply){
		"the person": func(e *emastest.Env, _ *sandbox.Reply) { e.Revoke(dana) },
		"the token":  func(e *emastest.Env, parent *sandbox.Reply) { revoke(e, parent.AccessToken) },
		"the grant":  func(e *emastest.Env, parent *sandbox.Reply) { revoke(e, parent.RefreshToken) },
		"the parent's role": func(e *emastest.Env, _ *sandbox.Reply) {
			e.EditPolicy(func(p *policyv1.Policy) { p.Roles[1].Access[0].Clients = []string{"agent"} })
		},
		"the calling server": func(e *emastest.Env, _ *sandbox.Reply) {
			e.EditPolicy(func(p *policyv1.Policy) { p.Servers[1].Resource += "/moved" })
		},
		"the hop": func(e *emastest.Env, _ *sandbox.Reply) {
			e.EditPolicy(func(p *policyv1.Policy) { p.Servers[1].Calls = nil })
		},
	} {
		t.Run(name, func(t *testing.T) {
			e := start(t)
			e.EditPolicy(letCall)
			parent := e.Flow(dana, "resource", e.Wiki.URL).Tokens()
			child := e.OK(e.Token(hopForm(e.Wiki, e.Tickets, parent.AccessToken))).AccessToken
			grandchild := e.OK(e.Token(hopForm(e.Tickets, e.Wiki, child))).AccessToken
			e.Works(child)
			end(e, parent)
			want(t, "active", e.Active(child), false)
			e.Dies(child)
			if name != "the calling server" { // whose guard now has no credential
				e.Dies(grandchild)
			}
			e.Refused(e.Token(hopForm(e.Tickets, e.Wiki, child)), "invalid_grant")
		})
	}
}

const (
	crmIssuer   = "https://auth.crm.example/"
	crmResource = "https://mcp.crm.example/mcp"
)

// addExternal lets the support team reach a third party's server through "cli".
func addExternal(p *policyv1.Policy) {
	p.Servers = append(p.Servers, &policyv1.Server{
		Name: "crm", Resource: crmResource,
		Scopes:   []*policyv1.Scope{{Name: "crm.read", Baseline: true}, {Name: "crm.write"}},
		External: &policyv1.External{Issuer: crmIssuer, ClientIds: map[string]string{"cli": "acme-cli"}},
	})
	p.Roles[0].Access = append(p.Roles[0].Access, &policyv1.Access{Server: "crm", Scopes: []string{"crm.read"}, Clients: []string{"*"}})
	for _, client := range p.Clients[:2] {
		client.GrantTypes = []string{"authorization_code", "refresh_token", "token_exchange"}
	}
}

var openID = []string{"resource", "", "scope", "openid email", "nonce", "n-1"}

func idJAGForm(kind, subject string, pairs ...string) url.Values {
	return emastest.Edit(url.Values{
		"grant_type": {metadata.TokenExchangeGrant}, "requested_token_type": {metadata.IDJAGType}, "client_id": {"cli"},
		"subject_token": {subject}, "subject_token_type": {kind}, "audience": {crmIssuer}, "resource": {crmResource},
	}, pairs...)
}

func TestOpenIDSignIn(t *testing.T) {
	e := start(t)
	want(t, "for a client with no token_exchange", e.Flow(dana, openID...).Open().URL.Query().Get("error"), "invalid_target")
	e.EditPolicy(addExternal)
	want(t, "for a person with no external server", e.Flow(noor, openID...).Open().Status, http.StatusForbidden)
	tokens := e.Flow(dana, openID...).Tokens()

	provider, err := oidc.NewProvider(t.Context(), e.Issuer)
	e.Must(err)
	verifier := provider.Verifier(&oidc.Config{ClientID: "cli"})
	id, err := verifier.Verify(t.Context(), tokens.IDToken)
	e.Must(err)
	want(t, "nonce", id.Nonce, "n-1")
	userinfo := func(token string) (*oidc.UserInfo, error) {
		return provider.UserInfo(t.Context(), oauth2.StaticTokenSource(&oauth2.Token{AccessToken: token}))
	}
	info, err := userinfo(tokens.AccessToken)
	e.Must(err)
	want(t, "sub and email", [2]string{info.Subject, info.Email}, [2]string{id.Subject, dana.Email})
	want(t, "name, which it did not ask for", e.Claims(tokens.IDToken).Name, "")
	_, err = verifier.Verify(t.Context(), e.OK(e.Refresh(tokens.RefreshToken, "scope", "openid email")).IDToken)
	e.Must(err)

	// Each token is good for one thing only.
	forTickets := e.Flow(dana, "scope", "openid tickets:read").Tokens()
	want(t, "an ID token with a resource", forTickets.IDToken, "")
	for _, token := range []string{tokens.AccessToken, tokens.IDToken} {
		want(t, "status at a server", e.Call(e.Tickets, "search_tickets", token).Status, http.StatusUnauthorized)
	}
	e.Refused(e.Refresh(tokens.RefreshToken, "resource", e.Tickets.URL), "invalid_target")
	for _, resource := range []string{crmResource, e.Issuer + metadata.UserinfoPath} {
		want(t, "a grant for "+resource, e.Flow(dana, "resource", resource).Open().URL.Query().Get("error"), "invalid_target")
	}
	for _, token := range []string{forTickets.AccessToken, tokens.IDToken, ""} {
		_, err := userinfo(token)
		want(t, "userinfo refuses", err != nil, true)
	}
	e.Revoke(dana)
	_, err = userinfo(tokens.AccessToken)
	want(t, "userinfo refuses after a revocation", err != nil, true)
}

func TestIssuingIDJAGs(t *testing.T) {
	e := start(t)
	e.EditPolicy(addExternal)
	tokens := e.Flow(dana, openID...).Tokens()
	byIDToken := func(pairs ...string) *sandbox.Reply {
		return e.Token(idJAGForm(metadata.IDTokenType, tokens.IDToken, pairs...))
	}
	byRefreshToken := func(token string) *sandbox.Reply { return e.Token(idJAGForm(metadata.RefreshTokenType, token)) }
	for _, reply := range []*sandbox.Reply{byIDToken("scope", "crm.read crm.write"), byIDToken("resource", ""), byRefreshToken(tokens.RefreshToken)} {
		wantIn(t, e.OK(reply).Body, `"token_type":"N_A"`, `"issued_token_type":"`+metadata.IDJAGType, `"expires_in":300`)
		c := e.Claims(reply.AccessToken)
		want(t, "claims", [4]string{c.Audience, c.ClientID, c.Scope, c.Email}, [4]string{crmIssuer, "acme-cli", "crm.read", dana.Email})
		want(t, "roles in it", len(c.Roles), 0)
	}
	e.Refused(byIDToken("scope", "crm.write"), "invalid_scope")
	e.Refused(byIDToken("audience", e.Issuer), "invalid_target")
	e.Refused(byIDToken("resource", e.Tickets.URL), "invalid_target")
	e.Refused(byIDToken("client_id", e.AgentID), "invalid_grant")
	e.Refused(byIDToken("requested_token_type", metadata.AccessTokenType), "invalid_request")
	e.Refused(byIDToken("subject_token", tokens.AccessToken), "invalid_grant")
	e.Refused(byIDToken("subject_token", e.IdP.Sign("JWT", marshal(t, e.Claims(tokens.IDToken)))), "invalid_grant")
	e.Refused(byRefreshToken(e.Flow(dana).Tokens().RefreshToken), "invalid_grant") // of a grant for tickets

	e.EditPolicy(func(p *policyv1.Policy) { p.Servers[2].External.ClientIds = nil })
	wantIn(t, e.Reason(e.Refused(byIDToken(), "invalid_target").Ref), "client_ids")
	e.Revoke(dana)
	e.Refused(byIDToken(), "invalid_grant")
	e.Refused(byRefreshToken(tokens.RefreshToken), "invalid_grant")
}

func TestIDJAGsStopWhenTheProviderDisablesSomeone(t *testing.T) {
	t.Parallel()
	e := emastest.Start(t, withLifetimes(emastest.Options{}, &configv1.Lifetimes{IdpRecheck: moment, RefreshGrace: moment}))
	e.EditPolicy(addExternal)
	leaver, stolen := e.Flow(dana, openID...).Tokens(), e.Flow(sam, openID...).Tokens()
	current := e.OK(e.Refresh(stolen.RefreshToken))
	e.IdP.DisableUser(dana.Subject)
	waitAMoment()
	e.Refused(e.Token(idJAGForm(metadata.IDTokenType, leaver.IDToken)), "invalid_grant")
	// A replaced refresh token is a replay here too.
	e.Refused(e.Token(idJAGForm(metadata.RefreshTokenType, stolen.RefreshToken)), "invalid_grant")
	e.Refused(e.Refresh(current.RefreshToken), "invalid_grant")
}
