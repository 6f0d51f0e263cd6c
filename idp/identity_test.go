package idp_test

import (
	"strings"
	"testing"

	"github.com/go-json-experiment/json/jsontext"

	"github.com/emas/emas/idp"
	"github.com/emas/emas/idp/idptest"
	configv1 "github.com/emas/emas/proto/emas/config/v1"
)

var thinOkta = idptest.Options{Flavor: idptest.Okta, Behavior: idptest.Behavior{ThinTokens: true}}

func TestShapesOfGroups(t *testing.T) {
	f := start(t, plain)
	f.setClaims(`{"groups":"Domain Users"}`)
	wantGroups(t, f.signIn(), "Domain Users")
	f.setClaims(`{"groups":["b","a","b",""]}`)
	wantGroups(t, f.signIn(), "a", "b")
	f.setClaims(`{"groups":[]}`)
	wantGroups(t, f.signIn())
	f.setClaims(`{"groups":[{"name":"eng"}]}`)
	wantUnknownGroups(t, f.signIn(), "not a list of strings")
	f.wantRequests(idptest.Userinfo, 0)

	f.editDana(func(u *idptest.User) { u.Groups = nil })
	wantGroups(t, f.signIn())
	f.wantRequests(idptest.Userinfo, 1)

	f.sample.Change(func(b *idptest.Behavior) { b.NoGroupsClaim = true })
	f.setClaims(`{"_claim_names":{"groups":"s"},"_claim_sources":{"s":{"endpoint":"https://other.example"}}}`)
	wantUnknownGroups(t, f.signIn(), "another source")
}

func TestThousandLongGroups(t *testing.T) {
	f := start(t, okta)
	groups := manyGroups(1000)
	for i := range groups {
		groups[i] += strings.Repeat("x", 255-len(groups[i]))
	}
	f.editDana(func(u *idptest.User) { u.Groups = groups })
	wantGroups(t, f.signIn(), groups...)
}

func TestConfiguredClaimNames(t *testing.T) {
	f := start(t, idptest.Options{Behavior: idptest.Behavior{GroupsClaim: "memberOf"}}, func(cfg *configv1.IdentityProvider) {
		cfg.GroupsClaim, cfg.EmployeeNumberClaim = "memberOf", "badge"
	})
	f.setClaims(`{"badge":12345678901234567890,"groups":["decoy"]}`)
	id := f.signIn()
	wantGroups(t, id, dana.Groups...)
	if id.EmployeeNumber != "12345678901234567890" {
		t.Errorf("got employee number %q", id.EmployeeNumber)
	}
}

func TestUserinfo(t *testing.T) {
	t.Run("about someone else is refused", func(t *testing.T) {
		f := start(t, thinOkta)
		f.tamper("/userinfo", func(a *answer) { a.set("sub", "mallory") })
		_, err := f.trySignIn()
		wantError(t, err, idp.ErrRefused, "mallory")
	})
	t.Run("failure means unknown", func(t *testing.T) {
		f := start(t, thinOkta)
		f.sample.Fail(idptest.Userinfo, 1)
		wantUnknownGroups(t, f.signIn(), "503")
		f.tamper("/userinfo", func(a *answer) { delete(a.body, "sub") })
		wantUnknownGroups(t, f.signIn(), "no sub")
		f.tamper("/userinfo", func(a *answer) { a.set("filler", strings.Repeat("x", 1<<20)) })
		wantUnknownGroups(t, f.signIn(), "larger than")
	})
	t.Run("failure leaves the token's groups known", func(t *testing.T) {
		f := start(t, okta)
		f.editDana(func(u *idptest.User) { u.Email = "" })
		f.sample.Fail(idptest.Userinfo, 1)
		wantGroups(t, f.signIn(), dana.Groups...)
		f.wantRequests(idptest.Userinfo, 1)
	})
	t.Run("cannot vouch for the token's email or sign-in", func(t *testing.T) {
		f := start(t, thinOkta)
		f.setClaims(`{"email":"ceo@acme.example","acr":null}`)
		f.tamper("/userinfo", func(a *answer) { a.set("acr", "phrh") })
		if id := f.signIn(); id.Email != "ceo@acme.example" || id.EmailVerified || id.ACR != "" {
			t.Errorf("got email %q, verified %t, acr %q", id.Email, id.EmailVerified, id.ACR)
		}
	})
}

