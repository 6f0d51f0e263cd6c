package faults

import (
	"context"
	"crypto/rand"
	"fmt"
	mathrand "math/rand/v2"
	"net/http"
	"net/url"
	"slices"
	"sync"
	"time"

	"github.com/emas/emas/idp/idptest"
	"github.com/emas/emas/internal/emastest"
	"github.com/emas/emas/internal/sandbox"
	"github.com/emas/emas/metadata"
	adminv1 "github.com/emas/emas/proto/emas/admin/v1"
)

// A user is one person's clients, and whoever revokes them. It does one thing
// at a time and repeats a revocation until it is acknowledged, so it always
// knows which of its tokens must work and which must not.
type user struct {
	*lab
	account  idptest.User
	random   *mathrand.Rand
	sessions []*session
	retired  []*session   // dead, and judged once already
	spent    []url.Values // redemptions that have worked, and will be sent again
	blocked  bool
}

type session struct {
	client  string
	server  *sandbox.MCPServer
	tokens  *sandbox.Reply
	round   int       // in which it began
	revoked time.Time // when that was acknowledged
}

func (s *session) live() bool { return s.revoked.IsZero() }

// answered returns the reply, or nil if the request failed for now.
func (l *lab) answered(reply *sandbox.Reply, err error) *sandbox.Reply {
	if err != nil || reply.Status >= http.StatusInternalServerError {
		l.history.count(failures)
		return nil
	}
	return reply
}

func (l *lab) post(path string, form url.Values) *sandbox.Reply {
	return l.answered(sandbox.PostForm(l.t.Context(), l.Issuer+path, form))
}

// race sends a token request twice at once, which is to two replicas.
func (l *lab) race(form url.Values) (replies [2]*sandbox.Reply) {
	var wg sync.WaitGroup
	for i := range replies {
		wg.Go(func() { replies[i] = l.post(metadata.TokenPath, form) })
	}
	wg.Wait()
	return replies
}

func (u *user) act() {
	live := slices.DeleteFunc(slices.Clone(u.sessions), func(s *session) bool { return !s.live() })
	switch n := u.random.IntN(100); {
	case len(live) == 0, n < 20 && len(live) < 3:
		u.signIn(n%4 == 0)
	case n < 30:
		u.revoke(live[0])
	case n < 65:
		u.refresh(u.sessions[u.random.IntN(len(u.sessions))])
	default:
		s := u.sessions[u.random.IntN(len(u.sessions))]
		u.introspect(s)
		u.call(s)
	}
}

// signIn, like the other steps, reports whether it got a final answer.
func (u *user) signIn(twice bool) bool {
	s := &session{client: []string{"cli", u.AgentID}[u.random.IntN(2)], server: []*sandbox.MCPServer{u.Tickets, u.Wiki}[u.random.IntN(2)], round: u.history.round}
	flow := u.Flow(u.account, "client_id", s.client, "resource", s.server.URL)
	back, err := flow.Browser.Authorize(u.t.Context(), flow.URL())
	if page, ok := err.(*sandbox.Page); ok && page.Status == http.StatusForbidden { //nolint:errorlint // it is never wrapped
		if !u.blocked {
			u.history.find("a sign-in was refused: " + page.Error())
		}
		return true
	}
	if err != nil || !back.Query().Has("code") {
		u.history.count(failures)
		return false
	}
	if u.blocked {
		u.history.find("someone who was offboarded has signed in")
	}
	form := flow.Redemption(back.Query().Get("code"))
	if twice { // at once or after the fault, and either ends the grant
		if u.history.count(doubles); u.random.IntN(2) == 0 {
			u.spend(form, u.post(metadata.TokenPath, form))
			return true
		}
		for _, reply := range u.race(form) {
			u.spend(form, reply)
		}
		return true
	}
	if s.tokens = u.post(metadata.TokenPath, form); s.tokens != nil && u.expect(s, s.tokens.Status == http.StatusOK, "a code", s.tokens) {
		u.sessions = append(u.sessions, s)
		u.history.count(signIns)
	}
	return s.tokens != nil
}

// spend notes a redemption if it worked.
func (u *user) spend(form url.Values, reply *sandbox.Reply) {
	if reply == nil || reply.AccessToken == "" {
		return
	}
	if slices.ContainsFunc(u.spent, func(earlier url.Values) bool { return earlier.Get("code") == form.Get("code") }) {
		u.history.find("a code was spent twice")
	}
	u.spent = append(u.spent, form)
}

// replay sends each spent code again, in case the fault made the store forget it.
func (u *user) replay() {
	for _, form := range u.spent {
		u.insist("a spent code", func() bool {
			reply := u.post(metadata.TokenPath, form)
			u.spend(form, reply)
			return reply != nil
		})
	}
	u.spent = nil
}

// expect judges whether something of a session worked, and returns whether it rightly did.
func (u *user) expect(s *session, worked bool, what string, reply *sandbox.Reply) bool {
	switch {
	case worked && !s.live():
		u.history.find(what + " worked after its revocation was acknowledged")
	case !worked && s.live():
		u.history.find(fmt.Sprintf("%s from round %d was refused: %v", what, s.round, reply))
		u.sessions = slices.DeleteFunc(u.sessions, func(other *session) bool { return other == s })
	}
	return worked && s.live()
}

func (u *user) refresh(s *session) (final bool) {
	for _, reply := range u.race(emastest.RefreshForm(s.tokens.RefreshToken, "client_id", s.client)) {
		if reply == nil {
			continue
		}
		if final = true; !u.expect(s, reply.Status == http.StatusOK, "a refresh token", reply) {
			break
		}
		s.tokens = reply
		u.history.count(refreshes)
	}
	return final
}

