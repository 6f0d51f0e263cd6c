package clients

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/emas/emas/internal/audit"
	"github.com/emas/emas/internal/policy"
	"github.com/emas/emas/internal/refusal"
	"github.com/emas/emas/internal/registry"
	"github.com/emas/emas/metadata/cimd"
)

const (
	// An approved document stays in force this long after its host last served one.
	lastGoodLifetime = 30 * 24 * time.Hour
	// How coarsely that time is recorded, since each record is a write.
	seenPrecision = 24 * time.Hour
)

// InForce returns the version of a client's document that emas acts on, or nil
// if it has not been fetched yet. The first version seen is approved by the
// client's listing; a preset stands in for that.
func InForce(approval *registry.Approval, c *policy.Client) *cimd.Document {
	if c.Fetched() && approval != nil && approval.Document != nil {
		return withoutForeign(approval.Document, c)
	}
	return Registered(c)
}

// approved returns the document in force. It waits for the client's host only
// if there is none, so an outage there costs nothing.
func (s *Service) approved(ctx context.Context, state *registry.State, c *policy.Client) (*cimd.Document, error) {
	approval := state.Approval(c.ID)
	doc := InForce(approval, c)
	if doc != nil && (c.Preset != nil || time.Since(approval.Seen) < lastGoodLifetime) {
		if s.watchPace.Allow(c.ID, 1) {
			s.watching.Go(func() {
				if _, err := s.review(s.closing, c); err != nil && s.closing.Err() == nil {
					s.logger.Warn("cannot check a client's document; the approved one stays in force", "client", c.ID, "error", err)
				}
			})
		}
		return doc, nil
	}
	approval, err := s.review(ctx, c)
	if errors.Is(err, cimd.ErrInvalid) && doc == nil {
		return nil, refusal.InvalidClient.Say("The client's metadata document is not valid.").Because(err.Error())
	} else if err != nil {
		return nil, refusal.Unavailable.Say("The client's metadata document cannot be fetched just now. Try again shortly.").Because(err.Error())
	}
	return approval.Document, nil
}

func withoutForeign(doc *cimd.Document, c *policy.Client) *cimd.Document {
	if c.Preset == nil || len(c.Preset.Foreign) == 0 {
		return doc
	}
	own := *doc
	own.RedirectURIs = slices.DeleteFunc(slices.Clone(doc.RedirectURIs), func(r string) bool { return slices.Contains(c.Preset.Foreign, r) })
	return &own
}

// Review fetches a client's document now, for an admin, and returns its approval.
func (s *Service) Review(ctx context.Context, c *policy.Client) (*registry.Approval, error) {
	s.documents.Forget(c.ID)
	return s.review(ctx, c)
}

// review compares what a client's host serves with what is in force. A change
// of redirects, keys or authentication method becomes pending; any other is taken.
func (s *Service) review(ctx context.Context, c *policy.Client) (*registry.Approval, error) {
	served, err := s.documents.Get(ctx, c.ID)
	if err != nil {
		return nil, err
	}
	served = withoutForeign(served, c)
	compare := func(old *registry.Approval) (next *registry.Approval, changes []string) {
		if current := InForce(old, c); current != nil {
			changes = current.TrustChanges(served)
		}
		next = &registry.Approval{Seen: time.Now()}
		if old != nil {
			next.Document = old.Document
		}
		if len(changes) > 0 {
			next.Pending = served
		} else if c.Preset == nil || next.Document != nil {
			next.Document = served
		}
		return next, changes
	}
	old := s.registry.Cached().Approval(c.ID)
	next, _ := compare(old)
	if old != nil && time.Since(old.Seen) < seenPrecision && same(old.Document, next.Document) && same(old.Pending, next.Pending) {
		return old, nil
	}
	err = s.registry.UpdateApproval(ctx, event(), c.ID, func(old *registry.Approval, e *audit.Event) (*registry.Approval, error) {
		var changes []string
		next, changes = compare(old)
		if e.Type = "document.seen"; len(changes) > 0 {
			e.Type, e.Reason = "document.changed", strings.Join(changes, "; ")
		}
		return next, nil
	})
	return next, err
}

func same(a, b *cimd.Document) bool {
	if a == nil || b == nil {
		return a == b
	}
	return a.Name == b.Name && slices.Equal(a.GrantTypes, b.GrantTypes) && len(a.TrustChanges(b)) == 0
}

// PendingChanges says in words how a client's pending document differs from the one in force.
func PendingChanges(approval *registry.Approval, c *policy.Client) []string {
	current := InForce(approval, c)
	if current == nil || approval == nil || approval.Pending == nil {
		return nil
	}
	return current.TrustChanges(approval.Pending)
}

// ErrNotPending means that the changes to accept are not the ones that wait.
var ErrNotPending = errors.New("those changes are not pending")

// Accept puts a client's pending document in force, provided that its changes
// are the ones that the admin has read.
func (s *Service) Accept(ctx context.Context, by audit.Event, c *policy.Client, changes []string) error {
	by.Type, by.Reason = "document.accepted", strings.Join(changes, "; ")
	return s.registry.UpdateApproval(ctx, by, c.ID, func(a *registry.Approval, _ *audit.Event) (*registry.Approval, error) {
		if len(changes) == 0 || !slices.Equal(changes, PendingChanges(a, c)) {
			return nil, fmt.Errorf("%w for %s", ErrNotPending, c.Name)
		}
		return &registry.Approval{Document: a.Pending, Seen: a.Seen}, nil
	})
}
