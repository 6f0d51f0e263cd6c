package directory

import (
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/emas/emas/internal/receipt"
	"github.com/emas/emas/internal/store"
	adminv1 "github.com/emas/emas/proto/emas/admin/v1"
)

// comeBack withdraws the source's own reports. It leaves the counters alone, so no old token revives.
func (o *operation) comeBack(s Signal) error {
	reports, err := o.reportsOf(s.Who)
	for _, l := range reports {
		passedOn, readErr := o.passedOn(l, s.Who)
		switch err = errors.Join(err, readErr); {
		case passedOn:
		case !s.At.IsZero() && s.At.Before(l.Reported):
			err = errors.Join(err, o.record(receipt.Late, &Leaver{Who: s.Who, Effective: s.At}))
		default:
			err = errors.Join(err, o.withdraw(l))
		}
	}
	// A provider's word on one of its accounts outranks its earlier report that only shared an email.
	if s.Who.Provider != "" && s.At.IsZero() {
		err = errors.Join(err, o.each(Who{Person: s.Who.Person}, func(p *Person) error {
			return o.release(p, func(b Block) bool { return b.Source == o.cause.Source })
		}))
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

// passedOn reports whether who shares only an email with a report, and that
// address now has another holder, whom who may mean.
func (o *operation) passedOn(l *Leaver, who Who) (bool, error) {
	shared := slices.DeleteFunc(who.labels(), func(id string) bool { return !slices.Contains(l.Who.labels(), id) })
	if l.State != receipt.Blocked || slices.ContainsFunc(shared, func(id string) bool { return !strings.HasPrefix(id, emailLabel) }) {
		return false, nil
	}
	holders, _, err := filedUnder(o.tx, shared)
	return slices.ContainsFunc(holders, func(p *Person) bool { return l.Who.admits(p) && !slices.Contains(l.People, p.ID) }), err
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
	}
	if err := o.release(p, func(Block) bool { return true }); err != nil {
		return nil, err
	}
	return o.finish()
}

// release lifts some of one person's blocks, and leaves the reports standing for anyone else.
func (o *operation) release(p *Person, chosen func(Block) bool) error {
	if !slices.ContainsFunc(p.Blocks, chosen) {
		return nil
	}
	for _, b := range p.Blocks {
		if !chosen(b) {
			continue
		}
		l, err := leavers.Get(o.tx, b.Leaver)
		if err != nil {
			return fmt.Errorf("read the leaver %s: %w", b.Leaver, err)
		}
		if l.People = without(l.People, p.ID); len(l.People) == 0 {
			err = l.unfile(o.tx)
		} else {
			err = leavers.Put(o.tx, l.ID, l, time.Time{})
		}
		if err != nil {
			return err
		}
	}
	p.Blocks = slices.DeleteFunc(p.Blocks, chosen)
	return o.lifted(p)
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
