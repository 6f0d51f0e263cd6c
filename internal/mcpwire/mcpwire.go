// Package mcpwire reads MCP's Streamable HTTP messages for a guard.
//
// A guard is only as good as its agreement with the parsers on either side of
// it. So a request that two parsers could read differently is refused, and a
// member of a reply is edited under every spelling that a client might accept.
package mcpwire

import (
	"fmt"
	"unicode"
	"unicode/utf8"
)

const (
	// MaxSize is the most bytes that a request, or one list in a reply, may take.
	MaxSize = 16 << 20
	// MaxDepth is how deeply a request may nest.
	MaxDepth = 128
	// Revision is the first revision of MCP that mirrors requests in headers
	// and has no sessions. Revisions are dates, so they compare as text.
	Revision = "2026-07-28"
)

// The JSON-RPC error codes that MCP defines.
const (
	CodeParse              = -32700
	CodeInvalidRequest     = -32600
	CodeMethodNotFound     = -32601
	CodeInvalidParams      = -32602
	CodeHeaderMismatch     = -32020
	CodeUnsupportedVersion = -32022
)

// An Error is a fault in a request. Its words are safe to show the sender and
// to log, since they quote no argument.
type Error struct {
	Code    int
	Message string
}

func (e *Error) Error() string { return e.Message }

func errorf(code int, message string, quoted string) *Error {
	return &Error{code, fmt.Sprintf(message, quoted)}
}

// appendFolded appends a key as the most forgiving parser sees it: with no
// letter case and no punctuation.
func appendFolded(dst []byte, key string) []byte {
	for _, r := range key {
		if unicode.IsLetter(r) || unicode.IsDigit(r) {
			dst = utf8.AppendRune(dst, unicode.ToLower(unicode.ToUpper(r)))
		}
	}
	return dst
}
