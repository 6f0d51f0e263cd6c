package policy_test

import (
	"regexp"
	"strings"
	"testing"
	"unicode/utf8"

	"github.com/emas/emas/internal/policy"
)

func FuzzMatch(f *testing.F) {
	f.Add("a*b*b", "abb")
	f.Add("ab*ba", "aba")
	f.Fuzz(func(t *testing.T, pattern, name string) {
		reference, err := regexp.Compile(`(?s)^` + strings.ReplaceAll(regexp.QuoteMeta(pattern), `\*`, ".*") + `$`)
		if err == nil && utf8.ValidString(name) && policy.Match(pattern, name) != reference.MatchString(name) {
			t.Errorf("%q and a regular expression disagree about %q", pattern, name)
		}
	})
}
