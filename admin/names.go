package admin

import (
	"cmp"
	"fmt"
	"slices"

	"connectrpc.com/connect"

	"github.com/emas/emas/internal/policy"
	"github.com/emas/emas/internal/problem"
	policyv1 "github.com/emas/emas/proto/emas/policy/v1"
)

// client returns the client with that name or client_id.
func (c call) client(name string) (*policy.Client, error) {
	p := c.state.Policy
	if client := cmp.Or(p.ClientNamed(name), p.Client(name)); client != nil {
		return client, nil
	}
	return nil, notInPolicy("client", name, p.Doc.Clients)
}

func (c call) server(name string) (*policy.Server, error) {
	if server := c.state.Policy.Server(name); server != nil {
		return server, nil
	}
	return nil, notInPolicy("server", name, c.state.Policy.Doc.Servers)
}

// serverOrAdmin is server, where the admin API may be named too.
func (c call) serverOrAdmin(name string) (*policy.Server, error) {
	if server := c.state.Policy.ServerOrAdmin(name); server != nil {
		return server, nil
	}
	return c.server(name)
}

func (c call) role(name string) (*policyv1.Role, error) {
	if role := c.state.Policy.Role(name); role != nil {
		return role, nil
	}
	return nil, notInPolicy("role", name, c.state.Policy.Doc.Roles)
}

func notInPolicy[Entry interface{ GetName() string }](what, name string, entries []Entry) error {
	var names []string
	for _, e := range entries {
		names = append(names, e.GetName())
	}
	cure := problem.Hint(name, slices.Values(names), "add it to the policy and run `emas policy apply`")
	return fail(connect.CodeNotFound, fmt.Sprintf("the policy in force has no %s %q; %s", what, name, cure))
}
