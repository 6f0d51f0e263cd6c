package directory

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/emas/emas/internal/audit"
	"github.com/emas/emas/internal/receipt"
	"github.com/emas/emas/internal/store"
)

// A Leaver is one source's report that someone leaves. It stays filed under the
// labels that it names until it is taken back, so it also meets people who turn up later.
type Leaver struct {
	ID        string        `json:"id"`
	State     string        `json:"state"` // receipt.Scheduled, receipt.Unmatched or receipt.Blocked
	Who       Who           `json:"who"`
	Sent      Who           `json:"sent"` // Who, before aliases were applied
	Cause     receipt.Cause `json:"cause"`
	Receipt   string        `json:"receipt"`
	Reported  time.Time     `json:"reported"` // by the source's clock
	Effective time.Time     `json:"effective"`

	People []string `json:"people,omitempty"` // whom it blocks
	// Meant are those whom it fitted when it was scheduled, since an address can change before the day.
	Meant []string `json:"meant,omitempty"`
	// Found are the providers at which it fitted someone who had signed in. A
	// newcomer there with the same email is taken for the address's next holder.
	Found []string `json:"found,omitempty"`
	// Replaced are the scheduled exits that it moved, in case it is undone.
	Replaced []*Leaver `json:"replaced,omitempty"`
}

// A Block is one report's hold on a person.
type Block struct {
	Source string    `json:"source"`
	Leaver string    `json:"leaver"`
	Since  time.Time `json:"since"`
}

// BlockedBy returns the sources that block the person, sorted.
func (p *Person) BlockedBy() []string {
	var sources []string
	for _, b := range p.Blocks {
		sources = append(sources, b.Source)
	}
	return sortedSet(sources)
}

const (
	leavers store.Table[Leaver] = "leaver"
	// Members are a state and when it takes effect, or a source and when it arrived, and then the id.
	leaverIndex store.Index = "leaver"
)

func position(list string, t time.Time) string {
	return list + "/" + t.UTC().Format("20060102150405.000") + "/"
}

func (l *Leaver) indexEntries() []string {
	return []string{position(l.State, l.Effective) + l.ID, position(l.Cause.Source, l.Cause.Received) + l.ID}
}

// leaversIn returns up to limit leavers of a state or a source, and the last one's index entry.
func leaversIn(tx *store.Tx, list, after string, limit int) (page []*Leaver, last string, err error) {
	members, err := leaverIndex.Page(tx, list+"/", after, limit)
	if err != nil {
		return nil, "", err
	}
	ids := make([]string, len(members))
	for i, m := range members {
		ids[i], last = m[strings.LastIndexByte(m, '/')+1:], m
	}
	page, err = leavers.GetAll(tx, ids)
	return page, last, err
}

// Leavers returns a page of the leavers in a state, and the cursor of the next
// page, which is empty after the last.
func (d *Directory) Leavers(ctx context.Context, state, cursor string, size int) (page []*Leaver, next string, err error) {
	if page, next, err = leaversIn(d.Store.View(ctx), state, cursor, size); len(page) < size {
		next = ""
	}
	return page, next, err
}

// file stores a leaver. To change one, unfile it first.
func (l *Leaver) file(tx *store.Tx) error {
	for _, entry := range l.indexEntries() {
		leaverIndex.Add(tx, entry, time.Time{})
	}
	err := leavers.Put(tx, l.ID, l, time.Time{})
	for _, id := range l.Who.labels() {
		err = errors.Join(err, editLabel(tx, id, func(filed *label) { filed.Leavers = append(filed.Leavers, l.ID) }))
	}
	return err
}

func (l *Leaver) unfile(tx *store.Tx) (err error) {
	for _, entry := range l.indexEntries() {
		leaverIndex.Remove(tx, entry)
	}
	leavers.Delete(tx, l.ID)
	for _, id := range l.Who.labels() {
		err = errors.Join(err, editLabel(tx, id, func(filed *label) { filed.Leavers = without(filed.Leavers, l.ID) }))
	}
	return err
}

// reportsOf returns what the operation's own source has reported about someone.
func (o *operation) reportsOf(who Who) ([]*Leaver, error) {
	_, found, err := filedUnder(o.tx, who.labels())
	return slices.DeleteFunc(found, func(l *Leaver) bool { return l.Cause.Source != o.cause.Source || l.Who.contradicts(who) }), err
}

