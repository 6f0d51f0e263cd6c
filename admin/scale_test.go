package admin_test

import (
	"context"
	"errors"
	"fmt"
	"path/filepath"
	"slices"
	"testing"
	"time"

	"google.golang.org/protobuf/proto"

	"github.com/emas/emas/idp/idptest"
	"github.com/emas/emas/internal/directory"
	"github.com/emas/emas/internal/emastest"
	"github.com/emas/emas/internal/grant"
	"github.com/emas/emas/internal/store"
	"github.com/emas/emas/internal/store/boltstore"
	adminv1 "github.com/emas/emas/proto/emas/admin/v1"
	policyv1 "github.com/emas/emas/proto/emas/policy/v1"
)

// company starts a deployment with five roles to a server, each for a group of
// its own. Each person is in ten groups, and has a grant through five of them.
func company(t testing.TB, people, servers int) (*emastest.Env, *policyv1.Policy) {
	e := emastest.Start(t, emastest.Options{NoPolicy: true})
	doc, roles := &policyv1.Policy{}, 5*servers
	for i := range 10 {
		doc.Clients = append(doc.Clients, &policyv1.Client{Name: fmt.Sprint("c", i), ClientId: fmt.Sprint("c", i), RedirectUris: []string{"http://127.0.0.1/cb"}})
	}
	for i := range servers {
		doc.Servers = append(doc.Servers, &policyv1.Server{Name: fmt.Sprint("s", i), Resource: fmt.Sprint("https://mcp.acme.example/", i), Scopes: []*policyv1.Scope{
			{Name: "read", Tools: []string{"search", "get", "list"}}, {Name: "write", Implies: []string{"read"}, Tools: []string{"create", "edit"}},
		}})
	}
	for i := range roles {
		doc.Roles = append(doc.Roles, &policyv1.Role{
			Name: fmt.Sprint("r", i), Members: []*policyv1.Member{{Idp: "corp", Groups: []string{fmt.Sprint("group-", i)}}},
			Access: []*policyv1.Access{{Server: fmt.Sprint("s", i%servers), Scopes: []string{"write"}, Clients: []string{"*"}}},
		})
	}
	_, err := e.Admin.ApplyPolicy(t.Context(), &adminv1.ApplyPolicyRequest{Policy: doc})
	e.Must(errors.Join(err, e.Stop()))

	driver, err := boltstore.Open(filepath.Join(e.Config.DataDir, "emas.db"))
	e.Must(err)
	db, now := &store.Store{Driver: driver}, time.Now()
	expires := now.Add(24 * time.Hour)
	add := func(tx *store.Tx, i int) {
		p := &directory.Person{ID: fmt.Sprintf("usr_%024d", i), IdP: "corp", Subject: fmt.Sprint(i), Name: "Some Person", Confirmed: now, GroupsConfirmed: now}
		p.Email = fmt.Sprintf("person%d@acme.example", i)
		for j := range 10 {
			role := (i + 7*j) % roles
			if p.Groups = append(p.Groups, fmt.Sprint("group-", role)); j >= 5 {
				continue
			}
			g := &grant.Grant{
				ID: fmt.Sprintf("%026d", 5*i+j), Person: p.ID, SignIn: p.ID, Client: fmt.Sprint("c", j), Resource: doc.Servers[role%servers].Resource,
				Scopes: []string{"write"}, Roles: []string{fmt.Sprint("r", role)}, Created: now, Used: now, Expires: expires, Generation: 1,
			}
			e.Must(store.Table[grant.Grant]("grant").Put(tx, g.ID, g, time.Time{}))
			store.Index("grant-by-person").Add(tx, p.ID+"/"+g.ID, time.Time{})
		}
		slices.Sort(p.Groups)
		e.Must(store.Table[directory.Person]("person").Put(tx, p.ID, p, time.Time{}))
		e.Must(store.Table[directory.SignIn]("sign-in").Put(tx, p.ID, &directory.SignIn{ID: p.ID, Person: p.ID, Expires: expires}, time.Time{}))
		store.Index("person-by-email").Add(tx, p.Email+"\x00"+p.ID, time.Time{})
	}
	for batch := range people / 250 {
		e.Must(db.Update(t.Context(), func(tx *store.Tx) error {
			for i := range 250 {
				add(tx, 250*batch+i)
			}
			return nil
		}))
	}
	e.Must(db.Close())
	e.Must(e.Resume(t.Context()))
	return e, doc
}

