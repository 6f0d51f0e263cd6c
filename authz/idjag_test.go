package authz_test

import (
	"crypto/rand"
	"encoding/base64"
	"fmt"
	"net/http"
	"net/url"
	"strings"
	"testing"
	"time"

	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"
	"google.golang.org/protobuf/types/known/durationpb"

	"github.com/emas/emas/idp/idptest"
	"github.com/emas/emas/internal/emastest"
	"github.com/emas/emas/internal/sandbox"
	"github.com/emas/emas/internal/token"
	"github.com/emas/emas/metadata"
	adminv1 "github.com/emas/emas/proto/emas/admin/v1"
	configv1 "github.com/emas/emas/proto/emas/config/v1"
	policyv1 "github.com/emas/emas/proto/emas/policy/v1"
)

// claimsWith returns JSON claims, edited by pairs of a name and its JSON. Empty JSON removes the claim.
func claimsWith(t *testing.T, pairs ...string) []byte {
	claims := map[string]jsontext.Value{}
	for i := 0; i < len(pairs); i += 2 {
		if claims[pairs[i]] = jsontext.Value(pairs[i+1]); pairs[i+1] == "" {
			delete(claims, pairs[i])
		}
	}
	return marshal(t, claims)
}

func quoted(s string) string         { return `"` + s + `"` }
func seconds(d time.Duration) string { return fmt.Sprint(time.Now().Add(d).Unix()) }

// A managed deployment takes Okta's ID-JAGs from the confidential client "managed".
type managed struct {
	*emastest.Env
	t      *testing.T
	secret string
}

func startManaged(t *testing.T, configure func(*configv1.Config)) *managed {
	t.Parallel()
	e := emastest.Start(t, emastest.Options{
		IdP: idptest.Options{Flavor: idptest.Okta, CustomServer: true},
		Configure: func(cfg *configv1.Config) {
			if cfg.IdentityProviders[0].AcceptIdJag = true; configure != nil {
				configure(cfg)
			}
		},
	})
	e.AddClient(&policyv1.Client{Name: "managed", ClientId: "managed", GrantTypes: []string{"id_jag"}})
	return &managed{e, t, e.ClientSecret("managed")}
}

// claims are those of a good assertion of Dana for the wiki, edited by pairs.
func (m *managed) claims(pairs ...string) []byte {
	return claimsWith(m.t, append([]string{
		"iss", quoted(m.IdP.Origin()), "sub", quoted(dana.Subject), "aud", quoted(m.Issuer), "client_id", `"managed"`,
		"jti", quoted("IDAAG." + rand.Text()), "iat", seconds(0), "exp", seconds(5 * time.Minute),
		"email", quoted(dana.Email), "resource", quoted(m.Wiki.URL), "scope", `"wiki:read"`,
	}, pairs...)...)
}

func (m *managed) idJAG(pairs ...string) string {
	return m.IdP.Sign(token.IDJAGType, m.claims(pairs...))
}

func (m *managed) form(assertion string, pairs ...string) url.Values {
	return emastest.Edit(url.Values{
		"grant_type": {metadata.JWTBearerGrant}, "assertion": {assertion}, "client_id": {"managed"}, "client_secret": {m.secret},
	}, pairs...)
}

func (m *managed) present(assertion string, pairs ...string) *sandbox.Reply {
	return m.Token(m.form(assertion, pairs...))
}

func TestIDJAGIsTheSamePersonWithNoSignIn(t *testing.T) {
	m := startManaged(t, nil)
	assertion := m.idJAG("aud", "["+quoted(m.Issuer)+"]", "sub_profile", `"user"`, "act", `{"sub":"wlp1","sub_profile":"ai_agent"}`)
	reply := m.OK(m.present(assertion))
	want(t, "scope and refresh token", reply.Scope+reply.RefreshToken, "wiki:read")
	wantIn(t, m.OK(m.Call(m.Wiki, "search_wiki", reply.AccessToken)).Body, dana.Email)
	m.OK(m.present(assertion)) // a confidential client may present it again

	// Tickets needs a group, and only a sign-in tells of groups.
	tickets := m.idJAG("resource", quoted(m.Tickets.URL), "scope", "")
	wantIn(t, m.Reason(m.Refused(m.present(tickets), "invalid_grant").Ref), "no groups")
	signedIn := m.Flow(dana).Tokens()
	want(t, "sub", m.Claims(reply.AccessToken).Subject, m.Claims(signedIn.AccessToken).Subject)
	m.Works(m.OK(m.present(tickets)).AccessToken)

	m.Revoke(dana)
	m.Dies(reply.AccessToken)
	wantIn(t, m.Reason(m.Refused(m.present(assertion), "invalid_grant").Ref), "before the person was revoked")
	m.Works(m.OK(m.present(m.idJAG("iat", seconds(2*time.Second)))).AccessToken)
}

