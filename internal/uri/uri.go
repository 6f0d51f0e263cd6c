// Package uri holds the rules for the URIs that OAuth trusts: issuers,
// resources, client ids and redirects.
package uri

import (
	"errors"
	"net/netip"
	"net/url"
	"regexp"
	"strings"
)

const maxLength = 2048

var hostPattern = regexp.MustCompile(`^([A-Za-z0-9._-]*|\[[0-9A-Fa-f:.]+\])(:[0-9]{1,5})?$`)

// IsLoopback reports whether host, with no port or brackets, is this machine.
func IsLoopback(host string) bool {
	addr, err := netip.ParseAddr(host)
	return strings.EqualFold(host, "localhost") || err == nil && addr.IsLoopback()
}

// Host returns the host and port of a URI for showing to people, or its scheme
// if it belongs to an app.
func Host(raw string) string {
	u, err := url.Parse(raw)
	switch {
	case err != nil:
		return ""
	case u.Scheme == "http" || u.Scheme == "https":
		return u.Host
	}
	return u.Scheme
}

// parse refuses what no URI here may have. Limiting URIs to printable ASCII
// without quotes keeps them safe in headers and rules out lookalike hosts.
func parse(raw string) (*url.URL, error) {
	if len(raw) > maxLength {
		return nil, errors.New("is longer than 2048 characters")
	}
	if strings.ContainsFunc(raw, func(r rune) bool { return r <= ' ' || r > '~' || r == '"' || r == '\\' }) {
		return nil, errors.New("has a space, a quote or a character outside ASCII; percent-encode it")
	}
	u, err := url.Parse(raw)
	switch {
	case err != nil || u.Scheme == "":
		return nil, errors.New("is not an absolute URL; start it with https://")
	case strings.Contains(raw, "#"):
		return nil, errors.New("has a fragment; remove # and what follows")
	case u.User != nil:
		return nil, errors.New("has a user name or password; remove it")
	case !hostPattern.MatchString(u.Host): // which Parse has percent-decoded
		return nil, errors.New("has a host that is not a plain name or address; write a name outside ASCII in its xn-- form")
	}
	return u, nil
}

// ParseSecure parses a URL that uses https, or http on a loopback host. Its
// errors, like all in this package, read on from the URL: "%q %v".
func ParseSecure(raw string) (*url.URL, error) {
	u, err := parse(raw)
	switch {
	case err != nil:
		return nil, err
	case u.Hostname() == "":
		return nil, errors.New("has no host; start it with https://")
	case u.Scheme == "https", u.Scheme == "http" && IsLoopback(u.Hostname()):
		return u, nil
	}
	return nil, errors.New("must use https; http is only for localhost, 127.0.0.1 and [::1]")
}

// ResourceKey returns the form in which two spellings of one resource are
// equal. Clients vary the case of the host, the default port and one trailing
// slash.
func ResourceKey(raw string) (string, error) {
	u, err := ParseSecure(raw)
	if err != nil {
		return "", err
	}
	host := strings.ToLower(u.Host)
	if u.Scheme == "https" {
		host = strings.TrimSuffix(host, ":443")
	} else {
		host = strings.TrimSuffix(host, ":80")
	}
	key := u.Scheme + "://" + host + strings.TrimSuffix(u.EscapedPath(), "/")
	if u.RawQuery != "" {
		key += "?" + u.RawQuery
	}
	return key, nil
}

// IsDocumentID reports whether a client id names a Client ID Metadata Document.
func IsDocumentID(clientID string) bool {
	return strings.Contains(clientID, "://")
}

// CheckDocumentID applies the draft's rules for a client id that is a URL.
func CheckDocumentID(clientID string) error {
	u, err := parse(clientID)
	switch {
	case err != nil:
		return err
	case !strings.HasPrefix(clientID, "https://") || u.Hostname() == "":
		return errors.New("must start with https:// and a host")
	case u.Path == "" || u.Path == "/":
		return errors.New("needs a path, such as /client.json")
	}
	for segment := range strings.SplitSeq(u.Path, "/") {
		if segment == "." || segment == ".." {
			return errors.New("has a . or .. in its path")
		}
	}
	return nil
}

// SameIssuer reports whether two issuer URLs differ by no more than a trailing
// slash. It is for finding an entry, never for checking a claim.
func SameIssuer(a, b string) bool { return strings.TrimSuffix(a, "/") == strings.TrimSuffix(b, "/") }
