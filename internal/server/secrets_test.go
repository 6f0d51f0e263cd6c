package server_test

import (
	"bytes"
	"crypto/rand"
	"fmt"
	"io"
	"io/fs"
	"net/http"
	"net/http/httptest"
	"net/url"
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/go-json-experiment/json"

	"github.com/emas/emas/idp/idptest"
	"github.com/emas/emas/internal/config"
	"github.com/emas/emas/internal/emastest"
	"github.com/emas/emas/internal/sandbox"
	"github.com/emas/emas/internal/server"
	"github.com/emas/emas/internal/token"
	"github.com/emas/emas/metadata"
	policyv1 "github.com/emas/emas/proto/emas/policy/v1"
)

const scimToken = "what the provider sends to the SCIM endpoint"

// A tour goes through every flow, well and badly, and notes each secret that it meets.
type tour struct {
	*emastest.Env
	t       *testing.T
	secrets map[string]string // what each one is, by its last characters
}

func (r *tour) note(what, secret string) string {
	if secret != "" {
		r.secrets[secret[max(0, len(secret)-20):]] = what
	}
	return secret
}

// post sends a form that must work, and then in the query and with each value spoilt.
func (r *tour) post(path string, form url.Values, header ...string) *sandbox.Reply {
	r.t.Helper()
	reply := r.OK(r.Post(path, form, header...))
	r.note("an access token", reply.AccessToken)
	r.note("a refresh token", reply.RefreshToken)
	r.note("an ID token", reply.IDToken)
	r.Post(path+"?"+form.Encode(), nil, header...)
	for name := range form {
		r.Post(path, emastest.Edit(url.Values(http.Header(form).Clone()), name, "x"+form.Get(name)), header...)
	}
	return reply
}

func (r *tour) signIn() *sandbox.Reply {
	flow := r.Flow(emastest.Dana).In(r.browser(emastest.Dana.Subject))
	r.note("a PKCE verifier", flow.Verifier)
	return r.post(metadata.TokenPath, flow.Redemption(r.note("a code", flow.Code())))
}

func (r *tour) proof() string { return r.note("a DPoP proof", r.Proof("1")) }

func (r *tour) run() {
	ctx, guard := r.t.Context(), r.Tickets.Credential
	r.note("a server's credential", guard.ClientSecret)
	r.EditPolicy(func(p *policyv1.Policy) {
		p.Servers[0].Calls = []*policyv1.Call{{Server: "wiki", Scopes: []string{"wiki:read"}}}
		p.Clients[1].GrantTypes = []string{"authorization_code", "refresh_token", "device_code"}
		p.Clients = append(p.Clients, &policyv1.Client{Name: "managed", ClientId: "managed", GrantTypes: []string{"id_jag"}})
	})
	r.signIn()
	first := r.Flow(emastest.Dana, "client_id", r.AgentID).Tokens()
	tokens := r.post(metadata.TokenPath, emastest.RefreshForm(r.note("a refresh token", first.RefreshToken), "client_id", r.AgentID))
	r.post(metadata.IntrospectPath, url.Values{"token": {tokens.AccessToken}, "client_id": {guard.ClientId}, "client_secret": {guard.ClientSecret}})
	r.post(metadata.TokenPath, url.Values{
		"grant_type": {metadata.TokenExchangeGrant}, "subject_token": {tokens.AccessToken}, "subject_token_type": {metadata.AccessTokenType},
		"resource": {r.Wiki.URL}, "client_id": {guard.ClientId}, "client_secret": {guard.ClientSecret},
	})
	r.Post(metadata.UserinfoPath, nil, "Authorization", "Bearer "+tokens.AccessToken)
	r.post(metadata.TokenPath, r.MachineForm(r.note("a client's secret", r.ClientSecret("nightly"))), "DPoP", r.proof())

	idJAG := r.IdP.Sign(token.IDJAGType, fmt.Appendf(nil, `{"iss":%q,"sub":"dana","aud":%q,"client_id":"managed","jti":"1","iat":%d,"exp":%d,"resource":%q,"scope":"wiki:read"}`,
		r.IdP.Origin(), r.Issuer, time.Now().Unix(), time.Now().Unix()+300, r.Wiki.URL))
	r.post(metadata.TokenPath, url.Values{
		"grant_type": {metadata.JWTBearerGrant}, "assertion": {r.note("an ID-JAG", idJAG)},
		"client_id": {"managed"}, "client_secret": {r.note("a client's secret", r.ClientSecret("managed"))},
	})

	var device struct {
		Code string `json:"device_code"`
		Page string `json:"verification_uri"`
		User string `json:"user_code"`
	}
	r.Must(json.Unmarshal([]byte(r.OK(r.Post(metadata.DevicePath, url.Values{"client_id": {"cli"}, "resource": {r.Wiki.URL}})).Body), &device))
	browser := r.browser(emastest.Sam.Subject)
	page, err := browser.Send(ctx, http.MethodGet, device.Page, url.Values{"user_code": {device.User}})
	r.Must(err)
	_, err = browser.Press(ctx, page, "allow")
	r.Must(err)
	r.post(metadata.TokenPath, url.Values{"grant_type": {metadata.DeviceCodeGrant}, "client_id": {"cli"}, "device_code": {r.note("a device code", device.Code)}})

	r.assertions()
	r.admins()
	r.signals()
	r.post(metadata.RevokePath, url.Values{"token": {tokens.RefreshToken}, "client_id": {r.AgentID}})
	reply, err := sandbox.Do(ctx, http.MethodPost, r.Issuer+"/idp/corp/scim/v2/Users", fmt.Sprintf(`{"userName":"noor@acme.example","externalId":"noor","password":%q}`,
		r.note("a password", rand.Text())), "Authorization", "Bearer "+r.note("the SCIM token", scimToken), "Content-Type", "application/scim+json")
	if r.Must(err); reply.Status != http.StatusCreated {
		r.t.Fatal(reply)
	}
	r.note("a webhook's secret", hrSecret)
	r.OK(reportLeaver(r.t, r.Env, emastest.Sam.Email))
	r.Revoke(emastest.Dana)

	breakGlass, err := os.ReadFile(config.AdminTokenFile(r.Config))
	r.Must(err)
	r.note("the break-glass token", strings.TrimSpace(string(breakGlass)))
	r.note("the master key", r.Config.MasterKey)
	r.note("the provider's secret", r.Config.IdentityProviders[0].ClientSecret)
	for _, upstream := range r.IdP.RefreshTokens() {
		r.note("the provider's refresh token", upstream)
	}
}

