package enforce

import (
	"fmt"
	"net/http"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/maypok86/otter/v2"
	"golang.org/x/time/rate"

	"github.com/emas/emas/internal/policy"
	policyv1 "github.com/emas/emas/proto/emas/policy/v1"
)

const maxBuckets = 200_000

type rateLimits struct {
	mu      sync.Mutex // a call takes from all of its buckets or from none
	buckets *otter.Cache[bucketKey, *rate.Limiter]
}

// A bucketKey names a limit by its content, so other changes of policy refill nothing.
type bucketKey struct {
	subject, tools string
	calls          uint32
	per            time.Duration
}

func newBuckets() *otter.Cache[bucketKey, *rate.Limiter] {
	return otter.Must(&otter.Options[bucketKey, *rate.Limiter]{MaximumSize: maxBuckets})
}

// take counts a tool call against each limit that matches it.
func (l *rateLimits) take(c *call) *refusal {
	limits := c.access.server.Enforcement.GetRateLimits()
	if len(limits) == 0 || c.message.Method != "tools/call" {
		return nil
	}
	l.mu.Lock()
	defer l.mu.Unlock()
	now := time.Now()
	var buckets []*rate.Limiter
	for _, limit := range limits {
		if !applies(limit, c.claims.Roles, c.message.Name) {
			continue
		}
		key := bucketKey{c.claims.Subject, strings.Join(limit.Tools, "\x00"), limit.Calls, limit.Per.AsDuration()}
		bucket, _ := l.buckets.SetIfAbsent(key, rate.NewLimiter(rate.Limit(float64(key.calls)/key.per.Seconds()), int(key.calls)))
		if lack := 1 - bucket.TokensAt(now); lack > 0 {
			return &refusal{
				status:     http.StatusTooManyRequests,
				message:    fmt.Sprintf("you have reached the limit of %d calls in %v", key.calls, key.per),
				retryAfter: time.Duration(lack / float64(bucket.Limit()) * float64(time.Second)),
			}
		}
		if !slices.Contains(buckets, bucket) {
			buckets = append(buckets, bucket)
		}
	}
	for _, bucket := range buckets {
		bucket.AllowN(now, 1)
	}
	return nil
}

func applies(limit *policyv1.RateLimit, roles []string, tool string) bool {
	held := func(role string) bool { return slices.Contains(roles, role) }
	matches := func(pattern string) bool { return policy.Match(pattern, tool) }
	return (len(limit.Roles) == 0 || slices.ContainsFunc(limit.Roles, held)) &&
		(len(limit.Tools) == 0 || slices.ContainsFunc(limit.Tools, matches))
}
