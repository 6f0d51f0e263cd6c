package authz

import (
	"regexp"
	"strings"
	"testing"
)

func FuzzUserCode(f *testing.F) {
	f.Add(" bcdf ghjk\n")
	f.Add("BCDF-GHJ")
	shape := regexp.MustCompile(`^([` + userCodeLetters + `]{4}-[` + userCodeLetters + `]{4})?$`)
	f.Fuzz(func(t *testing.T, typed string) {
		if code := userCodeIn(typed); !shape.MatchString(code) || userCodeIn(strings.ToLower(code)) != code {
			t.Errorf("%q gives %q", typed, code)
		}
	})
}
