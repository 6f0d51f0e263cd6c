package mcpwire

import (
	"encoding/base64"
	"net/http"
	"strings"
)

// MCP's headers, in net/http's spelling.
const (
	VersionHeader = "Mcp-Protocol-Version"
	MethodHeader  = "Mcp-Method"
	NameHeader    = "Mcp-Name"
	SessionHeader = "Mcp-Session-Id"
)

const encodedPrefix, encodedSuffix = "=?base64?", "?="

// EncodeValue returns text as a header's value: unchanged if that is safe, and
// otherwise in MCP's base64 form.
func EncodeValue(text string) string {
	if isPrintable(text) && strings.TrimSpace(text) == text && !strings.HasPrefix(text, encodedPrefix) {
		return text
	}
	return encodedPrefix + base64.StdEncoding.EncodeToString([]byte(text)) + encodedSuffix
}

// DecodeValue is the inverse of [EncodeValue].
func DecodeValue(value string) (text string, ok bool) {
	encoded, hasPrefix := strings.CutPrefix(value, encodedPrefix)
	encoded, hasSuffix := strings.CutSuffix(encoded, encodedSuffix)
	if !hasPrefix || !hasSuffix {
		return value, isPrintable(value)
	}
	decoded, err := base64.StdEncoding.Strict().DecodeString(encoded)
	return string(decoded), err == nil
}

func isPrintable(text string) bool {
	return !strings.ContainsFunc(text, func(r rune) bool { return r < ' ' || r > '~' })
}

// FromHeaders returns the request that the headers claim the body to be.
func FromHeaders(h http.Header) (Request, *Error) {
	for _, header := range []string{VersionHeader, MethodHeader, NameHeader} {
		if len(h[header]) > 1 {
			return Request{}, errorf(CodeHeaderMismatch, "the %s header is repeated", header)
		}
	}
	name, ok := DecodeValue(h.Get(NameHeader))
	if !ok {
		return Request{}, errorf(CodeHeaderMismatch, "the %s header is neither plain ASCII nor valid base64", NameHeader)
	}
	return Request{Version: h.Get(VersionHeader), Method: h.Get(MethodHeader), Name: name}, nil
}

// CheckHeaders refuses headers that disagree with the body, in any revision,
// and the lack of those that the request's revision requires.
func (r *Request) CheckHeaders(h http.Header) *Error {
	claimed, fault := FromHeaders(h)
	if fault != nil {
		return fault
	}
	required := claimed.Version >= Revision && r.ID != nil && r.Method != ""
	nameRequired := required && (r.Method == "tools/call" || r.Method == "prompts/get" || r.Method == "resources/read")
	const mismatch = "the %s header is missing or does not match the body"
	switch {
	case r.Version != "" && r.Version != claimed.Version:
		return errorf(CodeHeaderMismatch, mismatch, VersionHeader)
	case (required || claimed.Method != "") && claimed.Method != r.Method:
		return errorf(CodeHeaderMismatch, mismatch, MethodHeader)
	case (nameRequired || claimed.Name != "" && r.Name != "") && claimed.Name != r.Name:
		return errorf(CodeHeaderMismatch, mismatch, NameHeader)
	}
	return nil
}
