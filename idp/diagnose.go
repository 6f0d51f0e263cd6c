package idp

import (
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/go-json-experiment/json"
)

// Diagnose returns the likely set-up mistake when a person has neither groups
// nor app roles, or their groups are unknown. Otherwise it returns "".
func (p *Provider) Diagnose(id *Identity) string {
	if !id.GroupsKnown {
		return "The groups are unknown: " + id.GroupsProblem + "."
	}
	if len(id.Groups) > 0 || len(id.AppRoles) > 0 {
		return ""
	}
	name := p.groupsClaim()
	var c claims
	if json.Unmarshal(id.Claims, &c) == nil {
		if c.has(name) {
			return fmt.Sprintf("The %s claim is empty. Add the person to a group that the provider sends to emas.", name)
		}
		for _, other := range slices.Sorted(maps.Keys(c)) {
			if other != name && other != "hasgroups" && strings.Contains(strings.ToLower(other), "group") {
				return fmt.Sprintf("There is no %s claim, but there is %q. If it holds the groups, set groups_claim to it.", name, other)
			}
		}
	}
	return fmt.Sprintf("There is no %s claim. %s", name, p.missingGroupsCure())
}

func (p *Provider) missingGroupsCure() string {
	switch {
	case p.cfg.Type == typeEntra:
		return "In the app registration, add a groups claim to the ID token under Token configuration, or assign the person an app role. " +
			"Groups assigned to the application, and app roles, count direct members only."
	case p.isOktaCustomServer():
		return "In Okta, add it to the ID token under Security > API > the authorization server > Claims, for any scope, " +
			"and check that its filter matches one of the person's groups."
	case len(p.cfg.Scopes) > 0 && !slices.Contains(p.cfg.Scopes, "groups"):
		return "Most providers send it only for a scope; add groups to scopes."
	case p.cfg.Type == typeOkta:
		return "In Okta, set the groups claim filter on the application's Sign On tab, and check that it matches one of the person's groups. " +
			"Groups from Active Directory or another application need an expression, not a filter."
	}
	return "Have the provider put the groups in the ID token or in userinfo. If it uses another claim or needs a scope, set groups_claim or scopes."
}
