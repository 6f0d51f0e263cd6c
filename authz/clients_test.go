package authz_test

import (
	"crypto/ecdsa"
	"crypto/elliptic"
	"crypto/rand"
	"fmt"
	"net/http"
	"net/url"
	"strings"
	"testing"
	"time"

	"connectrpc.com/connect"
	"github.com/go-jose/go-jose/v4"
	"github.com/go-jose/go-jose/v4/jwt"
	"github.com/go-json-experiment/json"
	"google.golang.org/protobuf/types/known/durationpb"

	"github.com/emas/emas/internal/emastest"
	"github.com/emas/emas/internal/need"
	"github.com/emas/emas/internal/sandbox"
	"github.com/emas/emas/internal/token"
	"github.com/emas/emas/metadata"
	adminv1 "github.com/emas/emas/proto/emas/admin/v1"
	configv1 "github.com/emas/emas/proto/emas/config/v1"
	policyv1 "github.com/emas/emas/proto/emas/policy/v1"
)

func TestClientCredentials(t *testing.T) {
	e := start(t)
	e.Refused(e.Token(e.MachineForm("")), "invalid_client") // public until it has a secret
	secret := e.ClientSecret("nightly")
	reply := e.OK(e.Token(e.MachineForm(secret)))
	want(t, "sub", e.Claims(reply.AccessToken).Subject, "nightly")
	want(t, "scope and refresh token", reply.Scope+reply.RefreshToken, "tickets:read")
	e.Works(reply.AccessToken)
	e.OK(e.Token(e.MachineForm("", "client_id", ""), "Authorization", emastest.Basic("nightly", secret)))

	wantIn(t, e.Refused(e.Token(e.MachineForm("")), "invalid_client").Header.Get("WWW-Authenticate"), "Basic")
	e.Refused(e.Token(e.MachineForm(secret+"x")), "invalid_client")
	e.Refused(e.Token(e.MachineForm("", "client_id", "cli"), "Authorization", emastest.Basic("nightly", secret)), "invalid_request")
	e.Refused(e.Token(e.MachineForm(secret, "scope", "tickets:write")), "invalid_scope")
	e.Refused(e.Token(e.MachineForm(secret, "resource", e.Wiki.URL)), "invalid_scope") // "everyone" is people only
	e.Refused(e.Token(e.MachineForm(secret, "resource", "")), "invalid_target")
	e.EditPolicy(func(p *policyv1.Policy) { p.Clients[2].DefaultServer = "tickets" })
	e.OK(e.Token(e.MachineForm(secret, "resource", "")))
}

func TestSecretsRotateWithOverlap(t *testing.T) {
	e := start(t)
	first, second := e.ClientSecret("nightly"), e.ClientSecret("nightly")
	e.OK(e.Token(e.MachineForm(first)))
	third, err := e.Admin.CreateClientSecret(t.Context(), &adminv1.CreateClientSecretRequest{Name: "nightly", Overlap: durationpb.New(0)})
	e.Must(err)
	e.Refused(e.Token(e.MachineForm(first)), "invalid_client")
	e.Refused(e.Token(e.MachineForm(second)), "invalid_client")
	e.OK(e.Token(e.MachineForm(third.ClientSecret)))
	_, err = e.Admin.CreateClientSecret(t.Context(), &adminv1.CreateClientSecretRequest{Name: "agent"})
	want(t, "a secret for a client with a document", connect.CodeOf(err), connect.CodeFailedPrecondition)
}

func TestRemovedClientStaysConfidentialWhenItReturns(t *testing.T) {
	e := start(t)
	secret := e.ClientSecret("cli")
	tokens := e.Flow(dana).Tokens("client_secret", secret)
	e.EditPolicy(func(p *policyv1.Policy) { p.Clients[1].ClientId = "renamed" })
	e.Dies(tokens.AccessToken)
	e.Refused(e.Refresh(tokens.RefreshToken, "client_secret", secret), "invalid_client")
	e.EditPolicy(func(p *policyv1.Policy) { p.Clients[1].ClientId = "cli" })
	e.Refused(e.Refresh(tokens.RefreshToken), "invalid_client")
	e.Works(e.OK(e.Refresh(tokens.RefreshToken, "client_secret", secret)).AccessToken)
}

