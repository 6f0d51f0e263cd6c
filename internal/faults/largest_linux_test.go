package faults

import (
	"flag"
	"fmt"
	"net/http"
	"os"
	"path/filepath"
	"regexp"
	"strconv"
	"strings"
	"sync/atomic"
	"testing"

	"google.golang.org/protobuf/proto"

	"github.com/emas/emas/internal/bench/crowd"
	"github.com/emas/emas/internal/emastest"
	"github.com/emas/emas/internal/need"
	"github.com/emas/emas/internal/policy"
	"github.com/emas/emas/internal/yamlfile"
	"github.com/emas/emas/metadata"
	adminv1 "github.com/emas/emas/proto/emas/admin/v1"
	policyv1 "github.com/emas/emas/proto/emas/policy/v1"
)

var large = flag.Bool("large", false, "run the design size and the largest policy")

// chartLimit is the memory that the Helm chart gives a replica.
func chartLimit(t *testing.T) uint64 {
	if !*large {
		t.Skip("runs only with -large")
	}
	values, err := os.ReadFile("../../deploy/helm/emas/values.yaml")
	found := regexp.MustCompile(`limits: {memory: (\d+)Gi}`).FindSubmatch(values)
	if found == nil {
		t.Fatalf("the chart has no limit in GiB: %v", err)
	}
	n, _ := strconv.ParseUint(string(found[1]), 10, 64) // they are digits
	return n << 30
}

func (l *lab) policy() *policyv1.Policy {
	current, err := l.Admin.GetPolicy(l.t.Context(), &adminv1.GetPolicyRequest{})
	l.Must(err)
	return current.Policy
}

func (l *lab) encode(p *policyv1.Policy) []byte {
	text, err := yamlfile.Encode(p)
	l.Must(err)
	return text
}

func (l *lab) policyFile(p *policyv1.Policy) string {
	file := filepath.Join(l.t.TempDir(), "policy.yaml")
	l.Must(os.WriteFile(file, l.encode(p), 0o600))
	return file
}

// largestPolicy adds the design's servers and roles to base, and then names
// tools and people in them until it is within a hundredth of the limit.
func (l *lab) largestPolicy(base *policyv1.Policy, size func(*policyv1.Policy) int) *policyv1.Policy {
	naming := func(names int) *policyv1.Policy {
		p := crowd.Design.Policy()
		for n := range names {
			if name := fmt.Sprintf("named_%07d", n); n%2 == 0 {
				scope := p.Servers[n/2%len(p.Servers)].Scopes[1]
				scope.Tools = append(scope.Tools, name)
			} else {
				member := p.Roles[n/2%len(p.Roles)].Members[0]
				member.Users = append(member.Users, name)
			}
		}
		proto.Merge(p, base)
		return p
	}
	const step = 100_000
	some, more := size(naming(step)), size(naming(2*step))
	p := naming(step + step*(policy.MaxSize*995/1000-some)/(more-some))
	if n := size(p); n > policy.MaxSize || n < policy.MaxSize*99/100 {
		l.t.Fatalf("the policy has %d bytes", n)
	}
	return p
}

func TestTheLargestPolicy(t *testing.T) {
	limit := chartLimit(t)
	l := newLab(t, emastest.Binary(t), nil)
	r, base := l.replicas[0], l.policy()
	l.capMemory("emas", r.cmd, limit)
	person := crowd.Design.Person(0)
	l.IdP.PutUser(person)
	inForce := func() {
		l.Flow(person, "client_id", crowd.Client(0), "resource", crowd.Resource(0), "scope", "write").Tokens()
		l.Works(l.Flow(bystander).Tokens().AccessToken)
	}

	sent := l.largestPolicy(base, func(p *policyv1.Policy) int { return proto.Size(p) })
	_, err := l.Admin.ApplyPolicy(t.Context(), &adminv1.ApplyPolicyRequest{Policy: sent})
	l.Must(err)
	inForce()

	// Each of these has two large policies in hand.
	file := l.policyFile(l.largestPolicy(base, func(p *policyv1.Policy) int { return len(l.encode(p)) }))
	l.requireSaid(l.command(limit, "policy", "plan", file), "change server "+crowd.Server(0))
	l.requireSaid(l.command(limit, "policy", "apply", file), "Applied version")
	inForce()
}

// The embedded store is the harder case, since its memory is the replica's.
func TestTheLargestCompany(t *testing.T) {
	limit, size := chartLimit(t), crowd.Design
	l := newLab(t, emastest.Binary(t), nil)
	r := l.replicas[0]
	need.Kill(r.cmd)
	l.Must(size.Fill(t.Context(), l.Config))
	l.start(r)
	l.capMemory("emas", r.cmd, limit)

	var signedIn atomic.Int64
	stop := l.traffic(func(u *user) {
		n := int(signedIn.Add(1)) * 97 % size.People
		l.IdP.PutUser(size.Person(n))
		l.insist("a sign-in and its refreshes", func() bool { return u.visit(size, n) })
	})

	// Everyone loses something, and so has to be looked at.
	next := l.policy()
	for _, role := range next.Roles {
		if strings.HasPrefix(role.Name, "role-") {
			role.Access[0].Scopes = []string{"read"}
		}
	}
	l.requireSaid(l.command(limit, "policy", "plan", "--json", l.policyFile(next)), strconv.Itoa(size.People))
	t.Log(l.command(limit, "backup", filepath.Join(t.TempDir(), "emas.backup")))
	await(t, "a thousand people have signed in", func() bool { return l.history.total(signIns) >= 1000 })
	stop()
	if n := l.history.total(failures); n > 0 {
		t.Errorf("%d requests failed", n)
	}
	l.report()
}

// visit signs in as one of the crowd, and refreshes.
func (u *user) visit(size crowd.Size, n int) bool {
	s := &session{client: crowd.Client(0)}
	flow := u.Flow(size.Person(n), "client_id", s.client, "resource", crowd.Resource(n%size.Servers), "scope", "write")
	back, err := flow.Browser.Authorize(u.t.Context(), flow.URL())
	if err != nil {
		u.history.find("a sign-in failed: " + err.Error())
		return true
	}
	if s.tokens = u.post(metadata.TokenPath, flow.Redemption(back.Query().Get("code"))); s.tokens == nil {
		return false
	}
	if u.expect(s, s.tokens.Status == http.StatusOK, "a code", s.tokens) {
		u.history.count(signIns)
		u.refresh(s)
	}
	return true
}
