package registry

import (
	"fmt"
	"slices"

	"github.com/emas/emas/internal/audit"
	"github.com/emas/emas/internal/revocation"
	"github.com/emas/emas/internal/store"
	policyv1 "github.com/emas/emas/proto/emas/policy/v1"
)

// Revoke ends every token and grant of a client, a server, a role or everyone,
// in one write however many there are.
func (r *Registry) Revoke(tx *store.Tx, by audit.Event, targets ...revocation.Target) error {
	rec, err := nextRevision(tx)
	if err != nil {
		return err
	}
	for _, t := range targets {
		rec.Floors = slices.DeleteFunc(rec.Floors, func(f floor) bool { return f.Target == t || t == revocation.All() })
		rec.Floors = append(rec.Floors, floor{t, rec.Revision})
		by.Type = t.Kind + ".revoked"
	}
	return r.save(tx, rec, targets, by)
}

// Regroup starts a new revision because a provider's group has changed its
// names. It ends the access tokens of the roles that use a lost name, and returns those roles.
func (r *Registry) Regroup(tx *store.Tx, by audit.Event, provider string, lost []string) (roles []string, err error) {
	rec, err := nextRevision(tx)
	if err != nil {
		return nil, err
	}
	p, err := r.compiled(tx, rec)
	if err != nil {
		return nil, err
	}
	usesLostName := func(m *policyv1.Member) bool {
		return m.Idp == provider && slices.ContainsFunc(m.Groups, func(name string) bool { return slices.Contains(lost, name) })
	}
	var cut []revocation.Target
	for _, role := range p.Doc.Roles {
		if slices.ContainsFunc(role.Members, usesLostName) {
			roles, cut = append(roles, role.Name), append(cut, revocation.Role(role.Name))
		}
	}
	by.Type, by.Roles = "group.changed", roles
	return roles, r.save(tx, rec, cut, by)
}

func nextRevision(tx *store.Tx) (*record, error) {
	rec, err := records.Get(tx, recordID)
	if err != nil {
		return nil, fmt.Errorf("read the registry: %w", err)
	}
	rec.Revision = revocation.Next(rec.Revision)
	return rec, nil
}