func TestARetiredSecretDoesNotComeBack(t *testing.T) {
	e := start(t)
	secret := e.ClientSecret("nightly")
	e.EditPolicy(func(p *policyv1.Policy) { p.Clients[2].JwksUri = "https://keys.acme.example/nightly" })
	e.EditPolicy(func(p *policyv1.Policy) { p.Clients[2].JwksUri = "" })
	e.Refused(e.Token(e.MachineForm(secret)), "invalid_client")
	e.OK(e.Token(e.MachineForm(e.ClientSecret("nightly"))))
}

func TestAnUnnamedPresetRetiresItsSecretToo(t *testing.T) {
	e := start(t)
	e.EditPolicy(func(p *policyv1.Policy) { p.Clients = append(p.Clients, &policyv1.Client{Preset: "gemini-cli"}) })
	secret := e.ClientSecret("gemini-cli")
	revoke := func() *sandbox.Reply {
		return e.Post(metadata.RevokePath, url.Values{"token": {"any"}, "client_id": {"gemini-cli"}, "client_secret": {secret}})
	}
	e.OK(revoke())
	for _, keys := range []string{"https://keys.acme.example/gemini", ""} {
		e.EditPolicy(func(p *policyv1.Policy) { p.Clients[len(p.Clients)-1].JwksUri = keys })
	}
	e.Refused(revoke(), "invalid_client")
}

// A keyPair is an outside party's signing key.
type keyPair struct {
	t      *testing.T
	key    *ecdsa.PrivateKey
	signer *token.Signer
}

func newKeyPair(t *testing.T) keyPair {
	key, err := ecdsa.GenerateKey(elliptic.P256(), rand.Reader)
	if err != nil {
		t.Fatal(err)
	}
	signer, err := token.NewSigner(key)
	if err != nil {
		t.Fatal(err)
	}
	return keyPair{t, key, signer}
}

func marshal[Value any](t *testing.T, value Value) []byte {
	text, err := json.Marshal(value)
	if err != nil {
		t.Fatal(err)
	}
	return text
}

func (k keyPair) jwks() string {
	return string(marshal(k.t, jose.JSONWebKeySet{Keys: []jose.JSONWebKey{k.signer.Public()}}))
}

func (k keyPair) sign(typ string, payload []byte) string {
	signed, err := k.signer.SignJSON(typ, payload)
	if err != nil {
		k.t.Fatal(err)
	}
	return signed
}

func in(d time.Duration) *jwt.NumericDate { return jwt.NewNumericDate(time.Now().Add(d)) }

func clientClaims(clientID, audience string) jwt.Claims {
	return jwt.Claims{Issuer: clientID, Subject: clientID, Audience: jwt.Audience{audience}, ID: rand.Text(), IssuedAt: in(0), Expiry: in(time.Minute)}
}

// asserting returns the parameters that authenticate a client with a JWT.
func asserting(assertion string) []string {
	return []string{"client_assertion_type", "urn:ietf:params:oauth:client-assertion-type:jwt-bearer", "client_assertion", assertion}
}

