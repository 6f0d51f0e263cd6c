package authz_test

import (
	"fmt"
	"net/http"
	"strconv"
	"testing"
	"time"

	"github.com/go-json-experiment/json/jsontext"
	"google.golang.org/protobuf/types/known/durationpb"

	"github.com/emas/emas/idp/idptest"
	"github.com/emas/emas/internal/emastest"
	"github.com/emas/emas/internal/sandbox"
	configv1 "github.com/emas/emas/proto/emas/config/v1"
	policyv1 "github.com/emas/emas/proto/emas/policy/v1"
)

// startRechecking starts a deployment that asks the provider at every refresh.
func startRechecking(t *testing.T, o idptest.Options) *emastest.Env {
	t.Parallel()
	return emastest.Start(t, withLifetimes(emastest.Options{IdP: o}, &configv1.Lifetimes{IdpRecheck: moment}))
}

func refreshLater(e *emastest.Env, tokens *sandbox.Reply) *sandbox.Reply {
	waitAMoment()
	return e.Refresh(tokens.RefreshToken)
}

func inManyGroups(u idptest.User) idptest.User {
	for i := range 999 {
		u.Groups = append(u.Groups[:len(u.Groups):len(u.Groups)], fmt.Sprintf("00000000-0000-4000-8000-%012d", i))
	}
	return u
}

func TestWholeFlowThroughEachProvider(t *testing.T) {
	t.Parallel()
	busy := []idptest.User{inManyGroups(dana), sam}
	for name, o := range map[string]idptest.Options{
		"oidc with 1000 groups": {Users: busy},
		"okta org":              {Flavor: idptest.Okta, Behavior: idptest.Behavior{RotateRefreshTokens: true}},
		"okta custom, thin":     {Flavor: idptest.Okta, CustomServer: true, Behavior: idptest.Behavior{ThinTokens: true, NoIDTokenOnRefresh: true}},
		"entra":                 {Flavor: idptest.Entra},
		"entra overage":         {Flavor: idptest.Entra, Certificate: true, Users: busy, Behavior: idptest.Behavior{GraphPageSize: 300}},
	} {
		t.Run(name, func(t *testing.T) {
			e := startRechecking(t, o)
			tokens, leaver := e.Flow(dana, "scope", "tickets:write").Tokens(), e.Flow(sam).Tokens()
			wiki := e.Flow(dana, "resource", e.Wiki.URL).Tokens()
			for range 3 {
				tokens = e.OK(refreshLater(e, tokens))
			}
			e.Works(tokens.AccessToken)

			// Outages of each kind revoke nobody.
			for _, fault := range []idptest.Behavior{{Outage: true}, {SecretExpired: true}} {
				e.IdP.Change(func(b *idptest.Behavior) { b.Outage, b.SecretExpired = fault.Outage, fault.SecretExpired })
				tokens = e.OK(refreshLater(e, tokens))
			}
			e.IdP.Change(func(b *idptest.Behavior) { b.SecretExpired = false })
			e.IdP.Throttle(idptest.Token, 1, 0)
			tokens = e.OK(refreshLater(e, tokens))
			want(t, "active", e.Active(tokens.AccessToken), true)
			e.Reconfigure(func(*configv1.Config) {}) // so as not to wait for the rate limit to reset
			e.IdP.RotateKeys()

			e.IdP.DisableUser(sam.Subject)
			e.Refused(refreshLater(e, leaver), "invalid_grant")
			e.Dies(leaver.AccessToken)

			moved := dana
			moved.Groups = []string{"sales-team"}
			e.IdP.PutUser(moved)
			e.Works(e.OK(refreshLater(e, wiki)).AccessToken)
			e.Dies(tokens.AccessToken) // although it is another grant that noticed
			e.Refused(refreshLater(e, tokens), "invalid_grant")
		})
	}
}

func TestEntraErrorsEndASignInOrAPerson(t *testing.T) {
	e := startRechecking(t, idptest.Options{Flavor: idptest.Entra})
	for code, endsAll := range map[int]bool{50057: true, 50034: true, 50105: true, 50173: false, 700082: false, 53003: false} {
		e.IdP.Change(func(b *idptest.Behavior) { b.RefreshError = 0 })
		checked, otherLaptop := e.Flow(dana).Tokens(), e.Flow(dana).Tokens()
		e.IdP.Change(func(b *idptest.Behavior) { b.RefreshError = code })
		e.Refused(refreshLater(e, checked), "invalid_grant")
		want(t, fmt.Sprint(code, ": active"), e.Active(checked.AccessToken), false)
		want(t, fmt.Sprint(code, ": the other sign-in is active"), e.Active(otherLaptop.AccessToken), !endsAll)
	}
}

