package idp_test

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/url"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"

	"github.com/emas/emas/idp"
	"github.com/emas/emas/idp/idptest"
	configv1 "github.com/emas/emas/proto/emas/config/v1"
)

// callbackURL is never fetched: tests read the redirect to it.
const callbackURL = "http://127.0.0.1/idp/corp/callback"

var dana = idptest.User{
	Subject:        "bbbbbbbb-0000-4000-8000-000000000002",
	Email:          "dana@acme.example",
	Name:           "Dana Scully",
	EmployeeNumber: "1042",
	Groups:         []string{"eng", "support"},
	AppRoles:       []string{"Wiki.Read"},
	AMR:            []string{"pwd", "mfa"},
	ACR:            "phr",
}

var (
	plain = idptest.Options{}
	okta  = idptest.Options{Flavor: idptest.Okta}
	entra = idptest.Options{Flavor: idptest.Entra}
)

// A fixture is a provider and its sample IdP, on one clock that tests move.
type fixture struct {
	*idp.Provider
	t      *testing.T
	sample *idptest.IdP
	cfg    *configv1.IdentityProvider

	start   time.Time
	elapsed atomic.Int64

	transport http.Transport
	mu        sync.Mutex
	edits     map[string]func(*answer) // by the end of the path
}

func start(t *testing.T, opts idptest.Options, configure ...func(*configv1.IdentityProvider)) *fixture {
	t.Helper()
	f := &fixture{t: t, start: time.Now().Truncate(time.Second), edits: map[string]func(*answer){}}
	opts.Now, opts.Users = f.now, []idptest.User{dana}
	var err error
	if f.sample, err = idptest.Start(opts); err != nil {
		t.Fatal(err)
	}
	t.Cleanup(f.sample.Close)
	f.sample.AllowRedirect(callbackURL)
	f.sample.SignInAs(dana.Subject)
	f.cfg = f.sample.Config("corp")
	for _, edit := range configure {
		edit(f.cfg)
	}
	if f.Provider, err = idp.NewWithClock(f.cfg, callbackURL, &http.Client{Transport: f}, f.now); err != nil {
		t.Fatal(err)
	}
	return f
}

func (f *fixture) now() time.Time          { return f.start.Add(time.Duration(f.elapsed.Load())) }
func (f *fixture) advance(d time.Duration) { f.elapsed.Add(int64(d)) }

// An answer is a response of the sample IdP on its way to the provider.
type answer struct {
	*http.Response
	body map[string]jsontext.Value
}

func (a *answer) set(name, text string) { a.body[name] = fmt.Appendf(nil, "%q", text) }

func (a *answer) text(name string) string { return strings.Trim(string(a.body[name]), `"`) }

// tamper edits the answers from one path, to play a faulty provider. A nil edit
// ends that.
func (f *fixture) tamper(pathEnd string, edit func(*answer)) {
	f.mu.Lock()
	defer f.mu.Unlock()
	f.edits[pathEnd] = edit
}

func (f *fixture) RoundTrip(req *http.Request) (*http.Response, error) {
	if !strings.HasPrefix(req.URL.String(), f.sample.Origin()+"/") {
		f.t.Errorf("the provider tried to leave the sample IdP, for %s", req.URL)
		return nil, errors.New("not the sample IdP")
	}
	resp, err := f.transport.RoundTrip(req)
	f.mu.Lock()
	edit := f.edits[req.URL.Path[strings.LastIndex(req.URL.Path, "/"):]]
	f.mu.Unlock()
	if err != nil || edit == nil {
		return resp, err
	}
	defer resp.Body.Close()
	a := &answer{Response: resp, body: map[string]jsontext.Value{}}
	if resp.Header.Get("Content-Type") == "application/json" {
		if err := json.UnmarshalRead(resp.Body, &a.body); err != nil {
			return nil, err
		}
	}
	edit(a)
	body, err := json.Marshal(a.body)
	resp.Body, resp.ContentLength = io.NopCloser(bytes.NewReader(body)), -1
	return resp, err
}

