package receipt

import (
	"cmp"
	"context"
	"crypto/sha256"
	"errors"
	"fmt"
	"maps"
	"slices"
	"sync/atomic"
	"time"

	"github.com/go-json-experiment/json"
	"google.golang.org/protobuf/types/known/timestamppb"

	"github.com/emas/emas/internal/policy"
	"github.com/emas/emas/internal/store"
	adminv1 "github.com/emas/emas/proto/emas/admin/v1"
)

// A lifetime says how long a server's tokens last. The policy in force is not
// enough, since tokens outlive the policy that they were issued under.
type lifetime struct {
	Name    string `json:"name"`
	Seconds int64  `json:"seconds"` // 0 once the server has left the policy
	// Earlier is when the last token of an earlier, longer lifetime expires.
	Earlier  int64 `json:"earlier,omitzero"`
	External bool  `json:"external,omitzero"`
}

func (l lifetime) lastExpiry(now time.Time) int64 { return max(l.Earlier, now.Unix()+l.Seconds) }

func (l lifetime) matters(now time.Time) bool { return l.lastExpiry(now) > now.Unix() }

// An edition is every server's lifetime, and is never changed. A receipt names
// one in place of listing the servers, so that revoking costs the same however many there are.
type edition struct {
	id        string              // a digest of the lifetimes
	lifetimes map[string]lifetime // by resource
	resources []string            // in order of the servers' names
}

// A heading names the edition in force.
type heading struct {
	Edition string `json:"edition"`
	// Kept is until when a receipt may name it without storing it again.
	Kept time.Time `json:"kept,omitzero"`
}

const (
	// This has the lifetimes in force, and by its id each edition that a receipt names.
	editions store.Table[map[string]lifetime] = "token-lifetimes"
	headings store.Table[heading]             = "token-lifetimes-heading"
)

func newEdition(id string, lifetimes map[string]lifetime) *edition {
	return &edition{id, lifetimes, slices.SortedFunc(maps.Keys(lifetimes), func(a, b string) int {
		return cmp.Or(cmp.Compare(lifetimes[a].Name, lifetimes[b].Name), cmp.Compare(a, b))
	})}
}

// A Memo keeps the latest edition in memory. The zero value is empty.
type Memo struct{ latest atomic.Pointer[memo] }

type memo struct {
	*edition
	policy *policy.Policy // which it agrees with
}

func (b Book) edition(tx *store.Tx, id string) (*edition, error) {
	if m := b.Memo.latest.Load(); m != nil && m.id == id {
		return m.edition, nil
	}
	lifetimes, err := editions.Get(tx, id)
	if err != nil {
		return nil, err
	}
	return newEdition(id, *lifetimes), nil
}

// currentEdition returns the edition in force, first replacing it if the policy calls for that.
func (b Book) currentEdition(tx *store.Tx, now time.Time) (*edition, error) {
	head, err := headings.GetOrZero(tx, only)
	if err != nil {
		return nil, err
	}
	p := b.Registry.Cached().Policy
	if m := b.Memo.latest.Load(); m != nil && m.id == head.Edition && m.policy == p {
		return m.edition, nil
	}
	stored, err := editions.GetOrZero(tx, only)
	if err != nil {
		return nil, err
	}
	current := b.lifetimesUnder(p, *stored, now)
	text, err := json.Marshal(current, json.Deterministic(true))
	e := newEdition(fmt.Sprintf("%x", sha256.Sum256(text)), current)
	if e.id != head.Edition {
		err = errors.Join(err, headings.Put(tx, only, &heading{Edition: e.id}, time.Time{}), editions.Put(tx, only, &current, time.Time{}))
	}
	tx.OnCommit(func() { b.Memo.latest.Store(&memo{e, p}) })
	return e, err
}

// keep sees that the edition in force outlasts a receipt which is issued now. It writes at most once a day.
func (b Book) keep(tx *store.Tx, e *edition, now time.Time) error {
	head, err := headings.Get(tx, only)
	if err != nil || now.Before(head.Kept) {
		return err
	}
	head.Kept = now.Add(24 * time.Hour)
	// A failover may put this commit back but not the one that made the edition, so the heading never goes alone.
	return errors.Join(headings.Put(tx, only, head, time.Time{}), editions.Put(tx, only, &e.lifetimes, time.Time{}),
		editions.Put(tx, e.id, &e.lifetimes, head.Kept.Add(b.Config.Audit.Retention.AsDuration())))
}

// lifetimesUnder brings stored lifetimes up to date with a policy.
func (b Book) lifetimesUnder(p *policy.Policy, stored map[string]lifetime, now time.Time) map[string]lifetime {
	current := map[string]lifetime{}
	for _, s := range p.Doc.Servers {
		usual := cmp.Or(s.AccessTokenLifetime, b.Config.Lifetimes.AccessToken)
		current[s.Resource] = lifetime{Name: s.Name, Seconds: max(usual.Seconds, s.IdJagTokenLifetime.GetSeconds()), External: s.External != nil}
	}
	for resource, old := range stored {
		l := current[resource]
		if l.Name, l.Earlier = cmp.Or(l.Name, old.Name), old.Earlier; l.Seconds < old.Seconds {
			l.Earlier = old.lastExpiry(now)
		}
		if l.matters(now) {
			current[resource] = l
		}
	}
	return current
}

// NoteLifetimes remembers the token lifetimes in force. Call it often.
func (b Book) NoteLifetimes(ctx context.Context) error {
	return b.Store.Update(ctx, func(tx *store.Tx) error {
		_, err := b.currentEdition(tx, time.Now())
		return err
	})
}

// exposed returns those of the resources whose servers may hold a live token at that time.
func (e *edition) exposed(resources []string, at time.Time) (servers []*adminv1.ServerReceipt) {
	for _, resource := range resources {
		switch l := e.lifetimes[resource]; {
		case l.External:
			servers = append(servers, &adminv1.ServerReceipt{Name: l.Name, Resource: resource, State: External})
		case l.matters(at):
			servers = append(servers, &adminv1.ServerReceipt{Name: l.Name, Resource: resource, LastTokenExpires: &timestamppb.Timestamp{Seconds: l.lastExpiry(at)}})
		}
	}
	return servers
}

// reachedFrom returns a resource, and those that its tokens may have been exchanged for.
func (e *edition) reachedFrom(p *policy.Policy, resource string) []string {
	return slices.DeleteFunc(slices.Clone(e.resources), func(other string) bool {
		server := p.ServerAt(other)
		return other != resource && (server == nil || !p.Concerns(server, resource))
	})
}
