package registry

import (
	"context"
	"slices"

	"github.com/emas/emas/internal/audit"
	"github.com/emas/emas/internal/revocation"
)

// Revoke ends every token and grant of a client, a server, a role or everyone,
// in one write however many there are.
func (r *Registry) Revoke(ctx context.Context, by audit.Event, t revocation.Target) error {
	by.Type = t.Kind + ".revoked"
	return r.update(ctx, by, func(c *change) error {
		c.Floors = slices.DeleteFunc(c.Floors, func(f floor) bool { return f.Target == t || t == revocation.All() })
		c.Floors = append(c.Floors, floor{t, c.Revision})
		c.cut = []revocation.Target{t}
		return nil
	})
}
