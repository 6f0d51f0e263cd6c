package policy_test

import (
	"fmt"
	"math/rand/v2"
	"slices"
	"testing"

	"github.com/emas/emas/internal/policy"
	policyv1 "github.com/emas/emas/proto/emas/policy/v1"
)

func someOf(r *rand.Rand, names ...string) []string {
	return slices.DeleteFunc(slices.Clone(names), func(string) bool { return r.IntN(2) == 0 })
}

// seeded builds each part from its own seed, so that two policies can differ in just one.
func seeded(seeds [6]uint64) *policy.Policy {
	part := func(i int) *rand.Rand { return rand.New(rand.NewPCG(seeds[i], 0)) }
	doc := &policyv1.Policy{}
	for _, name := range someOf(part(0), "c1", "c2", "c3") {
		doc.Clients = append(doc.Clients, &policyv1.Client{Name: name, ClientId: name})
	}
	for i, name := range []string{"s1", "s2"} {
		r := part(1 + i)
		doc.Servers = append(doc.Servers, &policyv1.Server{Name: name, Resource: "https://mcp.example/" + name, Scopes: []*policyv1.Scope{
			{Name: "read", Tools: someOf(r, "t1", "t2")}, {Name: "write", Implies: someOf(r, "read"), Tools: someOf(r, "t1", "t2")},
		}})
	}
	for i := range 3 {
		r := part(3 + i)
		role := &policyv1.Role{Name: fmt.Sprint("r", i), Members: []*policyv1.Member{{Idp: "corp", Groups: someOf(r, "g1", "g2", "g3"), Everyone: r.IntN(5) == 0}}}
		for _, server := range someOf(r, "s1", "s2") {
			role.Access = append(role.Access, &policyv1.Access{Server: server, Scopes: someOf(r, "read", "write"), Clients: someOf(r, "c1", "c2", "*")})
		}
		doc.Roles = append(doc.Roles, role)
	}
	return policy.Compile(doc, "")
}

func TestDiffAgreesWithEveryDecision(t *testing.T) {
	t.Parallel()
	r, differences := rand.New(rand.NewPCG(1, 2)), 0
	for range 2000 {
		var seeds [6]uint64
		for i := range seeds {
			seeds[i] = r.Uint64()
		}
		before := seeded(seeds)
		seeds[r.IntN(len(seeds))]++
		after, who := seeded(seeds), policy.Principal{IdP: "corp", Groups: someOf(r, "g1", "g2", "g3")}
		var got, want []string
		for _, e := range before.Diff(after).Of(who) {
			for _, client := range e.Clients {
				for _, tool := range []string{"t1", "t2"} {
					if gains := slices.Contains(e.Gains, "tool "+tool); gains || slices.Contains(e.Loses, "tool "+tool) {
						got = append(got, fmt.Sprint(e.Server, client, tool, gains))
					}
				}
			}
		}
		for i := range 12 {
			server, client, tool := fmt.Sprint("s", 1+i/6), fmt.Sprint("c", 1+i/2%3), fmt.Sprint("t", 1+i%2)
			allows := func(p *policy.Policy) bool {
				s := p.Server(server)
				return s.Allows(s.Permit(who, p.Client(client)).Scopes, policy.Operation{Kind: policy.Tool, Name: tool})
			}
			if allows(before) != allows(after) {
				want = append(want, fmt.Sprint(server, client, tool, allows(after)))
			}
		}
		if slices.Sort(got); !slices.Equal(got, want) {
			t.Fatalf("seeds %v, groups %v: got %v, want %v", seeds, who.Groups, got, want)
		}
		differences += len(want)
	}
	if differences < 500 {
		t.Errorf("only %d decisions differed", differences)
	}
}

func TestExplainReadsAURIAsTheGuardDoes(t *testing.T) {
	t.Parallel()
	p := policy.Compile(&policyv1.Policy{
		Servers: []*policyv1.Server{{Name: "files", Scopes: []*policyv1.Scope{{Name: "public", Resources: []string{"file:///public/*"}}}}},
		Clients: []*policyv1.Client{{Name: "job", ClientId: "job"}},
		Roles: []*policyv1.Role{{
			Name: "jobs", Members: []*policyv1.Member{{Clients: []string{"job"}}},
			Access: []*policyv1.Access{{Server: "files", Scopes: []string{"public"}, Clients: []string{"job"}}},
		}},
	}, "")
	for address, want := range map[string]bool{"FILE:///public/a": true, "file:///public/../secret": false, "file:///public/..%2fsecret": false} {
		if got, why := p.Explain(policy.Principal{Machine: "job"}, p.Client("job"), p.Server("files"), policy.Operation{Kind: policy.Resource, Name: address}); got != want {
			t.Errorf("%s: %t, because %s", address, got, why)
		}
	}
}
