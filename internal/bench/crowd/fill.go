package crowd

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"log/slog"
	"net/http"
	"net/http/httptest"
	"runtime"
	"strings"
	"time"

	"golang.org/x/sync/errgroup"
	"google.golang.org/protobuf/proto"

	"github.com/emas/emas/authz"
	"github.com/emas/emas/idp"
	"github.com/emas/emas/idp/idptest"
	"github.com/emas/emas/idp/scim"
	"github.com/emas/emas/internal/audit"
	"github.com/emas/emas/internal/directory"
	"github.com/emas/emas/internal/grant"
	"github.com/emas/emas/internal/policy"
	"github.com/emas/emas/internal/receipt"
	"github.com/emas/emas/internal/registry"
	"github.com/emas/emas/internal/sandbox"
	"github.com/emas/emas/internal/server"
	"github.com/emas/emas/internal/store"
	"github.com/emas/emas/internal/token"
	configv1 "github.com/emas/emas/proto/emas/config/v1"
)

// Fill adds the company to the store of a deployment that is not running, which
// may be new. It adds [Size.Policy] to the policy in force, and approves a
// contract for each server. Everyone signs in and gets their grants, and has a
// SCIM account too if [Provider] has a scim_token. cfg must have its defaults set.
func (s Size) Fill(ctx context.Context, cfg *configv1.Config) error {
	return server.Offline(ctx, server.Options{Config: cfg, Logger: slog.New(slog.DiscardHandler)}, func(services authz.Services) (err error) {
		f := &filler{Size: s, Services: services, scim: http.NewServeMux()}
		scim.Register(f.scim, f.Directory)
		if f.state, err = f.furnish(ctx); err != nil {
			return err
		}
		held := hold(f.Store.Driver)
		f.Store.Driver = held
		defer func() { f.Store.Driver = held.Driver }()
		workers, working := errgroup.WithContext(ctx)
		for first, step := 0, runtime.GOMAXPROCS(0); first < step; first++ {
			workers.Go(func() (err error) {
				for n := first; n < s.People && err == nil; n += step {
					err = f.add(working, n)
				}
				return err
			})
		}
		if err := workers.Wait(); err != nil {
			return err
		}
		if err := f.offboard(ctx); err != nil {
			return err
		}
		return held.flush(ctx)
	})
}

type filler struct {
	Size
	authz.Services
	scim  *http.ServeMux
	state *registry.State
}

// furnish does what the company's admin would.
func (f *filler) furnish(ctx context.Context) (*registry.State, error) {
	admin, doc := audit.Event{Actor: "break-glass"}, proto.CloneOf(f.Registry.Cached().Policy.Doc)
	proto.Merge(doc, f.Policy())
	if _, err := f.Registry.ApplyPolicy(ctx, admin, policy.Admin{BreakGlass: true}, doc, nil); err != nil {
		return nil, err
	}
	for n := range f.Servers {
		c, err := Contract(Resource(n), toolsPerServer)
		if err == nil {
			err = errors.Join(f.Registry.NoteContract(ctx, admin.Actor, c), f.Registry.ApproveContract(ctx, admin, c, nil))
		}
		if err != nil {
			return nil, err
		}
	}
	return f.Registry.Current(ctx)
}

func (f *filler) add(ctx context.Context, n int) error {
	u := f.Person(n)
	if err := f.provision(ctx, u); err != nil {
		return err
	}
	id := &idp.Identity{Subject: u.Subject, Email: u.Email, Name: u.Name, EmployeeNumber: u.EmployeeNumber, Groups: u.Groups, GroupsKnown: true}
	if n < f.Revocations {
		id.Groups = append([]string{"a-former-group"}, u.Groups...)
	}
	session, _, err := f.Directory.SignIn(ctx, f.state, &audit.Event{}, Provider, id)
	if err != nil {
		return err
	}
	id.Groups = u.Groups
	return f.Store.Update(ctx, func(tx *store.Tx) (err error) {
		if n < f.Revocations {
			session.Person, err = f.Directory.Admit(tx, Provider, id, time.Now())
		}
		for choice := 0; choice < grantsPerPerson && err == nil; choice++ {
			err = f.grant(tx, session, Client(choice), Server(f.roleOf(n, choice)%f.Servers))
		}
		return err
	})
}

func (f *filler) offboard(ctx context.Context) (err error) {
	if f.Leavers == 0 {
		return nil
	}
	book, guards, receipts := f.Directory.Receipts(), make([]receipt.Guard, f.Servers), make([]string, f.Leavers)
	for n := range guards {
		guards[n] = receipt.Guard{Resource: Resource(n), ID: rand.Text(), Name: Server(n) + "-guard", Mode: "gateway"}
		err = errors.Join(err, book.Attend(ctx, guards[n]))
	}
	for n := range receipts {
		cause := receipt.Cause{Source: "webhook:hr", Event: "employee.terminated", Received: time.Now()}
		if err := errors.Join(err, f.add(ctx, f.People+n)); err != nil {
			return err
		}
		out, err := f.Directory.Report(ctx, cause, directory.Signal{Action: directory.Leave, Who: directory.Named(f.Person(f.People + n).Email)})
		if err != nil {
			return err
		}
		receipts[n] = out.Receipt.Id
	}
	for _, g := range guards {
		err = errors.Join(err, book.Confirm(ctx, g, receipts))
	}
	return err
}

func (f *filler) provision(ctx context.Context, u idptest.User) error {
	for _, p := range f.Config.IdentityProviders {
		if p.Name != Provider || p.ScimToken == "" {
			continue
		}
		request, err := http.NewRequestWithContext(ctx, http.MethodPost, "/idp/"+Provider+"/scim/v2/Users", strings.NewReader(Account(u)))
		if err != nil {
			return err
		}
		request.Header.Set("Authorization", "Bearer "+p.ScimToken)
		reply := httptest.NewRecorder()
		if f.scim.ServeHTTP(reply, request); reply.Code != http.StatusCreated {
			return fmt.Errorf("provision %s: %s", u.Subject, reply.Body)
		}
	}
	return nil
}

// Account returns a person as a SCIM User.
func Account(u idptest.User) string {
	return fmt.Sprintf(`{"externalId": %q, "userName": %q, "displayName": %q, "emails": [{"value": %[2]q, "primary": true}], "active": true}`, u.Subject, u.Email, u.Name)
}

// grant stores a grant whose code has been redeemed. It signs no token, and remembers no consent.
func (f *filler) grant(tx *store.Tx, session *directory.Session, client, server string) error {
	r := &grant.Request{State: f.state, Client: f.state.Policy.Client(client), Server: f.state.Policy.Server(server), Scopes: []string{"write"}, Person: session.Person}
	d, err := f.Grants.Decide(tx, r)
	if err != nil {
		return err
	}
	g := f.Grants.New(r, d, session.SignIn)
	g.Expires = nextHour(g.Expires) // or its first refresh would move it in the list of expiries
	g.Challenge, g.RedirectURI = (rand.Text() + rand.Text())[:43], sandbox.LoopbackRedirect
	return f.Grants.Rotate(tx, grant.Presented{Grant: g}, &grant.Access{Claims: &token.Claims{Roles: d.Roles, Revision: f.state.Revision}})
}
