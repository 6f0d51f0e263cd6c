package policy

import (
	"fmt"
	"slices"
	"time"

	"google.golang.org/protobuf/proto"

	"github.com/emas/emas/internal/problem"
	policyv1 "github.com/emas/emas/proto/emas/policy/v1"
)

// The labels that a separation keeps apart.
const (
	ReadsUntrusted = "reads_untrusted"
	Consequential  = "consequential"
)

var labels = []string{ReadsUntrusted, Consequential}

const defaultApproval = 5 * time.Minute

// Separated reports whether a separation covers the client, and for how long
// a person's approval then lets it hold both labels. Zero means that none does.
// Of several separations, the strictest counts.
func (p *Policy) Separated(c *Client) (approval time.Duration, separated bool) {
	for _, s := range p.Doc.GetSeparations() {
		if !slices.Contains(s.Clients, c.Name) && !slices.Contains(s.Clients, everyClient) {
			continue
		}
		lifetime := defaultApproval
		if s.Resolution == "refuse" {
			lifetime = 0
		} else if s.ApprovalLifetime != nil {
			lifetime = s.ApprovalLifetime.AsDuration()
		}
		if !separated || lifetime < approval {
			approval, separated = lifetime, true
		}
	}
	return approval, separated
}

// Labels returns the labels of a scope and of all that it implies, sorted.
func (s *Server) Labels(scope string) []string {
	var all []string
	for _, name := range s.Expand([]string{scope}) {
		all = append(all, s.scopes[name].Labels...)
	}
	return sortedSet(all)
}

// separationChanged reports whether tokens for the server were counted under other rules than the new ones.
func separationChanged(before, after *Policy, old, now *Server) bool {
	rules := after.Doc.GetSeparations()
	same := slices.EqualFunc(before.Doc.GetSeparations(), rules, func(a, b *policyv1.Separation) bool { return proto.Equal(a, b) })
	return len(rules) > 0 && slices.ContainsFunc(old.Scopes, func(scope *policyv1.Scope) bool {
		labels := now.Labels(scope.Name)
		return len(labels) > 0 && (!same || !slices.Equal(labels, old.Labels(scope.Name)))
	})
}

func (c *checker) labels(path string, names []string) {
	for i, name := range names {
		if !slices.Contains(labels, name) {
			c.unknown(problem.At(path, i), "label", name, slices.Values(labels), "use reads_untrusted or consequential")
		}
	}
}

func (c *checker) separation(path string, s *policyv1.Separation) {
	c.clientList(path+".clients", s.Clients)
	if s.Resolution != "" && s.Resolution != "approval" && s.Resolution != "refuse" {
		c.Add(path+".resolution", fmt.Sprintf("%q must be approval or refuse", s.Resolution))
	}
	if d := s.ApprovalLifetime; d != nil && (d.AsDuration() < 2*time.Minute || d.AsDuration() > time.Hour) {
		c.Add(path+".approval_lifetime", "must be between 2m and 1h")
	}
}
