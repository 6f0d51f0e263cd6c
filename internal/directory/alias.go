package directory

import (
	"errors"
	"fmt"
	"maps"
	"slices"

	"github.com/emas/emas/internal/receipt"
	"github.com/emas/emas/internal/store"
	adminv1 "github.com/emas/emas/proto/emas/admin/v1"
)

// SetAliases says whom each [HRID] stands for. Those that have been reported as
// leavers are blocked at once, in place of anyone whom a wrong alias named. If
// that changes nothing, the receipt is nil.
func (d *Directory) SetAliases(tx *store.Tx, cause receipt.Cause, aliases map[string]Who) (*adminv1.Receipt, error) {
	byLabel := map[string]Who{}
	for id, who := range aliases {
		for _, label := range (Who{HRID: id}).labels() {
			byLabel[label] = who
		}
	}
	_, reports, err := filedUnder(tx, slices.Collect(maps.Keys(byLabel)))
	if err != nil {
		return nil, err
	}
	for id, who := range byLabel {
		if err := editLabel(tx, id, func(l *label) { l.Alias = who }); err != nil {
			return nil, err
		}
	}
	o := d.begin(tx, cause)
	for _, l := range reports {
		if err := o.redirect(l); err != nil {
			return nil, err
		}
	}
	e := cause.Audit()
	e.Type, e.Reason = "aliases.set", fmt.Sprintf("%d HR ids", len(aliases))
	if err := d.Audit.Record(tx, e); err != nil {
		return nil, err
	}
	return o.finish()
}

// redirect applies a report to whom its HR id now stands for.
func (o *operation) redirect(l *Leaver) error {
	who, err := resolve(o.tx, l.Sent)
	if err != nil || slices.Equal(who.labels(), l.Who.labels()) {
		return err
	}
	if l.State == receipt.Blocked {
		err = o.withdraw(l)
	} else {
		err = l.unfile(o.tx)
	}
	if l.Who, l.People, l.Found, l.Meant = who, nil, nil, nil; l.State == receipt.Scheduled {
		return errors.Join(err, o.fileScheduled(l))
	}
	return errors.Join(err, o.enforce(l))
}
