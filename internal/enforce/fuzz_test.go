package enforce

import (
	"net/http"
	"net/url"
	"regexp"
	"strings"
	"testing"
)

func FuzzPresentedToken(f *testing.F) {
	f.Add("bearer  a b", "")
	f.Add("DPoP a", "x=1&access%5Ftoken")
	f.Add("Basic a", ";")
	grammar := regexp.MustCompile(`(?is)^(?:Bearer|DPoP) +`)
	f.Fuzz(func(t *testing.T, header, query string) {
		var want string
		if values, _ := url.ParseQuery(query); grammar.MatchString(header) && !values.Has("access_token") {
			want = header[len(grammar.FindString(header)):]
		}
		if _, got := presentedToken(&http.Request{URL: &url.URL{RawQuery: query}, Header: http.Header{"Authorization": {header}}}); got != want {
			t.Errorf("%q with ?%s gives %q, want %q", header, query, got, want)
		}
	})
}

func FuzzTraceID(f *testing.F) {
	f.Add("00-0123456789abcdef0123456789abcdef-0123456789abcdef-01")
	f.Add("--")
	f.Fuzz(func(t *testing.T, traceparent string) {
		var want string
		if fields := strings.Split(traceparent, "-"); len(fields) > 1 && len(fields[1]) == 32 {
			want = fields[1]
		}
		if got := traceID(traceparent); got != want {
			t.Errorf("%q gives %q, want %q", traceparent, got, want)
		}
	})
}
