// Package contract identifies the reviewed definitions of a server's tools.
package contract

import (
	"crypto/sha256"
	"encoding/hex"
	"fmt"

	"github.com/go-json-experiment/json/jsontext"
)

// Digest returns "sha256:" and the hash of one entry of a tools/list result, in
// the canonical form of RFC 8785. Every member counts, known to MCP or not,
// because a client may show any of them to a model. So pass the entry as the
// server sent it, not as an SDK's type writes it back.
func Digest(toolJSON []byte) (string, error) {
	canonical := jsontext.Value(toolJSON).Clone()
	if err := canonical.Canonicalize(); err != nil {
		return "", fmt.Errorf("read a tool's definition: %w", err)
	}
	sum := sha256.Sum256(canonical)
	return "sha256:" + hex.EncodeToString(sum[:]), nil
}
