package idp_test

import (
	"net/http"
	"strconv"
	"testing"
	"time"

	"github.com/emas/emas/idp"
	"github.com/emas/emas/idp/idptest"
)

func TestRecheckOutcomes(t *testing.T) {
	const day = 24 * time.Hour
	disable := func(f *fixture) { f.sample.DisableUser(dana.Subject) }
	revoke := func(f *fixture) { f.sample.RevokeRefreshTokens(dana.Subject) }
	expireSecret := func(f *fixture) { f.sample.Change(func(b *idptest.Behavior) { b.SecretExpired = true }) }
	for name, c := range map[string]struct {
		opts  idptest.Options
		event func(*fixture)
		want  error
		text  string
	}{
		"oidc disabled":       {plain, disable, idp.ErrSignInEnded, "invalid_grant"},
		"okta suspended":      {okta, disable, idp.ErrSignInEnded, "invalid or expired"},
		"okta revoked":        {okta, revoke, idp.ErrSignInEnded, "invalid or expired"},
		"okta after 90 days":  {okta, func(f *fixture) { f.advance(91 * day) }, idp.ErrSignInEnded, "invalid or expired"},
		"okta custom, idle":   {idptest.Options{Flavor: idptest.Okta, CustomServer: true}, func(f *fixture) { f.advance(8 * day) }, idp.ErrSignInEnded, "invalid or expired"},
		"okta secret expired": {okta, expireSecret, idp.ErrUnavailable, "client secret is right"},

		"entra disabled":            {entra, disable, idp.ErrAccountGone, "AADSTS50057"},
		"entra deleted":             {entra, func(f *fixture) { f.sample.DeleteUser(dana.Subject) }, idp.ErrAccountGone, "AADSTS50034"},
		"entra unassigned":          {entra, func(f *fixture) { f.sample.UnassignUser(dana.Subject) }, idp.ErrAccountGone, "AADSTS50105"},
		"entra revoked":             {entra, revoke, idp.ErrSignInEnded, "AADSTS50173"},
		"entra idle":                {entra, func(f *fixture) { f.advance(91 * day) }, idp.ErrSignInEnded, "AADSTS700082"},
		"entra secret expired":      {entra, expireSecret, idp.ErrUnavailable, "make a new one"},
		"entra certificate expired": {idptest.Options{Flavor: idptest.Entra, Certificate: true}, expireSecret, idp.ErrUnavailable, "upload the certificate"},

		"outage":    {plain, func(f *fixture) { f.sample.SetOutage(true) }, idp.ErrUnavailable, "503"},
		"throttled": {okta, func(f *fixture) { f.sample.Throttle(idptest.Token, 1, time.Minute) }, idp.ErrUnavailable, "rate limited"},
		"cut off": {plain, func(f *fixture) {
			f.tamper("/token", func(a *answer) { clear(a.body) })
		}, idp.ErrUnavailable, "access_token"},
		"invalid_grant from a failing server": {plain, func(f *fixture) {
			f.tamper("/token", func(a *answer) { a.StatusCode = http.StatusBadGateway; a.set("error", "invalid_grant") })
		}, idp.ErrUnavailable, "502"},

		"another sub": {plain, func(f *fixture) { f.setClaims(`{"sub":"mallory"}`) }, idp.ErrRefused, "mallory"},
		"another oid": {entra, func(f *fixture) { f.setClaims(`{"oid":"mallory"}`) }, idp.ErrRefused, "mallory"},
		"another sub at userinfo": {idptest.Options{Behavior: idptest.Behavior{NoIDTokenOnRefresh: true}}, func(f *fixture) {
			f.tamper("/userinfo", func(a *answer) { a.set("sub", "mallory") })
		}, idp.ErrRefused, "mallory"},
	} {
		t.Run(name, func(t *testing.T) {
			f := start(t, c.opts)
			id := f.signIn()
			c.event(f)
			_, err := f.tryRecheck(id)
			wantError(t, err, c.want, c.text)
			f.wantRequests(idptest.Token, 2) // a refused refresh is never sent again
		})
	}
}

