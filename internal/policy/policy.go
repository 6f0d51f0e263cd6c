// Package policy decides who may do what. It is pure: the token endpoint, the
// guard and the admin commands all ask the same compiled [Policy].
//
// [Check] vets a document once, when it is applied. [Compile] refuses nothing,
// so a stored policy always opens, and a reference to nothing gives nothing.
package policy

import (
	"slices"

	"github.com/emas/emas/internal/uri"
	policyv1 "github.com/emas/emas/proto/emas/policy/v1"
)

// A Policy is a compiled document. It is never changed.
type Policy struct {
	Doc     *policyv1.Policy
	Clients []*Client // one for each client_id, in the document's order; none is built in
	// Identity is emas's own userinfo endpoint, as a server. A role that gives
	// an external server lets a person sign in to it, through the same clients.
	Identity *Server
	// Admin is the admin API, as a server. [Policy.Server] does not know it, so
	// it has no guard or credential, and no other server can call it.
	Admin *Server

	servers    map[string]*Server   // by name
	resources  map[string]*Server   // by resource, as registered and as a key
	clients    map[string][]*Client // by name; a preset can have several ids
	clientByID map[string]*Client
	roles      map[string]*policyv1.Role
}

// Compile prepares doc for evaluation. The issuer gives hosted clients their ids.
func Compile(doc *policyv1.Policy, issuer string) *Policy {
	return Deployment{Issuer: issuer}.Compile(doc)
}

// Compile is [Compile], and also gives the console its redirect.
func (d Deployment) Compile(doc *policyv1.Policy) *Policy {
	issuer := d.Issuer
	p := &Policy{
		Doc:        doc,
		Identity:   identityServer(issuer),
		Admin:      adminServer(issuer),
		servers:    map[string]*Server{},
		resources:  map[string]*Server{},
		clients:    map[string][]*Client{},
		clientByID: map[string]*Client{},
		roles:      map[string]*policyv1.Role{},
	}
	for _, s := range doc.GetServers() {
		server := compileServer(s)
		p.servers[s.Name] = server
		p.place(server)
	}
	p.place(p.Admin)
	for _, c := range doc.GetClients() {
		for _, client := range compileClient(c, issuer) {
			p.clients[client.Name] = append(p.clients[client.Name], client)
			p.clientByID[client.ID] = client
			p.Clients = append(p.Clients, client)
		}
	}
	for _, c := range builtInClients(doc.GetAdmin(), d.AdminURL) {
		p.clients[c.Name], p.clientByID[c.ID] = []*Client{c}, c
	}
	for _, role := range doc.GetRoles() {
		p.roles[role.Name] = role
		for _, access := range role.Access {
			if server := p.ServerOrAdmin(access.Server); server != nil {
				server.rules = append(server.rules, rule{role, access, server.Expand(access.Scopes)})
				if server.External != nil {
					p.Identity.rules = append(p.Identity.rules, rule{role, access, p.Identity.Expand(identityScopes)})
				}
			}
		}
	}
	p.resources[p.Identity.Resource] = p.Identity
	for _, s := range p.servers {
		p.markCallees(s, s)
	}
	return p
}

func (p *Policy) place(s *Server) {
	p.resources[s.Resource] = s
	if key, err := uri.ResourceKey(s.Resource); err == nil {
		p.resources[key] = s
	}
}

// Server returns the MCP server of that name, or nil.
func (p *Policy) Server(name string) *Server { return p.servers[name] }

// ServerAt returns the server that a client means by resource, or nil.
func (p *Policy) ServerAt(resource string) *Server {
	if s := p.resources[resource]; s != nil {
		return s
	}
	key, err := uri.ResourceKey(resource)
	if err != nil {
		return nil
	}
	return p.resources[key]
}

// Client returns the client with that client_id, or nil.
func (p *Policy) Client(id string) *Client { return p.clientByID[id] }

// ClientNamed returns the client of that name under its first id, or nil.
func (p *Policy) ClientNamed(name string) *Client {
	if clients := p.clients[name]; len(clients) > 0 {
		return clients[0]
	}
	return nil
}

// ClientsNamed returns the client of that name once for each of its ids.
func (p *Policy) ClientsNamed(name string) []*Client { return p.clients[name] }

// Role returns the role of that name, or nil.
func (p *Policy) Role(name string) *policyv1.Role { return p.roles[name] }

// RolesOf returns the names of all the roles that who holds.
func (p *Policy) RolesOf(who Principal) []string {
	var names []string
	for _, role := range p.Doc.GetRoles() {
		if who.holds(role) {
			names = append(names, role.Name)
		}
	}
	return names
}

// ForGuard returns the part of the policy that the server's guards may see.
func (p *Policy) ForGuard(s *Server) *policyv1.Policy {
	doc := &policyv1.Policy{Servers: []*policyv1.Server{s.Server}}
	var names []string
	for _, r := range s.rules {
		if n := len(doc.Roles); n == 0 || doc.Roles[n-1].Name != r.role.Name {
			doc.Roles = append(doc.Roles, &policyv1.Role{Name: r.role.Name})
		}
		role := doc.Roles[len(doc.Roles)-1]
		role.Access = append(role.Access, r.access)
		names = append(names, p.clientsOf(r.access)...)
	}
	for _, name := range sortedSet(names) {
		for _, c := range p.clients[name] {
			doc.Clients = append(doc.Clients, &policyv1.Client{Name: name, ClientId: c.ID})
		}
	}
	return doc
}

// clientsOf returns the names of the clients that an access entry admits.
func (p *Policy) clientsOf(access *policyv1.Access) []string {
	if !slices.Contains(access.Clients, everyClient) {
		return access.Clients
	}
	names := make([]string, 0, len(p.clients))
	for name := range p.clients {
		if !IsBuiltIn(name) {
			names = append(names, name)
		}
	}
	return names
}

// sortedSet sorts names in place and drops repeats.
func sortedSet(names []string) []string {
	slices.Sort(names)
	return slices.Compact(names)
}
