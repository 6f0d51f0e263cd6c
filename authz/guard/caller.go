package guard

import (
	"net/http"
	"strings"

	"github.com/emas/emas/internal/enforce"
	"github.com/emas/emas/internal/mcpwire"
)

// A Caller is who made a request.
type Caller struct {
	// Subject is a person's permanent id, or the client's when it acts for itself.
	Subject string
	// Email and Name are for display. They may be empty, and may change.
	Email string
	Name  string
	// ClientID is the program that the call came through.
	ClientID string
	// Scopes are those of the token, with all that they imply.
	Scopes []string
	// Roles are those that give the caller access to this server.
	Roles []string
}

// CallerFrom reads the headers that a guard or the gateway put on a request.
// Anywhere else, a caller could have written them.
//
// It takes headers, not a context, because an MCP session's context comes from
// its first request and would go on showing that request's scopes.
func CallerFrom(h http.Header) Caller {
	get := func(name string) string {
		text, _ := mcpwire.DecodeValue(h.Get(name))
		return text
	}
	return Caller{
		Subject:  get(enforce.SubjectHeader),
		Email:    get(enforce.EmailHeader),
		Name:     get(enforce.NameHeader),
		ClientID: get(enforce.ClientIDHeader),
		Scopes:   strings.Fields(get(enforce.ScopesHeader)),
		Roles:    strings.Fields(get(enforce.RolesHeader)),
	}
}
