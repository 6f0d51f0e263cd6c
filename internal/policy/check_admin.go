package policy

import (
	"fmt"

	"github.com/emas/emas/internal/problem"
	policyv1 "github.com/emas/emas/proto/emas/policy/v1"
)

// serverOrAdmin is serverNamed, where the admin API may be named too.
func (c *checker) serverOrAdmin(path, name string) *Server {
	if name == AdminServer {
		return c.policy.Admin
	}
	return c.serverNamed(path, name)
}

// keepAdminApart keeps MCP clients from the admin API, and its own clients from MCP servers.
func (c *checker) keepAdminApart(path string, access *policyv1.Access) {
	for i, name := range access.Clients {
		path, client := problem.At(path, i), c.policy.ClientNamed(name)
		switch {
		case access.Server != AdminServer:
			if IsBuiltIn(name) {
				c.Add(path, fmt.Sprintf("%s is only for the server emas; remove it here", name))
			}
		case name == everyClient:
			c.Add(path, `"*" would let every MCP client administer emas; name the clients, such as [emas-cli, emas-console]`)
		case client != nil && (client.Fetched() || client.Preset != nil):
			c.Add(path, fmt.Sprintf("%s is a published client, which may not administer emas; use emas-cli, emas-console or a client that you registered", name))
		}
	}
}
