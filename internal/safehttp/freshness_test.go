package safehttp

import (
	"net/http"
	"testing"
	"time"
)

func TestFreshness(t *testing.T) {
	now := time.Date(2030, 1, 1, 12, 0, 0, 0, time.UTC)
	at := func(d time.Duration) []string { return []string{now.Add(d).Format(http.TimeFormat)} }
	for _, test := range []struct {
		header http.Header
		want   time.Duration
		stated bool
	}{
		{http.Header{}, 0, false},
		{http.Header{"Cache-Control": {"public, s-maxage=60"}}, 0, false},
		{http.Header{"Cache-Control": {"private", "Max-Age=60"}}, time.Minute, true},
		{http.Header{"Cache-Control": {"max-age=180"}, "Age": {"60"}}, 2 * time.Minute, true},
		{http.Header{"Cache-Control": {"max-age=60"}, "Age": {"99999999999999999999"}}, 0, true},
		{http.Header{"Cache-Control": {"max-age=60"}, "Age": {"-60"}}, time.Minute, true},
		{http.Header{"Cache-Control": {"max-age=60"}, "Expires": at(time.Hour)}, time.Minute, true},
		{http.Header{"Cache-Control": {"max-age=60, no-store"}}, 0, true},
		{http.Header{"Cache-Control": {"max-age=60, no-cache"}}, 0, true},
		{http.Header{"Cache-Control": {`max-age=60, no-cache="Set-Cookie"`}}, time.Minute, true},
		{http.Header{"Cache-Control": {"max-age=soon"}}, 0, true},
		{http.Header{"Expires": at(time.Hour)}, time.Hour, true},
		{http.Header{"Expires": at(time.Hour), "Date": at(-time.Hour)}, 2 * time.Hour, true},
		{http.Header{"Expires": at(-time.Hour)}, 0, true},
		{http.Header{"Expires": {"0"}}, 0, true},
	} {
		if got, stated := freshness(test.header, now); got != test.want || stated != test.stated {
			t.Errorf("%v: got %v, %t; want %v, %t", test.header, got, stated, test.want, test.stated)
		}
	}
}

func FuzzFreshness(f *testing.F) {
	f.Add(`max-age=60, no-cache="a,\"b"`, "5", "Tue, 01 Jan 2030 12:00:00 GMT")
	f.Fuzz(func(t *testing.T, control, age, expires string) {
		header := http.Header{"Cache-Control": {control}, "Age": {age}, "Expires": {expires}}
		if got, stated := freshness(header, time.Unix(0, 0)); got < 0 || got > 0 && !stated {
			t.Errorf("got %v, %t", got, stated)
		}
	})
}
