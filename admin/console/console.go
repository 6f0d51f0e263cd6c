// Package console serves the admins' web pages. It signs people in as the
// client emas-console, and does everything through the admin API with their
// token, so it has that API's permissions and audit and decides nothing itself.
package console

import (
	"context"
	"errors"
	"log/slog"
	"maps"
	"net/http"
	"slices"

	"github.com/emas/emas/internal/adminclient"
	"github.com/emas/emas/internal/look"
	"github.com/emas/emas/internal/policy"
	"github.com/emas/emas/internal/registry"
	"github.com/emas/emas/internal/store"
	adminv1 "github.com/emas/emas/proto/emas/admin/v1"
	configv1 "github.com/emas/emas/proto/emas/config/v1"
)

// Path is where the console is on the admin listener.
const Path = "/console/"

const maxForm = 16 << 10

// A Console is the pages of one replica.
type Console struct {
	Config *configv1.Config
	// OAuth and API are the handlers of the public and admin listeners.
	OAuth, API http.Handler
	// Store keeps the sessions, and Registry has the key that seals them.
	Store    *store.Store
	Registry *registry.Registry
	Logger   *slog.Logger
}

var adminPages = map[string]func(*visit) error{
	"GET /console/":                        notFound,
	"GET /console/{$}":                     showOverview,
	"GET /console/access":                  showMatrix,
	"GET /console/people":                  showPeople,
	"GET /console/people/{id}":             showPerson,
	"GET /console/people/{id}/{action}":    confirmAction,
	"POST /console/people/{id}/{action}":   takeAction,
	"GET /console/leavers":                 showLeavers,
	"GET /console/receipts":                showReceipts,
	"GET /console/receipts/{id}":           showReceipt,
	"GET /console/clients":                 showClientRequests,
	"GET /console/servers":                 showServers,
	"GET /console/servers/{name}":          showContract,
	"POST /console/servers/{name}/pull":    pullContract,
	"POST /console/servers/{name}/approve": approveContract,
	"GET /console/policy":                  showHistory,
	"GET /console/explain":                 showExplanation,
	"GET /console/audit":                   showAudit,
}

// Pages returns the pattern of each page that needs a signed-in admin.
func Pages() []string { return slices.Sorted(maps.Keys(adminPages)) }

// Register adds the console to the admin listener's mux.
func (c *Console) Register(mux *http.ServeMux) {
	mux.Handle("GET /{$}", http.RedirectHandler(Path, http.StatusSeeOther))
	mux.Handle("GET /console/console.css", look.Stylesheet(style))
	mux.Handle("GET /console/live.js", look.Asset("text/javascript", script))
	mux.Handle("GET /console/sign-in", c.open(c.signIn))
	mux.Handle("GET "+policy.ConsoleCallback, c.open(c.callback))
	mux.Handle("POST /console/sign-out", c.open(c.signOut))
	for pattern, page := range adminPages {
		mux.Handle(pattern, c.open(c.signedIn(page)))
	}
}

// A visit is one request from a browser. Templates see its exported parts.
type visit struct {
	Organization string
	Caller       *adminv1.GetCallerResponse // nil until they are known

	w   http.ResponseWriter
	r   *http.Request
	ctx context.Context
	api *adminclient.Client
}

// Has reports whether the admin holds a scope. It only chooses what to show; the API enforces.
func (v *visit) Has(scope string) bool { return slices.Contains(v.Caller.GetScopes(), scope) }

func (v *visit) goTo(location string) error {
	http.Redirect(v.w, v.r, location, http.StatusSeeOther)
	return nil
}

// open serves a page to anyone.
func (c *Console) open(page func(*visit) error) http.Handler {
	var origins http.CrossOriginProtection
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		h := w.Header()
		h.Set("Content-Security-Policy", "default-src 'none'; style-src 'self'; script-src 'self'; connect-src 'self'; "+
			"img-src data:; form-action 'self'; base-uri 'none'; frame-ancestors 'none'")
		h.Set("X-Frame-Options", "DENY")
		h.Set("X-Content-Type-Options", "nosniff")
		h.Set("Referrer-Policy", "same-origin")
		h.Set("Cache-Control", "no-store")
		r.Body = http.MaxBytesReader(w, r.Body, maxForm)
		v := &visit{Organization: c.Config.Organization, w: w, r: r, ctx: r.Context()}
		var err error
		switch {
		case origins.Check(r) != nil:
			err = errCrossSite
		case r.ParseForm() != nil:
			err = errBadForm
		default:
			err = page(v)
		}
		if err != nil {
			c.fail(v, err)
		}
	})
}

// signedIn serves a page to an admin, and asks anyone else to sign in.
func (c *Console) signedIn(page func(*visit) error) func(*visit) error {
	return func(v *visit) error {
		if err := c.resume(v); errors.Is(err, errNoSession) {
			return c.showSignIn(v)
		} else if err != nil {
			return err
		}
		return page(v)
	}
}
