package policy

import (
	"fmt"
	"maps"
	"time"

	"github.com/emas/emas/internal/mcpwire"
	"github.com/emas/emas/internal/problem"
	policyv1 "github.com/emas/emas/proto/emas/policy/v1"
)

// enforcement checks what the guards of the server at path act on.
func (c *checker) enforcement(path string, s *Server) {
	for i, scope := range s.Scopes {
		for j, pattern := range scope.Resources {
			c.resourcePattern(problem.At(problem.At(path+".scopes", i)+".resources", j), pattern)
		}
	}
	e, path := s.Enforcement, path+".enforcement"
	if e.GetAllowForwardAuth() && e.Pinned {
		c.Add(path+".allow_forward_auth", "forward-auth sees no replies, so it cannot pin tools; remove one of the two")
	}
	if e.GetAllowForwardAuth() && !e.AllowSampling {
		c.Add(path+".allow_forward_auth", "forward-auth sees no replies, so it cannot refuse sampling; add allow_sampling: true, or use the gateway")
	}
	for i, limit := range e.GetRateLimits() {
		c.rateLimit(problem.At(path+".rate_limits", i), limit)
	}
}

// resourcePattern refuses a pattern that would miss the URIs it was meant to protect.
func (c *checker) resourcePattern(path, pattern string) {
	if parsed, fault := mcpwire.ParseURI(pattern); fault != nil {
		c.Add(path, fmt.Sprintf("%q can match nothing: %v", pattern, fault))
	} else if parsed.Normal != pattern {
		c.Add(path, fmt.Sprintf("URIs are matched in their normal form; write %q", parsed.Normal))
	}
}

func (c *checker) rateLimit(path string, limit *policyv1.RateLimit) {
	if limit.Calls == 0 {
		c.Add(path+".calls", "needs calls: how many are allowed in each period")
	}
	if per := limit.Per.AsDuration(); per < time.Second || per > 24*time.Hour {
		c.Add(path+".per", "needs a period between 1s and 24h")
	}
	for i, role := range limit.Roles {
		if c.policy.Role(role) == nil {
			c.unknown(problem.At(path+".roles", i), "role", role, maps.Keys(c.policy.roles), "add it under roles")
		}
	}
}
