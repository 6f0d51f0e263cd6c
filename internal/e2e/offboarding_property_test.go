package e2e

import (
	"crypto/rand"
	"flag"
	"net/http"
	"net/url"
	"slices"
	"sync"
	"testing"
	"time"

	"pgregory.net/rapid"

	"github.com/emas/emas/idp/idptest"
	"github.com/emas/emas/internal/emastest"
	"github.com/emas/emas/internal/sandbox"
	"github.com/emas/emas/metadata"
	adminv1 "github.com/emas/emas/proto/emas/admin/v1"
	policyv1 "github.com/emas/emas/proto/emas/policy/v1"
)

// A modelGrant is one sign-in, with every token that has come of it.
type modelGrant struct {
	person  *modelPerson
	refresh string
	access  []string // for the wiki
	hops    []string // exchanged for those
	dead    bool
}

type modelPerson struct {
	idptest.User
	byHR, byAdmin bool
	reinstated    bool // an admin has lifted a block of theirs
}

// An accessModel knows what should be alive, and drives two replicas.
type accessModel struct {
	company
	replicas []*sandbox.Replica
	people   []*modelPerson
	grants   []*modelGrant
	seen     map[string]int // sign-ins that show a block or its end, over all runs
}

func (m *accessModel) replica(t *rapid.T) *sandbox.Replica {
	return m.replicas[rapid.IntRange(0, 1).Draw(t, "replica")]
}

func (m *accessModel) person(t *rapid.T) *modelPerson {
	return m.people[rapid.IntRange(0, len(m.people)-1).Draw(t, "person")]
}

func (m *accessModel) grant(t *rapid.T) *modelGrant {
	if len(m.grants) == 0 {
		t.Skip("nobody has signed in")
	}
	return m.grants[len(m.grants)-1-rapid.IntRange(0, len(m.grants)-1).Draw(t, "grants ago")]
}

func (m *accessModel) post(r *sandbox.Replica, path string, form url.Values) *sandbox.Reply {
	reply, err := sandbox.PostForm(m.t.Context(), r.URL+path, form)
	if err != nil {
		return &sandbox.Reply{Body: err.Error()}
	}
	return reply
}

func asServer(s *sandbox.MCPServer, pairs ...string) url.Values {
	return emastest.Edit(url.Values{"client_id": {s.Credential.ClientId}, "client_secret": {s.Credential.ClientSecret}}, pairs...)
}

func (m *accessModel) signIn(t *rapid.T) {
	p, r := m.person(t), m.replica(t)
	if p.byHR || p.byAdmin {
		m.turnedAway(p.User)
		m.seen["blocked"]++
		return
	}
	flow := m.Flow(p.User, "resource", m.Wiki.URL)
	reply := m.OK(m.post(r, metadata.TokenPath, flow.Redemption(flow.Code())))
	m.grants = append(m.grants, &modelGrant{person: p, refresh: reply.RefreshToken, access: []string{reply.AccessToken}})
	if p.reinstated {
		m.seen["reinstated"]++
	}
}

// minting returns a refresh or an exchange, which keeps whatever it is given.
func (m *accessModel) minting(t *rapid.T, g *modelGrant) func() *sandbox.Reply {
	r, exchange := m.replica(t), rapid.Bool().Draw(t, "exchange")
	return func() (reply *sandbox.Reply) {
		if exchange {
			reply = m.post(r, metadata.TokenPath, asServer(m.Wiki, "grant_type", metadata.TokenExchangeGrant,
				"subject_token", g.access[len(g.access)-1], "subject_token_type", metadata.AccessTokenType, "resource", m.Tickets.URL))
			if reply.AccessToken != "" {
				g.hops = append(g.hops, reply.AccessToken)
			}
		} else if reply = m.post(r, metadata.TokenPath, emastest.RefreshForm(g.refresh)); reply.AccessToken != "" {
			g.refresh, g.access = reply.RefreshToken, append(g.access, reply.AccessToken)
		}
		return reply
	}
}

func (m *accessModel) mint(t *rapid.T) {
	g := m.grant(t)
	if reply := m.minting(t, g)(); g.dead != (reply.Error == "invalid_grant") || g.dead == (reply.Status == http.StatusOK) {
		t.Fatalf("a grant that is dead: %v got %v", g.dead, reply)
	}
}

