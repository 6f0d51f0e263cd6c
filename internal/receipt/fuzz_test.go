package receipt_test

import (
	"testing"

	"google.golang.org/protobuf/proto"

	"github.com/emas/emas/internal/receipt"
)

// No edit of a signed receipt, or of the keys, verifies as another receipt.
func FuzzVerify(f *testing.F) {
	b := open(f)
	_, signed := b.get(b.issue().Id)
	keys, err := b.Keys(f.Context())
	must(f, err)
	genuine, err := receipt.Verify(signed, keys)
	must(f, err)
	f.Add(false, uint16(0), uint8(0), " \n")
	f.Add(false, uint16(150), uint8(1), "A")
	f.Add(true, uint16(9), uint8(0), `{"kty":"oct","k":"AAAA"},`)
	f.Fuzz(func(t *testing.T, inKeys bool, at uint16, drop uint8, insert string) {
		signed, keys := signed, keys
		text := &signed
		if inKeys {
			text = &keys
		}
		i := int(at) % len(*text)
		*text = (*text)[:i] + insert + (*text)[min(i+int(drop), len(*text)):]
		if got, err := receipt.Verify(signed, keys); err == nil && !proto.Equal(got, genuine) {
			t.Errorf("%q verifies as %v", signed, got)
		}
	})
}
