package authz

import (
	"bytes"
	"cmp"
	"embed"
	"html/template"
	"maps"
	"net/http"
	"net/mail"
	"net/url"
	"slices"
	"strings"

	"github.com/emas/emas/idp"
	"github.com/emas/emas/internal/directory"
	"github.com/emas/emas/internal/grant"
	"github.com/emas/emas/internal/refusal"
	"github.com/emas/emas/internal/uri"
	"github.com/emas/emas/metadata"
	policyv1 "github.com/emas/emas/proto/emas/policy/v1"
)

//go:embed pages/*.html
var pageFiles embed.FS

var pages = template.Must(template.ParseFS(pageFiles, "pages/*.html"))

const stylePath = "/emas.css"

//go:embed pages/emas.css
var style string

// A visit is a call from a person's browser.
type visit struct {
	*call
	authorization  *authorization
	person         *directory.Person
	unlistedClient string
	// forMe is set on the employees' page and on the way to it.
	forMe bool
	// returnErrors sends a refusal to the client and not to the person. It is
	// for faults in the request, which only the client's author can mend.
	returnErrors bool
}

func (v *visit) signedIn(p *directory.Person) {
	v.person, v.event = p, p.About(v.event)
	v.event.Actor = p.ID
}

func (v *visit) toClient(err error) error {
	v.returnErrors = true
	return err
}

func (v *visit) goTo(location string) {
	v.w.Header().Set("Location", location)
	v.w.WriteHeader(http.StatusSeeOther)
}

// page serves an endpoint that browsers visit.
func (s *Server) page(endpoint func(*visit) error) http.Handler {
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		h := w.Header()
		// No form-action: browsers apply it to the redirect that follows consent.
		h.Set("Content-Security-Policy", "default-src 'none'; style-src 'self'; base-uri 'none'; frame-ancestors 'none'")
		h.Set("X-Frame-Options", "DENY")
		h.Set("X-Content-Type-Options", "nosniff")
		h.Set("Referrer-Policy", "same-origin")
		h.Set("Cache-Control", "no-store")
		c, err := s.begin(w, r)
		v := &visit{call: c}
		if err == nil {
			err = endpoint(v)
		}
		if err != nil {
			s.refuse(v, refusal.From(err))
		}
	})
}

// A view is what a template shows. Each uses the fields that it needs.
type view struct {
	Issuer, Organization, Title string
	Person                      *directory.Person
	AgainURL                    string // starts the request over, with a new sign-in

	Client, ClientHost, Server, Resource string
	RedirectHost                         string
	Loopback, Remembered                 bool
	Scopes, Withheld                     []*policyv1.Scope
	ApprovalMinutes                      int
	Ticket, UserCode                     string

	Message, Ref, Contact, ContactURL, UnlistedClient string
	Temporary                                         bool
	ReturnURL                                         template.URL

	Providers []*idp.Provider
	Hidden    url.Values
	ByEmail   bool
	Typed     string // an email whose domain is not known

	ForMe bool
	Me    *meView
}

func (s *Server) view(v *visit, title string) *view {
	page := &view{Issuer: s.issuer, Organization: cmp.Or(s.Config.Organization, "emas"), Title: title, Person: v.person, ForMe: v.forMe}
	a := v.authorization
	if a == nil || a.client == nil {
		return page
	}
	page.Client = a.client.client.DisplayName()
	if client := a.client.client; client.Fetched() {
		page.ClientHost = uri.Host(client.ID)
	}
	if server := a.request.Server; server != nil {
		page.Server, page.Resource = serverTitle(server), server.Resource
		again := maps.Clone(a.form)
		again.Set("prompt", "login")
		again.Del("login_hint")
		again.Del("idp")
		page.AgainURL = s.issuer + metadata.AuthorizePath + "?" + again.Encode()
	}
	return page
}

