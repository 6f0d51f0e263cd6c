package registry

import (
	"context"
	"errors"
	"strings"
	"time"

	"github.com/emas/emas/internal/audit"
	"github.com/emas/emas/internal/keys"
	"github.com/emas/emas/internal/revocation"
)

// editKeys commits an edit of the ring as it is in the store, which may be newer than ours.
func (r *Registry) editKeys(ctx context.Context, by audit.Event, edit func(*change, *keys.Draft) error) error {
	return r.update(ctx, by, func(c *change) error {
		ring, err := keys.OpenRing(r.master, c.Keys)
		if err != nil {
			return err
		}
		draft := ring.Draft()
		if err := edit(c, draft); err != nil {
			return err
		}
		c.Keys, err = draft.Seal(r.master)
		return err
	})
}

var errNotDue = errors.New("no key is due")

// TendKeys publishes or retires signing keys if that is due. Every replica
// calls it, and the first to commit leaves the others nothing to do.
func (r *Registry) TendKeys(ctx context.Context, s keys.Schedule, now time.Time) error {
	if d := r.Cached().Keys.Draft(); !d.PublishDue(s, now) && !d.RetireDue(now) {
		return nil
	}
	err := r.editKeys(ctx, audit.Event{Actor: "emas", Reason: "on schedule"}, func(c *change, d *keys.Draft) error {
		switch {
		case d.PublishDue(s, now):
			c.event.Type = "keys.published"
			return d.Publish(s, now)
		case d.RetireDue(now):
			c.event.Type = "keys.retired"
			return d.Retire(now)
		}
		return errNotDue
	})
	if errors.Is(err, errNotDue) {
		return nil
	}
	return err
}

// PublishKeys starts a rotation early, and returns when the new keys start to sign.
func (r *Registry) PublishKeys(ctx context.Context, by audit.Event, s keys.Schedule) (from time.Time, err error) {
	by.Type = "keys.published"
	err = r.editKeys(ctx, by, func(_ *change, d *keys.Draft) error {
		err := d.Publish(s, time.Now())
		from = d.Newest()
		return err
	})
	return from, err
}

// WithdrawKeys replaces the signing keys at once, which ends every access
// token. Replacing the ring's secret too ends every sign-in and grant.
func (r *Registry) WithdrawKeys(ctx context.Context, by audit.Event, secretToo bool) error {
	if by.Type = "keys.withdrawn"; secretToo {
		by.Reason = strings.TrimSuffix("with the ring's secret: "+by.Reason, ": ")
	}
	return r.editKeys(ctx, by, func(c *change, d *keys.Draft) error {
		if secretToo {
			c.signEveryoneOut(d)
		}
		return d.Withdraw(time.Now())
	})
}

// signEveryoneOut raises the floor with the new secret, so that nothing tries to open what the old one sealed.
func (c *change) signEveryoneOut(d *keys.Draft) {
	d.ReplaceSecret()
	c.Floors, c.cut = []floor{{revocation.All(), c.Revision}}, []revocation.Target{revocation.All()}
}

// RotateMaster seals the ring under the next master key, or returns [keys.ErrNoNextMaster].
func (r *Registry) RotateMaster(ctx context.Context, by audit.Event) error {
	by.Type = "keys.master_rotated"
	return r.editKeys(ctx, by, func(_ *change, d *keys.Draft) error {
		d.UnderNext = true
		return nil
	})
}
