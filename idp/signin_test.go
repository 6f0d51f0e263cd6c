package idp_test

import (
	"encoding/base64"
	"net/http"
	"net/url"
	"strings"
	"testing"
	"time"

	"github.com/go-json-experiment/json/jsontext"
	"github.com/google/go-cmp/cmp"
	"github.com/google/go-cmp/cmp/cmpopts"
	"golang.org/x/oauth2"

	"github.com/emas/emas/idp"
	"github.com/emas/emas/idp/idptest"
	configv1 "github.com/emas/emas/proto/emas/config/v1"
)

func TestSignInAndRecheck(t *testing.T) {
	thin, optional := idptest.Behavior{ThinTokens: true}, idptest.Behavior{OptionalClaims: true}
	for name, opts := range map[string]idptest.Options{
		"oidc":              plain,
		"oidc thin":         {Behavior: thin},
		"okta":              okta,
		"okta thin":         {Flavor: idptest.Okta, Behavior: thin},
		"okta custom":       {Flavor: idptest.Okta, CustomServer: true},
		"okta custom thin":  {Flavor: idptest.Okta, CustomServer: true, Behavior: thin},
		"entra":             {Flavor: idptest.Entra, Behavior: optional},
		"entra certificate": {Flavor: idptest.Entra, Certificate: true, Behavior: optional},
		"entra own key":     {Flavor: idptest.Entra, CustomSigningKey: true, Behavior: optional},
	} {
		t.Run(name, func(t *testing.T) {
			f := start(t, opts)
			want := &idp.Identity{
				Subject: dana.Subject, Email: dana.Email, EmailVerified: true, Name: dana.Name, EmployeeNumber: dana.EmployeeNumber,
				Groups: dana.Groups, AppRoles: dana.AppRoles, GroupsKnown: true, AuthTime: f.now(), ACR: dana.ACR, AMR: dana.AMR,
			}
			ignore := cmpopts.IgnoreFields(idp.Identity{}, "RefreshToken", "Claims")
			id := f.signIn()
			if diff := cmp.Diff(want, id, ignore); diff != "" {
				t.Errorf("sign-in (-want +got):\n%s", diff)
			}

			f.advance(15 * time.Minute)
			f.editDana(func(u *idptest.User) { u.Groups = []string{"sales"} })
			want.Groups = []string{"sales"}
			if diff := cmp.Diff(want, f.recheck(f.recheck(id)), ignore); diff != "" {
				t.Errorf("recheck (-want +got):\n%s", diff)
			}
			if !opts.Behavior.ThinTokens {
				f.wantRequests(idptest.Userinfo, 0)
			}
			f.wantRequests(idptest.Discovery, 1)
			f.wantRequests(idptest.Keys, 1)
		})
	}
}

func TestAuthURL(t *testing.T) {
	for name, c := range map[string]struct {
		opts      idptest.Options
		supported string
		scope     string
	}{
		"oidc":                 {plain, "", "openid email profile groups offline_access"},
		"oidc with few":        {plain, `["openid","email"]`, "openid email"},
		"oidc that lists none": {plain, `null`, "openid email profile groups offline_access"},
		"okta":                 {okta, "", "openid email profile groups offline_access"},
		"okta custom":          {idptest.Options{Flavor: idptest.Okta, CustomServer: true}, "", "openid email profile offline_access"},
		"entra":                {entra, "", "openid email profile offline_access"},
	} {
		t.Run(name, func(t *testing.T) {
			f := start(t, c.opts)
			if c.supported != "" {
				f.tamper("/openid-configuration", func(a *answer) { a.body["scopes_supported"] = jsontext.Value(c.supported) })
			}
			a := idp.NewAttempt()
			want := url.Values{
				"response_type": {"code"}, "client_id": {f.cfg.ClientId}, "redirect_uri": {callbackURL},
				"scope": {c.scope}, "state": {"s"}, "nonce": {a.Nonce},
				"code_challenge": {oauth2.S256ChallengeFromVerifier(a.Verifier)}, "code_challenge_method": {"S256"},
			}
			check := func(d idp.Demand) {
				t.Helper()
				location, err := f.AuthURL(t.Context(), "s", a, d)
				if _, query, _ := strings.Cut(location, "?"); err != nil || query != want.Encode() {
					t.Errorf("got %s (%v), want the query %s", location, err, want.Encode())
				}
			}
			if f.cfg.Type == "oidc" && strings.Contains(c.scope, "offline_access") {
				want.Set("prompt", "consent")
			}
			check(idp.Demand{})
			f.cfg.SkipConsentPrompt = true
			want.Set("prompt", "login")
			want.Set("max_age", "0")
			want.Set("acr_values", "phrh phr")
			want.Set("login_hint", dana.Email)
			check(idp.Demand{Fresh: true, ACR: []string{"phrh", "phr"}, LoginHint: dana.Email})
		})
	}
}

