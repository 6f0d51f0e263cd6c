package uri

import (
	"errors"
	"net/url"
	"slices"
)

// Schemes that a browser runs or reads itself, and so no app can own.
var browserSchemes = []string{"about", "blob", "data", "file", "filesystem", "ftp", "javascript", "vbscript", "view-source", "ws", "wss"}

// CheckRedirect vets a redirect that an admin registered. Unlike one in a
// client's own document, which must pass [ParseSecure], it may use an app's
// private scheme.
func CheckRedirect(raw string) error {
	u, err := parse(raw)
	switch {
	case err != nil:
		return err
	case slices.Contains(browserSchemes, u.Scheme):
		return errors.New("uses a scheme that cannot receive a code; use https, a loopback address or the app's own scheme")
	case u.Scheme == "http" || u.Scheme == "https":
		_, err = ParseSecure(raw)
	}
	return err
}

// MatchRedirect reports whether requested is one of the registered redirects.
// The match is exact, except that an http loopback redirect may use any port
// (RFC 8252, section 7.3).
func MatchRedirect(registered []string, requested string) bool {
	if slices.Contains(registered, requested) {
		return true
	}
	want, ok := withoutLoopbackPort(requested)
	return ok && slices.ContainsFunc(registered, func(r string) bool {
		have, ok := withoutLoopbackPort(r)
		return ok && have == want
	})
}

func withoutLoopbackPort(raw string) (url.URL, bool) {
	u, err := parse(raw)
	if err != nil || u.Scheme != "http" || !IsLoopback(u.Hostname()) {
		return url.URL{}, false
	}
	u.Host = u.Hostname()
	if u.Path == "" {
		u.Path = "/"
	}
	return *u, true
}

// IsLoopbackRedirect reports whether a redirect goes to a program on the
// person's own computer, by a loopback address or an app's scheme.
func IsLoopbackRedirect(raw string) bool {
	u, err := url.Parse(raw)
	return err == nil && (IsLoopback(u.Hostname()) || u.Scheme != "https")
}
