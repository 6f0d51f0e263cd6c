package policy

import (
	"fmt"
	"iter"
	"maps"
	"regexp"
	"slices"
	"strings"
	"time"
	"unicode/utf8"

	"github.com/emas/emas/internal/problem"
	"github.com/emas/emas/internal/token"
	"github.com/emas/emas/internal/uri"
	policyv1 "github.com/emas/emas/proto/emas/policy/v1"
)

const (
	// MaxSize is the most bytes that a policy may take.
	MaxSize = 16 << 20
	// Every scope of a server must fit in one token.
	maxScopes = 100
	// A shorter max_age would run out while the person is still consenting.
	shortestMaxAge = 5 * time.Minute
)

var (
	namePattern  = regexp.MustCompile(`^[\pL\pN][\pL\pM\pN._-]*$`) // a count here would compile to megabytes
	scopePattern = regexp.MustCompile(`^[!#-+\--\[\]-~]{1,64}$`)
)

// A Deployment is what a policy must agree with. Its zero value, for checking
// a file with no server at hand, accepts any identity provider's name.
type Deployment struct {
	Issuer   string
	AdminURL string   // where the console is, if that is known
	IdPs     []string // and the assertion issuers that have people of their own

	WorkloadIssuers []string
}

// Check returns a [problem.List] of all that is wrong with doc, its failing
// tests included, or nil.
func Check(doc *policyv1.Policy, d Deployment) error {
	_, err := d.Vet(doc)
	return err
}

// Vet compiles doc, or returns the error of [Check].
func (d Deployment) Vet(doc *policyv1.Policy) (*Policy, error) {
	c := &checker{policy: d.Compile(doc), deployment: d}
	names, resources := map[string]string{AdminServer: builtIn}, map[string]string{}
	if key, err := uri.ResourceKey(c.policy.Admin.Resource); err == nil {
		resources[key] = builtIn
	}
	for i, s := range doc.GetServers() {
		path := problem.At("servers", i)
		c.name(path, s.Name, names)
		c.server(path, s, resources)
	}
	names = map[string]string{CLIClient: builtIn, ConsoleClient: builtIn}
	ids := maps.Clone(names)
	for i, client := range doc.GetClients() {
		path := problem.At("clients", i)
		c.name(path, clientName(client), names)
		c.client(path, client, ids)
	}
	names = map[string]string{}
	for i, role := range doc.GetRoles() {
		path := problem.At("roles", i)
		c.name(path, role.Name, names)
		c.role(path, role)
	}
	for i, s := range doc.GetSeparations() {
		c.separation(problem.At("separations", i), s)
	}
	sound := len(c.List) == 0
	for i, test := range doc.GetTests() {
		c.test(problem.At("tests", i), test, sound)
	}
	if err := c.Err(); err != nil {
		return nil, err
	}
	return c.policy, nil
}

type checker struct {
	problem.List
	policy     *Policy
	deployment Deployment
}

func (c *checker) name(path, name string, seen map[string]string) {
	switch {
	case name == "":
		c.Add(path+".name", "needs a name")
	case utf8.RuneCountInString(name) > 64 || !namePattern.MatchString(name):
		c.Add(path+".name", fmt.Sprintf("%q is not a usable name; use up to 64 letters, digits, dots, dashes and underscores", name))
	default:
		c.unique(path+".name", name, seen)
	}
}

// builtIn stands for the path of something that every policy has.
const builtIn = "built in"

func (c *checker) unique(path, value string, seen map[string]string) {
	switch first := seen[value]; first {
	case "":
		seen[value] = path
	case builtIn:
		c.Add(path, fmt.Sprintf("%q belongs to emas's own admin API; choose another", value))
	default:
		c.Add(path, fmt.Sprintf("%q is already used at %s; each must be different", value, first))
	}
}

// unknown reports a reference to something that is not defined.
func (c *checker) unknown(path, what, name string, defined iter.Seq[string], cure string) {
	if name == "" {
		c.Add(path, "needs the name of a "+what)
		return
	}
	if len(c.List) < problem.Shown { // a hint reads every candidate
		cure = problem.Hint(name, defined, cure)
	}
	c.Add(path, fmt.Sprintf("there is no %s %q; %s", what, name, cure))
}

func (c *checker) serverNamed(path, name string) *Server {
	s := c.policy.Server(name)
	if s == nil {
		c.unknown(path, "server", name, maps.Keys(c.policy.servers), "add it under servers")
	}
	return s
}

func (c *checker) clientNamed(path, name string) *Client {
	client := c.policy.ClientNamed(name)
	if client == nil {
		c.unknown(path, "client", name, maps.Keys(c.policy.clients), "add it under clients")
	}
	return client
}

func (c *checker) scopesOf(s *Server, path string, names []string) {
	for i, name := range names {
		if s.Scope(name) == nil {
			c.unknown(problem.At(path, i), "scope", name, maps.Keys(s.scopes), "add it to the scopes of "+s.Name)
		}
	}
}

