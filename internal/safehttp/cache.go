package safehttp

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/maypok86/otter/v2"
	"golang.org/x/sync/singleflight"
)

const (
	maxEntries      = 2048
	minLifetime     = time.Minute
	defaultLifetime = 15 * time.Minute
	firstBackoff    = 5 * time.Second
	maxBackoff      = time.Minute
	refreshInterval = time.Minute
)

// CacheOptions describe one kind of resource.
type CacheOptions[V any] struct {
	// Parse validates a body. What it refuses is never served.
	Parse func(url string, body []byte) (V, error)
	// MaxBytes limits a body.
	MaxBytes int64
	// MaxLifetime caps what the cache headers ask for.
	MaxLifetime time.Duration
	// OutageLifetime is how long after its fetch a value is served while its
	// host is unavailable. Zero serves nothing stale.
	OutageLifetime time.Duration
	// Now is the clock.
	Now func() time.Time
}

// A Cache holds parsed resources by URL, and bounds the fetches that callers can
// cause. A value lives as its cache headers ask, but at least a minute, and 15
// minutes if they are silent. Concurrent fetches of a URL are merged. After a
// failure the error is repeated, with no fetch, for up to a minute.
//
// Callers share values, and must not change them.
type Cache[V any] struct {
	client  *Client
	opts    CacheOptions[V]
	entries *otter.Cache[string, entry[V]]
	flights singleflight.Group
}

// An entry is the last good value of a URL and the outcome of its last fetch.
type entry[V any] struct {
	value       V
	freshUntil  time.Time
	usableUntil time.Time // later than freshUntil only by the outage allowance

	err     error
	backoff time.Duration
	retryAt time.Time

	refreshAt time.Time // when Refresh may next fetch
}

// NewCache returns an empty cache that fetches through client.
func NewCache[V any](client *Client, opts CacheOptions[V]) *Cache[V] {
	return &Cache[V]{
		client:  client,
		opts:    opts,
		entries: otter.Must(&otter.Options[string, entry[V]]{MaximumSize: maxEntries}),
	}
}

// Get returns the value at url. An error is from [Client.Get] or from Parse.
func (c *Cache[V]) Get(ctx context.Context, url string) (V, error) {
	e, err := c.load(ctx, url, false)
	if err == nil && c.opts.Now().Before(e.usableUntil) {
		return e.value, nil
	}
	return e.result(err)
}

// Refresh is for a caller that has reason to doubt a fresh value. It fetches
// again, at most once a minute for each URL, and reports the outcome of the
// latest fetch. If that failed, Get still serves the fresh value.
func (c *Cache[V]) Refresh(ctx context.Context, url string) (V, error) {
	e, err := c.load(ctx, url, true)
	return e.result(err)
}

// Forget makes the next call for url fetch it. It is for an admin, not for strangers.
func (c *Cache[V]) Forget(url string) { c.entries.Invalidate(url) }

// load returns the entry for url, after a fetch if one is due. It fails only if
// ctx ends first.
func (c *Cache[V]) load(ctx context.Context, url string, refresh bool) (entry[V], error) {
	if e, due := c.lookup(url, refresh); !due {
		return e, nil
	}
	flight := c.flights.DoChan(url, func() (any, error) {
		e, due := c.lookup(url, refresh) // another flight may just have landed
		if due {
			// Others may be waiting, so this caller's leaving must not end the fetch.
			e = c.fetch(context.WithoutCancel(ctx), url, e)
			if refresh {
				e.refreshAt = c.opts.Now().Add(refreshInterval)
			}
			c.entries.Set(url, e)
		}
		return e, nil
	})
	select {
	case landed := <-flight:
		return landed.Val.(entry[V]), nil
	case <-ctx.Done():
		return entry[V]{}, fmt.Errorf("get %q: %w: %w", url, ErrUnavailable, ctx.Err())
	}
}

func (c *Cache[V]) lookup(url string, refresh bool) (e entry[V], due bool) {
	e, _ = c.entries.GetIfPresent(url)
	now := c.opts.Now()
	wanted := !now.Before(e.freshUntil) || refresh && !now.Before(e.refreshAt)
	return e, wanted && !now.Before(e.retryAt)
}

// fetch returns the entry that succeeds old.
func (c *Cache[V]) fetch(ctx context.Context, url string, old entry[V]) entry[V] {
	resp, err := c.client.Get(ctx, url, c.opts.MaxBytes)
	if err != nil {
		return old.failed(err, c.opts.Now())
	}
	value, err := c.opts.Parse(url, resp.Body)
	if err != nil {
		return old.failed(err, c.opts.Now())
	}
	lifetime := defaultLifetime
	if resp.HasMaxAge {
		lifetime = resp.MaxAge
	}
	lifetime = min(max(lifetime, minLifetime), c.opts.MaxLifetime)
	now := c.opts.Now()
	return entry[V]{
		value:       value,
		freshUntil:  now.Add(lifetime),
		usableUntil: now.Add(max(lifetime, c.opts.OutageLifetime)),
		refreshAt:   old.refreshAt,
	}
}

func (e entry[V]) failed(err error, now time.Time) entry[V] {
	e.err = err
	e.backoff = min(max(2*e.backoff, firstBackoff), maxBackoff)
	e.retryAt = now.Add(e.backoff)
	if !errors.Is(err, ErrUnavailable) {
		// The host has withdrawn the value; a later outage must not revive it.
		e.usableUntil = e.freshUntil
	}
	return e
}

// result is the outcome of the last fetch, unless waiting for it failed.
func (e entry[V]) result(waitErr error) (V, error) {
	if err := cmp.Or(waitErr, e.err); err != nil {
		var none V
		return none, err
	}
	return e.value, nil
}
