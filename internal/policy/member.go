package policy

import (
	"fmt"
	"iter"

	policyv1 "github.com/emas/emas/proto/emas/policy/v1"
)

// A Member is one group, app role, user or client that a role names, or everyone at a provider.
type Member struct{ IdP, Kind, Name string }

const (
	byGroup   = "group"
	byAppRole = "app role"
	byUser    = "user"
	byClient  = "client"
	everyone  = "everyone"
)

func (m Member) String() string {
	switch m.Kind {
	case byClient:
		return "client " + m.Name
	case everyone:
		return "everyone at " + m.IdP
	}
	return fmt.Sprintf("%s %s at %s", m.Kind, m.Name, m.IdP)
}

// Members flattens a role's members, so that regrouping them changes nothing.
func Members(role *policyv1.Role) []Member {
	var all []Member
	for _, m := range role.GetMembers() {
		add := func(kind string, names ...string) {
			for _, name := range names {
				all = append(all, Member{m.Idp, kind, name})
			}
		}
		add(byGroup, m.Groups...)
		add(byAppRole, m.AppRoles...)
		add(byUser, m.Users...)
		add(byClient, m.Clients...)
		if m.Everyone {
			add(everyone, "")
		}
	}
	return all
}

// MemberNames is [Members] in words.
func MemberNames(role *policyv1.Role) []string {
	var names []string
	for _, m := range Members(role) {
		names = append(names, m.String())
	}
	return names
}

// Principal returns a caller who is this member and nothing more.
func (m Member) Principal() Principal {
	who := Principal{IdP: m.IdP}
	switch m.Kind {
	case byGroup:
		who.Groups = []string{m.Name}
	case byAppRole:
		who.AppRoles = []string{m.Name}
	case byUser:
		who.Subject = m.Name
	case byClient:
		who.Machine = m.Name
	}
	return who
}

// memberships yields each member that would match the caller.
func (who Principal) memberships() iter.Seq[Member] {
	return func(yield func(Member) bool) {
		each := func(kind string, names ...string) bool {
			for _, name := range names {
				if !yield(Member{who.IdP, kind, name}) {
					return false
				}
			}
			return true
		}
		if who.Machine != "" {
			each(byClient, who.Machine)
			return
		}
		_ = each(everyone, "") && each(byUser, who.Subject) && each(byGroup, who.Groups...) && each(byAppRole, who.AppRoles...)
	}
}
