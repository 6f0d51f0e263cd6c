package registry

import (
	"context"
	"crypto/sha256"
	"errors"
	"fmt"
	"time"

	"github.com/emas/emas/internal/audit"
	"github.com/emas/emas/internal/contract"
	"github.com/emas/emas/internal/store"
)

// A Contract is a server's tools, with when and by whom they were approved or
// seen. If they never were, Time is zero and there are no tools.
type Contract struct {
	*contract.Contract
	Time  time.Time
	Actor string
}

// IfAny returns the tools, or nil if they were never approved or seen.
func (c Contract) IfAny() *contract.Contract {
	if c.Time.IsZero() {
		return nil
	}
	return c.Contract
}

type storedContract struct {
	File  string    `json:"file"`
	Time  time.Time `json:"time"`
	Actor string    `json:"actor"`
}

// Contracts are too large for the registry's record. Each is kept by resource.
const (
	approvedContracts store.Table[storedContract] = "contract"
	seenContracts     store.Table[storedContract] = "seen_contract"
)

// ContractRevision returns the revision that approved a server's contract, or 0.
func (s *State) ContractRevision(resource string) uint64 { return s.record.Contracts[resource] }

// ApproveContract puts c in force for its resource.
func (r *Registry) ApproveContract(ctx context.Context, by audit.Event, c *contract.Contract) error {
	stored := &storedContract{c.File(), time.Now(), by.Actor}
	by.Type, by.Reason = "contract.approved", fmt.Sprintf("%d tools, in the file with SHA-256 %x", len(c.Tools), sha256.Sum256([]byte(stored.File)))
	return r.update(ctx, by, func(change *change) error {
		change.Contracts[c.Resource] = change.Revision
		return approvedContracts.Put(change.tx, c.Resource, stored, time.Time{})
	})
}

// NoteContract keeps c as the last that its server was seen to offer.
func (r *Registry) NoteContract(ctx context.Context, actor string, c *contract.Contract) error {
	stored := &storedContract{c.File(), time.Now(), actor}
	return r.store.Update(ctx, func(tx *store.Tx) error { return seenContracts.Put(tx, c.Resource, stored, time.Time{}) })
}

// ApprovedContract returns the contract in force.
func (r *Registry) ApprovedContract(ctx context.Context, resource string) (Contract, error) {
	return r.contract(ctx, approvedContracts, resource)
}

// SeenContract returns the contract last noted.
func (r *Registry) SeenContract(ctx context.Context, resource string) (Contract, error) {
	return r.contract(ctx, seenContracts, resource)
}

func (r *Registry) contract(ctx context.Context, table store.Table[storedContract], resource string) (Contract, error) {
	stored, err := table.Get(r.store.View(ctx), resource)
	if errors.Is(err, store.ErrNotFound) {
		return Contract{Contract: &contract.Contract{Resource: resource}}, nil
	} else if err != nil {
		return Contract{}, err
	}
	parsed, err := contract.Parse(stored.File)
	return Contract{parsed, stored.Time, stored.Actor}, err
}
