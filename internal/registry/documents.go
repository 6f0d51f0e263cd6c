package registry

import (
	"context"
	"time"

	"github.com/emas/emas/internal/audit"
	"github.com/emas/emas/metadata/cimd"
)

// An Approval is what emas has accepted of a client's document.
type Approval struct {
	// Document is in force, whatever the client's host now serves.
	Document *cimd.Document `json:"document"`
	// Pending is a newer version that waits for an admin.
	Pending *cimd.Document `json:"pending,omitzero"`
	// Seen is about when the host last served a valid document.
	Seen time.Time `json:"seen"`
}

// Approval returns the approval of that client's document, or nil.
func (s *State) Approval(clientID string) *Approval { return s.record.Documents[clientID] }

// UpdateApproval stores what edit makes of a client's approval, which is nil at first.
func (r *Registry) UpdateApproval(ctx context.Context, by audit.Event, clientID string, edit func(*Approval, *audit.Event) (*Approval, error)) error {
	by.Client = clientID
	return r.update(ctx, by, func(c *change) (err error) {
		c.Documents[clientID], err = edit(c.Documents[clientID], &c.event)
		return err
	})
}