func TestPrivateKeyJWT(t *testing.T) {
	e := start(t)
	key, secret := newKeyPair(t), e.ClientSecret("nightly")
	e.EditPolicy(func(p *policyv1.Policy) { p.Clients[2].Jwks = key.jwks() })
	e.Refused(e.Token(e.MachineForm(secret)), "invalid_client")
	send := func(assertion string, pairs ...string) *sandbox.Reply {
		return e.Token(e.MachineForm("", append(asserting(assertion), pairs...)...))
	}
	signed := func(edit func(*jwt.Claims)) string {
		claims := clientClaims("nightly", e.Issuer)
		edit(&claims)
		return key.sign("JWT", marshal(t, claims))
	}
	good := signed(func(*jwt.Claims) {})
	e.OK(send(good, "client_id", ""))
	e.OK(send(signed(func(c *jwt.Claims) { c.Audience[0] += metadata.TokenPath })))
	e.OK(send(signed(func(c *jwt.Claims) { c.IssuedAt = in(20 * time.Second) })))

	for reason, assertion := range map[string]string{
		"used before":         good,
		"and nothing else":    signed(func(c *jwt.Claims) { c.Audience = append(c.Audience, "https://other.example") }),
		"aud is":              signed(func(c *jwt.Claims) { c.Audience[0] += "/" }),
		"has expired":         signed(func(c *jwt.Claims) { c.Expiry = in(-2 * time.Minute) }),
		"no exp":              signed(func(c *jwt.Claims) { c.Expiry = nil }),
		"away":                signed(func(c *jwt.Claims) { c.Expiry = in(48 * time.Hour) }),
		"in the future":       signed(func(c *jwt.Claims) { c.NotBefore = in(5 * time.Minute) }),
		"lacks jti":           signed(func(c *jwt.Claims) { c.ID = "" }),
		"iss and sub":         signed(func(c *jwt.Claims) { c.Issuer = "cli" }),
		"must both be":        signed(func(c *jwt.Claims) { c.Issuer, c.Subject = "cli", "cli" }),
		"another kind of JWT": key.sign("at+jwt", marshal(t, clientClaims("nightly", e.Issuer))),
		"signature":           newKeyPair(t).sign("JWT", marshal(t, clientClaims("nightly", e.Issuer))),
		"malformed":           key.sign("JWT", []byte(`{"sub":"nightly","sub":"cli"}`)),
	} {
		wantIn(t, e.Reason(e.Refused(send(assertion), "invalid_client").Ref), reason)
	}
	e.Refused(send(signed(func(*jwt.Claims) {}), "client_assertion_type", "other"), "invalid_request")
	e.Refused(send(""), "invalid_client")

	const keysURL = "https://nightly.example/jwks.json"
	e.EditPolicy(func(p *policyv1.Policy) { p.Clients[2].Jwks, p.Clients[2].JwksUri = "", keysURL })
	e.Refused(send(signed(func(*jwt.Claims) {})), "temporarily_unavailable")
}

func document(clientID string, redirects ...string) string {
	return fmt.Sprintf(`{"client_id": %q, "client_name": "Notes", "grant_types": ["authorization_code", "refresh_token"], "redirect_uris": ["%s"]}`,
		clientID, strings.Join(redirects, `", "`))
}

// restart empties the cache of documents.
func restart(e *emastest.Env) { e.Reconfigure(func(*configv1.Config) {}) }

func TestFaultyDocuments(t *testing.T) {
	e := start(t)
	for name, c := range map[string]struct {
		body   string
		status int
	}{
		"down":     {"", http.StatusServiceUnavailable},
		"other-id": {document("https://other.example/c.json", sandbox.LoopbackRedirect), http.StatusBadRequest},
		"script":   {document("https://script.example/c.json", sandbox.LoopbackRedirect, "javascript:alert(1)"), http.StatusBadRequest},
		"large":    {document("https://large.example/c.json", sandbox.LoopbackRedirect) + strings.Repeat(" ", 64<<10), http.StatusBadRequest},
	} {
		id := "https://" + name + ".example/c.json"
		if e.AddClient(&policyv1.Client{Name: name, ClientId: id}); c.body != "" {
			e.Web.Publish(id, c.body)
		}
		want(t, name, e.Flow(dana, "client_id", id).Open().Status, c.status)
	}
}

func TestApprovedDocumentStaysInForce(t *testing.T) {
	e := start(t)
	const id, old, added = "https://notes.example/c.json", "https://notes.example/cb", "https://elsewhere.example/cb"
	e.AddClient(&policyv1.Client{Name: "notes", ClientId: id})
	e.Web.Publish(id, document(id, old))
	flow := func(redirect string) *emastest.Flow { return e.Flow(dana, "client_id", id, "redirect_uri", redirect) }
	tokens := flow(old).Tokens()
	flow(old).Tokens()
	want(t, "fetches", e.Web.Requests(id), 1)

	e.Web.Handle(id, nil)
	restart(e)
	e.OK(e.Refresh(tokens.RefreshToken, "client_id", id))
	flow(old).Tokens()

	e.Web.Publish(id, document(id, added))
	restart(e)
	flow(old).Tokens()
	var pending []string
	need.Eventually(t, "the change is noticed", func() bool {
		listed, err := e.Admin.ListClients(t.Context(), &adminv1.ListClientsRequest{})
		e.Must(err)
		pending = listed.Clients[3].PendingChanges
		return len(pending) > 0
	})
	wantIn(t, strings.Join(pending, " "), added)
	want(t, "the new redirect", flow(added).Open().Status, http.StatusBadRequest)

	_, err := e.Admin.AcceptClientDocument(t.Context(), &adminv1.AcceptClientDocumentRequest{Client: "notes", Changes: []string{"something else"}})
	want(t, "accepting other changes", connect.CodeOf(err), connect.CodeAborted)
	_, err = e.Admin.AcceptClientDocument(t.Context(), &adminv1.AcceptClientDocumentRequest{Client: "notes", Changes: pending})
	e.Must(err)
	flow(added).Tokens()
	want(t, "the old redirect", flow(old).Open().Status, http.StatusBadRequest)
}

