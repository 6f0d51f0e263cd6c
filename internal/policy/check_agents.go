package policy

import (
	"fmt"
	"maps"
	"slices"
	"time"

	"github.com/emas/emas/internal/problem"
	"github.com/emas/emas/internal/token"
	"github.com/emas/emas/internal/uri"
)

// UnenforcedLifetime is the longest that a token given for an ID-JAG may last
// at a server that does not check revocations.
const UnenforcedLifetime = time.Hour

func (c *checker) agents(path string, s *Server) {
	if d := s.IdJagTokenLifetime; d != nil {
		c.lifetime(path+".id_jag_token_lifetime", d.AsDuration())
		if d.AsDuration() > UnenforcedLifetime && !s.EnforcesRevocation {
			c.Add(path+".id_jag_token_lifetime", "is over 1h, which a leaver could use in full; set enforces_revocation if the server is behind a guard or the gateway")
		}
	}
	if s.Resource == c.policy.Identity.Resource {
		c.Add(path+".resource", "is emas's own userinfo endpoint; give the MCP server's URL")
	}
	for i, call := range s.Calls {
		path := problem.At(path+".calls", i)
		switch callee := c.serverNamed(path+".server", call.Server); {
		case callee == nil:
		case callee.Name == s.Name || callee.External != nil || s.External != nil:
			c.Add(path+".server", "must be another server, and neither may be external")
		case len(call.Scopes) == 0:
			c.Add(path+".scopes", "needs scopes: list the most that "+s.Name+" may use there")
		default:
			c.scopesOf(callee, path+".scopes", call.Scopes)
		}
	}
	if s.External != nil {
		c.external(path+".external", s)
	}
}

func (c *checker) lifetime(path string, d time.Duration) {
	if d < time.Second || d > token.MaxLifetime {
		c.Add(path, "must be between 1s and 12h")
	}
}

func (c *checker) external(path string, s *Server) {
	if _, err := uri.ParseSecure(s.External.Issuer); err != nil {
		c.Add(path+".issuer", fmt.Sprintf("%q %v", s.External.Issuer, err))
	} else if uri.SameIssuer(s.External.Issuer, c.deployment.Issuer) {
		c.Add(path+".issuer", "is emas itself, which never accepts its own ID-JAGs; remove external")
	}
	for _, name := range slices.Sorted(maps.Keys(s.External.ClientIds)) {
		c.clientNamed(path+".client_ids", name)
	}
}

func (c *checker) workload(path string, client *Client) {
	w := client.Doc.Workload
	if w == nil {
		return
	}
	if issuers := c.deployment.WorkloadIssuers; w.Issuer == "" || c.deployment.Issuer != "" && !slices.Contains(issuers, w.Issuer) {
		c.unknown(path+".issuer", "workload issuer", w.Issuer, slices.Values(issuers), "add it to workload_issuers in emas.yaml and restart")
	}
	if w.Claims["sub"] == "" {
		c.Add(path+".claims", "needs sub, or every workload of the issuer would match")
	}
	if w.Owner == "" {
		c.Add(path+".owner", "needs an owner: the email or id of the person who answers for it")
	}
	if uri.IsDocumentID(client.ID) || client.Preset != nil || client.Doc.Jwks != "" || client.Doc.JwksUri != "" {
		c.Add(path, "is only for a pre-registered client with no keys of its own")
	}
}
