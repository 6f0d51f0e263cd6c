package console

import (
	"cmp"
	"slices"
	"strings"

	"github.com/emas/emas/internal/policy"
	adminv1 "github.com/emas/emas/proto/emas/admin/v1"
	policyv1 "github.com/emas/emas/proto/emas/policy/v1"
)

const matrixColumns = 6

type matrix struct {
	Version uint32
	Servers window[*policyv1.Server]
	Roles   window[*policyv1.Role]
}

// Cell returns what a role gives on a server.
func (matrix) Cell(role *policyv1.Role, server *policyv1.Server) []*policyv1.Access {
	return slices.DeleteFunc(slices.Clone(role.Access), func(a *policyv1.Access) bool { return a.Server != server.Name })
}

func contains(text, part string) bool {
	return strings.Contains(strings.ToLower(text), strings.ToLower(part))
}

// showMatrix leaves out the rows that would be empty and, once roles are
// chosen, the columns too, since a large policy's matrix is nearly all blanks.
func showMatrix(v *visit) error {
	current, err := v.api.GetPolicy(v.ctx, &adminv1.GetPolicyRequest{})
	if err != nil {
		return err
	}
	roleText, serverText := v.Param("role"), v.Param("server")
	roles := slices.DeleteFunc(current.Policy.GetRoles(), func(r *policyv1.Role) bool { return !contains(r.Name, roleText) })
	slices.SortFunc(roles, func(a, b *policyv1.Role) int { return cmp.Compare(a.Name, b.Name) })
	given := map[string]bool{}
	for _, role := range roles {
		for _, access := range role.Access {
			given[access.Server] = true
		}
	}
	servers := current.Policy.GetServers()
	slices.SortFunc(servers, func(a, b *policyv1.Server) int { return cmp.Compare(a.Name, b.Name) })
	if given[policy.AdminServer] {
		servers = append(servers, &policyv1.Server{Name: policy.AdminServer, Title: "Administration"})
	}
	servers = slices.DeleteFunc(servers, func(s *policyv1.Server) bool {
		return !contains(s.Name, serverText) && !contains(s.Title, serverText) || roleText != "" && !given[s.Name]
	})
	m := matrix{Version: current.Version, Servers: windowOn(v, servers, "column", matrixColumns)}
	roles = slices.DeleteFunc(roles, func(role *policyv1.Role) bool {
		return !slices.ContainsFunc(m.Servers.Items, func(s *policyv1.Server) bool { return len(m.Cell(role, s)) > 0 })
	})
	m.Roles = windowOn(v, roles, "row", pageSize)
	return show(v, "matrix.html", "Access", m)
}
