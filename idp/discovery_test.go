package idp_test

import (
	"context"
	"fmt"
	"net/http"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/go-json-experiment/json/jsontext"

	"github.com/emas/emas/idp"
	"github.com/emas/emas/idp/idptest"
	configv1 "github.com/emas/emas/proto/emas/config/v1"
)

func (f *fixture) discover(ctx context.Context) error {
	_, err := f.AuthURL(ctx, "state", idp.NewAttempt(), idp.Demand{})
	return err
}

func TestDiscoveryIsLazyRetriedAndMerged(t *testing.T) {
	f := start(t, idptest.Options{Behavior: idptest.Behavior{Outage: true}})
	f.wantRequests(idptest.Discovery, 0)
	wantError(t, f.discover(t.Context()), idp.ErrUnavailable, "check issuer")

	f.sample.SetOutage(false)
	var racers sync.WaitGroup
	for range 32 {
		racers.Go(func() {
			if err := f.discover(t.Context()); err != nil {
				t.Error(err)
			}
		})
	}
	racers.Wait()
	f.wantRequests(idptest.Discovery, 2)
}

func TestDiscoveryOutlivesItsFirstCaller(t *testing.T) {
	f := start(t, plain)
	ctx, leave := context.WithCancel(t.Context())
	left := make(chan struct{})
	f.tamper("/openid-configuration", func(*answer) { leave(); <-left })
	wantError(t, f.discover(ctx), idp.ErrUnavailable, "canceled")
	close(left)
	f.signIn()
	f.wantRequests(idptest.Discovery, 1)
}

func TestDiscoveryRefuses(t *testing.T) {
	for name, c := range map[string]struct {
		edit func(*answer)
		text string
	}{
		"another issuer": {func(a *answer) { a.set("issuer", "https://login.acme.example") }, `calls itself "https://login.acme.example"`},
		"plain http":     {func(a *answer) { a.set("token_endpoint", "http://other.example/token") }, "must use https"},
		"a script":       {func(a *answer) { a.set("authorization_endpoint", "javascript:alert(1)") }, "no host"},
		"no keys":        {func(a *answer) { delete(a.body, "jwks_uri") }, "lacks"},
		"wrong types":    {func(a *answer) { a.body["issuer"] = jsontext.Value("7") }, "expected JSON"},
		"oversized":      {func(a *answer) { a.set("filler", strings.Repeat("x", 1<<20)) }, "larger than"},
	} {
		t.Run(name, func(t *testing.T) {
			f := start(t, plain)
			f.tamper("/openid-configuration", c.edit)
			wantError(t, f.discover(t.Context()), idp.ErrUnavailable, c.text)
		})
	}
}

func TestLastGoodDocumentsServeForADay(t *testing.T) {
	f := start(t, plain)
	f.signIn()
	f.sample.Fail(idptest.Discovery, 100)
	f.sample.Fail(idptest.Keys, 100)
	f.advance(2 * time.Hour)
	f.signIn()
	f.wantRequests(idptest.Keys, 2)
	f.advance(24 * time.Hour)
	wantError(t, f.discover(t.Context()), idp.ErrUnavailable, "503")
}

func TestClientAuthenticationFollowsDiscovery(t *testing.T) {
	for methods, wantBasic := range map[string]bool{`null`: true, `["client_secret_post"]`: false} {
		f := start(t, plain)
		f.tamper("/openid-configuration", func(a *answer) { a.body["token_endpoint_auth_methods_supported"] = jsontext.Value(methods) })
		f.tamper("/token", func(a *answer) {
			if _, _, basic := a.Request.BasicAuth(); basic != wantBasic {
				t.Errorf("with methods %s, Basic authentication is %t", methods, basic)
			}
		})
		f.signIn()
	}
}

func TestWrongSecret(t *testing.T) {
	for text, opts := range map[string]idptest.Options{"client secret is right": okta, "not its Secret ID": entra} {
		f := start(t, opts, func(cfg *configv1.IdentityProvider) { cfg.ClientSecret = "mistyped" })
		_, err := f.trySignIn()
		wantError(t, err, idp.ErrUnavailable, text)
	}
}