// record notes and audits an effect that is about a report, not a person.
func (o *operation) record(action string, l *Leaver) error {
	e := o.cause.Audit()
	e.Type, e.Person, e.Reason = "leaver."+action, l.Who.Person, strings.TrimSuffix(l.Who.String()+": "+e.Reason, ": ")
	o.note(action, nil, l)
	return o.Audit.Record(o.tx, e)
}

// ErrPostponed refuses a later exit from someone who may not cancel one.
var ErrPostponed = errors.New("is already due to leave sooner")

func (o *operation) leave(s Signal, sent Who) error {
	l := &Leaver{Who: s.Who, Sent: sent, Cause: o.cause, Receipt: o.receipt.Id, Reported: s.At, Effective: s.Effective}
	if l.Reported.IsZero() {
		l.Reported = o.cause.Received
	}
	if l.Effective.IsZero() {
		l.Effective = o.cause.Received
	}
	late, lateErr := o.overtaken(l)
	earlier, err := o.reportsOf(s.Who)
	switch err := errors.Join(lateErr, err); {
	case err != nil:
		return err
	case late:
		return o.record(receipt.Late, l)
	case l.Effective.After(time.Now()):
		if s.OnlySooner && slices.ContainsFunc(earlier, func(old *Leaver) bool { return old.State == receipt.Scheduled && old.Effective.Before(l.Effective) }) {
			return fmt.Errorf("%s %w", l.Who, ErrPostponed)
		}
		return o.schedule(l, earlier)
	case s.Restated && len(earlier) > 0:
		// A retry writes again, because the first write may not have been replicated.
		return leavers.Put(o.tx, earlier[0].ID, earlier[0], time.Time{})
	}
	l.ID = audit.NewRef()
	return o.enforce(l)
}

// overtaken reports whether the source has since said that the leaver is back.
func (o *operation) overtaken(l *Leaver) (bool, error) {
	filed, err := labels.GetAll(o.tx, l.Who.labels())
	return slices.ContainsFunc(filed, func(f *label) bool {
		back := f.Returns[l.Cause.Source]
		return back.At.After(l.Reported) && !back.Who.contradicts(l.Who)
	}), err
}

// enforce blocks everyone whom an unfiled leaver fits, and files it.
func (o *operation) enforce(l *Leaver) (err error) {
	if l.Who, err = resolve(o.tx, l.Who); err != nil {
		return err
	}
	block := func(p *Person) error {
		// If this source had blocked them before, the report may be about the address's next holder.
		if !p.Confirmed.IsZero() && !slices.Contains(p.BlockedBy(), l.Cause.Source) {
			l.Found = sortedSet(append(l.Found, p.IdP))
		}
		return o.block(p, l)
	}
	err = o.each(l.Who, block)
	for _, id := range l.Meant {
		err = errors.Join(err, o.each(Who{Person: id}, block))
	}
	if len(l.People) == 0 {
		l.State, err = receipt.Unmatched, errors.Join(err, o.record(receipt.Unmatched, l))
	}
	return errors.Join(err, l.file(o.tx))
}

func (o *operation) block(p *Person, l *Leaver) error {
	if slices.Contains(l.People, p.ID) {
		return nil
	}
	l.State, l.People = receipt.Blocked, append(l.People, p.ID)
	p.Blocks = append(p.Blocks, Block{l.Cause.Source, l.ID, time.Now()})
	o.note(receipt.Blocked, p, l)
	return o.revoke(o.tx, l.Cause.Audit(), p)
}

// turnUp blocks a person who has just gained a label that leavers are filed under.
func (d *Directory) turnUp(tx *store.Tx, p *Person, label string, leaverIDs []string) error {
	waiting, err := leavers.GetAll(tx, leaverIDs)
	if err != nil {
		return err
	}
	for _, l := range waiting {
		nextHolder := strings.HasPrefix(label, emailLabel) && slices.Contains(l.Found, p.IdP)
		if l.State == receipt.Scheduled || nextHolder || !l.Who.admits(p) {
			continue
		}
		o := d.begin(tx, l.Cause)
		err := errors.Join(l.unfile(tx), o.block(p, l))
		if !strings.HasPrefix(label, emailLabel) && p.Confirmed.IsZero() {
			l.Who.widenFor(p)
			err = errors.Join(err, o.each(l.Who, func(twin *Person) error { return o.block(twin, l) }))
		}
		if err := errors.Join(err, l.file(tx)); err != nil {
			return err
		}
		if _, err := o.finish(); err != nil {
			return err
		}
	}
	return nil
}
