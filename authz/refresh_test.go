package authz_test

import (
	"strings"
	"testing"
	"time"

	"google.golang.org/protobuf/types/known/durationpb"

	"github.com/emas/emas/internal/emastest"
	configv1 "github.com/emas/emas/proto/emas/config/v1"
	policyv1 "github.com/emas/emas/proto/emas/policy/v1"
)

func withLifetimes(o emastest.Options, l *configv1.Lifetimes) emastest.Options {
	o.Configure = func(cfg *configv1.Config) { cfg.Lifetimes = l }
	return o
}

// moment is a lifetime that has run out by the time it is next looked at.
var moment = durationpb.New(time.Millisecond)

func waitAMoment() { time.Sleep(5 * moment.AsDuration()) }

func TestRacersShareOneRefreshFamily(t *testing.T) {
	emastest.EachStore(t, func(t *testing.T, o emastest.Options) {
		e := emastest.Start(t, o)
		first := e.Flow(dana).Tokens().RefreshToken
		replies := race(t, e, emastest.RefreshForm(first))
		second := e.OK(replies[0]).RefreshToken
		for _, reply := range replies {
			want(t, "successor", e.OK(reply).RefreshToken, second)
			want(t, "active", e.Active(reply.AccessToken), true)
		}
		third := e.OK(e.Refresh(second)).RefreshToken
		want(t, "rotated", first != second && second != third, true)
		want(t, "a token two behind gets", e.OK(e.Refresh(first)).RefreshToken, third)
		e.OK(e.Refresh(third))
	})
}

func TestReuseAfterGraceEndsTheGrant(t *testing.T) {
	emastest.EachStore(t, func(t *testing.T, o emastest.Options) {
		e := emastest.Start(t, withLifetimes(o, &configv1.Lifetimes{RefreshGrace: moment}))
		stolen, otherLaptop := e.Flow(dana).Tokens(), e.Flow(dana).Tokens()
		current := e.OK(e.Refresh(stolen.RefreshToken))
		waitAMoment()

		// Neither a forgery nor another client can cause it.
		e.Refused(e.Refresh(stolen.RefreshToken[:strings.LastIndex(stolen.RefreshToken, ".")]+".forged"), "invalid_grant")
		e.Refused(e.Refresh(stolen.RefreshToken, "client_id", e.AgentID), "invalid_grant")
		want(t, "active", e.Active(current.AccessToken), true)

		e.Refused(e.Refresh(stolen.RefreshToken), "invalid_grant")
		e.Dies(current.AccessToken)
		wantIn(t, e.Reason(e.Refused(e.Refresh(current.RefreshToken), "invalid_grant").Ref), "after the grace window")
		e.Works(e.OK(e.Refresh(otherLaptop.RefreshToken)).AccessToken)
	})
}

func TestIdleGrantEnds(t *testing.T) {
	t.Parallel()
	e := emastest.Start(t, emastest.Options{})
	tokens := e.Flow(dana).Tokens()
	e.Reconfigure(func(cfg *configv1.Config) { cfg.Lifetimes = &configv1.Lifetimes{GrantIdle: moment} })
	waitAMoment()
	wantIn(t, e.Reason(e.Refused(e.Refresh(tokens.RefreshToken), "invalid_grant").Ref), "idle")
}

func TestGrantEndsWithItsSignInHoweverBusy(t *testing.T) {
	t.Parallel()
	e := emastest.Start(t, withLifetimes(emastest.Options{}, &configv1.Lifetimes{GrantMax: durationpb.New(4 * time.Second)}))
	tokens := e.OK(e.Refresh(e.Flow(dana).Tokens().RefreshToken))
	want(t, "the token ends with the grant", tokens.ExpiresIn <= 4, true)
	time.Sleep(time.Until(time.Unix(e.Claims(tokens.AccessToken).Expires+1, 0)))
	e.Refused(e.Refresh(tokens.RefreshToken), "invalid_grant")
	want(t, "active", e.Active(tokens.AccessToken), false)
}

