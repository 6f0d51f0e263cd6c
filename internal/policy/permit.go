package policy

import (
	"slices"

	policyv1 "github.com/emas/emas/proto/emas/policy/v1"
)

const everyClient = "*"

// A Principal is a person, or a client acting for itself.
type Principal struct {
	IdP      string
	Subject  string   // the person's immutable id at the IdP
	Groups   []string // sorted
	AppRoles []string // sorted

	Machine string // the client's name; set instead of all the above
}

func (who Principal) holds(role *policyv1.Role) bool {
	return slices.ContainsFunc(role.Members, who.matches)
}

func (who Principal) matches(m *policyv1.Member) bool {
	if who.Machine != "" {
		return slices.Contains(m.Clients, who.Machine)
	}
	return who.IdP != "" && m.Idp == who.IdP &&
		(m.Everyone || overlaps(m.Groups, who.Groups) || overlaps(m.AppRoles, who.AppRoles) || slices.Contains(m.Users, who.Subject))
}

func overlaps(few, sorted []string) bool {
	return slices.ContainsFunc(few, func(name string) bool {
		_, found := slices.BinarySearch(sorted, name)
		return found
	})
}

// A rule is one access entry of one role.
type rule struct {
	role   *policyv1.Role
	access *policyv1.Access
	scopes []string // with all that they imply
}

// A "*" reaches neither the admin API nor its clients.
func (r rule) admits(c *Client) bool {
	return slices.Contains(r.access.Clients, c.Name) ||
		slices.Contains(r.access.Clients, everyClient) && r.access.Server != AdminServer && !IsBuiltIn(c.Name)
}

// A Permission is the most that a caller may have on one server through one client.
type Permission struct {
	Roles  []string // the roles that give it
	Scopes []string // sorted, with all that they imply
}

// Permit returns what who may have on the server through the client.
func (s *Server) Permit(who Principal, c *Client) Permission {
	return s.permit(c, who.holds)
}

// PermitRoles is [Server.Permit] for a caller known only by the roles in a token.
func (s *Server) PermitRoles(roles []string, c *Client) Permission {
	return s.permit(c, func(r *policyv1.Role) bool { return slices.Contains(roles, r.Name) })
}

func (s *Server) permit(c *Client, holds func(*policyv1.Role) bool) Permission {
	var p Permission
	if c == nil {
		return p
	}
	for _, r := range s.rules {
		if r.admits(c) && holds(r.role) {
			p.Roles = append(p.Roles, r.role.Name)
			p.Scopes = append(p.Scopes, r.scopes...)
		}
	}
	p.Roles, p.Scopes = slices.Compact(p.Roles), sortedSet(p.Scopes)
	return p
}

// ClientsFor returns the names of the clients through which who may use the server.
func (p *Policy) ClientsFor(who Principal, s *Server) []string {
	return p.clientsOfRoles(s, s.RolesHeld(who))
}

var oidcScopes = []string{"openid", "profile", "email", "offline_access"}

// WithoutOIDC returns the requested scopes less those of OpenID Connect, which
// many clients add out of habit.
func WithoutOIDC(requested []string) []string {
	return slices.DeleteFunc(slices.Clone(requested), func(s string) bool { return slices.Contains(oidcScopes, s) })
}

// Intersect returns the elements of sorted that are also in names.
func Intersect(names, sorted []string) []string {
	var both []string
	for _, name := range names {
		if _, found := slices.BinarySearch(sorted, name); found {
			both = append(both, name)
		}
	}
	return sortedSet(both)
}
