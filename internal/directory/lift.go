package directory

import (
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/emas/emas/internal/receipt"
	"github.com/emas/emas/internal/store"
	adminv1 "github.com/emas/emas/proto/emas/admin/v1"
)

// comeBack withdraws the source's own reports. It leaves the counters alone, so no old token revives.
func (o *operation) comeBack(s Signal) error {
	reports, err := o.reportsOf(s.Who)
	for _, l := range reports {
		if !s.At.IsZero() && s.At.Before(l.Reported) {
			err = errors.Join(err, o.record(receipt.Late, &Leaver{Who: s.Who, Effective: s.At}))
		} else {
			err = errors.Join(err, o.withdraw(l))
		}
	}
	if s.At.IsZero() {
		return err
	}
	// The report that this takes back may still be on its way.
	for _, id := range s.Who.labels() {
		err = errors.Join(err, editLabel(o.tx, id, func(l *label) {
			if l.Returns == nil {
				l.Returns = map[string]comeback{}
			}
			if s.At.After(l.Returns[o.cause.Source].At) {
				l.Returns[o.cause.Source] = comeback{s.Who, s.At}
			}
		}))
	}
	return err
}

// withdraw forgets a report, and lifts the blocks that came of it.
func (o *operation) withdraw(l *Leaver) error {
	blocked, err := people.GetAll(o.tx, l.People)
	if len(blocked) == 0 {
		err = errors.Join(err, o.record(receipt.Cancelled, l))
	}
	for _, p := range blocked {
		p.Blocks = slices.DeleteFunc(p.Blocks, func(b Block) bool { return b.Leaver == l.ID })
		err = errors.Join(err, o.lifted(p))
	}
	return errors.Join(err, l.unfile(o.tx))
}

// lifted saves a person who has lost a block.
func (o *operation) lifted(p *Person) error {
	o.note(receipt.Lifted, p, nil).StillBlockedBy = p.BlockedBy()
	e := p.About(o.cause.Audit())
	if e.Type = "person.reinstated"; len(p.Blocks) > 0 {
		e.Type = "person.block_lifted"
	}
	return errors.Join(p.save(o.tx), o.Audit.Record(o.tx, e))
}

// Reinstate lifts every source's block on a person, and forgets the reports
// that then block nobody.
func (d *Directory) Reinstate(tx *store.Tx, cause receipt.Cause, id string) (*adminv1.Receipt, error) {
	p, err := people.Get(tx, id)
	if err != nil {
		return nil, err
	}
	o := d.begin(tx, cause)
	if len(p.Blocks) == 0 {
		o.note(receipt.Unchanged, p, nil)
		return o.finish()
	}
	for _, b := range p.Blocks {
		l, err := leavers.Get(tx, b.Leaver)
		if err != nil {
			return nil, fmt.Errorf("read the leaver %s: %w", b.Leaver, err)
		}
		if l.People = without(l.People, id); len(l.People) == 0 {
			err = l.unfile(tx)
		} else {
			err = leavers.Put(tx, l.ID, l, time.Time{})
		}
		if err != nil {
			return nil, err
		}
	}
	p.Blocks = nil
	if err := o.lifted(p); err != nil {
		return nil, err
	}
	return o.finish()
}

// Cancel takes back one report. The receipt is nil if there is none with that id.
func (d *Directory) Cancel(tx *store.Tx, cause receipt.Cause, id string) (*adminv1.Receipt, error) {
	reports, err := leavers.GetAll(tx, []string{id})
	if err != nil || len(reports) == 0 {
		return nil, err
	}
	o := d.begin(tx, cause)
	if err := o.withdraw(reports[0]); err != nil {
		return nil, err
	}
	return o.finish()
}

// UndoReceipt takes back the reports on a receipt. Its own is nil if none still stands.
func (d *Directory) UndoReceipt(tx *store.Tx, cause receipt.Cause, r *adminv1.Receipt) (*adminv1.Receipt, error) {
	var ids []string
	for _, e := range r.Effects {
		if e.Leaver != "" && e.Action != receipt.Cancelled {
			ids = append(ids, e.Leaver)
		}
	}
	reports, err := leavers.GetAll(tx, sortedSet(ids))
	if err != nil {
		return nil, err
	}
	return d.begin(tx, cause).undo(reports, r.Received.AsTime())
}

// ErrTooMany means that more reports were chosen than one commit takes.
var ErrTooMany = fmt.Errorf("that is more than %d reports; start with a later time, and repeat", MaxSignals)

// UndoSince takes back all that a source has reported since a time. The receipt is nil if that is nothing.
func (d *Directory) UndoSince(tx *store.Tx, cause receipt.Cause, source string, since time.Time) (*adminv1.Receipt, error) {
	reports, _, err := leaversIn(tx, source, position(source, since), MaxSignals+1)
	if err != nil {
		return nil, err
	}
	if len(reports) > MaxSignals {
		return nil, ErrTooMany
	}
	return d.begin(tx, cause).undo(reports, since)
}

func (o *operation) undo(reports []*Leaver, since time.Time) (*adminv1.Receipt, error) {
	var ids []string
	for _, l := range reports {
		ids = append(ids, l.Who.labels()...)
	}
	if _, _, err := filedUnder(o.tx, ids); err != nil { // in a few round trips
		return nil, err
	}
	for _, l := range reports {
		if err := errors.Join(o.withdraw(l), o.restore(l.Replaced, since)); err != nil {
			return nil, err
		}
	}
	return o.finish()
}

// restore schedules again the exits that stood at a time.
func (o *operation) restore(replaced []*Leaver, at time.Time) (err error) {
	for _, l := range replaced {
		if l.Cause.Received.Before(at) {
			err = errors.Join(err, l.file(o.tx), o.record(receipt.Scheduled, l))
		} else {
			err = errors.Join(err, o.restore(l.Replaced, at))
		}
	}
	return err
}
