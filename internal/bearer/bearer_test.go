package bearer_test

import (
	"net/http"
	"regexp"
	"testing"

	"github.com/emas/emas/internal/bearer"
)

func FuzzMatches(f *testing.F) {
	for _, header := range []string{"", "Bearer ", "s3cret", "bEARER s3cret", "Bearer  s3cret", "Basic s3cret", "Bearer Bearer s3cret"} {
		f.Add(header)
	}
	right := regexp.MustCompile(`^((?i)Bearer )?s3cret$`)
	f.Fuzz(func(t *testing.T, header string) {
		if got := bearer.Matches(http.Header{"Authorization": {header}}, "", "s3cret"); got != right.MatchString(header) {
			t.Errorf("%q gives %v", header, got)
		}
	})
}
