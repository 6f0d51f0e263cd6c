package registry

import (
	"context"
	"errors"

	"github.com/emas/emas/internal/audit"
	"github.com/emas/emas/internal/revocation"
	"github.com/emas/emas/internal/store"
)

// StoredRevision returns the revision in a store that is not open yet, and the
// last one that signed everyone out. Each is 0 if there is none.
func StoredRevision(ctx context.Context, s *store.Store) (current, signedOut uint64, err error) {
	rec, err := records.Get(s.View(ctx), recordID)
	if errors.Is(err, store.ErrNotFound) {
		return 0, 0, nil
	} else if err != nil {
		return 0, 0, err
	}
	for _, f := range rec.Floors {
		if f.Target == revocation.All() {
			signedOut = f.Revision
		}
	}
	return rec.Revision, signedOut, nil
}

// Outrun starts a revision above one that the store has lost, so that the
// cutoffs which guards still hold do not end new tokens.
func (r *Registry) Outrun(ctx context.Context, event audit.Event, lost uint64) error {
	return r.update(ctx, event, func(c *change) error {
		c.Revision = max(c.Revision, lost+1)
		return nil
	})
}
