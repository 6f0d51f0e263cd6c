package registry

import (
	"context"
	"errors"
	"math"
	"time"

	"github.com/emas/emas/internal/store"
)

// Members are the resources that were last seen to offer other tools than the approved ones.
const changedContracts store.Index = "changed_contract"

// putContract stores a contract in one of the two tables, and compares it with that in the other.
func putContract(tx *store.Tx, table, other store.Table[storedContract], resource string, c *storedContract) error {
	switch counterpart, err := other.Get(tx, resource); {
	case err != nil && !errors.Is(err, store.ErrNotFound):
		return err
	case err == nil && counterpart.File != c.File:
		changedContracts.Add(tx, resource, time.Time{})
	default:
		changedContracts.Remove(tx, resource)
	}
	return table.Put(tx, resource, c, time.Time{})
}

// ChangedContracts returns, in order, the resources that were last seen to offer other tools than the approved ones.
func (r *Registry) ChangedContracts(ctx context.Context) ([]string, error) {
	return changedContracts.Page(r.store.View(ctx), "", "", math.MaxInt32)
}