// authorize plays the browser, and returns the callback's query.
func (f *fixture) authorize(a idp.Attempt) url.Values {
	f.t.Helper()
	location, err := f.AuthURL(f.t.Context(), "state", a, idp.Demand{})
	if err != nil {
		f.t.Fatal(err)
	}
	req, err := http.NewRequestWithContext(f.t.Context(), http.MethodGet, location, nil)
	if err != nil {
		f.t.Fatal(err)
	}
	resp, err := f.RoundTrip(req)
	if err != nil {
		f.t.Fatal(err)
	}
	defer resp.Body.Close()
	callback, err := resp.Location()
	if err != nil {
		f.t.Fatalf("authorize answered %s", resp.Status)
	}
	return callback.Query()
}

func (f *fixture) trySignIn() (*idp.Identity, error) {
	f.t.Helper()
	a := idp.NewAttempt()
	return f.Finish(f.t.Context(), f.authorize(a), a)
}

func (f *fixture) signIn() *idp.Identity {
	f.t.Helper()
	id, err := f.trySignIn()
	if err != nil {
		f.t.Fatal(err)
	}
	return id
}

func (f *fixture) tryRecheck(id *idp.Identity) (*idp.Identity, error) {
	return f.Recheck(f.t.Context(), id.Subject, id.RefreshToken)
}

func (f *fixture) recheck(id *idp.Identity) *idp.Identity {
	f.t.Helper()
	id, err := f.tryRecheck(id)
	if err != nil {
		f.t.Fatal(err)
	}
	return id
}

// editDana replaces Dana with an edited copy of the original.
func (f *fixture) editDana(edit func(*idptest.User)) {
	u := dana
	edit(&u)
	f.sample.PutUser(u)
}

// setClaims overrides claims in Dana's ID tokens with the members of a JSON object.
func (f *fixture) setClaims(object string) {
	f.t.Helper()
	f.editDana(func(u *idptest.User) { u.Claims = parseClaims(f.t, object) })
}

func parseClaims(t *testing.T, object string) map[string]jsontext.Value {
	t.Helper()
	var claims map[string]jsontext.Value
	if err := json.Unmarshal([]byte(object), &claims); err != nil {
		t.Fatal(err)
	}
	return claims
}

func (f *fixture) wantRequests(e idptest.Endpoint, want int) {
	f.t.Helper()
	if got := f.sample.Requests(e); got != want {
		f.t.Errorf("%s had %d requests, want %d", e, got, want)
	}
}

// wantError checks that err is want and no other outcome, and says text.
func wantError(t *testing.T, err, want error, text string) {
	t.Helper()
	if !errors.Is(err, want) || !strings.Contains(err.Error(), text) {
		t.Fatalf("got error %v, want %q saying %q", err, want, text)
	}
	for _, other := range []error{idp.ErrUnavailable, idp.ErrRefused, idp.ErrSignInEnded, idp.ErrAccountGone} {
		if !errors.Is(want, other) && errors.Is(err, other) {
			t.Errorf("%v is also %q", err, other)
		}
	}
}

func wantGroups(t *testing.T, id *idp.Identity, want ...string) {
	t.Helper()
	if !id.GroupsKnown || id.GroupsProblem != "" || fmt.Sprintf("%q", id.Groups) != fmt.Sprintf("%q", want) {
		t.Errorf("got groups %.200s (known %t, problem %q), want %.200s", fmt.Sprint(id.Groups), id.GroupsKnown, id.GroupsProblem, fmt.Sprint(want))
	}
}

func wantUnknownGroups(t *testing.T, id *idp.Identity, text string) {
	t.Helper()
	if id.GroupsKnown || len(id.Groups) > 0 || !strings.Contains(id.GroupsProblem, text) {
		t.Errorf("got %d groups (known %t, problem %q), want unknown because %q", len(id.Groups), id.GroupsKnown, id.GroupsProblem, text)
	}
}

func manyGroups(n int) []string {
	groups := make([]string, n)
	for i := range groups {
		groups[i] = fmt.Sprintf("cccccccc-0000-4000-8000-%012d", i)
	}
	return groups
}