func TestAppRolesGiveRoles(t *testing.T) {
	analyst := idptest.User{Subject: "kim", Email: "kim@acme.example", AppRoles: []string{"Tickets.Read"}}
	e := startRechecking(t, idptest.Options{Flavor: idptest.Entra, Users: []idptest.User{analyst}})
	want(t, "status", e.Flow(analyst).Open().Status, http.StatusForbidden)
	e.EditPolicy(func(p *policyv1.Policy) { p.Roles[0].Members[0].AppRoles = analyst.AppRoles })
	e.Works(e.Flow(analyst).Tokens().AccessToken)
}

func TestOneUpstreamCallAcrossReplicas(t *testing.T) {
	t.Parallel()
	// A second use of the upstream token would end the sign-in.
	strict := idptest.Options{Flavor: idptest.Okta, Behavior: idptest.Behavior{RotateRefreshTokens: true}}
	e := emastest.Start(t, withLifetimes(emastest.Options{Redis: true, IdP: strict}, &configv1.Lifetimes{IdpRecheck: moment}))
	tokens := e.Flow(dana).Tokens()
	e.Reconfigure(func(cfg *configv1.Config) { cfg.Lifetimes = nil })
	waitAMoment()
	before := e.IdP.Requests(idptest.Token)
	for _, reply := range race(t, e, emastest.RefreshForm(tokens.RefreshToken)) {
		tokens = e.OK(reply)
	}
	e.OK(e.Refresh(tokens.RefreshToken))
	want(t, "upstream calls", e.IdP.Requests(idptest.Token)-before, 1)
}

func setClaimsMaxAge(e *emastest.Env, age *durationpb.Duration) {
	e.Reconfigure(func(cfg *configv1.Config) { cfg.Lifetimes = &configv1.Lifetimes{IdpRecheck: moment, ClaimsMaxAge: age} })
}

func TestLongOutageIssuesNothingAndEndsNothing(t *testing.T) {
	e := startRechecking(t, idptest.Options{})
	tokens := e.Flow(dana, "resource", e.Wiki.URL).Tokens()
	e.IdP.SetOutage(true)
	setClaimsMaxAge(e, moment)
	e.Refused(refreshLater(e, tokens), "temporarily_unavailable")
	want(t, "a new sign-in", e.Flow(sam).Open().Status, http.StatusServiceUnavailable)
	e.IdP.SetOutage(false)
	setClaimsMaxAge(e, nil)
	e.OK(refreshLater(e, tokens))
}

func TestStaleClaimsNeedANewSignInWithoutAnUpstreamToken(t *testing.T) {
	e := startRechecking(t, idptest.Options{Behavior: idptest.Behavior{NoRefreshTokens: true}})
	flow := e.Flow(dana)
	tokens := e.OK(refreshLater(e, flow.Tokens()))
	setClaimsMaxAge(e, moment)
	wantIn(t, e.Reason(e.Refused(refreshLater(e, tokens), "invalid_grant").Ref), "stale")
	next, _ := hop(t, flow.Browser, flow.URL())
	want(t, "sent to", "http://"+next.Host, e.IdP.Origin())
}

func TestUnknownGroupsGiveNoRole(t *testing.T) {
	t.Parallel()
	e := emastest.Start(t, emastest.Options{IdP: idptest.Options{Flavor: idptest.Okta, Behavior: idptest.Behavior{ThinTokens: true}}})
	e.IdP.Fail(idptest.Userinfo, 100)
	flow := e.Flow(dana)
	page := flow.Open()
	want(t, "status", page.Status, http.StatusServiceUnavailable)
	wantIn(t, e.Reason(page.Text("ref")), "userinfo")
	e.Flow(dana, "resource", e.Wiki.URL).In(flow.Browser).Tokens() // which needs no group

	e.IdP.Fail(idptest.Userinfo, 0)
	flow.Tokens() // trying again is all it takes
}

