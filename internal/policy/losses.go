package policy

import (
	"maps"
	"slices"

	"google.golang.org/protobuf/proto"

	"github.com/emas/emas/internal/revocation"
	policyv1 "github.com/emas/emas/proto/emas/policy/v1"
)

// Losses returns the targets whose access tokens may allow more than next
// does. It errs towards too many, since a client that is still entitled only
// has to refresh.
func (p *Policy) Losses(next *Policy) []revocation.Target {
	var lost []revocation.Target
	for id, c := range p.clientByID {
		if now := next.Client(id); now == nil || now.Name != c.Name || tightened(c, now) {
			lost = append(lost, revocation.Client(id))
		}
	}
	shrunk := map[string]bool{}
	for name, role := range p.roles {
		shrunk[name] = !subset(MemberNames(role), MemberNames(next.roles[name]))
	}
	for _, s := range append(slices.Collect(maps.Values(p.servers)), p.Admin) {
		now := next.ServerAt(s.Resource)
		if now != nil && now.Resource != s.Resource {
			now = nil
		}
		// A callee's guards stop hearing of a server that no longer calls it.
		for _, call := range s.Calls {
			callee := p.servers[call.Server]
			if callee != nil && (now == nil || !Covers(now.MayCall(next.ServerAt(callee.Resource)), s.MayCall(callee))) {
				lost = append(lost, revocation.Call(s.Resource, callee.Resource))
			}
		}
		if now == nil || demandsChanged(s, now) || separationChanged(p, next, s, now) {
			lost = append(lost, revocation.Server(s.Resource))
			continue
		}
		kept := map[string][]rule{}
		for _, r := range now.rules {
			kept[r.role.Name] = append(kept[r.role.Name], r)
		}
		for _, r := range s.rules {
			if name := r.role.Name; shrunk[name] || kept[name] == nil {
				lost = append(lost, revocation.Access(s.Resource, name, ""))
			} else {
				lost = append(lost, p.clientLosses(s, r, kept[name])...)
			}
		}
	}
	return lost
}

// clientLosses names each client through which the rule gave more than its
// role's new rules do.
func (p *Policy) clientLosses(s *Server, old rule, rules []rule) []revocation.Target {
	if slices.ContainsFunc(rules, func(r rule) bool {
		return Covers(r.scopes, old.scopes) && slices.Equal(r.access.Clients, old.access.Clients)
	}) {
		return nil
	}
	var lost []revocation.Target
	for _, name := range p.clientsOf(old.access) {
		for _, c := range p.clients[name] {
			var scopes []string
			for _, r := range rules {
				if r.admits(c) {
					scopes = append(scopes, r.scopes...)
				}
			}
			if !subset(old.scopes, scopes) {
				lost = append(lost, revocation.Access(s.Resource, old.role.Name, c.ID))
			}
		}
	}
	return lost
}

func tightened(old, now *Client) bool {
	return !subset(old.GrantTypes, now.GrantTypes) || !proto.Equal(old.Doc.Workload, now.Doc.Workload) ||
		old.Doc.PublicIdJag && !now.Doc.PublicIdJag || now.Doc.RequireDpop && !old.Doc.RequireDpop
}

func demandsChanged(old, now *Server) bool {
	return now.RequireDpop && !old.RequireDpop || now.External != nil && old.External == nil || slices.ContainsFunc(old.Scopes, func(a *policyv1.Scope) bool {
		b := now.Scope(a.Name)
		// A token would gain what its scope newly implies, with none of the checks of issuing it.
		gains := !Covers(old.Expand([]string{a.Name}), now.Expand([]string{a.Name}))
		return b != nil && (gains || a.MaxAge.AsDuration() != b.MaxAge.AsDuration() || !slices.Equal(a.Acr, b.Acr) || !slices.Equal(a.Amr, b.Amr))
	})
}

func subset(some, all []string) bool {
	return Covers(slices.Sorted(slices.Values(all)), some)
}