type lockedBuffer struct {
	sync.Mutex
	buffer bytes.Buffer
}

func (b *lockedBuffer) Write(p []byte) (int, error) {
	b.Lock()
	defer b.Unlock()
	return b.buffer.Write(p)
}

// readAll returns the content of every file below dir whose name has that in it.
func readAll(t *testing.T, dir, part string) string {
	var all []byte
	err := filepath.WalkDir(dir, func(path string, entry fs.DirEntry, err error) error {
		if err != nil || entry.IsDir() || !strings.Contains(entry.Name(), part) {
			return err
		}
		data, err := os.ReadFile(path)
		all = append(all, data...)
		return err
	})
	if err != nil {
		t.Fatal(err)
	}
	return string(all)
}

// tokenShape matches an access token, by the start of its claims, and a code or a refresh token.
var tokenShape = regexp.MustCompile(`\.eyJpc3Mi[\w-]+\.[\w-]{40,}|[A-Z2-7]{26}\.\d+\.[\w-]{20,}`)

// It is not parallel, because tracing is turned on through the environment.
func TestNoSecretIsRecorded(t *testing.T) {
	e := emastest.Start(t, emastest.Options{Redis: true, IdP: idptest.Options{Flavor: idptest.Okta, CustomServer: true}, Configure: withSenders})
	var logs, traces lockedBuffer
	collector := httptest.NewServer(http.HandlerFunc(func(_ http.ResponseWriter, r *http.Request) { _, _ = io.Copy(&traces, r.Body) }))
	defer collector.Close()
	t.Setenv("OTEL_EXPORTER_OTLP_ENDPOINT", collector.URL)
	e.Must(e.Stop())
	s, err := server.Start(t.Context(), server.Options{Config: e.Config, Logger: debugLogger(&logs)})
	e.Must(err)
	defer s.Close()

	r := &tour{e, t, map[string]string{}}
	r.run()
	gatewayLog, last := r.gateway(), r.signIn()
	// The append-only file has all that was ever written, and not only what is left.
	stored := readAll(t, redisOf(t, e).ConfigGet(t.Context(), "dir").Val()["dir"], ".aof")
	metrics := get(t, e.Config.AdminListen, "/metrics").Body
	e.Redis.Kill() // outages are what gets logged
	e.Refused(e.Refresh(last.RefreshToken), "temporarily_unavailable")
	e.Must(s.Close())
	collector.Close()

	if !tokenShape.MatchString(last.AccessToken) || !tokenShape.MatchString(last.RefreshToken) {
		t.Errorf("tokens have another shape: %v", last)
	}
	for _, record := range []struct{ name, text, sample string }{
		{"the log", logs.buffer.String(), "temporarily_unavailable"},
		{"the gateway's log", gatewayLog, `"outcome":"refused"`},
		{"the audit file", readAll(t, e.Config.DataDir, "audit"), emastest.Dana.Email},
		{"the metrics", metrics, `emas_audit_events_total{type="token.issued"}`},
		{"the traces", traces.buffer.String(), "GET /idp/{name}/callback"},
		{"the store", stored, emastest.Dana.Email},
	} {
		if !strings.Contains(record.text, record.sample) {
			t.Errorf("%s lacks %q, so the search proves nothing", record.name, record.sample)
		}
		for _, found := range tokenShape.FindAllString(record.text, -1) {
			t.Errorf("%s holds the token %s", record.name, found)
		}
		for secret, what := range r.secrets {
			if i := strings.Index(record.text, secret); i >= 0 {
				t.Errorf("%s holds %s: %q", record.name, what, record.text[max(0, i-300):i+len(secret)])
			}
		}
	}
}
