package enforce

import (
	"net/http"
	"strings"

	"github.com/emas/emas/internal/mcpwire"
)

// The headers that tell the server who is calling. Each value is in the form of
// [mcpwire.EncodeValue], and lists are separated by spaces.
const (
	SubjectHeader  = "Emas-Subject"
	EmailHeader    = "Emas-Email"
	NameHeader     = "Emas-Name"
	ClientIDHeader = "Emas-Client-Id"
	ScopesHeader   = "Emas-Scopes"
	RolesHeader    = "Emas-Roles"
)

var identityHeaders = [...]string{SubjectHeader, EmailHeader, NameHeader, ClientIDHeader, ScopesHeader, RolesHeader}

func (c *call) setIdentity(h http.Header) {
	values := [len(identityHeaders)]string{
		c.claims.Subject, c.claims.Email, c.claims.Name, c.claims.ClientID,
		strings.Join(c.access.held, " "), strings.Join(c.access.permitted.Roles, " "),
	}
	for i, name := range identityHeaders {
		h[name] = []string{mcpwire.EncodeValue(values[i])}
	}
}

// isForged reports whether a server could take a caller's header for one of
// ours, or for an MCP header that the guard has checked. CGI and its heirs read
// any punctuation as a dash.
func isForged(header string) bool {
	isPunctuation := func(r rune) bool { return (r < '0' || r > '9') && (r|0x20 < 'a' || r|0x20 > 'z') }
	end := strings.IndexFunc(header, isPunctuation)
	if end < 0 {
		return false
	}
	if family := header[:end]; !strings.EqualFold(family, "mcp") {
		return strings.EqualFold(family, "emas")
	}
	disguised := strings.ContainsFunc(header, func(r rune) bool { return r != '-' && isPunctuation(r) })
	return disguised && !strings.HasPrefix(header, "Mcp-Param-")
}
