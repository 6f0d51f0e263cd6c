package policy_test

import (
	"fmt"
	"math/rand/v2"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/emas/emas/internal/policy"
	"github.com/emas/emas/internal/revocation"
	"github.com/emas/emas/internal/token"
	"github.com/emas/emas/internal/yamlfile"
	policyv1 "github.com/emas/emas/proto/emas/policy/v1"
)

const sound = `servers:
  - name: tickets
    resource: https://mcp.example/tickets
    scopes:
      - {name: read, baseline: true, tools: ["get_*"], resources: ["ticket://*"]}
      - {name: write, implies: [read], tools: [create]}
      - {name: secret, tools: ["*_private"]}
  - name: wiki
    resource: https://mcp.example/wiki
    scopes: [{name: search}]
clients:
  - {name: cli, client_id: cli, redirect_uris: ["http://localhost/cb"]}
  - {name: web, client_id: "https://web.example/c.json"}
  - {name: job, client_id: job, grant_types: [client_credentials]}
roles:
  - name: support
    members: [{idp: corp, groups: [support]}, {clients: [job]}]
    access: [{server: tickets, scopes: [write], clients: [cli, job]}]
tests:
  - {idp: corp, groups: [support], client: cli, server: tickets, tool: get_one, expect: allow}
  - {idp: corp, groups: [support], client: cli, server: tickets, resource: "ticket://1", expect: allow}
  - {idp: corp, groups: [support], client: cli, server: tickets, tool: get_private, expect: deny}
  - {idp: corp, groups: [support], client: cli, server: tickets, tool: unlisted, expect: deny}
  - {idp: corp, groups: [support], client: cli, server: tickets, prompt: create, expect: deny}
  - {idp: corp, groups: [support], client: web, server: tickets, expect: deny}
  - {idp: corp, groups: [support], client: cli, server: wiki, expect: deny}
  - {idp: corp, groups: [Support], client: cli, server: tickets, expect: deny}
  - {idp: corp, app_roles: [support], client: job, server: tickets, expect: deny}
  - {idp: other, groups: [support], client: cli, server: tickets, expect: deny}
  - {client: job, server: tickets, tool: create, expect: allow}
  - {client: cli, server: tickets, expect: deny}
`

const issuer = "https://auth.example"

func checkText(t *testing.T, text string) error {
	t.Helper()
	doc := &policyv1.Policy{}
	source, err := yamlfile.Decode("p.yaml", []byte(text), doc, yamlfile.Options{})
	if err != nil {
		t.Fatal(err)
	}
	return source.Locate(policy.Check(doc, policy.Deployment{Issuer: issuer, IdPs: []string{"corp", "other"}, WorkloadIssuers: []string{"ci"}}))
}

func TestSoundPolicyPassesItsOwnTests(t *testing.T) {
	if err := checkText(t, sound); err != nil {
		t.Error(err)
	}
}

