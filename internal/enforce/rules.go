package enforce

import (
	"cmp"
	"errors"
	"fmt"
	"net/url"
	"time"

	"github.com/go-json-experiment/json"

	"github.com/emas/emas/internal/policy"
	"github.com/emas/emas/internal/token"
	"github.com/emas/emas/internal/uri"
	"github.com/emas/emas/metadata"
	feedv1 "github.com/emas/emas/proto/emas/feed/v1"
)

// A state is what the feed has told the guard so far. It is never changed.
type state struct {
	rules    *rules
	until    time.Time     // when the last heartbeat runs out, on the monotonic clock
	failure  error         // why the feed broke since then
	replaced chan struct{} // closed when there is a newer state
}

var errNoSnapshot = errors.New("the feed has sent no snapshot yet")

// check returns why requests cannot be judged, or nil.
func (s *state) check(now time.Time) error {
	switch {
	case now.Before(s.until):
		return nil
	case s.failure != nil:
		return s.failure
	case s.rules == nil:
		return errNoSnapshot
	}
	return errors.New("the feed has gone silent")
}

// rules is the compiled form of the feed's Rules.
type rules struct {
	policy   *policy.Policy
	server   *policy.Server
	keys     token.Keys
	approved map[string]string

	resource    *url.URL
	metadataURL *url.URL
	metadata    []byte
}

func compileRules(from *feedv1.Rules, issuer string) (*rules, error) {
	if from.Issuer != issuer {
		return nil, fmt.Errorf("the issuer calls itself %q, not %q; configure that exact spelling", from.Issuer, issuer)
	}
	servers := from.Policy.GetServers()
	if len(servers) != 1 {
		return nil, errors.New("the policy does not have this server; add it and run `emas policy apply`")
	}
	r := &rules{policy: policy.Compile(from.Policy, issuer), approved: from.ApprovedTools}
	r.server = r.policy.Server(servers[0].Name)
	var err error
	if r.keys, err = token.ParseKeys(from.Jwks); err != nil {
		return nil, err
	}
	if r.resource, err = uri.ParseSecure(r.server.Resource); err != nil {
		return nil, fmt.Errorf("the resource %q %w", r.server.Resource, err)
	}
	r.metadataURL = metadata.ResourceURL(r.resource)
	r.metadata, err = json.Marshal(metadata.Resource{
		Resource:             r.server.Resource,
		Name:                 cmp.Or(r.server.Title, r.server.Name),
		AuthorizationServers: []string{issuer},
		Scopes:               r.server.Baseline,
		BearerMethods:        []string{"header"},
		DPoPRequired:         r.server.RequireDpop,
	})
	return r, err
}
