package policy

import (
	"github.com/emas/emas/internal/uri"
	"github.com/emas/emas/metadata"
	policyv1 "github.com/emas/emas/proto/emas/policy/v1"
)

var identityScopes = []string{"openid", "email", "profile"}

func identityServer(issuer string) *Server {
	return compileServer(&policyv1.Server{
		Name: "(identity)", Title: "your work account", Resource: issuer + metadata.UserinfoPath,
		Scopes: []*policyv1.Scope{
			{Name: "openid", Description: "Sign you in to the outside MCP servers that your roles allow, without asking again"},
			{Name: "email", Description: "See your email address"},
			{Name: "profile", Description: "See your name"},
		},
	})
}

// MayCall returns the most that a token for callee may have when this server
// gets it by exchange, sorted. It is empty if policy does not allow that hop.
func (s *Server) MayCall(callee *Server) []string {
	if callee == nil {
		return nil
	}
	var scopes []string
	for _, call := range s.Calls {
		if call.Server == callee.Name {
			scopes = append(scopes, call.Scopes...)
		}
	}
	return callee.Expand(scopes)
}

// markCallees notes origin on every server that can be reached from this one.
func (p *Policy) markCallees(origin, from *Server) {
	for _, call := range from.Calls {
		if callee := p.servers[call.Server]; callee != nil && !callee.callers[origin.Resource] {
			if callee.callers == nil {
				callee.callers = map[string]bool{}
			}
			callee.callers[origin.Resource] = true
			p.markCallees(origin, callee)
		}
	}
}

// Concerns reports whether a server's guards need the cutoffs of a resource,
// or of none: its own, and those of the servers whose tokens can become its own.
func (p *Policy) Concerns(s *Server, resource string) bool {
	return resource == "" || resource == s.Resource || s.callers[resource]
}

// HasNewCallers reports whether the cutoffs of some other server concern this one, and did not before.
func (s *Server) HasNewCallers(before *Server) bool {
	if s == before {
		return false
	}
	for resource := range s.callers {
		if !before.callers[resource] {
			return true
		}
	}
	return false
}

// ClientIDThere returns a client's id at an external server, or "" if it has none.
func (s *Server) ClientIDThere(c *Client) string {
	if id := s.External.GetClientIds()[c.Name]; id != "" || !uri.IsDocumentID(c.ID) {
		return id
	}
	return c.ID
}

// ExternalAt returns the external servers whose authorization server is issuer.
func (p *Policy) ExternalAt(issuer string) []*Server {
	var found []*Server
	for _, s := range p.servers {
		if s.External != nil && uri.SameIssuer(s.External.Issuer, issuer) {
			found = append(found, s)
		}
	}
	return found
}