func authenticatedAgo(u idptest.User, ago time.Duration) idptest.User {
	u.Claims = map[string]jsontext.Value{"auth_time": jsontext.Value(strconv.FormatInt(time.Now().Add(-ago).Unix(), 10))}
	return u
}

func TestScopeDemandsARecentSignIn(t *testing.T) {
	e := start(t)
	e.EditPolicy(func(p *policyv1.Policy) { p.Servers[0].Scopes[1].MaxAge = durationpb.New(10 * time.Minute) })
	e.IdP.PutUser(authenticatedAgo(dana, time.Hour))
	browser := sandbox.NewBrowser(dana.Subject)
	e.Flow(dana).In(browser).Tokens()

	write := e.Flow(dana, "scope", "tickets:write").In(browser)
	upstream, _ := hop(t, browser, write.URL())
	want(t, "prompt", upstream.Query().Get("prompt"), "login consent")
	page := write.Open() // a provider that ignores the demand
	want(t, "status", page.Status, http.StatusForbidden)
	wantIn(t, page.HTML, "error=unmet_authentication_requirements")
	want(t, "status for max_age", e.Flow(dana, "max_age", "60").In(browser).Open().Status, http.StatusForbidden)

	e.IdP.PutUser(authenticatedAgo(dana, 6*time.Minute))
	tokens := write.Tokens()
	claims := e.Claims(tokens.AccessToken)
	want(t, "the token ends with the max_age", claims.Expires-claims.AuthTime, 600)

	e.EditPolicy(func(p *policyv1.Policy) { p.Servers[0].Scopes[1].MaxAge = durationpb.New(5 * time.Minute) })
	e.Dies(tokens.AccessToken)
	want(t, "scope once it is too old", e.OK(e.Refresh(tokens.RefreshToken)).Scope, "tickets:read")
	e.Refused(e.Refresh(tokens.RefreshToken, "scope", "tickets:write"), "invalid_grant")
}

func TestScopeDemandsAStrongSignIn(t *testing.T) {
	e := start(t)
	e.EditPolicy(func(p *policyv1.Policy) {
		// Demands bind the scopes that imply this one too.
		p.Servers[0].Scopes[2].Amr, p.Servers[0].Scopes[2].Acr = []string{"mfa", "hwk"}, []string{"phr"}
		p.Servers[0].Scopes[1].Implies = []string{"tickets:read", "tickets:admin"}
		p.Clients[0].AllScopes = new(true)
	})
	write := e.Flow(dana, "scope", "tickets:write")
	strong := dana
	for _, weak := range []idptest.User{{AMR: []string{"pwd"}, ACR: "phr"}, {AMR: []string{"mfa"}}} {
		strong.AMR, strong.ACR = weak.AMR, weak.ACR
		e.IdP.PutUser(strong)
		want(t, "status", write.Open().Status, http.StatusForbidden)
	}
	upstream, _ := hop(t, write.Browser, write.URL())
	want(t, "acr_values", upstream.Query().Get("acr_values"), "phr")
	want(t, "what an all-scopes client gets", e.Flow(dana, "client_id", e.AgentID).Tokens().Scope, "tickets:read")

	strong.AMR, strong.ACR = []string{"pwd", "mfa"}, "phr"
	e.IdP.PutUser(strong)
	want(t, "acr", e.Claims(write.Tokens().AccessToken).ACR, "phr")
}

func TestClientDemandsAStrongSignIn(t *testing.T) {
	e := start(t)
	person := dana
	person.ACR = "pwd"
	e.IdP.PutUser(person)
	weak := e.Flow(dana)
	want(t, "acr when none is asked for", e.Claims(weak.Tokens().AccessToken).ACR, "pwd")

	flow := e.Flow(dana, "acr_values", "phrh phr").In(weak.Browser)
	upstream, _ := hop(t, flow.Browser, flow.URL())
	want(t, "acr_values", upstream.Query().Get("acr_values"), "phrh phr")
	want(t, "status while the sign-in stays weak", flow.Open().Status, http.StatusForbidden)

	person.ACR = "phr"
	e.IdP.PutUser(person)
	want(t, "acr", e.Claims(flow.Tokens().AccessToken).ACR, "phr")
	trips := e.IdP.Requests(idptest.Authorize)
	flow.Code()
	want(t, "further trips to the identity provider", e.IdP.Requests(idptest.Authorize), trips)
}
