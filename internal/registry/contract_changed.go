package registry

import (
	"context"
	"errors"

	"github.com/emas/emas/internal/store"
)

// ContractChanged reports whether a server was last seen to offer other tools
// than the approved ones. It parses neither contract.
func (r *Registry) ContractChanged(ctx context.Context, resource string) (bool, error) {
	tx := r.store.View(ctx)
	if err := tx.Load(approvedContracts.Key(resource), seenContracts.Key(resource)); err != nil {
		return false, err
	}
	approved, approvedErr := approvedContracts.Get(tx, resource)
	seen, seenErr := seenContracts.Get(tx, resource)
	if err := errors.Join(approvedErr, seenErr); errors.Is(err, store.ErrNotFound) {
		return false, nil
	} else if err != nil {
		return false, err
	}
	return seen.File != approved.File, nil
}
