package registry

import (
	"context"
	"fmt"
	"time"

	"github.com/emas/emas/internal/store"
	policyv1 "github.com/emas/emas/proto/emas/policy/v1"
)

// A Version says how one version of the policy came to be. It is kept apart
// from the document, so that listing versions reads none.
type Version struct {
	Number  uint32    `json:"number"`
	Time    time.Time `json:"time"`
	Actor   string    `json:"actor"`
	Message string    `json:"message,omitzero"`
	Edits   []string  `json:"edits"` // the first few
}

const versions store.Table[Version] = "policy-version"

// PolicyAt returns a version of the policy, or [store.ErrNotFound].
func (r *Registry) PolicyAt(ctx context.Context, version uint32) (*policyv1.Policy, error) {
	return policyAt(r.store.View(ctx), version)
}

// History returns up to size versions, from newest downwards.
func (r *Registry) History(ctx context.Context, newest uint32, size int) ([]*Version, error) {
	var ids []string
	for n := newest; n > 0 && len(ids) < size; n-- {
		ids = append(ids, fmt.Sprint(n))
	}
	return versions.GetAll(r.store.View(ctx), ids)
}

func firstFew(edits []string) []string {
	const most = 5
	if len(edits) <= most {
		return edits
	}
	return append(edits[:most], fmt.Sprintf("and %d more", len(edits)-most))
}
