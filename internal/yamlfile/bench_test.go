package yamlfile_test

import (
	"fmt"
	"testing"

	"github.com/emas/emas/internal/yamlfile"
	policyv1 "github.com/emas/emas/proto/emas/policy/v1"
)

// BenchmarkDecode reads a policy of the design size, and one five times as
// large to show that the cost is linear.
func BenchmarkDecode(b *testing.B) {
	for _, servers := range []int{1000, 5000} {
		b.Run(fmt.Sprint("servers=", servers), func(b *testing.B) {
			yaml, err := yamlfile.Encode(largePolicy(servers, 5*servers))
			if err != nil {
				b.Fatal(err)
			}
			b.SetBytes(int64(len(yaml)))
			b.ReportAllocs()
			for b.Loop() {
				if _, err := yamlfile.Decode("policy.yaml", yaml, new(policyv1.Policy), yamlfile.Options{}); err != nil {
					b.Fatal(err)
				}
			}
			b.ReportMetric(float64(len(yaml))/(1<<20), "MiB/file")
		})
	}
}

func largePolicy(servers, roles int) *policyv1.Policy {
	var p policyv1.Policy
	scopes := []string{"records:read", "records:write", "records:admin"}
	for i := range servers {
		server := &policyv1.Server{Name: fmt.Sprint("server-", i), Resource: fmt.Sprint("https://mcp.acme.example/", i)}
		for _, scope := range scopes {
			server.Scopes = append(server.Scopes, &policyv1.Scope{
				Name:        scope,
				Description: "Work with the records of this server",
				Tools:       []string{"search_records", "get_record", "list_*", "update_record"},
			})
		}
		p.Servers = append(p.Servers, server)
	}
	for i := range roles {
		role := &policyv1.Role{
			Name:    fmt.Sprint("role-", i),
			Members: []*policyv1.Member{{Idp: "corp", Groups: []string{fmt.Sprint("team-", i), "on-call"}}},
		}
		for j := range 3 {
			role.Access = append(role.Access, &policyv1.Access{
				Server:  p.Servers[(i+j)%servers].Name,
				Scopes:  scopes[:2],
				Clients: []string{"claude-code", "gemini-cli"},
			})
		}
		p.Roles = append(p.Roles, role)
	}
	return &p
}