func TestEntraByDefault(t *testing.T) {
	f := start(t, entra)
	f.setClaims(`{"email_verified":true}`)
	if id := f.signIn(); id.EmailVerified || !id.AuthTime.IsZero() || id.AMR != nil {
		t.Errorf("got verified %t, auth time %v, amr %q; Entra said none of these", id.EmailVerified, id.AuthTime, id.AMR)
	}
	f.setClaims(`{"email":null,"xms_edov":true}`)
	if id := f.signIn(); id.Email != dana.Email || id.EmailVerified {
		t.Errorf("got email %q, verified %t; want the sign-in name, unverified", id.Email, id.EmailVerified)
	}
	f.editDana(func(u *idptest.User) { u.Groups = nil })
	wantGroups(t, f.signIn())
	f.wantRequests(idptest.Userinfo, 0)
	f.wantRequests(idptest.Graph, 0)
}

func TestClaimsHoldNoSecrets(t *testing.T) {
	f := start(t, thinOkta)
	f.setClaims(`{"_claim_sources":{"s":{"access_token":"hidden"}}}`)
	f.tamper("/userinfo", func(a *answer) { a.body["locale"] = jsontext.Value(`"en"`) })
	shown := string(f.signIn().Claims)
	for text, want := range map[string]bool{`"auth_time"`: true, `"groups":["eng","support"]`: true, `"locale"`: true, "hidden": false, "nonce": false} {
		if strings.Contains(shown, text) != want {
			t.Errorf("%s in the claims: want %t, got %s", text, want, shown)
		}
	}
}

func TestDiagnose(t *testing.T) {
	none := idptest.Behavior{NoGroupsClaim: true}
	for name, c := range map[string]struct {
		opts         idptest.Options
		scopes       []string
		claims, want string
	}{
		"all is well":   {plain, nil, `{}`, ""},
		"roles suffice": {idptest.Options{Flavor: idptest.Entra, Behavior: none}, nil, `{"roles":["Wiki.Read"]}`, ""},
		"oidc":          {idptest.Options{Behavior: none}, nil, `{}`, "set groups_claim or scopes"},
		"no scope":      {okta, []string{"openid"}, `{}`, "add groups to scopes"},
		"empty":         {plain, nil, `{"groups":[]}`, "is empty"},
		"other name":    {idptest.Options{Behavior: idptest.Behavior{GroupsClaim: "cognito:groups"}}, nil, `{}`, `"cognito:groups"`},
		"unknown":       {plain, nil, `{"groups":7}`, "not a list"},
		"okta":          {idptest.Options{Flavor: idptest.Okta, Behavior: none}, nil, `{}`, "Sign On tab"},
		"okta custom":   {idptest.Options{Flavor: idptest.Okta, CustomServer: true, Behavior: none}, nil, `{}`, "Security > API"},
		"entra":         {idptest.Options{Flavor: idptest.Entra, Behavior: none}, nil, `{}`, "Token configuration"},
	} {
		t.Run(name, func(t *testing.T) {
			f := start(t, c.opts, func(cfg *configv1.IdentityProvider) { cfg.Scopes = c.scopes })
			f.editDana(func(u *idptest.User) { u.AppRoles, u.Claims = nil, parseClaims(t, c.claims) })
			if got := f.Diagnose(f.signIn()); !strings.Contains(got, c.want) || c.want == "" && got != "" {
				t.Errorf("got %q, want %q", got, c.want)
			}
		})
	}
}
