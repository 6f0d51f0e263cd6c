package policy_test

import (
	"strings"
	"testing"

	"github.com/emas/emas/internal/policy"
	"github.com/emas/emas/internal/yamlfile"
	policyv1 "github.com/emas/emas/proto/emas/policy/v1"
)

func TestCheckEnforcement(t *testing.T) {
	for _, c := range []struct{ pattern, enforcement, want string }{
		{"file:///docs/*", "pinned: true, rate_limits: [{roles: [staff], calls: 5, per: 1m}]", ""},
		{"*", "allow_forward_auth: true, allow_sampling: true", ""},
		{"DB://Sales/my files/*", "", `resources[0]: URIs are matched in their normal form; write "db://sales/my%20files/*"`},
		{"file:///a/..%2F*", "", "can match nothing"},
		{"*", "allow_forward_auth: true", "cannot refuse sampling"},
		{"*", "allow_forward_auth: true, allow_sampling: true, pinned: true", "cannot pin"},
		{"*", "rate_limits: [{per: 1m}]", "rate_limits[0].calls"},
		{"*", "rate_limits: [{calls: 5}]", "rate_limits[0].per"},
		{"*", "rate_limits: [{roles: [staf], calls: 5, per: 1m}]", `did you mean "staff"`},
	} {
		text := `
roles: [{name: staff}]
servers:
  - name: docs
    resource: https://mcp.example/docs
    scopes: [{name: read, resources: ["` + c.pattern + `"]}]
    enforcement: {` + c.enforcement + `}`
		doc := &policyv1.Policy{}
		if _, err := yamlfile.Decode("policy.yaml", []byte(text), doc, yamlfile.Options{}); err != nil {
			t.Fatal(err)
		}
		if err := policy.Check(doc, policy.Deployment{}); (err == nil) != (c.want == "") || err != nil && !strings.Contains(err.Error(), c.want) {
			t.Errorf("%s, %s: got %v, want %q", c.pattern, c.enforcement, err, c.want)
		}
	}
}