func (u *user) introspect(s *session) bool {
	c := s.server.Credential
	reply := u.post(metadata.IntrospectPath, url.Values{"token": {s.tokens.AccessToken}, "client_id": {c.ClientId}, "client_secret": {c.ClientSecret}})
	if reply != nil {
		u.history.count(checks)
		u.expect(s, reply.Active, "introspecting a token", reply)
	}
	return reply != nil
}

func (u *user) call(s *session) bool {
	sent := time.Now()
	reply := u.answered(sandbox.CallWith(u.t.Context(), s.server.URL, "search_"+s.server.Name, s.tokens.AccessToken))
	if reply == nil {
		return false
	}
	u.history.count(checks)
	if reply.Status == http.StatusOK && !s.live() {
		u.history.acceptedAfter(sent.Sub(s.revoked))
		return false
	}
	u.expect(s, reply.Status == http.StatusOK, "a token at a guard", reply)
	return true
}

// revoke ends a session, or all of them, in one of the three ways.
func (u *user) revoke(s *session) {
	ended, ctx := u.sessions, u.t.Context()
	var try func() bool
	switch n := u.random.IntN(10); {
	case n < 4:
		ended, try = []*session{s}, func() bool {
			reply := u.post(metadata.RevokePath, url.Values{"token": {s.tokens.RefreshToken}, "client_id": {s.client}})
			return reply != nil && reply.Status == http.StatusOK
		}
	case n < 9:
		try = func() bool {
			_, err := u.anyReplica().Admin.RevokePerson(ctx, &adminv1.RevokePersonRequest{User: u.account.Email})
			return err == nil
		}
	default:
		body := fmt.Sprintf(`{"type":"employee.terminated","id":%q,"timestamp":%q,"data":{"email":%q}}`, rand.Text(), time.Now().Format(time.RFC3339Nano), u.account.Email)
		u.blocked, try = true, func() bool {
			reply := u.answered(sandbox.Do(ctx, http.MethodPost, u.Issuer+"/webhooks/hr", body, "Authorization", "Bearer "+webhookSecret))
			return reply != nil && reply.Status == http.StatusOK
		}
	}
	u.insist("a revocation", try)
	u.history.count(revocations)
	for _, s := range ended {
		if s.live() {
			s.revoked = time.Now()
		}
	}
}

func (l *lab) anyReplica() *replica { return l.replicas[mathrand.IntN(len(l.replicas))] }

func (l *lab) insist(what string, try func() bool) {
	if !persist(l.t.Context(), try) {
		l.history.find(what + " never got an answer")
	}
}

func (u *user) check(s *session) {
	// The refresh is last, since a refused one could itself end the grant.
	for _, step := range []func(*session) bool{u.introspect, u.call, u.refresh} {
		u.insist("a check of a token", func() bool { return step(s) })
	}
}

// judge checks everything once the fault is over, and leaves the person with a live session.
func (u *user) judge() {
	u.replay()
	for _, s := range slices.Clone(u.sessions) {
		if u.check(s); !s.live() {
			u.retired = append(u.retired, s)
		}
	}
	u.sessions = slices.DeleteFunc(u.sessions, func(s *session) bool { return !s.live() })
	if u.blocked {
		u.insist("a leaver's sign-in", func() bool { return u.signIn(false) })
		u.insist("a reinstatement", func() bool {
			_, err := u.anyReplica().Admin.ReinstatePerson(u.t.Context(), &adminv1.ReinstatePersonRequest{User: u.account.Email})
			return err == nil
		})
		u.blocked = false
	}
	u.insist("a sign-in", func() bool { return u.signIn(false) })
}

// An author changes the policy, in a way that takes no access away.
type author struct{ acknowledged string }

func (a *author) act(l *lab) {
	text := rand.Text()
	l.insist("a policy change", func() bool {
		api := l.anyReplica().Admin
		current, err := api.GetPolicy(l.t.Context(), &adminv1.GetPolicyRequest{})
		if err == nil {
			current.Policy.Servers[0].Title = text
			_, err = api.ApplyPolicy(l.t.Context(), &adminv1.ApplyPolicyRequest{Policy: current.Policy})
		}
		return err == nil
	})
	a.acknowledged = text
	l.history.count(policies)
}

func (a *author) judge(l *lab) {
	for _, r := range l.replicas {
		l.insist("reading the policy", func() bool {
			current, err := r.Admin.GetPolicy(l.t.Context(), &adminv1.GetPolicyRequest{})
			if err == nil && current.Policy.Servers[0].Title != a.acknowledged {
				l.history.find("a replica does not have the last policy that was acknowledged")
			}
			return err == nil
		})
	}
}

// traffic has each user act, and does any chores less often, until stop is called.
func (l *lab) traffic(act func(*user), chores ...func()) (stop func()) {
	ctx, cancel := context.WithCancel(l.t.Context())
	var wg sync.WaitGroup
	repeat := func(pause time.Duration, act func()) {
		wg.Go(func() {
			for ; ctx.Err() == nil; time.Sleep(pause) {
				act()
			}
		})
	}
	for _, u := range l.users {
		repeat(40*time.Millisecond, func() { act(u) })
	}
	for _, chore := range chores {
		repeat(300*time.Millisecond, chore)
	}
	l.t.Cleanup(wg.Wait)
	return func() {
		cancel()
		wg.Wait()
	}
}
