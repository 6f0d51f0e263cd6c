// Package limit caps how fast each of many callers may do something.
package limit

import (
	"time"

	"github.com/maypok86/otter/v2"
	"golang.org/x/time/rate"
)

const rememberedCallers = 20_000

// A Keyed is a token bucket for each key, in bounded memory.
type Keyed struct {
	rate    rate.Limit
	burst   int
	buckets *otter.Cache[string, *rate.Limiter]
}

// New lets each key spend burst at once, and perSecond after that.
func New(perSecond float64, burst int) *Keyed {
	return &Keyed{rate.Limit(perSecond), burst, otter.Must(&otter.Options[string, *rate.Limiter]{MaximumSize: rememberedCallers})}
}

// Allow spends cost from the key's bucket, if it holds that much.
func (k *Keyed) Allow(key string, cost int) bool {
	bucket, _ := k.buckets.ComputeIfAbsent(key, func() (*rate.Limiter, bool) {
		return rate.NewLimiter(k.rate, k.burst), false
	})
	return bucket.AllowN(time.Now(), cost)
}

// Refund returns what was spent on something that turned out to be wanted.
func (k *Keyed) Refund(key string, cost int) { k.Allow(key, -cost) }
