package safehttp

import (
	"net/http"
	"strconv"
	"strings"
	"time"

	"github.com/pquerna/cachecontrol/cacheobject"
)

// freshness returns how much longer a private cache may use a response, and
// whether its headers say at all (RFC 9111, section 4.2).
func freshness(h http.Header, now time.Time) (time.Duration, bool) {
	lifetime, stated := statedLifetime(h, now)
	if lifetime <= 0 {
		return 0, stated
	}
	age, _ := strconv.ParseUint(h.Get("Age"), 10, 32) // 0 if malformed, the maximum if huge
	return max(lifetime-time.Duration(age)*time.Second, 0), true
}

// statedLifetime reads a malformed header as already stale.
func statedLifetime(h http.Header, now time.Time) (time.Duration, bool) {
	directives, err := cacheobject.ParseResponseCacheControl(strings.Join(h.Values("Cache-Control"), ","))
	switch {
	case err != nil, directives.NoStore, directives.NoCachePresent && len(directives.NoCache) == 0:
		return 0, true
	case directives.MaxAge >= 0:
		return time.Duration(directives.MaxAge) * time.Second, true
	case h.Get("Expires") == "":
		return 0, false
	}
	expires, err := http.ParseTime(h.Get("Expires"))
	if err != nil {
		return 0, true
	}
	// Measuring by the host's own clock makes skew harmless.
	if date, err := http.ParseTime(h.Get("Date")); err == nil {
		now = date
	}
	return expires.Sub(now), true
}
