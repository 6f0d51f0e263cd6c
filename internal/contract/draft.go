package contract

import (
	"fmt"
	"strings"

	"github.com/go-json-experiment/json"
)

// Draft returns a server's entry for policy.yaml. Every tool is put under one
// scope that is not the baseline, and no role is given it: what a server says
// of its own tools is only a comment.
func (c *Contract) Draft(name string) string {
	var out strings.Builder
	fmt.Fprintf(&out, `# A draft. Nobody has access until a role gives one of these scopes.
servers:
  - name: %s
    resource: %s # the URL that clients will use, such as the gateway's
    enforcement: {pinned: true} # tools stay hidden until: emas contracts approve
    scopes:
      - name: %s
        description: Use the tools that only read
        baseline: true
        tools: [] # move a tool here once you know that it only reads
      - name: %s
        description: Use every tool
        implies: [%[3]s]
        tools:
`, quote(name), quote(c.Resource), quote(name+":read"), quote(name+":write"))
	for _, t := range c.Tools {
		// Go's escapes are also YAML's.
		line := fmt.Sprintf("- %+q", t.Name)
		switch {
		case strings.Contains(t.Name, "*"):
			line = "# " + line + " is left out, because policy would read * as a pattern"
		case t.claimsReadOnly():
			line += " # the server says that it only reads"
		}
		out.WriteString("          " + line + "\n")
	}
	return out.String()
}

func (t Tool) claimsReadOnly() bool {
	var definition struct {
		Annotations struct {
			ReadOnly bool `json:"readOnlyHint"`
		} `json:"annotations"`
	}
	return json.Unmarshal([]byte(t.Text), &definition) == nil && definition.Annotations.ReadOnly
}
