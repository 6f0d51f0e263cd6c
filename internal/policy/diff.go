package policy

import (
	"cmp"
	"encoding/binary"
	"fmt"
	"maps"
	"slices"
	"strings"

	"google.golang.org/protobuf/proto"

	policyv1 "github.com/emas/emas/proto/emas/policy/v1"
)

// An Effect is what a change of policy does to a caller on one server, through some clients.
type Effect struct {
	Server  string
	Clients []string
	// Gains and Loses hold scopes and operations, in words. A pattern stands for all that it matches.
	Gains, Loses []string
	// Reconnect is set if grants stop working although access remains, as when a resource is respelt.
	Reconnect bool
}

// A Diff tells what a new policy would do to each caller. Callers who are
// affected alike get the same *Effect. It is not safe for concurrent use.
type Diff struct {
	before, after *Policy
	servers       []string
	links         []link           // ordered by server
	byMember      map[Member][]int // indexes of links
	// Members are those whom a change may concern.
	Members []Member

	known   map[string][]*Effect // by the links held on one server
	effects map[string]*Effect   // by all that is in them
	worded  map[string]Effect    // only gains and losses, by the server and the scopes before and after
}

// A link is one role's access to one server, in one of the two policies.
type link struct {
	server         int // an index of servers
	role           string
	after, changed bool
}

// Diff prepares to compare the policy with next. It keeps only the servers on which something differs.
func (p *Policy) Diff(next *Policy) *Diff {
	d := &Diff{before: p, after: next, byMember: map[Member][]int{}, known: map[string][]*Effect{}, effects: map[string]*Effect{}, worded: map[string]Effect{}}
	concerned := map[Member]bool{}
	clients := d.changedClients()
	d.servers = sortedSet(slices.Concat(slices.Collect(maps.Keys(p.servers)), slices.Collect(maps.Keys(next.servers)), []string{AdminServer}))
	for server, name := range d.servers {
		changed := d.changedRoles(p.ServerOrAdmin(name), next.ServerOrAdmin(name), clients)
		for i, side := range []*Policy{p, next} {
			s := side.ServerOrAdmin(name)
			if s == nil || len(changed) == 0 {
				continue
			}
			for _, role := range s.RoleNames() {
				for _, m := range Members(side.roles[role]) {
					d.byMember[m] = append(d.byMember[m], len(d.links))
					if changed[role] && !concerned[m] {
						concerned[m], d.Members = true, append(d.Members, m)
					}
				}
				d.links = append(d.links, link{server, role, i == 1, changed[role]})
			}
		}
	}
	return d
}

// changedClients names the clients that come, go or must reconnect, and has "*" if there are any.
func (d *Diff) changedClients() map[string]bool {
	changed := map[string]bool{}
	for _, side := range []*Policy{d.before, d.after} {
		for name := range side.clients {
			if d.before.clients[name] == nil || d.cutsOff(name) {
				changed[name], changed[everyClient] = true, true
			}
		}
	}
	return changed
}

// cutsOff reports whether the grants of a client that was listed can no longer be refreshed.
func (d *Diff) cutsOff(name string) bool {
	return slices.ContainsFunc(d.before.clients[name], func(c *Client) bool {
		now := d.after.Client(c.ID)
		return now == nil || now.Name != name || c.MayUse(RefreshToken) && !now.MayUse(RefreshToken)
	})
}

// changedRoles names the roles that may give something else on a server. Either version may be nil.
func (d *Diff) changedRoles(old, now *Server, clients map[string]bool) map[string]bool {
	all := old == nil || now == nil || old.Resource != now.Resource ||
		!slices.EqualFunc(old.Scopes, now.Scopes, func(a, b *policyv1.Scope) bool { return proto.Equal(a, b) })
	changed := map[string]bool{}
	for _, s := range []*Server{old, now} {
		if s == nil {
			continue
		}
		for _, r := range s.rules {
			name := r.role.Name
			if all || slices.ContainsFunc(r.access.Clients, func(c string) bool { return clients[c] }) || !proto.Equal(d.before.roles[name], d.after.roles[name]) {
				changed[name] = true
			}
		}
	}
	return changed
}