func TestIDJAGTakesGroupsFromSCIM(t *testing.T) {
	const secret = "the sample secret of the SCIM client"
	m := startManaged(t, func(cfg *configv1.Config) {
		cfg.IdentityProviders[0].ScimToken, cfg.IdentityProviders[0].GroupsSource = secret, "scim"
	})
	create := func(path, body string) string {
		reply, err := sandbox.Do(t.Context(), http.MethodPost, m.Issuer+"/idp/corp/scim/v2"+path, body, "Authorization", "Bearer "+secret)
		m.Must(err)
		want(t, "status of "+path, reply.Status, http.StatusCreated)
		var created struct {
			ID string `json:"id"`
		}
		m.Must(json.Unmarshal([]byte(reply.Body), &created))
		return created.ID
	}
	tickets := func(u idptest.User) *sandbox.Reply {
		return m.present(m.idJAG("sub", quoted(u.Subject), "email", quoted(u.Email), "resource", quoted(m.Tickets.URL), "scope", ""))
	}
	wantIn(t, m.Reason(m.Refused(tickets(sam), "invalid_grant").Ref), "they hold staff")
	id := create("/Users", fmt.Sprintf(`{"userName":%q,"externalId":%q,"active":true}`, dana.Email, dana.Subject))
	wantIn(t, m.Reason(m.Refused(tickets(dana), "invalid_grant").Ref), "they hold staff")

	create("/Groups", `{"displayName":"support-team","members":[{"value":`+quoted(id)+`}]}`)
	m.Works(m.OK(tickets(dana)).AccessToken)
	m.Refused(tickets(sam), "invalid_grant")
	want(t, "sign-ins", m.IdP.Requests(idptest.Authorize), 0)
}

func TestLeaverIsRefusedWhileTheProviderStillVouches(t *testing.T) {
	m := startManaged(t, nil)
	// She is offboarded before emas has ever heard of her.
	_, err := m.Admin.OffboardPerson(t.Context(), &adminv1.OffboardPersonRequest{User: dana.Email, Remember: true})
	m.Must(err)
	for range 2 {
		wantIn(t, m.Reason(m.Refused(m.present(m.idJAG("iat", seconds(30*time.Second))), "invalid_grant").Ref), "blocked by")
	}
	found, err := m.Admin.GetPerson(t.Context(), &adminv1.GetPersonRequest{User: dana.Email})
	m.Must(err)
	want(t, "her blocks", len(found.Person.Blocks), 1)
}

