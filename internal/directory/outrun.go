package directory

import (
	"context"
	"errors"
	"slices"
	"time"

	"github.com/emas/emas/internal/audit"
	"github.com/emas/emas/internal/journal"
	"github.com/emas/emas/internal/receipt"
	"github.com/emas/emas/internal/registry"
	"github.com/emas/emas/internal/revocation"
	"github.com/emas/emas/internal/store"
)

// RaiseEpochs moves everyone's epoch well ahead. After the store has gone
// back in time, guards hold cutoffs that would end even a person's new tokens.
func (d *Directory) RaiseEpochs(ctx context.Context) error {
	for cursor := ""; ; {
		page, next, err := d.List(ctx, "", cursor, 500)
		if err != nil {
			return err
		}
		ids := make([]string, len(page))
		for i, p := range page {
			ids[i] = p.ID
		}
		err = d.Store.Update(ctx, func(tx *store.Tx) error {
			current, err := people.GetAll(tx, ids)
			for _, p := range current {
				p.Epoch = registry.Leap(p.Epoch)
				err = errors.Join(err, p.save(tx))
			}
			return err
		})
		if cursor = next; err != nil || next == "" {
			return err
		}
	}
}

// RevokeOvertaken revokes again the people whose lost records could not be put back.
func (d *Directory) RevokeOvertaken(ctx context.Context, by audit.Event, loss journal.Loss) error {
	below := map[string]uint64{}
	for _, c := range loss.Cutoffs {
		if id := c.Target.ID; c.Target == revocation.Person(id) && slices.Contains(loss.Overtaken, people.Key(id)) {
			below[id] = max(below[id], c.Below)
		}
	}
	return d.Store.Update(ctx, func(tx *store.Tx) error {
		for id, count := range below {
			p, err := people.Get(tx, id)
			if err != nil {
				return err
			}
			p.Epoch = max(p.Epoch, count)
			if err := errors.Join(p.regainBlocks(tx), d.revoke(tx, by, p)); err != nil {
				return err
			}
		}
		return nil
	})
}

// regainBlocks mends a person whose record is older than the reports that block them.
func (p *Person) regainBlocks(tx *store.Tx) error {
	_, reports, err := filedUnder(tx, p.labels())
	for _, l := range reports {
		held := slices.ContainsFunc(p.Blocks, func(b Block) bool { return b.Leaver == l.ID })
		if l.State == receipt.Blocked && slices.Contains(l.People, p.ID) && !held {
			p.Blocks = append(p.Blocks, Block{l.Cause.Source, l.ID, time.Now()})
		}
	}
	return err
}
