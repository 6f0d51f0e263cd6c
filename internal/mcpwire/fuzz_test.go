package mcpwire_test

import (
	"slices"
	"strings"
	"testing"

	"github.com/emas/emas/internal/mcpwire"
)

// What a client is sent must not depend on how the server's reply was cut up.
func FuzzEditor(f *testing.F) {
	f.Add(false, `{"result":{"tools":[{"name":"a\""}]},"method":1}`)
	f.Add(true, "id: 1\r\ndata:{\"method\":[\r\ndata:2]}\r\n\r\n")
	f.Fuzz(func(t *testing.T, events bool, reply string) {
		whole, wholeErr := edit(events, reply, len(reply)+1)
		if pieces, err := edit(events, reply, 1); pieces != whole || (err == nil) != (wholeErr == nil) {
			t.Errorf("whole: %q, %v; a byte at a time: %q, %v", whole, wholeErr, pieces, err)
		}
	})
}

func FuzzHeaderValue(f *testing.F) {
	f.Add("=?base64?QQ==?=")
	f.Add(" naïve\r\n")
	f.Fuzz(func(t *testing.T, text string) {
		encoded := mcpwire.EncodeValue(text)
		if decoded, ok := mcpwire.DecodeValue(encoded); !ok || decoded != text || strings.ContainsAny(encoded, "\r\n\x00") {
			t.Errorf("%q became %q and then %q", text, encoded, decoded)
		}
	})
}

func FuzzParseURI(f *testing.F) {
	f.Add("file:///a/%2e%2E/b/./c?d")
	f.Add(`HTTP://u@Host:80/a\..\b`)
	f.Fuzz(func(t *testing.T, raw string) {
		u, fault := mcpwire.ParseURI(raw)
		if fault == nil && (slices.Contains(strings.Split(u.Loose, "/")[1:], "..") || strings.Contains(u.Loose, "\x00")) {
			t.Errorf("%q is read as %q", raw, u.Loose)
		}
	})
}
