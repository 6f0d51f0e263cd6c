// Package crowd fills a deployment with a company of a given size, so that
// benchmarks can see what grows with it. Each part is known by its number.
package crowd

import (
	"fmt"
	"slices"
	"strconv"

	"github.com/go-json-experiment/json/jsontext"

	"github.com/emas/emas/idp/idptest"
	"github.com/emas/emas/internal/contract"
	"github.com/emas/emas/internal/sandbox"
	policyv1 "github.com/emas/emas/proto/emas/policy/v1"
)

// A Size is how large a company is. Each server has five roles, each role a
// group of its own, and each person ten groups and five grants.
type Size struct {
	People  int
	Servers int // at least 2
	// Revocations is how many of the people have just lost a group. Guards hold
	// a cutoff for each, and their grants live on.
	Revocations int
	// Leavers is how many more people have been offboarded, each with a receipt that a guard of every server confirmed.
	Leavers int
}

// Design is the size that emas is designed for, with 500,000 grants and 5,000 roles.
var Design = Size{People: 100_000, Servers: 1000}

const (
	// Provider is the identity provider that everyone belongs to.
	Provider = "corp"
	// Clients is how many there are. Each person has a grant through each of the first five.
	Clients = 10

	rolesPerServer  = 5
	groupsPerPerson = 10
	grantsPerPerson = 5
	toolsPerServer  = 20
)

// Client returns the name and id of a public client.
func Client(n int) string { return "app-" + strconv.Itoa(n) }

// Server returns the name of a server.
func Server(n int) string { return "service-" + strconv.Itoa(n) }

// Resource returns the URL of a server.
func Resource(n int) string { return "https://mcp.acme.example/" + Server(n) }

// Role returns the name of a role, which gives the scope write on the server n % Servers.
func Role(n int) string { return "role-" + strconv.Itoa(n) }

// Group returns the group whose members hold that role.
func Group(n int) string { return "group-" + strconv.Itoa(n) }

// Roles is how many there are.
func (s Size) Roles() int { return rolesPerServer * s.Servers }

func (s Size) roleOf(person, choice int) int { return (person + 7*choice) % s.Roles() }

// Person returns someone who may use the server n % Servers, among others.
func (s Size) Person(n int) idptest.User {
	name := "employee-" + strconv.Itoa(n)
	u := idptest.User{Subject: name, Email: name + "@acme.example", Name: "Employee " + strconv.Itoa(n), EmployeeNumber: "E" + strconv.Itoa(n)}
	for choice := range groupsPerPerson {
		u.Groups = append(u.Groups, Group(s.roleOf(n, choice)))
	}
	slices.Sort(u.Groups)
	u.Groups = slices.Compact(u.Groups)
	return u
}

// Policy returns the company's clients, servers and roles.
func (s Size) Policy() *policyv1.Policy {
	p := &policyv1.Policy{}
	for n := range Clients {
		p.Clients = append(p.Clients, &policyv1.Client{Name: Client(n), ClientId: Client(n), RedirectUris: []string{sandbox.LoopbackRedirect}})
	}
	for n := range s.Servers {
		p.Servers = append(p.Servers, &policyv1.Server{Name: Server(n), Resource: Resource(n), Scopes: []*policyv1.Scope{
			{Name: "read", Baseline: true, Tools: []string{"get_*", "search_*"}},
			{Name: "write", Implies: []string{"read"}, Tools: []string{"create_*", "edit_*"}},
		}})
	}
	for n := range s.Roles() {
		p.Roles = append(p.Roles, &policyv1.Role{
			Name: Role(n), Members: []*policyv1.Member{{Idp: Provider, Groups: []string{Group(n)}}},
			Access: []*policyv1.Access{{Server: Server(n % s.Servers), Scopes: []string{"write"}, Clients: []string{"*"}}},
		})
	}
	return p
}

// Contract returns a server's contract with that many tools, named get_0, search_1, create_2, edit_3 and so on.
func Contract(resource string, tools int) (*contract.Contract, error) {
	entries := make([]jsontext.Value, tools)
	for n := range entries {
		entries[n] = fmt.Appendf(nil, `{"name": "%s_%d", "description": "Works on one record of %s, which its id names, and returns the fields that are asked for.",
			"inputSchema": {"type": "object", "required": ["id"], "properties": {
				"id": {"type": "string", "description": "The id of the record"},
				"fields": {"type": "array", "items": {"type": "string"}, "description": "The fields to return"}}}}`,
			[]string{"get", "search", "create", "edit"}[n%4], n, resource)
	}
	return contract.New(resource, entries)
}