func edited(doc *policyv1.Policy, change func(*policyv1.Policy)) *policyv1.Policy {
	doc = proto.CloneOf(doc)
	change(doc)
	return doc
}

func TestAWidePlanIsEstimatedAndListsPage(t *testing.T) {
	t.Parallel()
	e, doc := company(t, 1250, 20)
	ctx, fewer := t.Context(), edited(doc, func(p *policyv1.Policy) { p.Clients = p.Clients[1:] })
	for _, exact := range []bool{false, true} {
		plan, err := e.Admin.PlanPolicy(ctx, &adminv1.PlanPolicyRequest{Policy: fewer, Exact: exact})
		if err != nil || plan.PeopleLosing != 1250 || plan.GrantsEnding != 1250 || plan.GrantsEstimated == exact || len(plan.Changes) != 20 {
			t.Errorf("exact %t: %.300v, %v", exact, plan, err)
		}
	}
	seen := map[string]bool{}
	for grants, more := (&adminv1.ListGrantsRequest{Client: "c1", PageSize: 300}), true; more; more = grants.PageToken != "" {
		page, err := e.Admin.ListGrants(ctx, grants)
		e.Must(err)
		for _, g := range page.Grants {
			if seen[g.Email] || g.Grant.ClientId != "c1" {
				t.Fatalf("got %v", g)
			}
			seen[g.Email] = true
		}
		grants.PageToken = page.NextPageToken
	}
	for roles, more := (&adminv1.ListRolesRequest{PageSize: 30}), true; more; more = roles.PageToken != "" {
		page, err := e.Admin.ListRoles(ctx, roles)
		e.Must(err)
		for _, role := range page.Roles {
			seen[role.Name] = true
		}
		roles.PageToken = page.NextPageToken
	}
	if len(seen) != 1250+100 {
		t.Errorf("saw %d grants and roles", len(seen))
	}
	if _, err := e.Admin.ListServers(ctx, &adminv1.ListServersRequest{PageToken: "?"}); err == nil {
		t.Error("a page token that is not ours was taken")
	}
}

// BenchmarkDesignSize has 100,000 people, 500,000 grants, 1,000 servers and 5,000 roles, in bbolt.
func BenchmarkDesignSize(b *testing.B) {
	e, doc := company(b, 100_000, 1000)
	api, ctx := e.Admin, b.Context()
	plan := func(change func(*policyv1.Policy)) *adminv1.PlanPolicyRequest {
		return &adminv1.PlanPolicyRequest{Policy: edited(doc, change)}
	}
	member := idptest.User{Subject: "member", Email: "member@acme.example", Groups: []string{"group-7"}}
	e.IdP.PutUser(member)
	e.Flow(member, "client_id", "c1", "resource", doc.Servers[7].Resource, "redirect_uri", "http://127.0.0.1/cb", "scope", "write").Code()
	question := &adminv1.Question{Server: "s7", Client: "c1", Tool: "create"}
	measure(ctx, b, "plan/one-role", api.PlanPolicy, plan(func(p *policyv1.Policy) { p.Roles = p.Roles[1:] }))
	measure(ctx, b, "plan/everyone-loses", api.PlanPolicy, plan(func(p *policyv1.Policy) { p.Clients = p.Clients[1:] }))
	measure(ctx, b, "explain", api.Explain, &adminv1.ExplainRequest{Question: question, User: member.Email})
	measure(ctx, b, "who-can", api.WhoCan, &adminv1.WhoCanRequest{Question: question})
	measure(ctx, b, "servers", api.ListServers, &adminv1.ListServersRequest{PageSize: 1000})
	measure(ctx, b, "roles", api.ListRoles, &adminv1.ListRolesRequest{PageSize: 1000})
	measure(ctx, b, "clients", api.ListClients, &adminv1.ListClientsRequest{PageSize: 1000})
	measure(ctx, b, "people", api.ListPeople, &adminv1.ListPeopleRequest{PageSize: 1000})
	measure(ctx, b, "grants", api.ListGrants, &adminv1.ListGrantsRequest{PageSize: 1000})
	measure(ctx, b, "grants/of-a-server", api.ListGrants, &adminv1.ListGrantsRequest{PageSize: 1000, Server: "s7"})
}

func measure[Request, Response proto.Message](ctx context.Context, b *testing.B, name string, rpc func(context.Context, Request) (Response, error), request Request) {
	b.Run(name, func(b *testing.B) {
		for b.Loop() {
			if response, err := rpc(ctx, request); err != nil || proto.Size(response) == 0 {
				b.Fatalf("got %v, %v", response, err)
			}
		}
	})
}
