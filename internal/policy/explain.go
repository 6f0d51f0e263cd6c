package policy

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	policyv1 "github.com/emas/emas/proto/emas/policy/v1"
)

// Explain says whether who may do op on the server through the client, and
// why. With a zero op, it is about any access at all.
func (p *Policy) Explain(who Principal, c *Client, s *Server, op Operation) (allowed bool, why string) {
	permission := s.Permit(who, c)
	if len(permission.Scopes) == 0 {
		if others := p.ClientsFor(who, s); len(others) > 0 {
			return false, fmt.Sprintf("their roles give %s only through %s, not through %s", s.Name, list(others), c.Name)
		}
		holds := "they hold no role"
		if roles := p.RolesOf(who); len(roles) > 0 {
			holds = "they hold " + list(roles)
		}
		return false, fmt.Sprintf("%s; %s is given by %s", holds, s.Name, cmp.Or(list(s.RoleNames()), "no role"))
	}
	gives := fmt.Sprintf("their roles (%s) give %s", list(permission.Roles), list(permission.Scopes))
	if op == (Operation{}) {
		return true, gives
	}
	reach := p.Reach(s, op, c)
	if reach.Closed != "" {
		return false, reach.Closed
	}
	return reach.suffice(permission.Scopes), fmt.Sprintf("the %s %q needs %s, and %s", op.Kind, op.Name, list(reach.Needed), gives)
}

// WhyNoRole gives the likely mistake when a person holds no role.
func (p *Policy) WhyNoRole(who Principal) string {
	var wanted []string
	for _, role := range p.Doc.GetRoles() {
		for _, m := range role.Members {
			if m.Idp == who.IdP {
				wanted = append(append(wanted, m.Groups...), m.AppRoles...)
			}
		}
	}
	if wanted = sortedSet(wanted); len(wanted) == 0 {
		return fmt.Sprintf("No role in the policy has groups or app_roles from the identity provider %q.", who.IdP)
	}
	received := map[string]string{}
	for _, name := range slices.Concat(who.Groups, who.AppRoles) {
		received[strings.ToLower(name)] = name
	}
	for _, name := range wanted {
		switch got, ok := received[strings.ToLower(name)]; {
		case ok && got != name:
			return fmt.Sprintf("The policy has %q but the provider sends %q. Letter case matters.", name, got)
		case ok:
			return fmt.Sprintf("The policy has %q under the wrong key: swap groups and app_roles.", name)
		}
	}
	return fmt.Sprintf("None of the groups or app roles received is one that the policy names (%s). The policy must spell them as the provider sends them; Entra sends groups as ids.", list(wanted))
}

// RoleNames returns the roles that give any access to the server.
func (s *Server) RoleNames() []string {
	var names []string
	for _, r := range s.rules {
		names = append(names, r.role.Name)
	}
	return slices.Compact(names)
}

// list spells out the first few names.
func list(names []string) string {
	const most = 10
	if len(names) > most {
		return fmt.Sprintf("%s and %d more", list(names[:most]), len(names)-most)
	}
	return strings.Join(names, ", ")
}

// test checks one of the policy's own tests, and runs it if the rest is sound.
func (c *checker) test(path string, t *policyv1.Test, run bool) {
	before := len(c.List)
	client, server := c.clientNamed(path+".client", t.Client), c.serverOrAdmin(path+".server", t.Server)
	who := Principal{
		IdP: t.Idp, Subject: t.User,
		Groups: sortedSet(slices.Clone(t.Groups)), AppRoles: sortedSet(slices.Clone(t.AppRoles)),
	}
	switch {
	case t.Idp != "":
		c.idp(path+".idp", t.Idp)
	case len(t.Groups)+len(t.AppRoles) > 0 || t.User != "":
		c.Add(path+".idp", "needs an idp, since it describes a person")
	default:
		who = Principal{Machine: t.Client}
	}
	op, ok := OneOperation(t.Tool, t.Resource, t.Prompt)
	if !ok {
		c.Add(path, "names more than one of tool, resource and prompt; write a test for each")
	}
	if t.Expect != "allow" && t.Expect != "deny" {
		c.Add(path+".expect", "must be allow or deny")
	}
	if !run || len(c.List) > before {
		return
	}
	if allowed, why := c.policy.Explain(who, client, server, op); allowed != (t.Expect == "allow") {
		c.Add(path+".expect", fmt.Sprintf("the test expects %s, but %s", t.Expect, why))
	}
}