// Of returns what the change does to one caller.
func (d *Diff) Of(who Principal) []*Effect {
	held := make([]int, 0, 64)
	for m := range who.memberships() {
		held = append(held, d.byMember[m]...)
	}
	slices.Sort(held)
	held = slices.Compact(held)
	effects := make([]*Effect, 0, len(held)/2) // most roles are in both policies
	for len(held) > 0 {
		n, changed := 0, false
		for ; n < len(held) && d.links[held[n]].server == d.links[held[0]].server; n++ {
			changed = changed || d.links[held[n]].changed
		}
		if changed {
			effects = append(effects, d.onServer(held[:n], who.Machine)...)
		}
		held = held[n:]
	}
	return effects
}

// onServer returns the effects on whoever holds these links, which are all to one server.
func (d *Diff) onServer(held []int, machine string) []*Effect {
	key := append(make([]byte, 0, 128), machine+" "...)
	for _, i := range held {
		key = binary.AppendUvarint(key, uint64(i))
	}
	if effects, ok := d.known[string(key)]; ok {
		return effects
	}
	var had, has []string
	for _, i := range held {
		if l := d.links[i]; l.after {
			has = append(has, l.role)
		} else {
			had = append(had, l.role)
		}
	}
	name := d.servers[d.links[held[0]].server]
	old, now := d.before.ServerOrAdmin(name), d.after.ServerOrAdmin(name)
	var effects []*Effect
	for _, client := range sortedSet(slices.Concat(d.before.clientsOfRoles(old, had), d.after.clientsOfRoles(now, has))) {
		was, is := d.before.usable(old, had, client, machine), d.after.usable(now, has, client, machine)
		// Wording goes through all of the server's patterns, and most roles and clients come to the same scopes.
		scopes := name + "\n" + strings.Join(was, " ") + "\n" + strings.Join(is, " ") // no scope has white space
		e, ok := d.worded[scopes]
		if !ok {
			e.Gains, e.Loses = beyond(now, is, old, was), beyond(old, was, now, is)
			d.worded[scopes] = e
		}
		e.Server, e.Reconnect = name, len(was) > 0 && len(is) > 0 && (old.Resource != now.Resource || d.cutsOff(client))
		if len(e.Gains)+len(e.Loses) == 0 && !e.Reconnect {
			continue
		}
		i := slices.IndexFunc(effects, func(other *Effect) bool {
			return other.Reconnect == e.Reconnect && slices.Equal(other.Gains, e.Gains) && slices.Equal(other.Loses, e.Loses)
		})
		if i < 0 {
			i, effects = len(effects), append(effects, &e)
		}
		effects[i].Clients = append(effects[i].Clients, client)
	}
	for i, e := range effects {
		id := fmt.Sprintf("%q %q %q %q %t", e.Server, e.Clients, e.Gains, e.Loses, e.Reconnect)
		d.effects[id] = cmp.Or(d.effects[id], e)
		effects[i] = d.effects[id]
	}
	d.known[string(key)] = effects
	return effects
}

// usable returns the scopes that the roles give through a client, if the caller can use it at all.
func (p *Policy) usable(s *Server, roles []string, client, machine string) []string {
	c := p.ClientNamed(client)
	if s == nil || c == nil || machine != client && (machine != "" || !c.ServesPeople()) {
		return nil
	}
	return s.PermitRoles(roles, c).Scopes
}

// beyond words what the scopes allow on one version of a server that the others do not on another.
func beyond(s *Server, scopes []string, other *Server, others []string) []string {
	if len(scopes) == 0 {
		return nil
	}
	candidates := s.Scopes
	if len(others) > 0 {
		candidates = slices.Concat(s.Scopes, other.Scopes) // a new scope can carve a tool out of a pattern
	}
	var words []string
	for _, name := range Without(scopes, others) {
		words = append(words, "scope "+name)
	}
	for _, scope := range candidates {
		for _, kind := range []Kind{Tool, Resource, Prompt} {
			for _, pattern := range kind.Patterns(scope) {
				if op := (Operation{kind, pattern}); s.Allows(scopes, op) && (len(others) == 0 || !other.Allows(others, op)) {
					words = append(words, string(kind)+" "+pattern)
				}
			}
		}
	}
	return sortedSet(words)
}

// Honours reports whether a refresh of such a grant would still get a token.
func (p *Policy) Honours(who Principal, clientID, resource string, scopes []string) bool {
	s, c := p.ServerAt(resource), p.Client(clientID)
	return s != nil && s.Resource == resource && c != nil && c.MayUse(RefreshToken) &&
		len(Intersect(s.Expand(scopes), s.Permit(who, c).Scopes)) > 0
}
