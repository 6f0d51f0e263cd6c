// Package revocation decides whether an unexpired access token is dead.
//
// Tokens are not stored. Each carries two counters from the moment it was
// minted: its person's epoch and the deployment's revision. A [Cutoff] says
// that a target's tokens are dead below some count. No clocks are compared, so
// a cutoff also kills a token that another replica is minting at that moment.
package revocation

import (
	"cmp"
	"maps"
	"math"
	"slices"
	"sync"
	"time"

	"github.com/emas/emas/internal/token"
	feedv1 "github.com/emas/emas/proto/emas/feed/v1"
)

// Retention is how long a cutoff matters: the longest token life, and slack for clocks.
const Retention = token.MaxLifetime + 15*time.Minute

// Ever is the count of a cutoff whose target never gets another token.
const Ever = math.MaxUint64

// Next returns a counter's next value. Keeping up with the clock is not needed
// for order; it means that a store which lost data does not hand out counts
// that guards already hold to be dead.
func Next(count uint64) uint64 { return max(count+1, uint64(time.Now().Unix())) }

// A Target is a set of tokens.
type Target struct {
	Kind   string `json:"kind"`
	ID     string `json:"id,omitzero"`
	Server string `json:"server,omitzero"` // if set, only this resource and those that it calls need to hear of it
	Client string `json:"client,omitzero"`
}

// All is every token, counted by revision.
func All() Target { return Target{Kind: "all"} }

// Person is a person's tokens, counted by that person's epoch.
func Person(id string) Target { return Target{Kind: "person", ID: id} }

// SignIn is the tokens that came from one sign-in at the identity provider.
func SignIn(id string) Target { return Target{Kind: "sign_in", ID: id} }

// Grant is the tokens of one grant.
func Grant(resource, id string) Target { return Target{Kind: "grant", ID: id, Server: resource} }

// Token is one token.
func Token(resource, id string) Target { return Target{Kind: "token", ID: id, Server: resource} }

// Client is a client's tokens, counted by revision.
func Client(id string) Target { return Target{Kind: "client", Client: id} }

// Server is a server's tokens, counted by revision.
func Server(resource string) Target { return Target{Kind: "server", Server: resource} }

// Role is the tokens that name a role, counted by revision.
func Role(name string) Target { return Target{Kind: "role", ID: name} }

// Access is the tokens that name a role, on one server, through one client or
// (if it is empty) any, counted by revision.
func Access(resource, role, client string) Target {
	return Target{Kind: "access", ID: role, Server: resource, Client: client}
}

// Call is the tokens that one server got for another by exchange, counted by revision.
func Call(from, to string) Target { return Target{Kind: "call", ID: from, Server: to} }

// A Cutoff ends the target's tokens whose counter is lower than Below.
type Cutoff struct {
	Target  Target `json:"target"`
	Below   uint64 `json:"below"`
	Expires int64  `json:"expires"` // Unix seconds
}

// Below returns a cutoff that takes effect now.
func (t Target) Below(count uint64) Cutoff {
	return Cutoff{Target: t, Below: count, Expires: time.Now().Add(Retention).Unix()}
}

// Proto returns the cutoff as the feed sends it.
func (c Cutoff) Proto() *feedv1.Cutoff {
	t := c.Target
	return &feedv1.Cutoff{Kind: t.Kind, Id: t.ID, Server: t.Server, Client: t.Client, Below: c.Below, Expires: c.Expires}
}

// FromProto is the inverse of [Cutoff.Proto].
func FromProto(c *feedv1.Cutoff) Cutoff {
	return Cutoff{Target{c.Kind, c.Id, c.Server, c.Client}, c.Below, c.Expires}
}

// A Set holds cutoffs until they expire. The zero value is empty, and it is
// safe for concurrent use.
type Set struct {
	mu      sync.RWMutex
	cutoffs map[Target]bound
}

type bound struct {
	below   uint64
	expires int64
}

// Add merges cutoffs into the set. Repeats and reordering are harmless.
func (s *Set) Add(cutoffs ...Cutoff) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.cutoffs == nil {
		s.cutoffs = map[Target]bound{}
	}
	for _, c := range cutoffs {
		old := s.cutoffs[c.Target]
		s.cutoffs[c.Target] = bound{max(old.below, c.Below), max(old.expires, c.Expires)}
	}
}

// Revoked reports whether any cutoff ends the token, or one that it was exchanged from.
func (s *Set) Revoked(c *token.Claims) bool {
	s.mu.RLock()
	defer s.mu.RUnlock()
	if s.ends(Person(cmp.Or(c.Owner, c.Subject)), c.Epoch) || s.ends(SignIn(c.SignIn), 0) {
		return true
	}
	link := c.Link()
	for _, parent := range slices.Backward(c.Via) {
		if s.endsLink(c, link) || s.ends(Call(parent.Audience, link.Audience), link.Revision) {
			return true
		}
		link = parent
	}
	return s.endsLink(c, link) || s.ends(Grant(link.Audience, c.Grant), 0)
}

func (s *Set) ends(t Target, count uint64) bool { return count < s.cutoffs[t].below }

func (s *Set) endsLink(c *token.Claims, l token.Link) bool {
	ends := func(t Target) bool { return s.ends(t, l.Revision) }
	return ends(Token(l.Audience, l.ID)) || ends(All()) || ends(Client(c.ClientID)) || ends(Server(l.Audience)) ||
		slices.ContainsFunc(l.Roles, func(role string) bool {
			return ends(Role(role)) || ends(Access(l.Audience, role, "")) || ends(Access(l.Audience, role, c.ClientID))
		})
}

// Snapshot returns all the cutoffs.
func (s *Set) Snapshot() []Cutoff {
	s.mu.RLock()
	defer s.mu.RUnlock()
	cutoffs := make([]Cutoff, 0, len(s.cutoffs))
	for t, b := range s.cutoffs {
		cutoffs = append(cutoffs, Cutoff{t, b.below, b.expires})
	}
	return cutoffs
}

// Prune forgets the cutoffs that no unexpired token can meet.
func (s *Set) Prune(now time.Time) {
	s.mu.Lock()
	defer s.mu.Unlock()
	maps.DeleteFunc(s.cutoffs, func(_ Target, b bound) bool { return b.expires < now.Unix() })
}
