package idp

import (
	"context"
	"fmt"
	"strconv"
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

	flight singleflight.Group
	mu     sync.Mutex
	latest entry[T]
}

type entry[T any] struct {
	value   T
	expires time.Time
	version int
}

func (c *cache[T]) get(ctx context.Context) (T, error) {
	old := c.peek()
	if c.now().Before(old.expires) {
		return old.value, nil
	}
	value, err := c.replace(ctx, old.version)
	if err != nil && c.now().Before(old.expires.Add(c.grace)) {
		return old.value, nil
	}
	return value, err
}

// reload fetches the value whatever its age.
func (c *cache[T]) reload(ctx context.Context) (T, error) {
	return c.replace(ctx, c.peek().version)
}

// replace returns a value newer than version, with one fetch for all who ask.
func (c *cache[T]) replace(ctx context.Context, version int) (T, error) {
	done := c.flight.DoChan(strconv.Itoa(version), func() (any, error) {
		if c.peek().version > version {
			return nil, nil
		}
		// Others may be waiting too, so the first caller's leaving must not end it.
		value, lifetime, err := c.fetch(context.WithoutCancel(ctx))
		if err == nil {
			c.mu.Lock()
			defer c.mu.Unlock()
			c.latest = entry[T]{value, c.now().Add(lifetime), version + 1}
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
		return c.peek().value, nil
	}
}

func (c *cache[T]) peek() entry[T] {
	c.mu.Lock()
	defer c.mu.Unlock()
	return c.latest
}

// forget makes the next get fetch.
func (c *cache[T]) forget() {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.latest.expires = time.Time{}
}
