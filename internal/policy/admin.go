package policy

import (
	"cmp"
	"errors"
	"fmt"
	"slices"

	"google.golang.org/protobuf/proto"

	policyv1 "github.com/emas/emas/proto/emas/policy/v1"
)

// The admin API is a server of every policy, with two clients of its own.
const (
	AdminServer   = "emas"
	AdminPath     = "/admin" // its resource, after the issuer
	CLIClient     = "emas-cli"
	ConsoleClient = "emas-console"
	// CLICallback is a path on a loopback port, and ConsoleCallback one under admin.url.
	CLICallback     = "/emas/callback"
	ConsoleCallback = "/console/callback"
)

// The scopes of the admin API.
const (
	Viewer       = "viewer"
	Auditor      = "auditor"
	Offboarder   = "offboarder"
	PolicyEditor = "policy-editor"
	Owner        = "owner"
)

func adminServer(issuer string) *Server {
	view := []string{Viewer}
	return compileServer(&policyv1.Server{
		Name: AdminServer, Title: "emas administration", Resource: issuer + AdminPath,
		Scopes: []*policyv1.Scope{
			{Name: Viewer, Baseline: true, Description: "See the policy, people and their connections"},
			{Name: Auditor, Implies: view, Description: "Read the audit log and receipts"},
			{Name: Offboarder, Implies: view, Description: "Revoke access and offboard people"},
			{Name: PolicyEditor, Implies: view, Description: "Change who may use which MCP servers"},
			{Name: Owner, Implies: []string{Auditor, Offboarder, PolicyEditor}, Description: "Change who administers, reinstate people, and handle secrets and keys"},
		},
	})
}

func builtInClients(settings *policyv1.Administration, adminURL string) []*Client {
	cli := &policyv1.Client{
		Name: CLIClient, ClientId: CLIClient, Title: "The emas command line", AllScopes: new(true),
		RedirectUris: []string{"http://127.0.0.1" + CLICallback}, GrantTypes: []string{AuthorizationCode, RefreshToken},
	}
	if settings.GetDeviceLogin() {
		cli.GrantTypes = append(cli.GrantTypes, DeviceCode)
	}
	console := &policyv1.Client{Name: ConsoleClient, ClientId: ConsoleClient, Title: "The emas console", AllScopes: new(true)}
	if adminURL != "" {
		console.RedirectUris = []string{adminURL + ConsoleCallback}
	}
	return slices.Concat(compileClient(cli, ""), compileClient(console, ""))
}

// IsBuiltIn reports whether a client's name or id is that of one of emas's own.
func IsBuiltIn(client string) bool { return client == CLIClient || client == ConsoleClient }

// ServerOrAdmin is [Policy.Server], but also knows the admin API.
func (p *Policy) ServerOrAdmin(name string) *Server {
	if name == AdminServer {
		return p.Admin
	}
	return p.servers[name]
}

// An Admin is a caller of the admin API.
type Admin struct {
	// BreakGlass may do everything, whatever policy says. The rest is then empty.
	BreakGlass bool
	Principal
	ClientID string
	Scopes   []string // of their token
}

// AdminScopes returns what both the admin's token and this policy allow, sorted.
func (p *Policy) AdminScopes(a Admin) []string {
	if a.BreakGlass {
		return p.Admin.Expand([]string{Owner})
	}
	return Intersect(p.Admin.Expand(a.Scopes), p.Admin.Permit(a.Principal, p.Client(a.ClientID)).Scopes)
}

// ErrForbidden is wrapped by the errors of [Policy.MayReplace].
var ErrForbidden = errors.New("the policy was not changed")

// MayReplace says why the admin may not put next in the place of this policy, if they may not.
func (p *Policy) MayReplace(a Admin, next *Policy) error {
	scopes := p.AdminScopes(a)
	var why string
	switch {
	case !slices.Contains(scopes, PolicyEditor):
		why = "that needs the scope policy-editor"
	case !p.ChangesAdmins(next):
		return nil
	case !slices.Contains(scopes, Owner):
		why = "only an owner may change who administers emas, which takes in the roles that give the server emas, their members and their clients"
	case p.HasOwner() && !next.HasOwner():
		why = "it would remove the last owner; keep a role that gives the scope owner on the server emas"
	// A group may be misspelt or empty, so the one owner known to be real is the caller.
	case !slices.Contains(next.AdminScopes(a), Owner):
		why = "you would no longer be an owner, and might be the last; add the new owners first, and have one of them remove you"
	default:
		return nil
	}
	return fmt.Errorf("%w: %s", ErrForbidden, why)
}

// HasOwner reports whether any role makes its members owners, through a client that they can use.
func (p *Policy) HasOwner() bool {
	return slices.ContainsFunc(p.Admin.rules, func(r rule) bool {
		return slices.Contains(r.scopes, Owner) && slices.ContainsFunc(r.role.Members, func(m *policyv1.Member) bool {
			return slices.ContainsFunc(r.access.Clients, func(name string) bool {
				c := p.ClientNamed(name)
				return slices.Contains(m.Clients, name) || m.Idp != "" && c != nil && c.ServesPeople()
			})
		})
	})
}

// ChangesAdmins reports whether next differs in anything that decides who gets an admin token.
func (p *Policy) ChangesAdmins(next *Policy) bool {
	return !proto.Equal(p.administration(), next.administration())
}

func (p *Policy) administration() *policyv1.Policy {
	doc := &policyv1.Policy{Admin: cmp.Or(p.Doc.GetAdmin(), &policyv1.Administration{})}
	var clients []string
	for _, r := range p.Admin.rules {
		doc.Roles = append(doc.Roles, &policyv1.Role{Name: r.role.Name, Members: r.role.Members, Access: []*policyv1.Access{r.access}})
		clients = append(clients, r.access.Clients...)
	}
	slices.SortStableFunc(doc.Roles, func(a, b *policyv1.Role) int { return cmp.Compare(a.Name, b.Name) })
	for _, name := range sortedSet(clients) {
		for _, c := range p.clients[name] {
			doc.Clients = append(doc.Clients, c.Doc)
		}
	}
	return doc
}
