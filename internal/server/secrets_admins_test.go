package server_test

import (
	"net/http"

	"github.com/emas/emas/internal/adminclient"
	"github.com/emas/emas/internal/config"
	"github.com/emas/emas/internal/emastest"
	"github.com/emas/emas/internal/sandbox"
	adminv1 "github.com/emas/emas/proto/emas/admin/v1"
	policyv1 "github.com/emas/emas/proto/emas/policy/v1"
)

// A watcher notes the cookies and codes that a browser is given, however briefly.
type watcher struct {
	*tour
	next http.RoundTripper
}

func (w watcher) RoundTrip(request *http.Request) (*http.Response, error) {
	response, err := w.next.RoundTrip(request)
	if err != nil {
		return nil, err
	}
	for _, cookie := range response.Cookies() {
		if len(cookie.Value) >= 20 { // the sample provider's is only a name
			w.note("the cookie "+cookie.Name, cookie.Value)
		}
	}
	if next, err := response.Location(); err == nil {
		w.note("a code for "+next.Path, next.Query().Get("code"))
	}
	return response, nil
}

func (r *tour) browser(person string) *sandbox.Browser {
	b := sandbox.NewBrowser(person)
	b.HTTP.Transport = watcher{r, b.HTTP.Transport}
	return b
}

func (r *tour) admins() {
	r.EditPolicy(func(p *policyv1.Policy) {
		p.Roles = append(p.Roles, &policyv1.Role{
			Name: "owners", Members: []*policyv1.Member{{Idp: "corp", Users: []string{emastest.Noor.Subject}}},
			Access: []*policyv1.Access{{Server: "emas", Scopes: []string{"owner"}, Clients: []string{"emas-console", "emas-cli"}}},
		})
	})
	r.console()
	r.login()
}

func (r *tour) console() {
	ctx, b, console := r.t.Context(), r.browser(emastest.Noor.Subject), config.AdminURL(r.Config)+"/console/"
	open := func(b *sandbox.Browser, address string) *sandbox.Page {
		page, err := b.Open(ctx, address)
		r.Must(err)
		return page
	}
	back, err := b.Authorize(ctx, console+"sign-in?next=people")
	r.Must(err)
	_ = open(sandbox.NewBrowser(""), back.String()) // in the wrong browser
	page := open(b, back.String())
	spoilt := sandbox.NewBrowser("")
	for _, cookie := range b.HTTP.Jar.Cookies(page.URL) {
		spoilt.HTTP.Jar.SetCookies(page.URL, []*http.Cookie{{Name: cookie.Name, Value: "x" + cookie.Value}})
	}
	_ = open(spoilt, console)
	// Its tokens never leave emas, so they are looked for by their shape.
	if !page.Has("sign-out") {
		r.t.Fatalf("the console shows %v", page)
	}
	_, err = b.Press(ctx, page, "sign-out")
	r.Must(err)
}

func (r *tour) login() {
	ctx, b := r.t.Context(), r.browser(emastest.Noor.Subject)
	login, err := adminclient.NewLogin(r.Issuer, config.AdminURL(r.Config))
	r.Must(err)
	r.Must(login.InBrowser(ctx, func(address string) {
		back, err := b.Authorize(ctx, address)
		r.Must(err)
		r.OK(get(r.t, back.Host, back.RequestURI()))
	}))
	r.note("an admin's access token", login.AccessToken)
	r.note("an admin's refresh token", login.RefreshToken)
	created, err := adminclient.New(login.AdminURL, login.AccessToken, http.DefaultTransport).CreateClientSecret(ctx, &adminv1.CreateClientSecretRequest{Name: "managed"})
	r.Must(err)
	r.note("a client's secret", created.ClientSecret)
	r.Must(login.Revoke(ctx))
	for _, token := range []string{login.AccessToken, "x" + login.AccessToken, login.RefreshToken} {
		if _, err := adminclient.New(login.AdminURL, token, http.DefaultTransport).GetCaller(ctx, &adminv1.GetCallerRequest{}); err == nil {
			r.t.Error("the admin API took a token after its login ended")
		}
	}
}
