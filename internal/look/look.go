// Package look is the colours and controls that all of emas's pages share.
package look

import (
	"crypto/sha256"
	_ "embed"
	"fmt"
	"html/template"
	"net/http"
	"strings"
	"time"
)

//go:embed look.css
var shared string

// Inline returns the shared rules, for a page that must stand alone.
func Inline() template.CSS { return template.CSS(shared) }

// Stylesheet serves the shared rules, followed by some pages' own.
func Stylesheet(own string) http.Handler { return Asset("text/css", shared+own) }

// Asset serves fixed text. A browser asks each time whether it has changed, so
// an upgrade never shows new pages in an old style.
func Asset(mediaType, text string) http.Handler {
	tag := fmt.Sprintf(`"%x"`, sha256.Sum256([]byte(text)))
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		h := w.Header()
		h.Set("Content-Type", mediaType+"; charset=utf-8")
		h.Set("X-Content-Type-Options", "nosniff")
		h.Set("Cache-Control", "no-cache")
		h.Set("ETag", tag)
		http.ServeContent(w, r, "", time.Time{}, strings.NewReader(text))
	})
}
