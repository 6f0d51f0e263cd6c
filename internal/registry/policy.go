package registry

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"time"

	"google.golang.org/protobuf/proto"

	"github.com/emas/emas/internal/audit"
	"github.com/emas/emas/internal/policy"
	"github.com/emas/emas/internal/store"
	policyv1 "github.com/emas/emas/proto/emas/policy/v1"
)

// ErrStale means that someone else has applied a policy since the caller read it.
var ErrStale = errors.New("the policy has changed since it was read; plan it again")

// Every version is kept.
type storedPolicy struct {
	Doc []byte `json:"doc"` // a policyv1.Policy
}

const policies store.Table[storedPolicy] = "policy"

// compiled returns the policy that the record names, from memory if it can.
func (r *Registry) compiled(tx *store.Tx, rec *record) (*policy.Policy, error) {
	if cached := r.Cached(); cached.Policy != nil && cached.record.PolicyApplied == rec.PolicyApplied {
		return cached.Policy, nil
	}
	if rec.PolicyVersion == 0 {
		return r.deployment.Compile(&policyv1.Policy{}), nil
	}
	doc, err := policyAt(tx, rec.PolicyVersion)
	if err != nil {
		return nil, err
	}
	return r.deployment.Compile(doc), nil
}

func policyAt(tx *store.Tx, version uint32) (*policyv1.Policy, error) {
	stored, err := policies.Get(tx, fmt.Sprint(version))
	if err != nil {
		return nil, err
	}
	doc := &policyv1.Policy{}
	return doc, proto.Unmarshal(stored.Doc, doc)
}

// Vet compiles doc for this deployment. A faulty one gives the error of [policy.Check].
func (r *Registry) Vet(doc *policyv1.Policy) (*policy.Policy, error) {
	return r.deployment.Vet(doc)
}

// Applied is the outcome of [Registry.ApplyPolicy].
type Applied struct {
	Version uint32
	Changed bool
	// Narrowed reports that access was taken away, and its tokens ended.
	Narrowed bool
}

// ApplyPolicy checks doc and puts it in force. If base is set, it must be the
// version in force. A faulty doc gives the error of [policy.Check]. The admin is
// judged in the commit, by the policy that it replaces. The reason in by goes into the history.
func (r *Registry) ApplyPolicy(ctx context.Context, by audit.Event, admin policy.Admin, doc *policyv1.Policy, base *uint32) (Applied, error) {
	next, err := r.Vet(doc)
	if err != nil {
		return Applied{}, err
	}
	encoded, err := proto.Marshal(doc)
	if err != nil {
		return Applied{}, err
	}
	var applied Applied
	by.Type = "policy.applied"
	err = r.update(ctx, by, func(c *change) error {
		old, err := r.compiled(c.tx, c.record)
		if err != nil {
			return err
		}
		// A repeat still commits, because the first try may not have been replicated.
		if c.PolicyVersion > 0 && proto.Equal(old.Doc, doc) {
			applied = Applied{Version: c.PolicyVersion}
			c.event.Reason = fmt.Sprintf("version %d, unchanged", c.PolicyVersion)
			return nil
		}
		if base != nil && *base != c.PolicyVersion {
			return ErrStale
		}
		if err := old.MayReplace(admin, next); err != nil {
			return err
		}
		c.PolicyVersion, c.PolicyApplied, c.cut = c.PolicyVersion+1, c.Revision, old.Losses(next)
		c.retireSecrets(next)
		applied = Applied{c.PolicyVersion, true, len(c.cut) > 0}
		id := fmt.Sprint(c.PolicyVersion)
		c.event.Reason = strings.TrimSuffix("version "+id+": "+by.Reason, ": ")
		version := &Version{c.PolicyVersion, time.Now(), by.Actor, by.Reason, firstFew(policy.Edits(old.Doc, doc))}
		return errors.Join(policies.Put(c.tx, id, &storedPolicy{encoded}, time.Time{}), versions.Put(c.tx, id, version, time.Time{}))
	})
	return applied, err
}
