package main

import (
	"strconv"

	"github.com/emas/emas/internal/bench/crowd"
	policyv1 "github.com/emas/emas/proto/emas/policy/v1"
)

// A company is how much there is to spread the load over, so that a cache earns
// only what it would in real use. Each of its parts is known by its number.
type company struct {
	crowd.Size
	jobs int // confidential clients, which act for themselves
}

var (
	smallCompany  = company{crowd.Size{People: 1000, Servers: 50}, 200}
	designCompany = company{crowd.Design, 1000}
)

const (
	scope = "write"
	// reach is how many servers each job and each person is seen to use.
	reach = 5
)

func jobID(n int) string { return "job-" + strconv.Itoa(n) }

// serverFor returns one of the servers that the job or person with that number may use.
func (c company) serverFor(member, choice int) int { return (member + 7*(choice%reach)) % c.Servers }

// policy adds the jobs, and a role at each server for those that use it.
func (c company) policy() *policyv1.Policy {
	p := c.Policy()
	jobs := make([][]string, c.Servers)
	for n := range c.jobs {
		p.Clients = append(p.Clients, &policyv1.Client{Name: jobID(n), ClientId: jobID(n), GrantTypes: []string{"client_credentials", "id_jag"}})
		for choice := range reach {
			server := c.serverFor(n, choice)
			jobs[server] = append(jobs[server], jobID(n))
		}
	}
	for n, users := range jobs {
		p.Roles = append(p.Roles, &policyv1.Role{
			Name: crowd.Server(n) + "-jobs", Members: []*policyv1.Member{{Clients: users}},
			Access: []*policyv1.Access{{Server: crowd.Server(n), Scopes: []string{scope}, Clients: users}},
		})
	}
	return p
}
