package policy

import (
	"fmt"
	"slices"
	"strings"
)

// A Reach answers who may do one operation on one server. It is not safe for concurrent use.
type Reach struct {
	// Needed are the scopes that the operation needs, sorted.
	Needed []string
	// Closed says why nobody may do it, whatever their roles, if that is so.
	Closed string

	policy  *Policy
	server  *Server
	only    *Client
	clients map[string][]string // by the roles held
}

// Reach prepares for questions about op, or about any access if that is zero.
// With a client, it considers no other.
func (p *Policy) Reach(s *Server, op Operation, only *Client) *Reach {
	r := &Reach{policy: p, server: s, only: only, clients: map[string][]string{}}
	if op == (Operation{}) {
		return r
	}
	target, fault := ParseTarget(op.Kind, op.Name)
	if fault != nil {
		r.Closed = fmt.Sprintf("a guard refuses the %s %q: %s", op.Kind, op.Name, fault.Message)
	} else if r.Needed = sortedSet(target.Needs(s)); len(r.Needed) == 0 {
		r.Closed = fmt.Sprintf("no scope of %s covers the %s %q", s.Name, op.Kind, op.Name)
	}
	return r
}

func (r *Reach) suffice(scopes []string) bool {
	return r.Closed == "" && len(scopes) > 0 && Covers(scopes, r.Needed)
}

// RolesHeld returns the roles of who that give any access to the server.
func (s *Server) RolesHeld(who Principal) []string {
	var roles []string
	for _, rule := range s.rules {
		if who.holds(rule.role) {
			roles = append(roles, rule.role.Name)
		}
	}
	return slices.Compact(roles)
}

// Through returns the clients through which those roles, together, allow the operation.
func (r *Reach) Through(roles ...string) []string {
	key := strings.Join(roles, " ")
	names, known := r.clients[key]
	if !known {
		names = slices.DeleteFunc(r.policy.clientsOfRoles(r.server, roles), func(name string) bool {
			return r.only != nil && r.only.Name != name || !r.suffice(r.server.PermitRoles(roles, r.policy.ClientNamed(name)).Scopes)
		})
		r.clients[key] = names
	}
	return names
}

// ForPeople is [Reach.Through], less the clients that act only for themselves.
func (r *Reach) ForPeople(roles []string) []string {
	return slices.DeleteFunc(slices.Clone(r.Through(roles...)), func(name string) bool { return !r.policy.ClientNamed(name).ServesPeople() })
}

// Roles returns the roles that are each enough for the operation.
func (r *Reach) Roles() []string {
	return slices.DeleteFunc(r.server.RoleNames(), func(role string) bool { return len(r.Through(role)) == 0 })
}

// clientsOfRoles returns the clients through which the roles give anything on the server, which may be nil.
func (p *Policy) clientsOfRoles(s *Server, roles []string) []string {
	if s == nil {
		return nil
	}
	var names []string
	for _, r := range s.rules {
		if slices.Contains(roles, r.role.Name) {
			names = append(names, p.clientsOf(r.access)...)
		}
	}
	return sortedSet(names)
}

// Without returns the names that are not in sorted.
func Without(names, sorted []string) []string {
	return slices.DeleteFunc(slices.Clone(names), func(name string) bool { return Covers(sorted, []string{name}) })
}