func render(v *visit, status int, name string, page *view) error {
	var html bytes.Buffer
	if err := pages.ExecuteTemplate(&html, name, page); err != nil {
		return err
	}
	v.w.Header().Set("Content-Type", "text/html; charset=utf-8")
	v.w.WriteHeader(status)
	_, _ = html.WriteTo(v.w) // it can only be the browser that has gone
	return nil
}

func (s *Server) showNotice(v *visit, title, message string) error {
	page := s.view(v, title)
	page.Message = message
	return render(v, http.StatusOK, "notice.html", page)
}

func (s *Server) showProviders(v *visit) error {
	page := s.view(v, "Sign in")
	page.Providers, page.Hidden = s.Directory.Providers, maps.Clone(v.authorization.form)
	page.ByEmail = slices.ContainsFunc(page.Providers, func(p *idp.Provider) bool { return len(p.Domains()) > 0 })
	page.Typed = page.Hidden.Get("login_hint")
	page.Hidden.Del("login_hint")
	page.Hidden.Del("idp")
	return render(v, http.StatusOK, "providers.html", page)
}

func (s *Server) showConsent(v *visit, d *grant.Decision, ticket string, remembered bool) error {
	a := v.authorization
	page, server := s.view(v, "Allow access?"), a.request.Server
	page.Ticket, page.Remembered, page.ApprovalMinutes = ticket, remembered, int(d.Approval.Minutes())
	if page.UserCode = a.userCode; a.userCode == "" {
		page.RedirectHost, page.Loopback = uri.Host(a.client.redirect), uri.IsLoopbackRedirect(a.client.redirect)
	}
	page.Scopes = describeScopes(server, d.Scopes)
	for _, scope := range server.Scopes {
		if !slices.Contains(page.Scopes, scope) && (slices.Contains(a.request.Scopes, scope.Name) || slices.Contains(d.Unmet, scope)) {
			page.Withheld = append(page.Withheld, scope)
		}
	}
	return render(v, http.StatusOK, "consent.html", page)
}

// contactURL returns a link to a contact that is an email or a web address, or else "".
func contactURL(contact, subject string) string {
	if address, err := mail.ParseAddress(contact); err == nil {
		return "mailto:" + address.Address + "?subject=" + url.PathEscape(subject)
	}
	if strings.HasPrefix(contact, "https://") {
		return contact
	}
	return ""
}

// refuse tells the person or the client. It never redirects to an address that
// the client has not registered.
func (s *Server) refuse(v *visit, refused *refusal.Error) {
	ref := s.Audit.Refuse(v.ctx, v.event, refused)
	var returnURL string
	a := v.authorization
	if a != nil && a.client != nil && a.userCode == "" {
		returnURL = s.redirect(a, url.Values{"error": {string(refused.Code)}, "error_description": {describe(refused, ref)}})
		if v.returnErrors || a.prompts("none") {
			v.goTo(returnURL)
			return
		}
	}
	status, title := http.StatusForbidden, "You don’t have access"
	switch refused.Code {
	case refusal.Unavailable:
		status, title = http.StatusServiceUnavailable, "Try again in a moment"
		v.w.Header().Set("Retry-After", "5")
	case refusal.InvalidClient:
		status, title = http.StatusBadRequest, "This client can’t be used"
	case refusal.InvalidRequest:
		status, title = http.StatusBadRequest, "Sign-in can’t continue"
		if v.forMe {
			title = "Nothing was changed"
		}
	case refusal.UnmetAuthentication:
		title = "A stronger sign-in is needed"
	}
	page := s.view(v, title)
	page.Message, page.Ref, page.UnlistedClient = refused.Public, ref, v.unlistedClient
	page.Temporary = refused.Code == refusal.Unavailable
	page.ReturnURL = template.URL(returnURL) // its scheme was vetted when it was registered
	if page.Contact = s.Config.Contact; a != nil && a.request.Server != nil {
		page.Contact = cmp.Or(a.request.Server.Contact, page.Contact)
	}
	page.ContactURL = contactURL(page.Contact, "MCP access, reference "+ref)
	if render(v, status, "refusal.html", page) != nil {
		http.Error(v.w, describe(refused, ref), status)
	}
}
