package idptest_test

import (
	"io"
	"net/http"
	"net/url"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/coreos/go-oidc/v3/oidc"
	"golang.org/x/oauth2"
	"golang.org/x/oauth2/clientcredentials"

	"github.com/emas/emas/idp/idptest"
)

const redirect = "http://127.0.0.1/callback" // never fetched

var (
	verifier = oauth2.GenerateVerifier()
	browser  = &http.Client{CheckRedirect: func(*http.Request, []*http.Request) error { return http.ErrUseLastResponse }}
)

// A client drives the sample IdP with stock libraries and none of emas.
type client struct {
	oauth2.Config
	t        *testing.T
	sample   *idptest.IdP
	provider *oidc.Provider
	ahead    atomic.Int64 // of the real time, on the IdP's clock
}

func start(t *testing.T, opts idptest.Options) *client {
	t.Helper()
	c := &client{t: t}
	opts.Now = func() time.Time { return time.Now().Add(time.Duration(c.ahead.Load())) }
	opts.Users = []idptest.User{
		{Subject: "ana", Email: "ana@acme.example", Name: "Ana <Admin>", Groups: []string{"eng"}, AppRoles: []string{"Read"}},
		{Subject: "bo", Email: "bo@acme.example", Guest: true},
	}
	var err error
	if c.sample, err = idptest.Start(opts); err != nil {
		t.Fatal(err)
	}
	t.Cleanup(c.sample.Close)
	c.sample.AllowRedirect(redirect)
	c.sample.SignInAs("ana")
	if c.provider, err = oidc.NewProvider(t.Context(), c.sample.Issuer()); err != nil {
		t.Fatal(err)
	}
	cfg := c.sample.Config("corp")
	c.Config = oauth2.Config{
		ClientID: cfg.ClientId, ClientSecret: cfg.ClientSecret, RedirectURL: redirect,
		Endpoint: c.provider.Endpoint(), Scopes: []string{"openid", "profile", "offline_access"},
	}
	c.Endpoint.AuthStyle = oauth2.AuthStyleInHeader
	return c
}

// read returns the status, Location and body of a response as one text.
func (c *client) read(resp *http.Response, err error) string {
	c.t.Helper()
	if err != nil {
		c.t.Fatal(err)
	}
	defer resp.Body.Close()
	body, err := io.ReadAll(resp.Body)
	if err != nil {
		c.t.Fatal(err)
	}
	return resp.Status + "\n" + resp.Header.Get("Location") + "\n" + string(body)
}

func (c *client) get(location string) string { return c.read(browser.Get(location)) }

func (c *client) authURL(options ...oauth2.AuthCodeOption) string {
	return c.AuthCodeURL("state", append([]oauth2.AuthCodeOption{oauth2.S256ChallengeOption(verifier)}, options...)...)
}

func (c *client) codeIn(response string) string {
	c.t.Helper()
	callback, err := url.Parse(strings.Split(response, "\n")[1])
	if err != nil || !callback.Query().Has("code") {
		c.t.Fatalf("no code in %s", response)
	}
	return callback.Query().Get("code")
}

func (c *client) redeem(code string) (*oauth2.Token, error) {
	return c.Exchange(c.t.Context(), code, oauth2.VerifierOption(verifier))
}

// finish redeems the code in a response, and returns the tokens.
func (c *client) finish(response string) (*oauth2.Token, *oidc.IDToken) {
	c.t.Helper()
	token, err := c.redeem(c.codeIn(response))
	if err != nil {
		c.t.Fatal(err)
	}
	raw, _ := token.Extra("id_token").(string)
	id, err := c.provider.Verifier(&oidc.Config{ClientID: c.ClientID}).Verify(c.t.Context(), raw)
	if err != nil {
		c.t.Fatal(err)
	}
	return token, id
}

func wantText(t *testing.T, got string, wants ...string) {
	t.Helper()
	for _, want := range wants {
		if absent, ok := strings.CutPrefix(want, "no "); ok == strings.Contains(got, absent) {
			t.Errorf("want %s in:\n%s", want, got)
		}
	}
}

func TestWhoSignsIn(t *testing.T) {
	c := start(t, idptest.Options{})
	wantSubject := func(response, want string) {
		t.Helper()
		if _, id := c.finish(response); id.Subject != want {
			t.Errorf("%s signed in, want %s", id.Subject, want)
		}
	}
	wantSubject(c.get(c.authURL()), "ana")
	wantSubject(c.get(c.authURL(oauth2.SetAuthURLParam("login_hint", "bo@acme.example"))), "bo")

	c.sample.SignInAs("")
	wantText(t, c.get(c.authURL()), "200 OK", "Sample identity provider", `id="user-ana"`, `id="user-bo"`, "Ana &lt;Admin&gt;")
	wantSubject(c.read(browser.PostForm(c.authURL(), url.Values{"subject": {"bo"}})), "bo")
}

func TestAuthorizeRefuses(t *testing.T) {
	c := start(t, idptest.Options{Flavor: idptest.Entra})
	for _, r := range []struct{ name, value, want string }{
		{"redirect_uri", redirect + "/other", "400 Bad Request\n\n"},
		{"client_id", "other", "400 Bad Request\n\n"},
		{"response_type", "token", "error=unsupported_response_type"},
		{"code_challenge", "", "error=invalid_request"},
		{"code_challenge_method", "plain", "error=invalid_request"},
		{"scope", "openid groups", "error=invalid_scope"},
		{"resource", "https://mcp.acme.example", "AADSTS9010010"},
	} {
		wantText(t, c.get(c.authURL(oauth2.SetAuthURLParam(r.name, r.value))), r.want, "no code=")
	}
	c.sample.DisableUser("ana")
	wantText(t, c.get(c.authURL()), "error=access_denied", "AADSTS50057", "no code=")
}

