package e2e

import (
	"fmt"
	"net/http"
	"net/url"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"connectrpc.com/connect"
	"google.golang.org/protobuf/types/known/durationpb"

	"github.com/emas/emas/idp/idptest"
	"github.com/emas/emas/internal/config"
	"github.com/emas/emas/internal/emastest"
	"github.com/emas/emas/internal/receipt"
	"github.com/emas/emas/internal/sandbox"
	"github.com/emas/emas/internal/store"
	"github.com/emas/emas/internal/store/boltstore"
	adminv1 "github.com/emas/emas/proto/emas/admin/v1"
	configv1 "github.com/emas/emas/proto/emas/config/v1"
	policyv1 "github.com/emas/emas/proto/emas/policy/v1"
)

// startConsole makes Noor an owner and Sam a viewer, and returns the console's address.
func startConsole(t *testing.T, o emastest.Options) (*emastest.Env, string) {
	t.Helper()
	e := emastest.Start(t, o)
	return e, addAdmins(e)
}

func addAdmins(e *emastest.Env) (console string) {
	e.EditPolicy(func(p *policyv1.Policy) {
		for _, admin := range [][2]string{{"owner", "noor"}, {"viewer", "sam"}} {
			p.Roles = append(p.Roles, &policyv1.Role{
				Name: admin[0] + "s", Members: []*policyv1.Member{{Idp: "corp", Users: []string{admin[1]}}},
				Access: []*policyv1.Access{{Server: "emas", Scopes: []string{admin[0]}, Clients: []string{"emas-console"}}},
			})
		}
	})
	return config.AdminURL(e.Config) + "/console/"
}

func consoleBrowser(t testing.TB, e *emastest.Env, console string, who idptest.User) *sandbox.Browser {
	t.Helper()
	b := sandbox.NewBrowser(who.Subject)
	back, err := b.Authorize(t.Context(), console+"sign-in?next="+url.QueryEscape("people?q="+who.Email))
	e.Must(err)
	page, err := b.Open(t.Context(), back.String())
	if e.Must(err); page.Status != http.StatusOK || !strings.Contains(page.Text("content"), who.Email) {
		t.Fatalf("after signing in: %v", page)
	}
	return b
}

func mustOpen(t *testing.T, b *sandbox.Browser, address string) *sandbox.Page {
	t.Helper()
	page, err := b.Open(t.Context(), address)
	if err != nil {
		t.Fatal(err)
	}
	return page
}

func wantSignedIn(t *testing.T, when string, b *sandbox.Browser, address string, want bool) {
	t.Helper()
	if page := mustOpen(t, b, address); page.Status != http.StatusOK || page.Has("sign-out") != want || page.Has("sign-in") == want {
		t.Fatalf("%s, signed in should be %v: %v", when, want, page)
	}
}

func TestConsoleSessionAcrossReplicas(t *testing.T) {
	t.Parallel()
	// A token this short is renewed for every page.
	e, console := startConsole(t, emastest.Options{Redis: true, Configure: func(cfg *configv1.Config) {
		cfg.Lifetimes = &configv1.Lifetimes{AccessToken: durationpb.New(20 * time.Second)}
	}})
	replica := e.NewReplica()
	other := config.AdminURL(replica.Config) + "/console/"
	b := consoleBrowser(t, e, console, emastest.Noor)
	for _, address := range []string{other, console, other} {
		wantSignedIn(t, "after a refresh", b, address, true)
	}
	e.Must(replica.Stop())
	activity, err := e.Admin.GetActivity(t.Context(), &adminv1.GetActivityRequest{Period: durationpb.New(time.Hour), Periods: 2})
	// One for the code, one for the first page, and three since, of which the other replica issued two.
	if e.Must(err); activity.Periods[0].Issued+activity.Periods[1].Issued != 5 {
		t.Errorf("want 5 tokens, got %v", activity)
	}
}