func TestRateLimitIsObeyed(t *testing.T) {
	for name, c := range map[string]struct {
		opts       idptest.Options
		retryAfter func(now time.Time) string
		pause      time.Duration
	}{
		"Okta's reset time": {okta, nil, time.Minute},
		"seconds":           {entra, nil, time.Minute},
		"a date":            {plain, func(now time.Time) string { return now.Add(5 * time.Minute).UTC().Format(http.TimeFormat) }, 5 * time.Minute},
		"no time":           {plain, func(time.Time) string { return "" }, 10 * time.Second},
		"an absurd time":    {plain, func(time.Time) string { return "999999999" }, time.Hour},
	} {
		t.Run(name, func(t *testing.T) {
			f := start(t, c.opts)
			id := f.signIn()
			f.sample.Throttle(idptest.Token, 1, time.Minute)
			if c.retryAfter != nil {
				f.tamper("/token", func(a *answer) { a.Header.Set("Retry-After", c.retryAfter(f.now())) })
			}
			for _, step := range []time.Duration{c.pause - time.Second, time.Second} {
				_, err := f.tryRecheck(id)
				wantError(t, err, idp.ErrUnavailable, "rate limited")
				f.advance(step)
			}
			f.wantRequests(idptest.Token, 2)
			wantGroups(t, f.recheck(id), dana.Groups...)
		})
	}
}

func TestKeyRollover(t *testing.T) {
	f := start(t, entra)
	f.signIn()
	for range 2 {
		f.sample.RotateKeys()
		f.sample.WithdrawOldKeys()
		f.signIn()
	}
	f.wantRequests(idptest.Keys, 3)

	f.sample.RotateKeys()
	f.sample.Fail(idptest.Keys, 1)
	_, err := f.trySignIn()
	wantError(t, err, idp.ErrUnavailable, "key set")
}

func TestWithdrawnKeyIsDropped(t *testing.T) {
	f := start(t, okta)
	id := f.signIn()
	old := f.sample.Sign("", fmt.Appendf(nil, `{"iss":%q,"aud":%q,"sub":%q,"exp":%d,"email":"e","groups":["old"]}`,
		f.cfg.Issuer, f.cfg.ClientId, dana.Subject, f.now().Add(24*time.Hour).Unix()))
	f.tamper("/token", func(a *answer) { a.set("id_token", old) })
	f.sample.RotateKeys()
	f.sample.WithdrawOldKeys()
	wantGroups(t, f.recheck(id), "old")

	f.advance(31 * time.Minute) // past the max-age of the keys
	wantUnknownGroups(t, f.recheck(id), "signature")
	fetches := f.sample.Requests(idptest.Keys)
	wantUnknownGroups(t, f.recheck(id), "signature")
	f.wantRequests(idptest.Keys, fetches)
}

func TestUnusableKeys(t *testing.T) {
	editKeys := func(f *fixture, old, replacement string) {
		f.tamper("/keys", func(a *answer) {
			a.body["keys"] = jsontext.Value(strings.Replace(string(a.body["keys"]), old, replacement, 1))
		})
	}
	for name, edit := range map[string]func(*fixture){
		"for encryption":     func(f *fixture) { editKeys(f, `"sig"`, `"enc"`) },
		"for another tenant": func(f *fixture) { editKeys(f, f.cfg.Issuer, f.sample.Origin()+"/other/v2.0") },
		"too short":          func(f *fixture) { editKeys(f, `"n":`, `"n":"AQAB","was":`) },
		"too long":           func(f *fixture) { editKeys(f, `"n":"`, `"n":"`+strings.Repeat("AQAB", 400)) },
	} {
		t.Run(name, func(t *testing.T) {
			f := start(t, entra)
			edit(f)
			_, err := f.trySignIn()
			wantError(t, err, idp.ErrUnavailable, "no usable signing key")
		})
	}
	t.Run("spoil no other", func(t *testing.T) {
		f := start(t, entra)
		editKeys(f, `[`, `[{"kty":"unheard-of"},`)
		wantGroups(t, f.signIn(), dana.Groups...)
	})
	t.Run("do not include those for any tenant", func(t *testing.T) {
		f := start(t, entra)
		editKeys(f, f.cfg.Issuer, f.sample.Origin()+"/{tenantid}/v2.0")
		wantGroups(t, f.signIn(), dana.Groups...)
	})
}