func TestFinishRefusesCallback(t *testing.T) {
	for name, c := range map[string]struct {
		opts idptest.Options
		edit func(url.Values, *idp.Attempt)
		want error
		text string
	}{
		"wrong iss":            {plain, func(q url.Values, _ *idp.Attempt) { q.Set("iss", "https://other.example") }, idp.ErrRefused, "iss"},
		"no iss, advertised":   {plain, func(q url.Values, _ *idp.Attempt) { q.Del("iss") }, idp.ErrRefused, "iss"},
		"wrong iss, unasked":   {okta, func(q url.Values, _ *idp.Attempt) { q.Set("iss", "https://other.example") }, idp.ErrRefused, "iss"},
		"two codes":            {plain, func(q url.Values, _ *idp.Attempt) { q.Add("code", "x") }, idp.ErrRefused, "repeats code"},
		"no code":              {plain, func(q url.Values, _ *idp.Attempt) { q.Del("code") }, idp.ErrRefused, "no code"},
		"unknown code":         {plain, func(q url.Values, _ *idp.Attempt) { q.Set("code", "made-up") }, idp.ErrRefused, "invalid_grant"},
		"error beside a code":  {plain, func(q url.Values, _ *idp.Attempt) { q.Set("error", "access_denied") }, idp.ErrRefused, "assigned"},
		"provider's own fault": {plain, func(q url.Values, _ *idp.Attempt) { q.Set("error", "server_error") }, idp.ErrUnavailable, "server_error"},
		"another verifier":     {plain, func(_ url.Values, a *idp.Attempt) { a.Verifier = idp.NewAttempt().Verifier }, idp.ErrRefused, "verifier"},
		"another nonce":        {plain, func(_ url.Values, a *idp.Attempt) { a.Nonce = idp.NewAttempt().Nonce }, idp.ErrRefused, "nonce"},
	} {
		t.Run(name, func(t *testing.T) {
			f := start(t, c.opts)
			a := idp.NewAttempt()
			callback := f.authorize(a)
			c.edit(callback, &a)
			_, err := f.Finish(t.Context(), callback, a)
			wantError(t, err, c.want, c.text)
		})
	}
}

func TestFinishRefusesClaims(t *testing.T) {
	for name, c := range map[string]struct {
		opts         idptest.Options
		claims, text string
	}{
		"wrong nonce":      {plain, `{"nonce":"x"}`, "nonce"},
		"no nonce":         {plain, `{"nonce":null}`, "nonce"},
		"wrong iss":        {plain, `{"iss":"https://other.example"}`, "different provider"},
		"wrong aud":        {plain, `{"aud":"other"}`, "audience"},
		"shared aud":       {plain, `{"aud":["emas","other"]}`, "another client"},
		"wrong azp":        {plain, `{"azp":"other"}`, "another client"},
		"expired":          {plain, `{"exp":1000}`, "expired"},
		"not yet valid":    {plain, `{"nbf":99999999999}`, "nbf"},
		"no sub":           {plain, `{"sub":""}`, "sub"},
		"long sub":         {plain, `{"sub":"` + strings.Repeat("x", 256) + `"}`, "sub"},
		"oversized":        {plain, `{"filler":"` + strings.Repeat("x", 300<<10) + `"}`, "larger than"},
		"wrong tid":        {entra, `{"tid":"9188040d-6c67-4c5b-b112-36a304b66dad"}`, "tenant"},
		"no tid":           {entra, `{"tid":null}`, "tenant"},
		"no oid":           {entra, `{"oid":null}`, "oid"},
		"tenant's sibling": {entra, `{"iss":"https://login.microsoftonline.com/other/v2.0"}`, "different provider"},
	} {
		t.Run(name, func(t *testing.T) {
			f := start(t, c.opts)
			f.setClaims(c.claims)
			_, err := f.trySignIn()
			wantError(t, err, idp.ErrRefused, c.text)
		})
	}
}