func TestConsoleSessionEnds(t *testing.T) {
	t.Parallel()
	e, console := startConsole(t, emastest.Options{})
	wantSignedIn(t, "at first", sandbox.NewBrowser(""), console, false)
	b, thief := consoleBrowser(t, e, console, emastest.Noor), sandbox.NewBrowser("")
	page := mustOpen(t, b, console)
	for _, c := range b.HTTP.Jar.Cookies(&url.URL{Scheme: "http", Host: "127.0.0.1:9", Path: "/callback"}) {
		if strings.HasPrefix(c.Name, "emas-console-") {
			t.Errorf("a client's callback would get %s", c.Name)
		}
	}
	thief.HTTP.Jar.SetCookies(page.URL, b.HTTP.Jar.Cookies(page.URL))
	wantSignedIn(t, "with a copy of the cookie", thief, console, true)
	_, err := b.Press(t.Context(), page, "sign-out")
	e.Must(err)
	wantSignedIn(t, "after signing out", b, console, false)
	wantSignedIn(t, "with the copy, after signing out", thief, console, false)
	noor, err := e.Admin.GetPerson(t.Context(), &adminv1.GetPersonRequest{User: emastest.Noor.Email})
	if e.Must(err); len(noor.Grants) > 0 {
		t.Errorf("signing out left %v", noor.Grants)
	}

	b = consoleBrowser(t, e, console, emastest.Noor)
	e.EditPolicy(func(p *policyv1.Policy) {
		p.Roles[len(p.Roles)-2].Access[0].Scopes = []string{"auditor"}
		p.Roles[len(p.Roles)-1].Access[0].Scopes = []string{"owner"}
	})
	if page := mustOpen(t, b, console+"people/"+noor.Person.Id); !page.Has("sign-out") || page.Has("offboard") {
		t.Errorf("after becoming an auditor: %v", page)
	}
	_, err = e.Admin.OffboardPerson(t.Context(), &adminv1.OffboardPersonRequest{User: emastest.Noor.Email})
	e.Must(err)
	wantSignedIn(t, "after offboarding", b, console, false)
}

func TestConsoleRefuses(t *testing.T) {
	t.Parallel()
	e, console := startConsole(t, emastest.Options{})
	owner, viewer, stranger := consoleBrowser(t, e, console, emastest.Noor), consoleBrowser(t, e, console, emastest.Sam), sandbox.NewBrowser("dana")
	othersCode, err := sandbox.NewBrowser("noor").Authorize(t.Context(), console+"sign-in")
	e.Must(err)
	dana := e.Flow(emastest.Dana).Tokens()
	const offboard = "people/dana@acme.example/offboard"
	for _, c := range []struct {
		who    *sandbox.Browser
		path   string
		form   url.Values // makes it a POST
		status int
		words  string
	}{
		{viewer, offboard, url.Values{}, 403, "admin scope offboarder"},
		{viewer, offboard, nil, 403, "admin scope offboarder"},
		{viewer, "servers/wiki/pull", url.Values{}, 403, "admin scope policy-editor"},
		{viewer, "audit", nil, 403, "admin scope auditor"},
		{stranger, offboard, url.Values{}, 403, "Sign in"},
		{stranger, "sign-in", nil, 403, "have access"},
		{stranger, "callback?" + othersCode.RawQuery, nil, 400, "another browser"},
		{owner, offboard, url.Values{"reason": {strings.Repeat("x", 20<<10)}}, 400, "16 KiB"},
		{owner, "servers/wiki/approve", url.Values{"digest": {"of another file"}}, 409, "Nothing was approved"},
		{owner, "people/dana@acme.example/promote", url.Values{}, 404, "no such page"},
		{owner, "people/nobody", nil, 404, "nobody has"},
		{owner, "audit?from=yesterday", nil, 200, "Write dates as"},
	} {
		method := http.MethodGet
		if c.form != nil {
			method = http.MethodPost
		}
		page, err := c.who.Send(t.Context(), method, console+c.path, c.form)
		e.Must(err)
		h := page.Header
		if page.Status != c.status || !strings.Contains(page.HTML, c.words) || h.Get("Cache-Control") != "no-store" ||
			!strings.Contains(h.Get("Content-Security-Policy"), "frame-ancestors 'none'") {
			t.Errorf("%s %s: want %d and %q, got %v with %v", method, c.path, c.status, c.words, page, h)
		}
	}
	e.OK(e.Refresh(dana.RefreshToken))
	for period, n := range map[time.Duration]uint32{0: 1, time.Second: 1, time.Minute: 0, time.Hour: 169} {
		_, err := e.Admin.GetActivity(t.Context(), &adminv1.GetActivityRequest{Period: durationpb.New(period), Periods: n})
		if connect.CodeOf(err) != connect.CodeInvalidArgument {
			t.Errorf("%d periods of %v: got %v", n, period, err)
		}
	}
}