func TestFaultsGetTheirPlaceAndCure(t *testing.T) {
	const job, wiki = "grant_types: [client_credentials]", "scopes: [{name: search}]"
	for _, c := range [][3]string{
		{"{server: tickets, scopes: [write]", "{server: ticket, scopes: [write]", `p.yaml:18:23: there is no server "ticket"; did you mean "tickets"?`},
		{"scopes: [write]", "scopes: [search]", `there is no scope "search"; add it to the scopes of tickets`},
		{", clients: [cli, job]}]", "}]", `needs clients`},
		{"clients: [cli, job]", "clients: [cli, jobs]", `did you mean "job"?`},
		{"{idp: corp, groups: [support]},", "{idp: crop, groups: [support]},", `did you mean "corp"?`},
		{"{idp: corp, groups: [support]},", "{groups: [support]},", "needs an idp"},
		{"{idp: corp, groups: [support]},", "{idp: corp},", "matches nobody"},
		{"{idp: corp, groups: [support]},", "{idp: corp, groups: [a], clients: [job]},", "mixes clients and people"},
		{"{idp: corp, groups: [support]},", "{idp: corp, groups: [a], everyone: true},", "pointless"},
		{"{idp: corp, groups: [support]},", "{idp: corp, users: [dana@acme.example]},", "looks like an email"},
		{"{clients: [job]}", "{clients: [cli]}", "add client_credentials"},
		{"name: wiki", "name: tickets", "already used at servers[0].name"},
		{"name: wiki", "name: my wiki", "not a usable name"},
		{"example/wiki", "EXAMPLE:443/tickets/", "already used at servers[0].resource"},
		{"https://mcp.example/wiki", "http://mcp.example/wiki", "must use https"},
		{"https://mcp.example/wiki", issuer + "/userinfo", "userinfo"},
		{"{name: search}", "{name: openid}", "belongs to OpenID Connect"},
		{"{name: search}", `{name: 'a"b'}`, "not a usable scope name"},
		{"{name: search}", "{name: search, max_age: 10s}", "at least 5m"},
		{"implies: [read]", "implies: [raed]", `did you mean "read"?`},
		{wiki, "scopes: []", "between 1 and 100"},
		{wiki, wiki + "\n    signing_algorithm: HS256", "use ES256 or RS256"},
		{wiki, wiki + "\n    access_token_lifetime: 13h", "between 1s and 12h"},
		{wiki, wiki + "\n    id_jag_token_lifetime: 2h", "enforces_revocation"},
		{wiki, wiki + "\n    calls: [{server: wiki, scopes: [search]}]", "must be another server"},
		{wiki, wiki + "\n    calls: [{server: tickets}]", "needs scopes"},
		{wiki, wiki + "\n    external: {issuer: " + issuer + "/}", "never accepts its own"},
		{wiki, wiki + "\n    external: {issuer: https://a.example, client_ids: {clii: x}}", `did you mean "cli"?`},
		{"client_id: job", "client_id: cli", "already used"},
		{"client_id: job", "client_id: usr_abc", "starts like"},
		{"client_id: job", "client_id: 'a:b'", "must be an https URL"},
		{"client_id: job", "client_id: job, preset: zed", "keep one"},
		{"client_id: job", "preset: claud-code", `did you mean "claude-code"?`},
		{"https://web.example/c.json", "http://web.example/c.json", "must start with https://"},
		{`c.json"`, `c.json", ` + job, "only for a pre-registered or hosted client"},
		{`c.json"`, `c.json", skip_consent: true`, "only for a pre-registered client with https redirects"},
		{`/cb"]`, `/cb"], skip_consent: true`, "only for a pre-registered client with https redirects"},
		{`, redirect_uris: ["http://localhost/cb"]`, "", "needs redirect_uris"},
		{"http://localhost/cb", "javascript:alert(1)", "cannot receive a code"},
		{"http://localhost/cb", "http://cli.example/cb", "must use https"},
		{job, "grant_types: [password]", "use one of"},
		{job, job + ", jwks: nonsense", "must be a JWK Set"},
		{job, job + ", jwks_uri: 'http://localhost/k'", "must be an https URL"},
		{job, job + ", default_server: nowhere", "there is no server"},
		{job, job + ", public_id_jag: true", "needs id_jag"},
		{job, job + ", workload: {issuer: ci, owner: a}", "needs sub"},
		{job, job + ", workload: {issuer: ci, claims: {sub: a}}", "needs an owner"},
		{job, job + ", workload: {issuer: k8s, owner: a, claims: {sub: a}}", "workload_issuers"},
		{"{name: search}", "{name: search, labels: [consequentail]}", `did you mean "consequential"?`},
		{"tests:", "separations: [{resolution: refuse}]\ntests:", "needs clients"},
		{"tests:", "separations: [{clients: [cli], resolution: deny}]\ntests:", "approval or refuse"},
		{"tests:", "separations: [{clients: [cli], approval_lifetime: 2h}]\ntests:", "between 2m and 1h"},
		{"tool: create, expect: allow", "tool: create, expect: yes", "must be allow or deny"},
		{"tool: get_private, expect: deny", "tool: get_private, expect: allow", `the tool "get_private" needs read, secret, and their roles (support) give read, write`},
	} {
		if !strings.Contains(sound, c[0]) {
			t.Fatalf("%q is not in the policy", c[0])
		}
		if err := checkText(t, strings.Replace(sound, c[0], c[1], 1)); err == nil || !strings.Contains(err.Error(), c[2]) {
			t.Errorf("with %q: got %v, want %q", c[1], err, c[2])
		}
	}
}

func TestMatchAgreesWithARegularExpression(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 1))
	word := func(alphabet string) string {
		letters := make([]byte, random.IntN(7))
		for i := range letters {
			letters[i] = alphabet[random.IntN(len(alphabet))]
		}
		return string(letters)
	}
	for range 5000 {
		pattern, name := word("ab*"), word("ab")
		want := regexp.MustCompile("^" + strings.ReplaceAll(pattern, "*", ".*") + "$").MatchString(name)
		if policy.Match(pattern, name) != want {
			t.Fatalf("Match(%q, %q) = %t", pattern, name, !want)
		}
	}
}