func TestAdminNarrowsRedirects(t *testing.T) {
	e := start(t)
	e.EditPolicy(func(p *policyv1.Policy) {
		p.Clients[0].RedirectUris = []string{"https://agent.example/callback", "https://not-in-its-document.example/callback"}
	})
	for redirect, status := range map[string]int{
		"https://agent.example/callback": http.StatusOK, sandbox.LoopbackRedirect: http.StatusBadRequest,
		"https://not-in-its-document.example/callback": http.StatusBadRequest,
	} {
		want(t, redirect, e.Flow(dana, "client_id", e.AgentID, "redirect_uri", redirect).Open().Status, status)
	}
}

func TestHostedClient(t *testing.T) {
	e := start(t)
	key, id := newKeyPair(t), e.Issuer+"/clients/helper.json"
	e.AddClient(&policyv1.Client{
		Name: "helper", Title: "Acme Helper", Hosted: true, RedirectUris: []string{"http://localhost/callback"}, Jwks: key.jwks(),
		GrantTypes: []string{"authorization_code", "token_exchange"},
	})
	reply, err := sandbox.Do(t.Context(), http.MethodGet, id, "")
	e.Must(err)
	wantIn(t, e.OK(reply).Body, `"client_id":"`+id, "Acme Helper", "private_key_jwt", metadata.JWTBearerGrant, "http://localhost/callback", key.signer.Public().KeyID)
	e.Works(e.Flow(dana, "client_id", id).Tokens(asserting(key.sign("JWT", marshal(t, clientClaims(id, e.Issuer))))...).AccessToken)
	reply, err = sandbox.Do(t.Context(), http.MethodGet, e.Issuer+"/clients/cli.json", "")
	e.Must(err)
	want(t, "a client that is not hosted", reply.Status, http.StatusNotFound)
}

func TestUnlistedClientBecomesARequest(t *testing.T) {
	e := start(t)
	const id, redirect = "https://zed.dev/oauth/client-metadata.json", "http://127.0.0.1:5000/callback"
	browser := sandbox.NewBrowser(dana.Subject)
	e.Flow(dana).In(browser).Code()
	flow := e.Flow(dana, "client_id", id, "redirect_uri", redirect).In(browser)
	wantIn(t, flow.Open().HTML, "not been approved", "see a request", id, "it-help@acme.example")
	listed, err := e.Admin.ListClientRequests(t.Context(), &adminv1.ListClientRequestsRequest{})
	e.Must(err)
	request := listed.Requests[0]
	want(t, "request", [4]string{request.ClientId, request.Preset, request.Server, request.People[0]}, [4]string{id, "zed", "tickets", dana.Email})

	approve := &adminv1.ApproveClientRequest{ClientId: id, Roles: []string{"support"}}
	_, err = e.Admin.ApproveClient(t.Context(), approve)
	wantIn(t, fmt.Sprint(err), "staff") // whose "*" would admit it too
	e.EditPolicy(func(p *policyv1.Policy) {
		p.Roles[0].Access[0].Clients, p.Roles[1].Access[0].Clients = []string{"cli"}, []string{"cli"}
	})
	_, err = e.Admin.ApproveClient(t.Context(), approve)
	e.Must(err)
	e.Works(flow.Tokens().AccessToken)
	flow.Params.Set("resource", e.Wiki.URL)
	want(t, "another role's server", flow.Open().Status, http.StatusForbidden)
	listed, err = e.Admin.ListClientRequests(t.Context(), &adminv1.ListClientRequestsRequest{})
	e.Must(err)
	want(t, "requests left", len(listed.Requests), 0)

	for i := range 100 {
		e.Flow(dana, "client_id", fmt.Sprint("flood-", i)).Open()
	}
	listed, err = e.Admin.ListClientRequests(t.Context(), &adminv1.ListClientRequestsRequest{})
	e.Must(err)
	want(t, "one address is limited", len(listed.Requests) < 25, true)
}
