package enforce

import (
	"cmp"
	"fmt"
	"net/http"
	"slices"
	"strings"
	"time"

	"github.com/emas/emas/internal/mcpwire"
	"github.com/emas/emas/internal/policy"
	"github.com/emas/emas/internal/token"
)

// A target is one tool, prompt or resource that a call uses.
type target struct{ policy.Target }

func newTarget(kind policy.Kind, name string) (target, *mcpwire.Error) {
	t, fault := policy.ParseTarget(kind, name)
	return target{t}, fault
}

// label leaves out a URI's user and query, which are as private as a tool's arguments.
func (t target) label() string { return cmp.Or(t.URI.Loose, t.Name) }

func (t target) String() string { return fmt.Sprintf("the %s %.200q", t.Kind, t.label()) }

// An access is what one token may do under one set of rules.
type access struct {
	*rules
	permitted policy.Permission // the most that its roles could be granted
	held      []string          // what it was granted of that, with all that is implied
}

func newAccess(r *rules, claims *token.Claims) access {
	permitted := r.server.PermitRoles(claims.Roles, r.policy.Client(claims.ClientID))
	return access{r, permitted, policy.Intersect(r.server.Expand(claims.Scopes()), permitted.Scopes)}
}

// authorize judges the call by what the guard knows at this moment, which may be
// long after its headers arrived. It changes nothing, so sweeps repeat it.
func (g *Guard) authorize(c *call, pastExpiry time.Duration) (access, *refusal) {
	r, claims, refused := g.checkToken(c.token, pastExpiry)
	if refused != nil {
		return access{}, refused
	}
	a := newAccess(r, claims)
	if r.server.Enforcement.GetRefuseOlderRevisions() {
		if refused := c.requireCurrentRevision(); refused != nil {
			return a, refused
		}
	}
	var needed []string
	for _, t := range c.targets {
		scopes := t.Needs(r.server)
		if len(scopes) == 0 {
			return a, forbidden(r, "policy allows nobody to use "+t.String(), "no scope covers it")
		}
		if !policy.Covers(a.permitted.Scopes, scopes) {
			return a, forbidden(r, "your roles do not allow "+t.String()+" through this client",
				fmt.Sprintf("it needs %v, and the roles %v give %v", scopes, claims.Roles, a.permitted.Scopes))
		}
		needed = append(needed, scopes...)
	}
	if !policy.Covers(a.held, needed) {
		return a, a.stepUp(needed, claims.Scopes())
	}
	return a, nil
}

// stepUp asks for all that the call needs. It adds the granted scopes that those
// do not imply, because some clients request exactly what a challenge names, and
// would otherwise trade one scope for another at every call.
func (a access) stepUp(needed, granted []string) *refusal {
	slices.Sort(needed)
	needed = slices.Compact(needed)
	ask, implied := slices.Clone(needed), a.server.Expand(needed)
	for _, scope := range policy.Intersect(granted, a.held) {
		if !slices.Contains(implied, scope) {
			ask = append(ask, scope)
		}
	}
	return &refusal{
		status:    http.StatusForbidden,
		message:   "this call needs a token with the scope " + strings.Join(needed, " and "),
		detail:    fmt.Sprintf("the token has %v", a.held),
		challenge: a.challenge(insufficientScope, ask),
	}
}

func (c *call) requireCurrentRevision() *refusal {
	// Only the body's word counts for a request, since an older server ignores the header.
	version, claimed := c.message.Version, c.request.Header.Get(mcpwire.VersionHeader)
	if strings.HasPrefix(c.message.Method, "notifications/") {
		version = claimed
	}
	if version >= mcpwire.Revision && c.message.Method != "initialize" {
		return nil
	}
	refused := currentRevisionOnly(claimed)
	if c.request.Method != http.MethodPost {
		refused.status = http.StatusMethodNotAllowed
	}
	return refused
}

func currentRevisionOnly(requested string) *refusal {
	return &refusal{
		status:  http.StatusBadRequest,
		code:    mcpwire.CodeUnsupportedVersion,
		message: "this server accepts only MCP " + mcpwire.Revision + " and later; update the client",
		data:    errorData{Supported: []string{mcpwire.Revision}, Requested: cmp.Or(requested, "unknown")},
	}
}
