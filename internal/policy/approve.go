package policy

import (
	"cmp"
	"slices"
	"strings"

	"google.golang.org/protobuf/proto"

	"github.com/emas/emas/internal/uri"
	policyv1 "github.com/emas/emas/proto/emas/policy/v1"
)

// An Addition is a policy with one more client, not yet checked.
type Addition struct {
	Doc  *policyv1.Policy
	Name string // the client's
	// Wildcards are the other roles that would gain the client, through "*".
	Wildcards []string
}

// WithClient returns a copy of the policy in which the client is listed, if it
// was not, and the roles give their access through it.
func (p *Policy) WithClient(clientID, name string, redirects, roles []string) Addition {
	a := Addition{Doc: proto.CloneOf(p.Doc)}
	listed := p.Client(clientID)
	if listed != nil {
		a.Name = listed.Name
	} else {
		entry := &policyv1.Client{Preset: PresetFor(clientID), RedirectUris: redirects}
		if entry.Preset == "" {
			entry.ClientId = clientID
		}
		a.Name = cmp.Or(name, entry.Preset, strings.ReplaceAll(uri.Host(clientID), ":", "-"), clientID)
		entry.Name = a.Name
		a.Doc.Clients = append(a.Doc.Clients, entry)
	}
	for _, role := range a.Doc.Roles {
		for _, access := range role.Access {
			switch wild, named := slices.Contains(access.Clients, everyClient), slices.Contains(roles, role.Name); {
			case access.Server == AdminServer: // approving an MCP client never makes it an admin's
			case named && !wild && !slices.Contains(access.Clients, a.Name):
				access.Clients = append(access.Clients, a.Name)
			case !named && wild && listed == nil:
				a.Wildcards = append(a.Wildcards, role.Name)
			}
		}
	}
	a.Wildcards = slices.Compact(a.Wildcards)
	return a
}
