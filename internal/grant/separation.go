package grant

import (
	"errors"
	"slices"
	"time"

	"github.com/emas/emas/internal/policy"
	"github.com/emas/emas/internal/refusal"
	"github.com/emas/emas/internal/store"
	"github.com/emas/emas/internal/token"
)

// A holding says which of the two separated labels one subject holds through
// one client. Every token with a label is issued in a transaction that reads
// it, so of two racers for different labels only one can win.
type holding struct {
	Label string `json:"label"`
	// It is held while any of these grants lives, or a token that has none is unexpired.
	Grants []string `json:"grants,omitempty"`
	Until  int64    `json:"until,omitzero"` // Unix seconds
	Epoch  uint64   `json:"epoch,omitzero"` // of the newest such token

	Expires time.Time `json:"expires"`
}

const holdings store.Table[holding] = "holding"

func (r *Request) holdingID() string {
	if r.Person == nil {
		return r.Client.Name
	}
	return r.Client.Name + " " + r.Person.ID
}

// ErrSeparated refuses a request whose every scope conflicts with what is held.
var ErrSeparated = refusal.InvalidScope.Say("This client may not both read untrusted content and take consequential actions, and this access would let it.")

// separate drops the scopes that would give the subject both labels, unless
// the person has approved that or is there to be asked.
func (s *Service) separate(tx *store.Tx, r *Request, d *Decision) (err error) {
	approval, separated := r.State.Policy.Separated(r.Client)
	if !separated || !slices.ContainsFunc(d.Scopes, func(scope string) bool { return len(r.Server.Labels(scope)) > 0 }) {
		return nil
	}
	h, err := s.held(tx, r)
	if err != nil {
		return err
	}
	only := func(label string) func(string) bool {
		return func(scope string) bool { return slices.Equal(r.Server.Labels(scope), []string{label}) }
	}
	if h == nil {
		// With neither held, reading comes first.
		if h = (&holding{Label: policy.Consequential}); slices.ContainsFunc(d.Scopes, only(policy.ReadsUntrusted)) {
			h.Label = policy.ReadsUntrusted
		}
	}
	if slices.ContainsFunc(d.Scopes, only(h.Label)) {
		d.holding = h
	}
	d.Scopes = slices.DeleteFunc(d.Scopes, func(scope string) bool {
		switch {
		case len(r.Server.Labels(scope)) == 0 || only(h.Label)(scope):
			return false
		case approval == 0:
			return true
		case r.Grant != nil && time.Until(r.Grant.ApprovedUntil) > shortestStay/4:
			d.Until = earlier(r.Grant.ApprovedUntil, d.Until)
			return false
		case r.InBrowser && r.names(scope):
			d.Approval = approval
			return false
		}
		return true
	})
	if len(d.Scopes)+len(d.Unmet) == 0 {
		return ErrSeparated.Because("a separation covers " + r.Client.Name + ", and it holds or asks for " + h.Label)
	}
	return nil
}

// names reports whether the scope was asked for, and is not just one of all scopes.
func (r *Request) names(scope string) bool {
	if len(r.Scopes) == 0 {
		return slices.Contains(r.Server.Baseline, scope)
	}
	return slices.Contains(r.Scopes, scope)
}

// held returns the subject's holding without its dead grants, or nil if nothing holds it.
func (s *Service) held(tx *store.Tx, r *Request) (*holding, error) {
	h, err := holdings.Get(tx, r.holdingID())
	if errors.Is(err, store.ErrNotFound) {
		return nil, nil
	} else if err != nil || r.Grant != nil && slices.Contains(h.Grants, r.Grant.ID) {
		return h, err
	}
	live, err := s.live(tx, r.State, h.Grants)
	h.Grants = nil
	for _, g := range live {
		h.Grants = append(h.Grants, g.ID)
	}
	if len(live) == 0 && (h.Until <= time.Now().Unix() || r.Person != nil && h.Epoch < r.Person.Epoch) {
		return nil, err
	}
	return h, err
}

// hold records that a token was issued with the holding's label.
func (h *holding) hold(tx *store.Tx, r *Request, c *token.Claims) error {
	expires := time.Unix(c.Expires, 0)
	switch g := r.Grant; {
	case g == nil:
		h.Until, h.Epoch = max(h.Until, c.Expires), max(h.Epoch, c.Epoch)
	case slices.Contains(h.Grants, g.ID):
		return nil
	default:
		h.Grants, expires = append(h.Grants, g.ID), g.Expires
	}
	if expires.After(h.Expires) {
		h.Expires = expires
	}
	return holdings.Put(tx, r.holdingID(), h, h.Expires)
}