func TestEntraRefreshErrors(t *testing.T) {
	f := start(t, entra)
	id := f.signIn()
	for want, numbers := range map[error][]int{
		idp.ErrAccountGone: {50057, 50034, 51004, 50105},
		idp.ErrSignInEnded: {50173, 70008, 700082, 70043, 50076, 50078, 50079, 53003, 1234567},
		idp.ErrUnavailable: {70001, 70002, 700027, 50033, 90006, 50196},
	} {
		for _, number := range numbers {
			f.sample.Change(func(b *idptest.Behavior) { b.RefreshError = number })
			_, err := f.tryRecheck(id)
			wantError(t, err, want, "AADSTS"+strconv.Itoa(number))
		}
	}
}

func TestNoRefreshToken(t *testing.T) {
	f := start(t, idptest.Options{Behavior: idptest.Behavior{NoRefreshTokens: true}})
	_, err := f.tryRecheck(f.signIn())
	wantError(t, err, idp.ErrSignInEnded, "offline_access")
	f.wantRequests(idptest.Token, 1)
}

func TestRecheckWithoutIDTokenUsesUserinfo(t *testing.T) {
	f := start(t, idptest.Options{Behavior: idptest.Behavior{NoIDTokenOnRefresh: true}})
	id := f.signIn()
	f.editDana(func(u *idptest.User) { u.Groups = []string{"sales"} })
	wantGroups(t, f.recheck(id), "sales")
}

func TestRotatedTokenSurvivesLaterFailures(t *testing.T) {
	for name, c := range map[string]struct {
		flavor   idptest.Flavor
		behavior idptest.Behavior
		event    func(*fixture)
		text     string
	}{
		"userinfo":             {idptest.Okta, idptest.Behavior{ThinTokens: true}, func(f *fixture) { f.sample.Fail(idptest.Userinfo, 1) }, "userinfo"},
		"userinfo, no token":   {idptest.OIDC, idptest.Behavior{NoIDTokenOnRefresh: true}, func(f *fixture) { f.sample.Fail(idptest.Userinfo, 1) }, "userinfo"},
		"keys":                 {idptest.Okta, idptest.Behavior{}, func(f *fixture) { f.sample.RotateKeys(); f.sample.Fail(idptest.Keys, 1) }, "key set"},
		"an expired ID token":  {idptest.OIDC, idptest.Behavior{}, func(f *fixture) { f.setClaims(`{"exp":1000}`) }, "clock"},
		"entra sends no token": {idptest.Entra, idptest.Behavior{NoIDTokenOnRefresh: true}, func(*fixture) {}, "no ID token"},
		"graph": {idptest.Entra, idptest.Behavior{}, func(f *fixture) {
			f.editDana(func(u *idptest.User) { u.Groups = manyGroups(201) })
			f.sample.Fail(idptest.Graph, 1)
		}, "Graph"},
	} {
		t.Run(name, func(t *testing.T) {
			c.behavior.RotateRefreshTokens = true
			f := start(t, idptest.Options{Flavor: c.flavor, Behavior: c.behavior})
			first := f.signIn()
			c.event(f)
			second := f.recheck(first)
			wantUnknownGroups(t, second, c.text)
			if second.Subject != dana.Subject || second.RefreshToken == "" || second.RefreshToken == first.RefreshToken {
				t.Fatalf("got subject %q and refresh token %q, want Dana with a new token", second.Subject, second.RefreshToken)
			}

			f.sample.PutUser(dana)
			f.sample.Change(func(b *idptest.Behavior) { b.NoIDTokenOnRefresh = false })
			wantGroups(t, f.recheck(second), dana.Groups...)
		})
	}
}

func TestReuseOfARefreshToken(t *testing.T) {
	behavior := idptest.Behavior{RotateRefreshTokens: true, RotationGrace: 30 * time.Second}
	t.Run("ends the sign-in at Okta after the grace", func(t *testing.T) {
		f := start(t, idptest.Options{Flavor: idptest.Okta, Behavior: behavior})
		old := f.signIn()
		f.recheck(old)
		newest := f.recheck(old)
		f.advance(31 * time.Second)
		for _, id := range []*idp.Identity{old, newest} {
			_, err := f.tryRecheck(id)
			wantError(t, err, idp.ErrSignInEnded, "invalid_grant")
		}
	})
	t.Run("is allowed at Entra", func(t *testing.T) {
		f := start(t, idptest.Options{Flavor: idptest.Entra, Behavior: behavior})
		old := f.signIn()
		f.recheck(old)
		f.advance(time.Hour)
		wantGroups(t, f.recheck(old), dana.Groups...)
	})
}