func TestConsoleBehindHTTPS(t *testing.T) {
	t.Parallel()
	e := emastest.Start(t, emastest.Options{Configure: func(cfg *configv1.Config) {
		cfg.Admin = &configv1.Admin{Url: "https://admin.acme.example"}
	}})
	reply, err := sandbox.NewBrowser("").HTTP.Get("http://" + e.Config.AdminListen + "/console/sign-in")
	e.Must(err)
	defer reply.Body.Close()
	if c := reply.Cookies()[0]; !strings.HasPrefix(c.Name, "__Host-") || !c.Secure || !c.HttpOnly || c.SameSite != http.SameSiteLaxMode {
		t.Errorf("got the cookie %v", c)
	}
}

func TestConsoleAtTheDesignSize(t *testing.T) {
	t.Parallel()
	e, console := startConsole(t, emastest.Options{})
	e.EditPolicy(func(p *policyv1.Policy) {
		for i := range 1000 {
			name := fmt.Sprintf("big-%03d", i)
			p.Servers = append(p.Servers, &policyv1.Server{Name: name, Resource: "https://mcp.acme.example/" + name, Scopes: []*policyv1.Scope{{Name: name + ":read", Baseline: true, Tools: []string{"*"}}}})
			for j := range 5 {
				p.Roles = append(p.Roles, &policyv1.Role{
					Name: fmt.Sprintf("team-%03d-%d", i, j), Members: []*policyv1.Member{{Idp: "corp", Groups: []string{name}}},
					Access: []*policyv1.Access{{Server: name, Scopes: []string{name + ":read"}, Clients: []string{"cli"}}},
				})
			}
		}
	})
	b := consoleBrowser(t, e, console, emastest.Noor)
	for path, want := range map[string]string{
		"": "Needs attention", "access": "1–6 of 1003", "access?column=996": "team-999-4", "access?column=-1": "team-000-0",
		"access?role=team-512": "1–1 of 1", "servers": "Next page", "servers?q=big-77": "big-779",
	} {
		began := time.Now()
		page := mustOpen(t, b, console+path)
		t.Logf("%q took %v", path, time.Since(began))
		if !strings.Contains(page.HTML, want) || len(page.HTML) > 50<<10 {
			t.Errorf("%q should show %q in under 50 KiB, but has %d bytes: %.500v", path, want, len(page.HTML), page)
		}
	}
}

func TestGuardsFallSilent(t *testing.T) {
	t.Parallel()
	db, err := boltstore.Open(filepath.Join(t.TempDir(), "emas.db"))
	if err != nil {
		t.Fatal(err)
	}
	defer db.Close()
	book := receipt.Book{Store: &store.Store{Driver: db}}
	if err := book.Attend(t.Context(), receipt.Guard{Resource: "wiki", ID: "1"}); err != nil {
		t.Fatal(err)
	}
	for later, want := range map[time.Duration]bool{0: false, time.Minute: true} {
		if silent, err := book.Silent(t.Context(), time.Now().Add(later)); err != nil || silent["wiki"] != want {
			t.Errorf("after %v: got %v, %v", later, silent, err)
		}
	}
}
