package directory

import (
	"context"
	"errors"
	"time"

	"github.com/emas/emas/internal/audit"
	"github.com/emas/emas/internal/receipt"
	"github.com/emas/emas/internal/store"
)

// schedule files a future exit, in place of any that its source had scheduled before.
func (o *operation) schedule(l *Leaver, earlier []*Leaver) error {
	for _, old := range earlier {
		switch {
		case old.State != receipt.Scheduled:
		case old.Effective.Equal(l.Effective) && old.Who.String() == l.Who.String():
			o.note(receipt.Unchanged, nil, l)
			if l.Reported.After(old.Reported) {
				old.Reported = l.Reported
			}
			return leavers.Put(o.tx, old.ID, old, time.Time{})
		case old.Reported.After(l.Reported):
			return o.record(receipt.Late, l)
		default:
			l.Replaced = append(l.Replaced, old)
		}
	}
	for _, old := range l.Replaced {
		if err := o.withdraw(old); err != nil {
			return err
		}
	}
	l.ID, l.State = audit.NewRef(), receipt.Scheduled
	return errors.Join(o.fileScheduled(l), o.record(receipt.Scheduled, l))
}

func (o *operation) fileScheduled(l *Leaver) error {
	l.Meant = nil
	err := o.each(l.Who, func(p *Person) error {
		l.Meant = append(l.Meant, p.ID)
		return nil
	})
	return errors.Join(err, l.file(o.tx))
}

// EnforceDue blocks the scheduled leavers whose time has come. Every replica
// calls it, and the one that commits first does the work.
func (d *Directory) EnforceDue(ctx context.Context) error {
	for {
		next, _, err := leaversIn(d.Store.View(ctx), receipt.Scheduled, "", 1)
		if err != nil || len(next) == 0 || next[0].Effective.After(time.Now()) {
			return err
		}
		if err := d.Store.Update(ctx, d.enforceSome); err != nil {
			return err
		}
	}
}

// enforceSome issues one receipt for the leavers that were reported together.
func (d *Directory) enforceSome(tx *store.Tx) error {
	soonest, _, err := leaversIn(tx, receipt.Scheduled, "", 200)
	if err != nil {
		return err
	}
	byReport := map[string]*operation{}
	for _, l := range soonest {
		if l.State != receipt.Scheduled || l.Effective.After(time.Now()) {
			continue
		}
		if byReport[l.Receipt] == nil {
			byReport[l.Receipt] = d.begin(tx, l.Cause)
		}
		if err := errors.Join(l.unfile(tx), byReport[l.Receipt].enforce(l)); err != nil {
			return err
		}
	}
	for _, o := range byReport {
		if _, err := o.finish(); err != nil {
			return err
		}
	}
	return nil
}
