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

// ErrStaleContract means that someone else has approved a contract since the caller read it.
var ErrStaleContract = errors.New("another contract has been approved since this one was compared; compare it again")

// ContractDigest identifies a contract's file. It is empty where there is no file.
func ContractDigest(file string) string {
	if file == "" {
		return ""
	}
	return fmt.Sprintf("%x", sha256.Sum256([]byte(file)))
}

// ApproveContract puts c in force for its resource. If base is set, it must be the digest of the contract that c replaces.
func (r *Registry) ApproveContract(ctx context.Context, by audit.Event, c *contract.Contract, base *string) error {
	stored := &storedContract{c.File(), time.Now(), by.Actor}
	by.Type, by.Reason = "contract.approved", fmt.Sprintf("%d tools, in the file with SHA-256 %s", len(c.Tools), ContractDigest(stored.File))
	return r.update(ctx, by, func(change *change) error {
		current, err := approvedContracts.GetOrZero(change.tx, c.Resource)
		if err != nil {
			return err
		}
		if base != nil && *base != ContractDigest(current.File) && current.File != stored.File {
			return ErrStaleContract
		}
		change.Contracts[c.Resource] = change.Revision
		return putContract(change.tx, approvedContracts, seenContracts, c.Resource, stored)
	})
}

// NoteContract keeps c as the last that its server was seen to offer.
func (r *Registry) NoteContract(ctx context.Context, actor string, c *contract.Contract) error {
	stored := &storedContract{c.File(), time.Now(), actor}
	return r.store.Update(ctx, func(tx *store.Tx) error { return putContract(tx, seenContracts, approvedContracts, c.Resource, stored) })
}

// ApprovedContract returns the contract in force.
func (r *Registry) ApprovedContract(ctx context.Context, resource string) (Contract, error) {
	stored, err := approvedContracts.GetOrZero(r.store.View(ctx), resource)
	if err != nil {
		return Contract{}, err
	}
	return stored.parse(resource)
}

// Contracts returns the contract in force, and the one last noted.
func (r *Registry) Contracts(ctx context.Context, resource string) (approved, seen Contract, err error) {
	tx := r.store.View(ctx)
	storedApproved, approvedErr := approvedContracts.GetOrZero(tx, resource)
	storedSeen, seenErr := seenContracts.GetOrZero(tx, resource)
	if err := errors.Join(approvedErr, seenErr); err != nil {
		return approved, seen, err
	}
	// They are nearly always the same, and parsing them is most of a report's work.
	if approved, err = storedApproved.parse(resource); err != nil || storedSeen.File == storedApproved.File {
		return approved, Contract{approved.Contract, storedSeen.Time, storedSeen.Actor}, err
	}
	seen, err = storedSeen.parse(resource)
	return approved, seen, err
}

func (s *storedContract) parse(resource string) (Contract, error) {
	if s.File == "" {
		return Contract{Contract: &contract.Contract{Resource: resource}}, nil
	}
	parsed, err := contract.Parse(s.File)
	return Contract{parsed, s.Time, s.Actor}, err
}