func (c *checker) idp(path, name string) {
	if idps := c.deployment.IdPs; c.deployment.Issuer != "" && !slices.Contains(idps, name) {
		c.unknown(path, "identity provider", name, slices.Values(idps), "add it to identity_providers in emas.yaml and restart")
	}
}

func (c *checker) server(path string, doc *policyv1.Server, resources map[string]string) {
	if doc.Resource == "" {
		c.Add(path+".resource", "needs a resource: the URL that clients connect to")
	} else if key, err := uri.ResourceKey(doc.Resource); err != nil {
		c.Add(path+".resource", fmt.Sprintf("%q %v", doc.Resource, err))
	} else {
		c.unique(path+".resource", key, resources)
	}
	if alg := doc.SigningAlgorithm; alg != "" && alg != token.ES256 && alg != token.RS256 {
		c.Add(path+".signing_algorithm", fmt.Sprintf("%q is not supported; use ES256 or RS256", alg))
	}
	if d := doc.AccessTokenLifetime; d != nil {
		c.lifetime(path+".access_token_lifetime", d.AsDuration())
	}
	if len(doc.Scopes) == 0 || len(doc.Scopes) > maxScopes {
		c.Add(path+".scopes", fmt.Sprintf("needs between 1 and %d scopes", maxScopes))
		return
	}
	s, names := compileServer(doc), map[string]string{}
	for i, scope := range doc.Scopes {
		c.scope(problem.At(path+".scopes", i), s, scope, names)
	}
	c.enforcement(path, s)
	c.agents(path, s)
	c.register(path+".register", s)
}

func (c *checker) scope(path string, s *Server, scope *policyv1.Scope, names map[string]string) {
	switch {
	case !scopePattern.MatchString(scope.Name):
		c.Add(path+".name", fmt.Sprintf("%q is not a usable scope name; use up to 64 ASCII characters with no space, comma or quote, such as tickets:read", scope.Name))
	case slices.Contains(oidcScopes, scope.Name):
		c.Add(path+".name", fmt.Sprintf("%q belongs to OpenID Connect; choose another name, such as %s:%[1]s", scope.Name, s.Name))
	default:
		c.unique(path+".name", scope.Name, names)
	}
	c.scopesOf(s, path+".implies", scope.Implies)
	c.labels(path+".labels", scope.Labels)
	if d := scope.MaxAge; d != nil && d.AsDuration() < shortestMaxAge {
		c.Add(path+".max_age", "must be at least 5m")
	}
}

func (c *checker) role(path string, role *policyv1.Role) {
	for i, m := range role.Members {
		c.member(problem.At(path+".members", i), m)
	}
	for i, access := range role.Access {
		path := problem.At(path+".access", i)
		if s := c.serverOrAdmin(path+".server", access.Server); s != nil {
			c.scopesOf(s, path+".scopes", access.Scopes)
		}
		if len(access.Scopes) == 0 {
			c.Add(path+".scopes", "needs scopes: list those that the role gives")
		}
		c.clientList(path+".clients", access.Clients)
		c.keepAdminApart(path+".clients", access)
	}
}

func (c *checker) clientList(path string, names []string) {
	if len(names) == 0 {
		c.Add(path, `needs clients: list their names, or ["*"] for every listed client`)
	}
	for i, name := range names {
		if name != everyClient {
			c.clientNamed(problem.At(path, i), name)
		}
	}
}

func (c *checker) member(path string, m *policyv1.Member) {
	named := len(m.Groups)+len(m.AppRoles)+len(m.Users) > 0
	people := named || m.Everyone
	switch {
	case len(m.Clients) > 0 && (people || m.Idp != ""):
		c.Add(path+".clients", "mixes clients and people; give each an entry of its own, and to limit people to some clients use clients under access")
	case len(m.Clients) > 0:
	case !people:
		c.Add(path, "matches nobody; add groups, app_roles, users, everyone: true or clients")
	case named && m.Everyone:
		c.Add(path+".everyone", "makes the rest of the entry pointless; remove one or the other")
	case m.Idp == "":
		c.Add(path+".idp", "needs an idp: the name of the identity provider that these people sign in at")
	default:
		c.idp(path+".idp", m.Idp)
	}
	for i, user := range m.Users {
		if strings.Contains(user, "@") {
			c.Add(problem.At(path+".users", i), fmt.Sprintf("%q looks like an email, which can pass to another person; use the subject that `emas users show` prints", user))
		}
	}
	for i, name := range m.Clients {
		path := problem.At(path+".clients", i)
		if client := c.clientNamed(path, name); client != nil && !client.MayUse(ClientCredentials) {
			c.Add(path, fmt.Sprintf("%q cannot act for itself; add client_credentials to its grant_types", name))
		}
	}
}
