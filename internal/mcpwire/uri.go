package mcpwire

import (
	"encoding/hex"
	"fmt"
	"path"
	"regexp"
	"slices"
	"strings"
	"unicode"
)

const maxURILength = 8 << 10

// uriParts splits any text into scheme, authority, path, and query with
// fragment. net/url would refuse templates and many custom schemes' hosts.
var uriParts = regexp.MustCompile(`(?s)^([A-Za-z][A-Za-z0-9+.-]*:)?(//[^/?#]*)?([^?#]*)(.*)$`)

// A URI is a resource's URI or template, in each way that a server may read it.
type URI struct {
	// Normal is the normal form of RFC 3986, section 6.2.2.
	Normal string
	// Literal is Normal with its . and .. segments left in, as a server that
	// only matches text sees it.
	Literal string
	// Loose is what a file system would open: fully decoded, with single
	// forward slashes, and with no user, query or fragment.
	Loose string
}

// ParseURI refuses a URI whose meaning depends too much on who reads it.
func ParseURI(raw string) (URI, *Error) {
	if len(raw) > maxURILength {
		return URI{}, &Error{CodeInvalidParams, "the URI is longer than 8 KiB"}
	}
	parts := uriParts.FindStringSubmatch(raw)
	scheme, rest := strings.ToLower(parts[1]), recode(parts[4], isUnreserved)
	authority := normalAuthority(scheme, parts[2])
	literal := recode(parts[3], isUnreserved)
	normal := removeDots(literal)

	// Twice, for a server that decodes again what its framework has decoded.
	loosen := func(s string) string { return strings.ReplaceAll(recode(recode(s, isASCII), isASCII), `\`, "/") }
	loose := loosen(normal)
	// URL parsers drop tabs, line breaks and outer spaces, and C stops at a NUL.
	if strings.ContainsFunc(raw, unicode.IsControl) || strings.TrimSpace(raw) != raw || strings.Contains(loose, "\x00") {
		return URI{}, &Error{CodeInvalidParams, "the URI has a control character or an outer space"}
	}
	if slices.Contains(strings.Split(loosen(authority+normal+"/"+rest), "/"), "..") {
		return URI{}, &Error{CodeInvalidParams, "the URI has a .. segment that servers would read in different ways"}
	}
	if loose != "" {
		loose = path.Clean(loose)
	}
	return URI{
		Normal:  scheme + authority + normal + rest,
		Literal: scheme + authority + literal + rest,
		Loose:   scheme + looseAuthority(scheme, authority, loose) + loose,
	}, nil
}

func normalAuthority(scheme, authority string) string {
	authority = recode(authority, isUnreserved)
	host := strings.LastIndex(authority, "@") + 1
	authority = authority[:host] + recode(strings.ToLower(authority[host:]), isUnreserved)
	switch scheme {
	case "http:":
		return strings.TrimSuffix(authority, ":80")
	case "https:":
		return strings.TrimSuffix(authority, ":443")
	}
	return authority
}

func looseAuthority(scheme, authority, path string) string {
	if scheme == "file:" && strings.HasPrefix(path, "/") && (authority == "" || authority == "//localhost") {
		return "//"
	}
	if user := strings.LastIndex(authority, "@"); user >= 0 {
		return "//" + authority[user+1:]
	}
	return authority
}

func isUnreserved(b byte) bool {
	return 'a' <= b && b <= 'z' || 'A' <= b && b <= 'Z' || '0' <= b && b <= '9' || strings.IndexByte("-._~", b) >= 0
}

func isASCII(b byte) bool { return b < 0x80 && b != ' ' }

// recode decodes the escapes of the bytes that plain accepts. It writes other
// escapes, spaces and bytes beyond ASCII as escapes in upper case.
func recode(s string, plain func(byte) bool) string {
	var out []byte
	for i := 0; i < len(s); i++ {
		b, escape := s[i], !isASCII(s[i])
		if b == '%' && i+2 < len(s) {
			if decoded, err := hex.DecodeString(s[i+1 : i+3]); err == nil {
				b, escape, i = decoded[0], !plain(decoded[0]), i+2
			}
		}
		if escape {
			out = fmt.Appendf(out, "%%%02X", b)
		} else {
			out = append(out, b)
		}
	}
	return string(out)
}

// removeDots resolves . and .. in an absolute path. Unlike path.Clean, it keeps
// empty segments, which are significant in a URI.
func removeDots(p string) string {
	if !strings.HasPrefix(p, "/") {
		return p
	}
	var kept []string
	segments := strings.Split(p[1:], "/")
	for i, segment := range segments {
		if segment == ".." && len(kept) > 0 {
			kept = kept[:len(kept)-1]
		}
		if segment != "." && segment != ".." {
			kept = append(kept, segment)
		} else if i == len(segments)-1 {
			kept = append(kept, "")
		}
	}
	return "/" + strings.Join(kept, "/")
}
