package yamlfile

import (
	"strings"
	"testing"
)

// Any text can be escaped, and a variable's value is never looked into.
func FuzzExpandEnv(f *testing.F) {
	f.Add("a${B}$${", "${A}")
	f.Add("$$${", "$")
	f.Fuzz(func(t *testing.T, text, value string) {
		lookup := func(name string) (string, bool) { return value, name == "A" }
		got, err := expandEnv("${A}"+strings.ReplaceAll(text, "${", "$${"), lookup)
		if (err != nil) != (value == "") || err == nil && got != value+text {
			t.Errorf("%q after %q gives %q, %v", text, value, got, err)
		}
		if got, err := expandEnv(text, lookup); !strings.Contains(text, "${") && (got != text || err != nil) {
			t.Errorf("%q gives %q, %v", text, got, err)
		}
	})
}