func TestWrongIDJAGs(t *testing.T) {
	m := startManaged(t, nil)
	m.Flow(noor, "resource", m.Wiki.URL).Code()
	good := strings.Split(m.idJAG(), ".")
	encode := func(text string) string { return base64.RawURLEncoding.EncodeToString([]byte(text)) }
	m.OK(m.present(strings.Join(good, ".")))
	for name, c := range map[string]struct{ assertion, code, reason string }{
		"not a JWT":          {"garbage", "invalid_grant", "well-formed"},
		"too large":          {m.idJAG("padding", quoted(strings.Repeat("x", 16<<10))), "invalid_grant", "16 KiB"},
		"no typ":             {m.IdP.Sign("", m.claims()), "invalid_grant", "typ"},
		"an ID token's typ":  {m.IdP.Sign("JWT", m.claims()), "invalid_grant", "typ"},
		"alg none":           {encode(`{"alg":"none","typ":"oauth-id-jag+jwt"}`) + "." + good[1] + ".", "invalid_grant", "must be signed"},
		"alg HS256":          {encode(`{"alg":"HS256","typ":"oauth-id-jag+jwt"}`) + "." + good[1] + "." + good[2], "invalid_grant", "must be signed"},
		"another key":        {newKeyPair(t).sign(token.IDJAGType, m.claims()), "invalid_grant", "signature"},
		"changed payload":    {good[0] + "." + encode(string(m.claims("sub", `"sam"`))) + "." + good[2], "invalid_grant", "signature"},
		"duplicate claim":    {m.IdP.Sign(token.IDJAGType, []byte(`{"sub":"sam",`+string(m.claims())[1:])), "invalid_grant", "malformed"},
		"unknown issuer":     {m.idJAG("iss", `"https://evil.example"`), "invalid_grant", "not trusted"},
		"issuer with slash":  {m.idJAG("iss", quoted(m.IdP.Origin()+"/")), "invalid_grant", "not trusted"},
		"our own issuer":     {m.idJAG("iss", quoted(m.Issuer)), "invalid_grant", "not trusted"},
		"no aud":             {m.idJAG("aud", ""), "invalid_grant", "aud"},
		"aud with slash":     {m.idJAG("aud", quoted(m.Issuer+"/")), "invalid_grant", "aud"},
		"aud of the path":    {m.idJAG("aud", quoted(m.Issuer+metadata.TokenPath)), "invalid_grant", "aud"},
		"two audiences":      {m.idJAG("aud", `["https://other.example",`+quoted(m.Issuer)+`]`), "invalid_grant", "nothing else"},
		"another client":     {m.idJAG("client_id", `"cli"`), "invalid_grant", "client_id"},
		"no client":          {m.idJAG("client_id", ""), "invalid_grant", "client_id"},
		"no sub":             {m.idJAG("sub", ""), "invalid_grant", "lacks"},
		"no jti":             {m.idJAG("jti", ""), "invalid_grant", "lacks"},
		"no iat":             {m.idJAG("iat", ""), "invalid_grant", "no iat"},
		"no exp":             {m.idJAG("exp", ""), "invalid_grant", "no exp"},
		"exp as text":        {m.idJAG("exp", `"tomorrow"`), "invalid_grant", "malformed"},
		"expired":            {m.idJAG("exp", seconds(-2*time.Minute)), "invalid_grant", "expired"},
		"long-lived":         {m.idJAG("exp", seconds(24*time.Hour)), "invalid_grant", "away"},
		"not yet valid":      {m.idJAG("nbf", seconds(3*time.Minute)), "invalid_grant", "future"},
		"from the future":    {m.idJAG("iat", seconds(3*time.Minute)), "invalid_grant", "future"},
		"a service":          {m.idJAG("sub_profile", `"service"`), "invalid_grant", "machine"},
		"an Okta app":        {m.idJAG("sub", `"0oa1234"`), "invalid_grant", "machine"},
		"the client itself":  {m.idJAG("sub", `"managed"`), "invalid_grant", "machine"},
		"bound to a key":     {m.idJAG("cnf", `{"jkt":"abc"}`), "invalid_grant", "DPoP"},
		"bound otherwise":    {m.idJAG("cnf", `{"x5t#S256":"abc"}`), "invalid_grant", "jkt"},
		"unknown resource":   {m.idJAG("resource", `"https://other.example/mcp"`), "invalid_target", "no server"},
		"no resource":        {m.idJAG("resource", ""), "invalid_target", "default_server"},
		"two resources":      {m.idJAG("resource", "["+quoted(m.Wiki.URL)+","+quoted(m.Tickets.URL)+"]"), "invalid_target", "several"},
		"unknown scope":      {m.idJAG("scope", `"wiki:write"`), "invalid_scope", "wiki:read"},
		"a role that lacks":  {m.idJAG("sub", `"noor"`, "email", "", "resource", quoted(m.Tickets.URL)), "invalid_grant", "they hold staff"},
		"no assertion":       {"", "invalid_request", "no assertion"},
		"one of our own too": {m.Flow(dana).Tokens().AccessToken, "invalid_grant", "typ"},
	} {
		t.Run(name, func(t *testing.T) {
			e := m.With(t)
			wantIn(t, e.Reason(e.Refused(e.Token(m.form(c.assertion)), c.code).Ref), c.reason)
		})
	}
}

func TestIDJAGResourceAndScopeInEitherPlace(t *testing.T) {
	m := startManaged(t, nil)
	m.Flow(dana).Code()
	m.EditPolicy(func(p *policyv1.Policy) { p.Clients[3].DefaultServer = "tickets" })
	tickets, both := quoted(m.Tickets.URL), "["+quoted(m.Wiki.URL)+","+quoted(m.Tickets.URL)+"]"
	for _, c := range []struct{ claimResource, claimScope, resource, scope, want string }{
		{tickets, `"tickets:write"`, "", "", "tickets:write"},
		{"", "", m.Tickets.URL, "tickets:write", "tickets:write"},
		{"", "", "", "", "tickets:read"},
		{both, `"tickets:write wiki:read"`, m.Tickets.URL + "/", "tickets:read", "tickets:read"},
		{tickets, `"tickets:read"`, m.Tickets.URL, "tickets:read tickets:write", "tickets:read"},
		{tickets, `"tickets:read tickets:admin openid"`, "", "", "tickets:read"},
		{tickets, `"tickets:read"`, "", "tickets:write", "invalid_scope"},
		{tickets, `"openid profile"`, "", "tickets:write", "invalid_scope"},
		{tickets, "", m.Wiki.URL, "", "invalid_target"},
	} {
		reply := m.present(m.idJAG("resource", c.claimResource, "scope", c.claimScope), "resource", c.resource, "scope", c.scope)
		want(t, fmt.Sprint(c), reply.Scope+reply.Error, c.want)
	}
	m.EditPolicy(func(p *policyv1.Policy) { p.Clients[3].AllScopes = new(true) })
	want(t, "an all-scopes client", m.OK(m.present(m.idJAG("resource", tickets, "scope", `"tickets:read"`))).Scope, "tickets:read")
}

