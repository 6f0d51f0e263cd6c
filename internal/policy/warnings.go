package policy

import (
	"fmt"
	"slices"
	"strings"

	"github.com/emas/emas/internal/problem"
)

// Warnings returns what is allowed in a sound policy, but is probably not meant.
func (p *Policy) Warnings() problem.List {
	var warnings problem.List
	for i, doc := range p.Doc.GetServers() {
		s := p.servers[doc.Name]
		var given []string
		for _, r := range s.rules {
			if len(r.role.Members) > 0 {
				given = append(given, r.scopes...)
			}
		}
		for j, scope := range s.Scopes {
			path := problem.At(problem.At("servers", i)+".scopes", j)
			if !slices.Contains(given, scope.Name) {
				warnings.Add(path+".name", fmt.Sprintf("no role gives anyone the scope %q, so what it covers is closed to all", scope.Name))
				continue
			}
			for k, pattern := range scope.Tools {
				if strings.Contains(pattern, "*") && !s.Enforcement.GetPinned() {
					warnings.Add(problem.At(path+".tools", k), fmt.Sprintf("%q will take in tools that %s adds later; name the tools, or set enforcement.pinned", pattern, s.Name))
				}
			}
		}
	}
	for i, role := range p.Doc.GetRoles() {
		switch path := problem.At("roles", i) + ".name"; {
		case len(role.Members) == 0:
			warnings.Add(path, fmt.Sprintf("the role %q is unused: it has no members", role.Name))
		case len(role.Access) == 0:
			warnings.Add(path, fmt.Sprintf("the role %q is unused: it gives no access", role.Name))
		}
	}
	return warnings
}