func TestRefreshNarrowsTheTokenAndNotTheGrant(t *testing.T) {
	e := start(t)
	tokens := e.Flow(dana, "scope", "tickets:write").Tokens()
	for _, c := range [][2]string{
		{"tickets:read", "tickets:read"},
		{"", "tickets:write"},
		{"offline_access", "tickets:write"},
		{"tickets:write tickets:admin offline_access", "tickets:write"},
	} {
		tokens = e.OK(e.Refresh(tokens.RefreshToken, "scope", c[0]))
		want(t, "scope for "+c[0], tokens.Scope, c[1])
	}
	readOnly := e.Flow(dana).Tokens()
	e.Refused(e.Refresh(readOnly.RefreshToken, "scope", "tickets:write"), "invalid_scope")
	e.Refused(e.Refresh(readOnly.RefreshToken, "resource", e.Wiki.URL), "invalid_target")
	e.OK(e.Refresh(readOnly.RefreshToken, "resource", e.Tickets.URL))
}

func TestPolicyChangesReachTokensAndRefreshes(t *testing.T) {
	emastest.EachStore(t, func(t *testing.T, o emastest.Options) {
		e := emastest.Start(t, o)
		tickets := e.Flow(dana, "scope", "tickets:write").Tokens()
		wiki := e.Flow(dana, "resource", e.Wiki.URL).Tokens()

		widened := e.EditPolicy(func(p *policyv1.Policy) { p.Roles[0].Access[0].Scopes = []string{"tickets:write", "tickets:admin"} })
		want(t, "narrowed", widened.Narrowed, false)
		want(t, "active after a gain", e.Active(tickets.AccessToken), true)
		want(t, "scope after a gain", e.OK(e.Refresh(tickets.RefreshToken)).Scope, "tickets:write")

		e.EditPolicy(func(p *policyv1.Policy) { p.Roles[0].Access[0].Scopes = []string{"tickets:read"} })
		e.Dies(tickets.AccessToken)
		tickets = e.OK(e.Refresh(tickets.RefreshToken))
		want(t, "scope after a loss", tickets.Scope, "tickets:read")
		e.Works(tickets.AccessToken)

		e.EditPolicy(func(p *policyv1.Policy) { p.Roles[0].Members[0].Groups = []string{"another-team"} })
		e.Dies(tickets.AccessToken)
		e.Refused(e.Refresh(tickets.RefreshToken), "invalid_grant")
		e.EditPolicy(func(p *policyv1.Policy) { p.Roles[0].Members[0].Groups = dana.Groups })
		e.Refused(e.Refresh(tickets.RefreshToken), "invalid_grant")
		want(t, "the other server's token is active", e.Active(wiki.AccessToken), true)
	})
}

func TestRespellingAResourceEndsItsGrants(t *testing.T) {
	e := start(t)
	tokens := e.Flow(dana).Tokens()
	e.EditPolicy(func(p *policyv1.Policy) { p.Servers[0].Resource += "/" })
	e.Refused(e.Refresh(tokens.RefreshToken), "invalid_grant")
}

func TestTokenDoesNotGainWhatItsScopeNewlyImplies(t *testing.T) {
	e := start(t)
	tokens := e.Flow(dana, "scope", "tickets:write").Tokens()
	e.EditPolicy(func(p *policyv1.Policy) { p.Servers[0].Scopes[1].Implies = []string{"tickets:read", "tickets:admin"} })
	want(t, "active", e.Active(tokens.AccessToken), false)
}

func TestNoRefreshTokenWithoutTheGrantType(t *testing.T) {
	e := start(t)
	before := e.Flow(dana).Tokens()
	e.EditPolicy(func(p *policyv1.Policy) { p.Clients[1].GrantTypes = []string{"authorization_code"} })
	want(t, "refresh_token", e.Flow(dana).Tokens().RefreshToken, "")
	e.Refused(e.Refresh(before.RefreshToken), "unauthorized_client")
}
