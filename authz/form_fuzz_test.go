package authz

import (
	"slices"
	"testing"
)

func FuzzParseForm(f *testing.F) {
	f.Add("a=1&a=&resource=x&resource=y")
	f.Add("a=1&%61=2")
	f.Fuzz(func(t *testing.T, encoded string) {
		form, _ := parseForm(encoded)
		for name, values := range form {
			if len(values) == 0 || slices.Contains(values, "") || len(values) > 1 && name != "resource" {
				t.Errorf("%q gives %s the values %q", encoded, name, values)
			}
		}
	})
}
