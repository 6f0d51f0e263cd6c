package yamlfile

import (
	"testing"

	"google.golang.org/protobuf/types/known/durationpb"
)

func FuzzDuration(f *testing.F) {
	f.Add("1d1h30m0.5s")
	f.Add("106752d")
	f.Fuzz(func(t *testing.T, text string) {
		d, err := ParseDuration(text)
		if err != nil {
			return
		}
		written, err := formatDuration(durationpb.New(d).ProtoReflect())
		if again, _ := ParseDuration(written); err != nil || again != d {
			t.Errorf("%q is %v, which is written %q: %v", text, d, written, err)
		}
	})
}
