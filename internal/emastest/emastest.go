// Package emastest gives a test its own running deployment, with two guarded
// MCP servers, a few people and the policy in policy.yaml.
package emastest

import (
	_ "embed"
	"fmt"
	"net"
	"os"
	"testing"

	"github.com/emas/emas/idp/idptest"
	"github.com/emas/emas/internal/adminclient"
	"github.com/emas/emas/internal/need"
	"github.com/emas/emas/internal/sandbox"
	adminv1 "github.com/emas/emas/proto/emas/admin/v1"
	configv1 "github.com/emas/emas/proto/emas/config/v1"
	policyv1 "github.com/emas/emas/proto/emas/policy/v1"
)

// Dana and Sam may write tickets and read the wiki. Noor may only read the wiki.
var (
	Dana = idptest.User{Subject: "dana", Email: "dana@acme.example", Name: "Dana Example", EmployeeNumber: "1042", Groups: []string{"support-team"}}
	Sam  = idptest.User{Subject: "sam", Email: "sam@acme.example", Name: "Sam Example", EmployeeNumber: "1055", Groups: []string{"support-team"}}
	Noor = idptest.User{Subject: "noor", Email: "noor@acme.example", Name: "Noor Example", EmployeeNumber: "1077", Groups: []string{"finance-team"}}
)

//go:embed policy.yaml
var standardPolicy string

// Options says how a deployment differs from the standard one.
type Options struct {
	Redis     bool            // a real redis-server in place of bbolt
	IdP       idptest.Options // default users: Dana, Sam and Noor
	Configure func(*configv1.Config)
	NoPolicy  bool // the MCP servers are then not started either
}

// An Env is a deployment that ends with its test. Its methods fail the test on
// any error that is not an answer from emas.
type Env struct {
	*sandbox.Sandbox
	Tickets, Wiki *sandbox.MCPServer
	AgentID       string            // the client_id of "agent", whose document is on the Web
	Redis         *need.RedisServer // nil on bbolt

	t testing.TB
}

// EachStore runs a test on bbolt and on Redis, in parallel.
func EachStore(t *testing.T, test func(*testing.T, Options)) {
	t.Parallel()
	for name, redis := range map[string]bool{"bbolt": false, "redis": true} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			test(t, Options{Redis: redis})
		})
	}
}

// Start starts a deployment.
func Start(t testing.TB, o Options) *Env {
	t.Helper()
	e := &Env{t: t}
	if o.Redis {
		e.Redis = need.Redis(t, "--appendonly", "yes", "--appendfsync", "always")
	}
	if o.IdP.Users == nil {
		o.IdP.Users = []idptest.User{Dana, Sam, Noor}
	}
	var err error
	e.Sandbox, err = sandbox.Start(t.Context(), sandbox.Options{
		Dir: t.TempDir(), IdP: o.IdP,
		Listen: func() (net.Listener, error) { return net.Listen("tcp", need.Addr(t)) },
		Configure: func(cfg *configv1.Config) {
			if o.Redis {
				cfg.MasterKey, cfg.Redis = "c2FtcGxlIG1hc3RlciBrZXkgZm9yIHRoZSB0ZXN0cyE=", &configv1.Redis{Addrs: []string{e.Redis.Addr}}
			}
			if o.Configure != nil {
				o.Configure(cfg)
			}
		},
	})
	e.Must(err)
	t.Cleanup(e.Close)
	e.AgentID = e.Web.URL + "/agent.json"
	e.Web.Publish(e.AgentID, fmt.Sprintf(`{"client_id": %q, "client_name": "Sample Agent",
		"redirect_uris": ["http://localhost/callback", "https://agent.example/callback"],
		"grant_types": ["authorization_code", "refresh_token"], "token_endpoint_auth_method": "none"}`, e.AgentID))
	e.Tickets, err = e.AddMCPServer("tickets", "search_tickets", "create_ticket", "delete_ticket")
	e.Must(err)
	e.Wiki, err = e.AddMCPServer("wiki", "search_wiki")
	e.Must(err)
	if !o.NoPolicy {
		e.Must(e.Apply(t.Context(), e.Expand(standardPolicy)))
		e.Must(e.Tickets.Serve(t.Context()))
		e.Must(e.Wiki.Serve(t.Context()))
	}
	return e
}

// With returns the same deployment, for a subtest.
func (e *Env) With(t testing.TB) *Env {
	sub := *e
	sub.t = t
	return &sub
}

// Must fails the test if err is not nil.
func (e *Env) Must(err error) {
	e.t.Helper()
	if err != nil {
		e.t.Fatal(err)
	}
}

// Expand fills in ${tickets}, ${wiki}, ${agent} and ${issuer}.
func (e *Env) Expand(text string) string {
	urls := map[string]string{"tickets": e.Tickets.URL, "wiki": e.Wiki.URL, "agent": e.AgentID, "issuer": e.Issuer}
	return os.Expand(text, func(name string) string { return urls[name] })
}

// EditPolicy applies the policy in force with a change.
func (e *Env) EditPolicy(edit func(*policyv1.Policy)) *adminv1.ApplyPolicyResponse {
	e.t.Helper()
	current, err := e.Admin.GetPolicy(e.t.Context(), &adminv1.GetPolicyRequest{})
	e.Must(err)
	edit(current.Policy)
	applied, err := e.Admin.ApplyPolicy(e.t.Context(), &adminv1.ApplyPolicyRequest{Policy: current.Policy})
	e.Must(adminclient.Problems(err))
	return applied
}

// AddClient lists one more client, which the roles with "*" then admit.
func (e *Env) AddClient(client *policyv1.Client) {
	e.t.Helper()
	e.EditPolicy(func(p *policyv1.Policy) { p.Clients = append(p.Clients, client) })
}

// ClientSecret makes a secret for the named client.
func (e *Env) ClientSecret(name string) string {
	e.t.Helper()
	created, err := e.Admin.CreateClientSecret(e.t.Context(), &adminv1.CreateClientSecretRequest{Name: name})
	e.Must(err)
	return created.ClientSecret
}

// ServerCredential makes another credential for the named server.
func (e *Env) ServerCredential(name string) (id, secret string) {
	e.t.Helper()
	created, err := e.Admin.CreateServerCredential(e.t.Context(), &adminv1.CreateServerCredentialRequest{Name: name})
	e.Must(err)
	return created.ClientId, created.ClientSecret
}

// Revoke is `emas users revoke`.
func (e *Env) Revoke(person idptest.User) {
	e.t.Helper()
	_, err := e.Admin.RevokePerson(e.t.Context(), &adminv1.RevokePersonRequest{User: person.Email})
	e.Must(err)
}

// Reason returns what an admin sees for a reference id.
func (e *Env) Reason(ref string) string {
	e.t.Helper()
	found, err := e.Admin.GetEvent(e.t.Context(), &adminv1.GetEventRequest{Ref: ref})
	e.Must(err)
	return found.Event.Reason
}

// Reconfigure restarts emas with a change to its configuration.
func (e *Env) Reconfigure(edit func(*configv1.Config)) {
	e.t.Helper()
	e.Must(e.Restart(e.t.Context(), edit))
}

// NewReplica starts another emas on the same Redis.
func (e *Env) NewReplica() *sandbox.Replica {
	e.t.Helper()
	r, err := e.AddReplica(e.t.Context(), e.t.TempDir())
	e.Must(err)
	e.t.Cleanup(func() { _ = r.Stop() })
	return r
}
