package main

import (
	"fmt"
	"strconv"

	"github.com/emas/emas/idp/idptest"
	"github.com/emas/emas/internal/sandbox"
	policyv1 "github.com/emas/emas/proto/emas/policy/v1"
)

// A company is how much there is to spread the load over, so that a cache earns
// only what it would in real use. Each of its parts is known by its number.
type company struct {
	people  int
	agents  int // public clients, which people sign in through
	jobs    int // confidential clients, which act for themselves
	servers int // MCP servers
}

var smallCompany = company{people: 1000, agents: 10, jobs: 200, servers: 50}

const (
	scope = "read"
	// reach is how many servers each job and each person may use.
	reach = 5
)

func agentID(n int) string    { return "agent-" + strconv.Itoa(n) }
func jobID(n int) string      { return "job-" + strconv.Itoa(n) }
func serverName(n int) string { return "server-" + strconv.Itoa(n) }
func resource(n int) string   { return "https://mcp.acme.example/" + serverName(n) }
func teamName(n int) string   { return "team-" + strconv.Itoa(n) }
func email(n int) string      { return fmt.Sprintf("person-%d@acme.example", n) }

// serverFor returns one of the servers that the job or person with that number may use.
func (c company) serverFor(member, choice int) int { return (member + choice%reach) % c.servers }

func (c company) person(n int) idptest.User {
	u := idptest.User{Subject: strconv.Itoa(n), Email: email(n), Name: "Person " + strconv.Itoa(n)}
	for choice := range reach {
		u.Groups = append(u.Groups, teamName(c.serverFor(n, choice)))
	}
	return u
}

// policy gives each server one role for its team and one for its jobs.
func (c company) policy() *policyv1.Policy {
	p := &policyv1.Policy{}
	for n := range c.agents {
		p.Clients = append(p.Clients, &policyv1.Client{Name: agentID(n), ClientId: agentID(n), RedirectUris: []string{sandbox.LoopbackRedirect}})
	}
	jobs := make([][]string, c.servers)
	for n := range c.jobs {
		p.Clients = append(p.Clients, &policyv1.Client{Name: jobID(n), ClientId: jobID(n), GrantTypes: []string{"client_credentials", "id_jag"}})
		for choice := range reach {
			server := c.serverFor(n, choice)
			jobs[server] = append(jobs[server], jobID(n))
		}
	}
	for n := range c.servers {
		p.Servers = append(p.Servers, &policyv1.Server{Name: serverName(n), Resource: resource(n), Scopes: []*policyv1.Scope{
			{Name: scope, Baseline: true, Tools: []string{"get_*", "search_*"}},
			{Name: "write", Implies: []string{scope}, Tools: []string{"create_*"}},
		}})
		addRole := func(name string, member *policyv1.Member, clients []string) {
			p.Roles = append(p.Roles, &policyv1.Role{
				Name: name, Members: []*policyv1.Member{member},
				Access: []*policyv1.Access{{Server: serverName(n), Scopes: []string{"write"}, Clients: clients}},
			})
		}
		addRole(teamName(n), &policyv1.Member{Idp: "corp", Groups: []string{teamName(n)}}, []string{"*"})
		if len(jobs[n]) > 0 {
			addRole(serverName(n)+"-jobs", &policyv1.Member{Clients: jobs[n]}, jobs[n])
		}
	}
	return p
}