func TestFinishRefusesForgedTokens(t *testing.T) {
	encode := func(s string) string { return base64.RawURLEncoding.EncodeToString([]byte(s)) }
	other := start(t, plain)
	for name, c := range map[string]struct {
		forge func(f *fixture, header, claims, signature string) string
		text  string
	}{
		"none": {func(*fixture, string, string, string) string { return "" }, "no ID token"},
		"alg none": {func(_ *fixture, _, claims, _ string) string {
			return encode(`{"alg":"none"}`) + "." + encode(claims) + "."
		}, "public-key algorithm"},
		"alg HS256": {func(_ *fixture, _, claims, signature string) string {
			return encode(`{"alg":"HS256"}`) + "." + encode(claims) + "." + signature
		}, "public-key algorithm"},
		"edited claims": {func(_ *fixture, header, claims, signature string) string {
			return header + "." + encode(strings.Replace(claims, "support", "admins", 1)) + "." + signature
		}, "signature"},
		"another provider's key": {func(_ *fixture, _, claims, _ string) string {
			return other.sample.Sign("JWT", []byte(claims))
		}, "signature"},
		"repeated claim": {func(f *fixture, _, claims, _ string) string {
			return f.sample.Sign("JWT", []byte(`{"sub":"root",`+claims[1:]))
		}, "repeats a claim"},
	} {
		t.Run(name, func(t *testing.T) {
			f := start(t, plain)
			f.tamper("/token", func(a *answer) {
				parts := strings.Split(a.text("id_token"), ".")
				claims, _ := base64.RawURLEncoding.DecodeString(parts[1])
				a.set("id_token", c.forge(f, parts[0], string(claims), parts[2]))
			})
			_, err := f.trySignIn()
			wantError(t, err, idp.ErrRefused, c.text)
		})
	}
}

func TestProviderRefusesSignIn(t *testing.T) {
	t.Run("unassigned at Entra", func(t *testing.T) {
		f := start(t, entra)
		f.sample.UnassignUser(dana.Subject)
		_, err := f.trySignIn()
		wantError(t, err, idp.ErrRefused, "Enterprise applications")
	})
	t.Run("Okta server without a policy", func(t *testing.T) {
		f := start(t, idptest.Options{Flavor: idptest.Okta, CustomServer: true, Behavior: idptest.Behavior{NoAccessPolicy: true}})
		_, err := f.trySignIn()
		wantError(t, err, idp.ErrRefused, "access policy lets them in")
	})
	t.Run("groups scope on an Okta custom server", func(t *testing.T) {
		f := start(t, idptest.Options{Flavor: idptest.Okta, CustomServer: true},
			func(cfg *configv1.IdentityProvider) { cfg.Scopes = []string{"openid", "groups"} })
		_, err := f.trySignIn()
		wantError(t, err, idp.ErrRefused, "set scopes")
	})
	t.Run("Okta's group limit", func(t *testing.T) {
		f := start(t, idptest.Options{Flavor: idptest.Okta, Behavior: idptest.Behavior{GroupLimit: true}})
		f.editDana(func(u *idptest.User) { u.Groups = manyGroups(101) })
		_, err := f.trySignIn()
		wantError(t, err, idp.ErrUnavailable, "too many groups")
	})
	t.Run("unannounced signing key", func(t *testing.T) {
		f := start(t, idptest.Options{Flavor: idptest.Entra, CustomSigningKey: true},
			func(cfg *configv1.IdentityProvider) { cfg.CustomSigningKey = false })
		_, err := f.trySignIn()
		wantError(t, err, idp.ErrRefused, "custom_signing_key")
	})
}

func TestErrorsHoldNoSecrets(t *testing.T) {
	for _, errorCode := range []string{"invalid_grant", ""} {
		f := start(t, plain)
		id := f.signIn()
		a := idp.NewAttempt()
		callback := f.authorize(a)
		var secrets []string
		f.tamper("/token", func(reply *answer) {
			reply.StatusCode = http.StatusBadRequest
			reply.set("error", errorCode)
			reply.set("error_description", "no: "+strings.Join(secrets, " "))
		})
		check := func(_ *idp.Identity, err error) {
			t.Helper()
			for _, secret := range secrets {
				if err == nil || strings.Contains(err.Error(), secret) {
					t.Errorf("got error %v, want one without %s", err, secret)
				}
			}
		}
		secrets = []string{f.cfg.ClientSecret, callback.Get("code"), a.Verifier}
		check(f.Finish(t.Context(), callback, a))
		secrets = []string{f.cfg.ClientSecret, id.RefreshToken}
		check(f.tryRecheck(id))
	}
}
