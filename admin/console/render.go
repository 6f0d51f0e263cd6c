package console

import (
	"bytes"
	"embed"
	"fmt"
	"html/template"
	"net/http"
	"net/url"
	"strings"
	"sync"
	"time"

	"golang.org/x/text/language"
	"golang.org/x/text/message"
	"google.golang.org/protobuf/types/known/timestamppb"

	"github.com/emas/emas/internal/token"
)

var (
	//go:embed pages/*.html
	pageFiles embed.FS
	//go:embed pages/console.css
	style string
	//go:embed pages/live.js
	script string
)

// Most replicas never show a page, so the templates are parsed on first use.
var pages = sync.OnceValue(func() *template.Template {
	return template.Must(template.New("").Funcs(template.FuncMap{
		"ago": ago, "utc": utc, "between": between, "span": span, "count": count, "join": strings.Join, "segment": url.PathEscape,
		"isPerson": func(actor string) bool { return strings.HasPrefix(actor, token.PersonPrefix) },
	}).ParseFS(pageFiles, "pages/*.html"))
})

// pageSize is how many rows a list shows at once.
const pageSize = 50

type view[Data any] struct {
	*visit
	Title string
	Data  Data
}

func show[Data any](v *visit, file, title string, data Data) error {
	return render(v, http.StatusOK, file, title, data)
}

func render[Data any](v *visit, status int, file, title string, data Data) error {
	var html bytes.Buffer
	if err := pages().ExecuteTemplate(&html, file, view[Data]{v, title, data}); err != nil {
		return err
	}
	v.w.Header().Set("Content-Type", "text/html; charset=utf-8")
	v.w.WriteHeader(status)
	_, _ = html.WriteTo(v.w) // it can only be the browser that has gone
	return nil
}

// Param returns a field of the query or the form.
func (v *visit) Param(name string) string { return strings.TrimSpace(v.r.Form.Get(name)) }

// With returns this page's address with some names set to values, or removed if those are empty.
func (v *visit) With(pairs ...string) string {
	query := v.r.URL.Query()
	for ; len(pairs) > 1; pairs = pairs[2:] {
		if query.Del(pairs[0]); pairs[1] != "" {
			query.Set(pairs[0], pairs[1])
		}
	}
	return (&url.URL{Path: v.r.URL.Path, RawQuery: query.Encode()}).String()
}

// A link is an entry of the menu.
type link struct {
	Name, Title string
	Current     bool
}

// Menu returns the console's sections.
func (v *visit) Menu() []link {
	menu := []link{
		{Title: "Overview"}, {Name: "access", Title: "Access"}, {Name: "people", Title: "People"},
		{Name: "leavers", Title: "Leavers"}, {Name: "receipts", Title: "Receipts"},
		{Name: "servers", Title: "Servers"}, {Name: "clients", Title: "Client requests"},
		{Name: "policy", Title: "Policy history"}, {Name: "explain", Title: "Explain"}, {Name: "audit", Title: "Audit log"},
	}
	section, _, _ := strings.Cut(strings.TrimPrefix(v.r.URL.Path, Path), "/")
	for i := range menu {
		menu[i].Current = menu[i].Name == section
	}
	return menu
}

// A pager is the links under a list. One that is empty is left out.
type pager struct{ First, Next string }

// Pager returns the links for a list that the API pages.
func (v *visit) Pager(nextToken string) (p pager) {
	if v.Param("page") != "" {
		p.First = v.With("page", "")
	}
	if nextToken != "" {
		p.Next = v.With("page", nextToken)
	}
	return p
}

func utc(t *timestamppb.Timestamp) string { return t.AsTime().Format("2006-01-02 15:04:05") }

func ago(t *timestamppb.Timestamp) string {
	switch d := time.Since(t.AsTime()); {
	case d.Abs() < time.Minute:
		return "just now"
	case d < 0:
		return "in " + span(-d)
	default:
		return span(d) + " ago"
	}
}

func between(from, to *timestamppb.Timestamp) string { return span(to.AsTime().Sub(from.AsTime())) }

// span rounds a duration to its largest unit. Replicas' clocks differ, so it may be below zero.
func span(d time.Duration) string {
	switch {
	case d < time.Second:
		return fmt.Sprintf("%.3g ms", max(d, 0).Round(100*time.Microsecond).Seconds()*1000)
	case d < time.Minute:
		return fmt.Sprintf("%.3g s", d.Round(100*time.Millisecond).Seconds())
	case d < time.Hour:
		return fmt.Sprintf("%.0f min", d.Minutes())
	case d < 48*time.Hour:
		return fmt.Sprintf("%.0f h", d.Hours())
	}
	return fmt.Sprintf("%.0f days", d.Hours()/24)
}

func count(n uint64) string { return message.NewPrinter(language.English).Sprint(n) }
