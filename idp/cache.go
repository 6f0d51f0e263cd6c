package idp

import (
	"context"
	"fmt"
	"sync"
	"time"

	"golang.org/x/sync/singleflight"
)

// A cache holds one value from the provider. It fetches on first use, merges
// concurrent fetches and never remembers a failure.
type cache[T any] struct {
	// fetch returns the value and how long it is good for.
	fetch func(context.Context) (T, time.Duration, error)
	// grace is how long an expired value stands in while fetches fail.
	grace time.Duration
	now   func() time.Time

	flight  singleflight.Group
	mu      sync.Mutex
	value   T
	expires time.Time
}

func (c *cache[T]) get(ctx context.Context) (T, error) {
	old, expires := c.peek()
	if c.now().Before(expires) {
		return old, nil
	}
	value, err := c.reload(ctx)
	if err != nil && c.now().Before(expires.Add(c.grace)) {
		return old, nil
	}
	return value, err
}

// reload fetches the value whatever its age.
func (c *cache[T]) reload(ctx context.Context) (T, error) {
	done := c.flight.DoChan("", func() (any, error) {
		// Others may be waiting too, so the first caller's leaving must not end it.
		value, lifetime, err := c.fetch(context.WithoutCancel(ctx))
		if err == nil {
			c.mu.Lock()
			defer c.mu.Unlock()
			c.value, c.expires = value, c.now().Add(lifetime)
		}
		return nil, err
	})
	var none T
	select {
	case <-ctx.Done():
		return none, fmt.Errorf("%w: %w", ErrUnavailable, ctx.Err())
	case result := <-done:
		if result.Err != nil {
			return none, result.Err
		}
		value, _ := c.peek()
		return value, nil
	}
}

func (c *cache[T]) peek() (T, time.Time) {
	c.mu.Lock()
	defer c.mu.Unlock()
	return c.value, c.expires
}

// forget makes the next get fetch.
func (c *cache[T]) forget() {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.expires = time.Time{}
}
