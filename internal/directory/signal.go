package directory

import (
	"cmp"
	"context"
	"crypto/sha256"
	"encoding/base64"
	"errors"
	"fmt"
	"slices"
	"time"

	"google.golang.org/protobuf/types/known/timestamppb"

	"github.com/emas/emas/internal/receipt"
	"github.com/emas/emas/internal/store"
	adminv1 "github.com/emas/emas/proto/emas/admin/v1"
)

// An Action is what a signal asks for.
type Action int

const (
	// Leave ends all of a person's access, and refuses them until the block is lifted.
	Leave Action = iota
	// Return takes back the source's own reports that the person leaves.
	Return
	// SignOut ends all of a person's access. They may sign in again.
	SignOut
	// Regroup ends a person's access tokens, because they have lost a group.
	Regroup
)

// A Signal is one thing that a source says about one person.
type Signal struct {
	Action Action
	Who    Who
	// Key, if set, is the same in a retry, and in no other signal of the source.
	Key string
	// At is when the source says that it happened. Leave it zero if its signals arrive in order.
	At time.Time

	// Effective is when a Leave takes effect, if that is not now.
	Effective time.Time
	// Restated marks a Leave from a source that repeats what it believes. It does nothing if it is in force.
	Restated bool
	// OnlySooner marks a Leave that may not put off a scheduled one; see [ErrPostponed].
	OnlySooner bool
	// Groups are the names of the claimed group that a Regroup takes away, if it is still to be taken.
	Groups []string
}

// MaxSignals is the most that one commit takes.
const MaxSignals = 10_000

// An Outcome is what came of some signals.
type Outcome struct {
	// Receipt is nil if they had no effect.
	Receipt *adminv1.Receipt
	// Repeated is set if some were delivered before, to the id that was meant for that receipt.
	Repeated string
}

// Report is [Directory.Apply] in a transaction of its own.
func (d *Directory) Report(ctx context.Context, cause receipt.Cause, signals ...Signal) (out Outcome, err error) {
	err = d.Store.Update(ctx, func(tx *store.Tx) error {
		out, err = d.Apply(tx, cause, signals...)
		return err
	})
	return out, err
}

// A marker is the id of the receipt that a signal led to.
const markers store.Table[string] = "signal"

func (s Signal) marker(source string) string {
	sum := sha256.Sum256([]byte(source + "\x00" + s.Key))
	return base64.RawURLEncoding.EncodeToString(sum[:18])
}

// Apply is the one operation behind every leaver signal. The change, its
// cutoffs, audit records, markers against repeats and receipt commit together.
func (d *Directory) Apply(tx *store.Tx, cause receipt.Cause, signals ...Signal) (out Outcome, err error) {
	if err := preload(tx, cause.Source, signals); err != nil {
		return out, err
	}
	o := d.begin(tx, cause)
	for _, s := range signals {
		if s.Action != Return {
			tx.Critical()
		}
		first, err := o.mark(s)
		if err != nil {
			return out, err
		}
		if first != "" {
			out.Repeated = first
		} else if err := o.apply(s); err != nil {
			return out, err
		}
	}
	out.Receipt, err = o.finish()
	return out, err
}

// preload makes a batch cost a few round trips, not a few for each signal.
func preload(tx *store.Tx, source string, signals []Signal) error {
	var keys, ids []string
	for _, s := range signals {
		if s.Key != "" {
			keys = append(keys, markers.Key(s.marker(source)))
		}
		for _, id := range s.Who.labels() {
			keys, ids = append(keys, labels.Key(id)), append(ids, id)
		}
	}
	if err := tx.Load(keys...); err != nil {
		return err
	}
	_, _, err := filedUnder(tx, ids)
	return err
}

// An operation is one transaction's changes to people, and their receipt.
type operation struct {
	*Directory
	tx      *store.Tx
	cause   receipt.Cause
	receipt *adminv1.Receipt
}

func (d *Directory) begin(tx *store.Tx, cause receipt.Cause) *operation {
	cause.Event, cause.EventID = clean(cause.Event), clean(cause.EventID)
	return &operation{d, tx, cause, cause.Draft()}
}

func (o *operation) finish() (*adminv1.Receipt, error) {
	if len(o.receipt.Effects) == 0 {
		return nil, nil
	}
	return o.receipt, o.Receipts().Issue(o.tx, o.receipt, "")
}

// note puts an effect on the receipt. It is about a person, a leaver or both.
func (o *operation) note(action string, p *Person, l *Leaver) *adminv1.Effect {
	e := &adminv1.Effect{Action: action}
	if l != nil {
		e.Subject, e.Leaver, e.Effective = l.Who.String(), l.ID, timestamppb.New(l.Effective)
	}
	if p != nil {
		e.Subject, e.Person = cmp.Or(p.Email, p.ID), p.ID
	}
	o.receipt.Effects = append(o.receipt.Effects, e)
	return e
}

// mark returns the receipt of the signal's first delivery, if this is not it.
// A repeat writes too, because the first write may not have been replicated.
func (o *operation) mark(s Signal) (first string, err error) {
	if s.Key == "" {
		return "", nil
	}
	id := s.marker(o.cause.Source)
	if earlier, err := markers.Get(o.tx, id); err == nil {
		first = *earlier
	} else if !errors.Is(err, store.ErrNotFound) {
		return "", err
	}
	// Some senders sign no time, so only the marker stops a replay.
	const shortest = 30 * 24 * time.Hour
	expires := time.Now().Add(max(shortest, o.Config.Audit.Retention.AsDuration()))
	return first, markers.Put(o.tx, id, new(cmp.Or(first, o.receipt.Id)), expires)
}

// A source's clock is not believed further ahead than this, or one wrong time
// would outrank all that follows it.
const mostSkew = 5 * time.Minute

func (o *operation) apply(s Signal) (err error) {
	if s.At.After(o.cause.Received.Add(mostSkew)) {
		s.At = o.cause.Received
	}
	sent := s.Who
	if s.Who, err = resolve(o.tx, sent); err != nil {
		return err
	}
	switch s.Action {
	case Leave:
		return o.leave(s, sent)
	case Return:
		return o.comeBack(s)
	case SignOut:
		return o.each(s.Who, func(p *Person) error {
			o.note(receipt.Revoked, p, nil)
			return o.revoke(o.tx, o.cause.Audit(), p)
		})
	case Regroup:
		return o.each(s.Who, func(p *Person) error { return o.regroup(p, s.Groups) })
	}
	return fmt.Errorf("there is no action %d", s.Action)
}

func (o *operation) each(who Who, do func(*Person) error) error {
	found, err := matching(o.tx, who)
	for _, p := range found {
		err = errors.Join(err, do(p))
	}
	return err
}

func (o *operation) regroup(p *Person, names []string) error {
	if len(names) > 0 {
		held := len(p.Groups)
		p.Groups, p.GroupLeft = slices.DeleteFunc(p.Groups, func(g string) bool { return slices.Contains(names, g) }), time.Now()
		if len(p.Groups) == held {
			return p.save(o.tx)
		}
	}
	o.note(receipt.Regrouped, p, nil)
	return errors.Join(o.groupsLost(o.tx, o.cause.Audit(), p), p.save(o.tx))
}
