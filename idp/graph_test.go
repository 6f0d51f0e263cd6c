package idp_test

import (
	"context"
	"net/http"
	"slices"
	"testing"
	"time"

	"github.com/go-json-experiment/json/jsontext"

	"github.com/emas/emas/idp"
	"github.com/emas/emas/idp/idptest"
)

// startOverage gives Dana 250 groups, which Graph serves on three pages.
func startOverage(t *testing.T) *fixture {
	t.Helper()
	f := start(t, idptest.Options{Flavor: idptest.Entra, Behavior: idptest.Behavior{GraphPageSize: 100}})
	f.editDana(func(u *idptest.User) { u.Groups = manyGroups(250) })
	return f
}

func TestOverage(t *testing.T) {
	f := startOverage(t)
	id := f.signIn()
	wantGroups(t, id, manyGroups(250)...)
	wantGroups(t, f.recheck(id), manyGroups(250)...)
	f.wantRequests(idptest.Graph, 6)
	f.wantRequests(idptest.Token, 3) // the code, the refresh and one application token

	f.editDana(func(u *idptest.User) { u.Groups = manyGroups(200) })
	wantGroups(t, f.signIn(), manyGroups(200)...)
	f.wantRequests(idptest.Graph, 6)

	f.setClaims(`{"groups":null,"hasgroups":true}`)
	wantGroups(t, f.signIn(), dana.Groups...)
}

func TestOverageGivesNoPartialList(t *testing.T) {
	for name, c := range map[string]struct {
		edit func(*fixture, *answer)
		text string
	}{
		"foreign next link":    {func(_ *fixture, a *answer) { a.set("@odata.nextLink", "https://other.example/v1.0/next") }, "will not send its token"},
		"look-alike next link": {func(f *fixture, a *answer) { a.set("@odata.nextLink", f.sample.Origin()+"@other.example/") }, "will not send its token"},
		"endless pages":        {func(_ *fixture, a *answer) { a.set("@odata.nextLink", a.Request.URL.String()) }, "more than 200 pages"},
		"no list":              {func(_ *fixture, a *answer) { clear(a.body) }, "no list"},
		"second page fails":    {func(f *fixture, _ *answer) { f.sample.Fail(idptest.Graph, 1) }, "503"},
		"redirect": {func(_ *fixture, a *answer) {
			a.StatusCode = http.StatusTemporaryRedirect
			a.Header.Set("Location", "https://other.example/")
		}, "307"},
	} {
		t.Run(name, func(t *testing.T) {
			f := startOverage(t)
			f.sample.Change(func(b *idptest.Behavior) { b.GraphPageSize = 3 })
			f.tamper("/transitiveMemberOf", func(a *answer) { c.edit(f, a) })
			id := f.signIn()
			wantUnknownGroups(t, id, c.text)
			if !slices.Equal(id.AppRoles, dana.AppRoles) {
				t.Errorf("got app roles %q, want the token's", id.AppRoles)
			}
		})
	}
}

func TestGraphConsentTakesEffectAtOnce(t *testing.T) {
	f := startOverage(t)
	f.sample.Change(func(b *idptest.Behavior) { b.NoGraphConsent = true })
	wantUnknownGroups(t, f.signIn(), "User.Read.All")
	f.sample.Change(func(b *idptest.Behavior) { b.NoGraphConsent = false })
	wantGroups(t, f.signIn(), manyGroups(250)...)
}

func TestGraphThrottling(t *testing.T) {
	t.Run("is retried", func(t *testing.T) {
		f := startOverage(t)
		f.sample.Throttle(idptest.Graph, 3, 0)
		wantGroups(t, f.signIn(), manyGroups(250)...)
	})
	t.Run("is not retried for ever", func(t *testing.T) {
		f := startOverage(t)
		f.sample.Throttle(idptest.Graph, 100, 0)
		wantUnknownGroups(t, f.signIn(), "rate limited")
		f.wantRequests(idptest.Graph, 4)
	})
	t.Run("is not waited out past the deadline", func(t *testing.T) {
		f := startOverage(t)
		f.sample.Throttle(idptest.Graph, 1, 15*time.Second)
		ctx, cancel := context.WithTimeout(t.Context(), 14*time.Second)
		defer cancel()
		for _, subject := range []string{dana.Subject, "someone-else"} {
			_, err := f.DirectoryGroups(ctx, subject)
			wantError(t, err, idp.ErrUnavailable, "rate limited")
		}
		if ctx.Err() != nil {
			t.Error("it waited although the limit outlasts the deadline")
		}
		f.wantRequests(idptest.Graph, 1)
		f.advance(15 * time.Second)
		wantGroups(t, f.signIn(), manyGroups(250)...)
	})
}

func TestDirectoryGroups(t *testing.T) {
	f := start(t, idptest.Options{Flavor: idptest.Entra, Certificate: true})
	check := func(wantTokens int) {
		t.Helper()
		if groups, err := f.DirectoryGroups(t.Context(), dana.Subject); err != nil || !slices.Equal(groups, dana.Groups) {
			t.Fatalf("got %q, %v", groups, err)
		}
		f.wantRequests(idptest.Token, wantTokens)
	}
	check(1)
	f.advance(30 * time.Minute)
	check(1)
	f.advance(29 * time.Minute)
	check(2)

	// Graph refuses the cached token once.
	f.tamper("/transitiveMemberOf", func(a *answer) {
		a.StatusCode = http.StatusUnauthorized
		f.tamper("/transitiveMemberOf", nil)
	})
	check(3)
}

func TestDirectoryGroupsErrors(t *testing.T) {
	tamper := func(edit func(*answer)) func(*fixture) {
		return func(f *fixture) { f.tamper("/"+dana.Subject, edit) }
	}
	for name, c := range map[string]struct {
		event func(*fixture)
		want  error
		text  string
	}{
		"disabled":       {func(f *fixture) { f.sample.DisableUser(dana.Subject) }, idp.ErrAccountGone, "disabled"},
		"deleted":        {func(f *fixture) { f.sample.DeleteUser(dana.Subject) }, idp.ErrAccountGone, "not in the directory"},
		"a proxy's 404":  {tamper(func(a *answer) { a.StatusCode = http.StatusNotFound }), idp.ErrUnavailable, "404"},
		"status hidden":  {tamper(func(a *answer) { a.body["accountEnabled"] = jsontext.Value("null") }), idp.ErrUnavailable, "User.Read.All"},
		"secret expired": {func(f *fixture) { f.sample.Change(func(b *idptest.Behavior) { b.SecretExpired = true }) }, idp.ErrUnavailable, "expired"},
		"a person's error code on our own token": {func(f *fixture) {
			f.tamper("/token", func(a *answer) { a.set("error", "invalid_grant"); a.set("error_description", "AADSTS50105: no") })
		}, idp.ErrUnavailable, "50105"},
	} {
		t.Run(name, func(t *testing.T) {
			f := start(t, entra)
			c.event(f)
			_, err := f.DirectoryGroups(t.Context(), dana.Subject)
			wantError(t, err, c.want, c.text)
		})
	}
	t.Run("not an object id", func(t *testing.T) {
		f := start(t, entra)
		for _, subject := range []string{"", "../groups", dana.Email} {
			_, err := f.DirectoryGroups(t.Context(), subject)
			wantError(t, err, idp.ErrRefused, "object id")
		}
		f.wantRequests(idptest.Graph, 0)
	})
	t.Run("not Entra", func(t *testing.T) {
		_, err := start(t, okta).DirectoryGroups(t.Context(), dana.Subject)
		wantError(t, err, idp.ErrUnavailable, "only type entra")
	})
}