// takeAway ends a grant in one of several ways, while another request mints from it.
func (m *accessModel) takeAway(t *rapid.T) {
	g, r := m.grant(t), m.replica(t)
	how := rapid.SampledFrom([]string{"revoke", "webhook", "offboard", "grant", "client", "server", "role", "all"}).Draw(t, "how")
	p, ctx, id := g.person, m.t.Context(), m.Claims(g.access[0]).Grant
	var racing sync.WaitGroup
	defer racing.Wait()
	mint, lead := m.minting(t, g), time.Duration(rapid.IntRange(0, 2000).Draw(t, "delay"))*time.Microsecond
	racing.Go(func() {
		time.Sleep(lead)
		mint()
	})
	var err error
	ends := func(other *modelGrant) bool { return other.person == p }
	switch how {
	case "revoke":
		_, err = r.Admin.RevokePerson(ctx, &adminv1.RevokePersonRequest{User: p.Email})
	case "webhook":
		p.byHR = true
		m.tell(r, "terminated", p)
	case "offboard":
		p.byAdmin = true
		_, err = r.Admin.OffboardPerson(ctx, &adminv1.OffboardPersonRequest{User: p.Email})
	default:
		ends = func(other *modelGrant) bool { return other == g || how != "grant" }
		_, err = r.Admin.RevokeTokens(ctx, map[string]*adminv1.RevokeTokensRequest{
			"grant":  {Target: &adminv1.RevokeTokensRequest_Grant{Grant: id}},
			"client": {Target: &adminv1.RevokeTokensRequest_Client{Client: "cli"}},
			"server": {Target: &adminv1.RevokeTokensRequest_Server{Server: "wiki"}},
			"role":   {Target: &adminv1.RevokeTokensRequest_Role{Role: "staff"}},
			"all":    {Target: &adminv1.RevokeTokensRequest_All{All: true}},
		}[how])
	}
	m.Must(err)
	for _, other := range m.grants {
		other.dead = other.dead || ends(other)
	}
}

func (m *accessModel) tell(r *sandbox.Replica, event string, p *modelPerson) {
	body := hrBody(event, time.Now(), byEmail(p.User))
	reply, err := sandbox.Do(m.t.Context(), http.MethodPost, r.URL+"/webhooks/hr", body, m.standardHeaders(hrSecret, rand.Text(), time.Now(), body)...)
	m.Must(err)
	m.OK(reply)
}

func (m *accessModel) giveBack(t *rapid.T) {
	p, r := m.grant(t).person, m.replica(t)
	blocked := p.byHR || p.byAdmin
	if p.byHR = false; rapid.Bool().Draw(t, "by HR") {
		m.tell(r, "rehired", p)
		return
	}
	p.byAdmin, p.reinstated = false, p.reinstated || blocked
	_, err := r.Admin.ReinstatePerson(m.t.Context(), &adminv1.ReinstatePersonRequest{User: p.Email})
	m.Must(err)
}

// check asks about every token, at a replica that may not have made the last change.
func (m *accessModel) check(t *rapid.T) {
	r := m.replica(t)
	for i, g := range m.grants {
		for server, tokens := range map[*sandbox.MCPServer][]string{m.Wiki: g.access, m.Tickets: g.hops} {
			for _, token := range tokens {
				if m.OK(m.post(r, metadata.IntrospectPath, asServer(server, "token", token))).Active == g.dead {
					t.Fatalf("grant %d is dead: %v, but its token for %s is not so", i, g.dead, server.Name)
				}
			}
		}
	}
}

// Give -rapid.seed and -rapid.checks to look further.
func TestOffboardingLeavesNoTokenAlive(t *testing.T) {
	given := map[string]bool{}
	flag.Visit(func(f *flag.Flag) { given[f.Name] = true })
	for name, value := range map[string]string{"rapid.seed": "1042", "rapid.checks": "4", "rapid.nofailfile": "true"} {
		if usual := flag.Lookup(name).Value; !given[name] {
			defer func(old string) { _ = usual.Set(old) }(usual.String())
			_ = usual.Set(value)
		}
	}
	c := startCompany(t, emastest.Options{Redis: true})
	c.EditPolicy(func(p *policyv1.Policy) {
		p.Servers[1].Calls = []*policyv1.Call{{Server: "tickets", Scopes: []string{"tickets:read"}}}
	})
	replicas, ended, seen := []*sandbox.Replica{c.Replica, c.NewReplica()}, map[string]int{}, map[string]int{}
	rapid.Check(t, func(t *rapid.T) {
		m := &accessModel{company: c, replicas: replicas, seen: seen, people: []*modelPerson{{User: c.hire()}, {User: c.hire()}}}
		t.Repeat(map[string]func(*rapid.T){"sign in": m.signIn, "mint": m.mint, "take away": m.takeAway, "give back": m.giveBack, "": m.check})
		for _, g := range m.grants {
			for _, token := range slices.Concat(g.access, g.hops) {
				if g.dead {
					m.Dies(token)
					ended[m.Claims(token).Audience]++
				} else {
					m.Works(token)
				}
			}
		}
	})
	if ended[c.Wiki.URL] == 0 || ended[c.Tickets.URL] == 0 {
		t.Errorf("the run ended too few tokens to show anything: %v", ended)
	}
	if seen["blocked"] == 0 || seen["reinstated"] == 0 {
		t.Errorf("the run needs a sign-in by someone blocked, and one by someone reinstated: %v", seen)
	}
}
