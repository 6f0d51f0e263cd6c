package sandbox

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/http/cookiejar"
	"net/url"
	"slices"
	"strings"

	"golang.org/x/net/html"

	"github.com/emas/emas/internal/uri"
)

// A Browser follows redirects, keeps cookies and presses buttons. It goes
// nowhere but loopback.
type Browser struct {
	HTTP *http.Client
	// Person is the subject of the account to choose on the sample provider's page.
	Person string
}

// NewBrowser returns a browser with no cookies, in which that person signs in.
func NewBrowser(person string) *Browser {
	jar, _ := cookiejar.New(nil) // it cannot fail without options
	return &Browser{Person: person, HTTP: &http.Client{
		Transport: plainClient.Transport,
		Jar:       jar, CheckRedirect: func(*http.Request, []*http.Request) error { return http.ErrUseLastResponse },
	}}
}

// A Page is where the browser has stopped.
type Page struct {
	URL    *url.URL
	Status int // 0 if the browser was sent back to the client, at URL
	Header http.Header
	HTML   string

	root *html.Node
}

// Open goes to an address, and on until there is a page or it is sent back to the client.
func (b *Browser) Open(ctx context.Context, address string) (*Page, error) {
	return b.Send(ctx, http.MethodGet, address, nil)
}

// Send is Open for a form.
func (b *Browser) Send(ctx context.Context, method, address string, form url.Values) (*Page, error) {
	for range 20 {
		page, err := b.step(ctx, method, address, form)
		if err != nil {
			return nil, err
		}
		if button := "user-" + b.Person; page.Has(button) {
			return b.Press(ctx, page, button)
		}
		if page.Header.Get("Location") == "" {
			return page, nil
		}
		next, err := page.URL.Parse(page.Header.Get("Location"))
		if err != nil {
			return nil, err
		}
		if strings.HasPrefix(next.String(), LoopbackRedirect) || next.Query().Has("iss") && !strings.Contains(next.Path, "/idp/") {
			return &Page{URL: next}, nil
		}
		method, address, form = http.MethodGet, next.String(), nil
	}
	return nil, errors.New("too many redirects")
}

func (b *Browser) step(ctx context.Context, method, address string, form url.Values) (*Page, error) {
	if method == http.MethodGet && form != nil {
		address, form = address+"?"+form.Encode(), nil
	}
	request, err := http.NewRequestWithContext(ctx, method, address, strings.NewReader(form.Encode()))
	if err != nil {
		return nil, err
	}
	if !uri.IsLoopback(request.URL.Hostname()) {
		return nil, fmt.Errorf("the browser was sent off this machine, to %s", request.URL.Host)
	}
	request.Header.Set("Content-Type", "application/x-www-form-urlencoded")
	response, err := b.HTTP.Do(request)
	if err != nil {
		return nil, err
	}
	defer response.Body.Close()
	body, err := io.ReadAll(response.Body)
	if err != nil {
		return nil, err
	}
	page := &Page{URL: request.URL, Status: response.StatusCode, Header: response.Header, HTML: string(body)}
	page.root, err = html.Parse(strings.NewReader(page.HTML))
	return page, err
}

// Press presses the button with that id, or follows the link.
func (b *Browser) Press(ctx context.Context, page *Page, id string) (*Page, error) {
	button := page.element(id)
	if button == nil {
		return nil, fmt.Errorf("there is no %q to press: %w", id, page)
	}
	method, address, form := http.MethodGet, attribute(button, "href"), url.Values(nil)
	for parent := range button.Ancestors() {
		if parent.Data == "form" {
			method, address, form = strings.ToUpper(attribute(parent, "method")), attribute(parent, "action"), page.Fields(id)
		}
	}
	target, err := page.URL.Parse(address)
	if err != nil {
		return nil, err
	}
	if method != http.MethodPost {
		method = http.MethodGet
	}
	return b.Send(ctx, method, target.String(), form)
}

// Authorize opens an authorization URL, consents if it is asked, and returns
// the address at which it is sent back. Any other page is returned as the error.
func (b *Browser) Authorize(ctx context.Context, address string) (*url.URL, error) {
	page, err := b.Open(ctx, address)
	if err == nil && page.Has("allow") {
		page, err = b.Press(ctx, page, "allow")
	}
	if err != nil {
		return nil, err
	}
	if page.Status != 0 {
		return nil, page
	}
	return page.URL, nil
}

func attribute(n *html.Node, name string) string {
	if i := slices.IndexFunc(n.Attr, func(a html.Attribute) bool { return a.Key == name }); i >= 0 {
		return n.Attr[i].Val
	}
	return ""
}

func (p *Page) element(id string) *html.Node {
	if p.root == nil {
		return nil
	}
	for n := range p.root.Descendants() {
		if attribute(n, "id") == id {
			return n
		}
	}
	return nil
}

// Has reports whether the page has an element with that id.
func (p *Page) Has(id string) bool { return p.element(id) != nil }

// Text returns the text in the element with that id.
func (p *Page) Text(id string) string {
	var text strings.Builder
	if element := p.element(id); element != nil {
		for n := range element.Descendants() {
			if n.Type == html.TextNode {
				text.WriteString(n.Data)
			}
		}
	}
	return text.String()
}

// Fields returns what pressing the button with that id would send.
func (p *Page) Fields(id string) url.Values {
	fields, button := url.Values{}, p.element(id)
	for parent := range button.Ancestors() {
		if parent.Data != "form" {
			continue
		}
		for n := range parent.Descendants() {
			if name := attribute(n, "name"); name != "" && (n.Data == "input" || n == button) {
				fields.Add(name, attribute(n, "value"))
			}
		}
	}
	return fields
}

func (p *Page) Error() string {
	switch {
	case p.Status == 0:
		return "the browser was sent back with " + p.URL.RawQuery
	case p.Has("message"):
		return fmt.Sprintf("HTTP %d: %s", p.Status, p.Text("message"))
	}
	return fmt.Sprintf("HTTP %d from %s: %.300s", p.Status, p.URL.Path, p.HTML)
}