func TestTokenRefuses(t *testing.T) {
	for want, spoil := range map[string]func(c *client, code string){
		"invalid_client": func(c *client, _ string) { c.ClientSecret = "wrong" },
		"redirect URI":   func(c *client, _ string) { c.RedirectURL += "/other" },
		"has expired":    func(c *client, _ string) { c.ahead.Add(int64(301 * time.Second)) },
		"already used":   func(c *client, code string) { _, _ = c.redeem(code) },
	} {
		c := start(t, idptest.Options{})
		code := c.codeIn(c.get(c.authURL()))
		spoil(c, code)
		if _, err := c.redeem(code); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("got %v, want %s", err, want)
		}
	}
}

func TestCertificateClientNeedsItsAssertion(t *testing.T) {
	c := start(t, idptest.Options{Flavor: idptest.Entra, Certificate: true})
	_, err := c.Exchange(t.Context(), c.codeIn(c.get(c.authURL())), oauth2.VerifierOption(verifier),
		oauth2.SetAuthURLParam("client_assertion_type", "urn:ietf:params:oauth:client-assertion-type:jwt-bearer"),
		oauth2.SetAuthURLParam("client_assertion", c.sample.Sign("JWT", []byte(`{}`))))
	if err == nil || !strings.Contains(err.Error(), "AADSTS700027") {
		t.Errorf("got %v, want AADSTS700027", err)
	}
}

func TestOkta(t *testing.T) {
	c := start(t, idptest.Options{Flavor: idptest.Okta, CustomServer: true})
	token, _ := c.finish(c.get(c.authURL()))
	access, err := c.provider.Verifier(&oidc.Config{ClientID: "api://default"}).Verify(t.Context(), token.AccessToken)
	if err != nil || access.Subject != "ana@acme.example" {
		t.Errorf("got access token %+v (%v), want a JWT about the login name", access, err)
	}

	refreshed, err := c.TokenSource(t.Context(), &oauth2.Token{RefreshToken: token.RefreshToken}).Token()
	if err != nil || refreshed.Extra("id_token") != nil {
		t.Errorf("a refresh that names no scope must succeed without an ID token (%v)", err)
	}

	orgDocument := c.sample.Origin() + "/.well-known/openid-configuration"
	wantText(t, c.get(orgDocument), `"issuer":"`+c.sample.Origin()+`"`, "/oauth2/v1/keys")
	req, err := http.NewRequestWithContext(t.Context(), http.MethodGet, orgDocument, nil)
	if err != nil {
		t.Fatal(err)
	}
	req.Host = "login.acme.example"
	wantText(t, c.read(browser.Do(req)), "no "+req.Host)
	c.sample.Change(func(b *idptest.Behavior) { b.DynamicIssuer = true })
	wantText(t, c.read(browser.Do(req)), `"issuer":"http://login.acme.example"`)
}

func TestEntra(t *testing.T) {
	c := start(t, idptest.Options{Flavor: idptest.Entra, Behavior: idptest.Behavior{GroupsAsRoles: true}})
	origin := c.sample.Origin()
	const document = "/v2.0/.well-known/openid-configuration"
	wantText(t, c.get(origin+"/common"+document), "/{tenantid}/v2.0", "no code_challenge_methods_supported")
	wantText(t, c.get(origin+"/sample.onmicrosoft.com"+document), `"issuer":"`+c.sample.Issuer())
	wantText(t, c.get(origin+"/common/discovery/v2.0/keys"), `"issuer"`, `no "alg"`)

	var claims struct {
		OID, IDP      string
		Roles, Groups []string
	}
	token, id := c.finish(c.get(c.authURL()))
	if err := id.Claims(&claims); err != nil || id.Subject == "ana" || claims.OID != "ana" ||
		strings.Join(claims.Roles, " ") != "eng" || claims.Groups != nil || claims.IDP != "" {
		t.Errorf("got sub %s and %+v (%v)", id.Subject, claims, err)
	}
	wantText(t, c.read(c.Client(t.Context(), token).Get(c.provider.UserInfoEndpoint())), id.Subject, `no "oid"`, `no "roles"`, `no "groups"`)
	c.sample.SignInAs("bo")
	_, id = c.finish(c.get(c.authURL()))
	if err := id.Claims(&claims); err != nil || claims.IDP == "" || claims.IDP == id.Issuer {
		t.Errorf("a guest has idp %q (%v)", claims.IDP, err)
	}

	application := clientcredentials.Config{
		ClientID: c.ClientID, ClientSecret: c.ClientSecret, TokenURL: c.Endpoint.TokenURL, Scopes: []string{origin + "/.default"},
	}
	graph, user := application.Client(t.Context()), origin+"/v1.0/users/ana"
	wantText(t, c.get(user), "401")
	wantText(t, c.read(graph.Post(user+"/getMemberGroups", "application/json", nil)), `{"value":["eng"]}`)
	wantText(t, c.read(graph.Get(user+"/transitiveMemberOf?$top=1")), "directoryRole", "@odata.nextLink")
	wantText(t, c.read(graph.Get(user+"/transitiveMemberOf?$top=1000")), "400")
}