// A generator makes small policies over the same few names, so that any two differ in many ways.
type generator struct{ *rand.Rand }

func (g generator) some(names ...string) []string {
	return slices.DeleteFunc(slices.Clone(names), func(string) bool { return g.IntN(3) == 0 })
}

func (g generator) server(name string) *policyv1.Server {
	s := &policyv1.Server{Name: name, Resource: "https://" + name}
	for _, scope := range []string{"a", "b", "c"} {
		s.Scopes = append(s.Scopes, &policyv1.Scope{Name: scope, Implies: g.some(g.some("a", "b")...)})
	}
	return s
}

func (g generator) role(name string) *policyv1.Role {
	role := &policyv1.Role{Name: name, Members: []*policyv1.Member{{Idp: "corp", Groups: g.some("g1", "g2"), Everyone: g.IntN(8) == 0}}}
	for _, server := range g.some("s1", "s1", "s2") {
		role.Access = append(role.Access, &policyv1.Access{Server: server, Scopes: g.some("a", "b", "c"), Clients: g.some(g.some("c1", "c2", "*")...)})
	}
	return role
}

// edit returns the policy with one part made anew.
func (g generator) edit(doc *policyv1.Policy) *policyv1.Policy {
	next := &policyv1.Policy{Servers: slices.Clone(doc.Servers), Clients: slices.Clone(doc.Clients), Roles: slices.Clone(doc.Roles)}
	switch i := g.IntN(2); g.IntN(5) {
	case 0:
		next.Servers[i] = g.server(next.Servers[i].Name)
	case 1:
		next.Clients[i] = &policyv1.Client{Name: next.Clients[i].Name, ClientId: fmt.Sprint("id", i, g.IntN(2))}
	case 2:
		next.Roles[i] = &policyv1.Role{Name: next.Roles[i].Name, Members: next.Roles[i].Members, Access: g.role("").Access}
	default:
		next.Roles[i] = g.role(fmt.Sprint("r", i, g.IntN(2)))
	}
	return next
}

func TestNoTokenOutlivesTheAccessThatPolicyTakesAway(t *testing.T) {
	g := generator{rand.New(rand.NewPCG(2, 2))}
	doc := &policyv1.Policy{
		Servers: []*policyv1.Server{g.server("s1"), g.server("s2")},
		Clients: []*policyv1.Client{{Name: "c1", ClientId: "id00"}, {Name: "c2", ClientId: "id10"}},
		Roles:   []*policyv1.Role{g.role("r00"), g.role("r10")},
	}
	var lost, spared int
	for range 3000 {
		before := policy.Compile(doc, issuer)
		if losses := before.Losses(policy.Compile(doc, issuer)); len(losses) > 0 {
			t.Fatalf("an unchanged policy ends %v", losses)
		}
		doc = g.edit(doc)
		after := policy.Compile(doc, issuer)
		var cutoffs revocation.Set
		for _, target := range before.Losses(after) {
			cutoffs.Add(target.Below(2))
		}
		who := policy.Principal{IdP: "corp", Groups: g.some("g1", "g2")}
		for _, client := range before.Clients {
			for _, name := range []string{"s1", "s2"} {
				had, has := before.Server(name).Permit(who, client), after.Server(name).Permit(who, after.Client(client.ID))
				dead := cutoffs.Revoked(&token.Claims{Audience: "https://" + name, ClientID: client.ID, Roles: had.Roles, Revision: 1})
				switch {
				case policy.Covers(has.Scopes, had.Scopes):
					if !dead && len(had.Scopes) > 0 {
						spared++
					}
				case dead:
					lost++
				default:
					t.Fatalf("%+v went from %v to %v on %s through %s, and the token lives\n%v\n%v", who, had, has, name, client.ID, before.Doc, doc)
				}
				guard := policy.Compile(before.ForGuard(before.Server(name)), issuer)
				if got := guard.Server(name).PermitRoles(had.Roles, guard.Client(client.ID)); !slices.Equal(got.Scopes, had.Scopes) {
					t.Fatalf("the guard permits %v where emas permits %v", got, had)
				}
			}
		}
	}
	if lost < 100 || spared < lost {
		t.Errorf("%d tokens were rightly ended and %d spared, which tests too little", lost, spared)
	}
}
