package contract_test

import (
	"crypto/sha256"
	"fmt"
	"testing"

	"github.com/emas/emas/internal/contract"
)

func TestDigestIgnoresOnlyLayout(t *testing.T) {
	const canonical = `{"description":"é","inputSchema":{"maximum":10},"name":"a"}`
	want := fmt.Sprintf("sha256:%x", sha256.Sum256([]byte(canonical)))
	for tool, same := range map[string]bool{
		`{ "name": "a", "inputSchema": {"maximum": 1.0e1}, "description": "\u00e9" }`: true,
		`{"description":"é\u200b","inputSchema":{"maximum":10},"name":"a"}`:           false,
		`{"description":"é","inputSchema":{"maximum":10},"name":"a","x":1}`:           false,
	} {
		if got, err := contract.Digest([]byte(tool)); err != nil || (got == want) != same {
			t.Errorf("%s: got %s, %v", tool, got, err)
		}
	}
	if got, err := contract.Digest([]byte(`{"name":"a","name":"b"}`)); err == nil {
		t.Errorf("a repeated key has the digest %s", got)
	}
}
