package e2e

import (
	"net/http"
	"strings"
	"testing"

	"github.com/emas/emas/idp/idptest"
	"github.com/emas/emas/internal/config"
	"github.com/emas/emas/internal/emastest"
	"github.com/emas/emas/internal/sandbox"
	policyv1 "github.com/emas/emas/proto/emas/policy/v1"
)

// startConsole makes Noor an owner and Sam a viewer, and returns the console's address.
func startConsole(t *testing.T, o emastest.Options) (*emastest.Env, string) {
	t.Helper()
	e := emastest.Start(t, o)
	e.EditPolicy(func(p *policyv1.Policy) {
		for _, admin := range [][2]string{{"owner", "noor"}, {"viewer", "sam"}} {
			p.Roles = append(p.Roles, &policyv1.Role{
				Name: admin[0] + "s", Members: []*policyv1.Member{{Idp: "corp", Users: []string{admin[1]}}},
				Access: []*policyv1.Access{{Server: "emas", Scopes: []string{admin[0]}, Clients: []string{"emas-console"}}},
			})
		}
	})
	return e, config.AdminURL(e.Config) + "/console/"
}

func consoleBrowser(t *testing.T, e *emastest.Env, console string, who idptest.User) *sandbox.Browser {
	t.Helper()
	b := sandbox.NewBrowser(who.Subject)
	back, err := b.Authorize(t.Context(), console+"sign-in?next=people")
	e.Must(err)
	page, err := b.Open(t.Context(), back.String())
	if e.Must(err); page.Status != http.StatusOK || !strings.Contains(page.Text("content"), who.Email) {
		t.Fatalf("after signing in: %v", page)
	}
	return b
}

func TestConsoleSignIn(t *testing.T) {
	t.Parallel()
	e, console := startConsole(t, emastest.Options{})
	b := consoleBrowser(t, e, console, emastest.Noor)
	for _, path := range []string{"access", "people/noor@acme.example", "people/noor@acme.example/offboard", "leavers", "receipts", "clients", "audit"} {
		page, err := b.Open(t.Context(), console+path)
		if e.Must(err); page.Status != http.StatusOK || !page.Has("sign-out") {
			t.Errorf("%s: %v", path, page)
		}
	}
}
