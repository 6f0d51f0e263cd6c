package probe

import (
	"strings"
	"testing"
)

func FuzzEvents(f *testing.F) {
	f.Add("event: endpoint\r\ndata: a\r\ndata: b\r\n\r\n: ping\n\n")
	f.Fuzz(func(t *testing.T, stream string) {
		var last string
		err := events(strings.NewReader(stream+"\n\n\ndata:end\n\n"), func(name string, data []byte) bool {
			last = name + string(data)
			return true
		})
		if err != nil || last != "end\n" {
			t.Fatalf("what came before spoilt an event: %q, %v", last, err)
		}
	})
}