func TestPublicClientsOptInAndUseAnAssertionOnce(t *testing.T) {
	m := startManaged(t, nil)
	assertion := m.idJAG("client_id", `"cli"`)
	public := func() *sandbox.Reply { return m.present(assertion, "client_id", "cli", "client_secret", "") }
	m.Refused(public(), "unauthorized_client")
	m.EditPolicy(func(p *policyv1.Policy) { p.Clients[1].GrantTypes = []string{"id_jag"} })
	m.Refused(public(), "invalid_client")
	m.EditPolicy(func(p *policyv1.Policy) { p.Clients[1].PublicIdJag = true })
	var winners int
	for _, reply := range race(t, m.Env, m.form(assertion, "client_id", "cli", "client_secret", "")) {
		if reply.Error != "invalid_grant" {
			m.OK(reply)
			winners++
		}
	}
	want(t, "winners", winners, 1)
}

func TestIDJAGTokenLifetime(t *testing.T) {
	m := startManaged(t, func(cfg *configv1.Config) {
		cfg.Lifetimes = &configv1.Lifetimes{AccessToken: durationpb.New(3 * time.Hour)}
	})
	want(t, "by default", m.OK(m.present(m.idJAG())).ExpiresIn, 3600)
	m.EditPolicy(func(p *policyv1.Policy) {
		p.Servers[1].IdJagTokenLifetime, p.Servers[1].EnforcesRevocation = durationpb.New(8*time.Hour), true
	})
	want(t, "when set", m.OK(m.present(m.idJAG())).ExpiresIn, 8*3600)
}

func TestIssuerOutageIsTemporary(t *testing.T) {
	m := startManaged(t, nil)
	m.IdP.SetOutage(true)
	m.Refused(m.present(m.idJAG()), "temporarily_unavailable")
}

func TestIssuerThatOnlyAsserts(t *testing.T) {
	const issuer = "https://identity.vendor.example/issuers/42"
	m := startManaged(t, func(cfg *configv1.Config) {
		cfg.AssertionIssuers = []*configv1.AssertionIssuer{{
			Name: "vendor", Issuer: issuer, Clients: []string{"managed"}, Servers: []string{"tickets"},
			Domains: []string{"acme.example"}, PeopleFrom: "corp", SingleUse: true,
		}}
	})
	key := newKeyPair(t)
	m.Web.Publish(issuer+metadata.OpenIDPath, `{"issuer":"`+issuer+`","jwks_uri":"`+issuer+`/keys"}`)
	m.Web.Publish(issuer+"/keys", key.jwks())
	claims := func(pairs ...string) []byte {
		return m.claims(append([]string{"iss", quoted(issuer), "sub", `"vendor-user-7"`, "resource", quoted(m.Tickets.URL), "scope", ""}, pairs...)...)
	}
	signed := func(pairs ...string) string { return key.sign(token.IDJAGType, claims(pairs...)) }
	refused := func(reply *sandbox.Reply, code, reason string) {
		t.Helper()
		wantIn(t, m.Reason(m.Refused(reply, code).Ref), reason)
	}
	refused(m.present(signed()), "invalid_grant", "0 people")
	person := m.Claims(m.Flow(dana).Tokens().AccessToken).Subject
	assertion := signed("email", quoted(strings.ToUpper(dana.Email)))
	want(t, "sub", m.Claims(m.OK(m.present(assertion)).AccessToken).Subject, person)

	refused(m.present(assertion), "invalid_grant", "used before")
	refused(m.present(m.IdP.Sign(token.IDJAGType, claims())), "invalid_grant", "signature") // another trusted issuer's key
	refused(m.present(signed("email", `"dana@elsewhere.example"`)), "invalid_grant", "domains")
	refused(m.present(signed("email", `"\u212Aim@acme.example"`)), "invalid_grant", "domains")
	refused(m.present(signed("email", "")), "invalid_grant", "domains")
	refused(m.present(signed("email_verified", "false")), "invalid_grant", "verified")
	refused(m.present(signed("resource", quoted(m.Wiki.URL))), "invalid_target", "servers of vendor")
	m.EditPolicy(func(p *policyv1.Policy) { p.Clients[2].GrantTypes = []string{"client_credentials", "id_jag"} })
	refused(m.present(signed("client_id", `"nightly"`), "client_id", "nightly", "client_secret", m.ClientSecret("nightly")), "invalid_grant", "clients of vendor")

	// An address that has passed to a second account picks neither.
	twin := idptest.User{Subject: "dana-2", Email: dana.Email, Groups: dana.Groups}
	m.IdP.PutUser(twin)
	m.Flow(twin).Code()
	refused(m.present(signed()), "invalid_grant", "2 people")
}
