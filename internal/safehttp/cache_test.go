package safehttp

import (
	"context"
	"errors"
	"io"
	"net/http"
	"strconv"
	"sync"
	"sync/atomic"
	"testing"
	"time"
)

var errUnparsable = errors.New("unparsable")

// A cacheTest caches a site whose body is the number of the fetch.
type cacheTest struct {
	*testing.T
	cache   *Cache[int]
	now     time.Time
	fetches atomic.Int64
	// before runs ahead of the body, to set headers or to spoil the answer.
	before atomic.Pointer[func(http.ResponseWriter)]
}

func newCacheTest(t *testing.T, outageLifetime time.Duration) *cacheTest {
	c := &cacheTest{T: t, now: time.Now()}
	c.answer(http.StatusOK)
	n := newNetwork(t, func(w http.ResponseWriter, _ *http.Request) {
		fetch := c.fetches.Add(1)
		(*c.before.Load())(w)
		_, _ = io.WriteString(w, strconv.FormatInt(fetch, 10))
	})
	c.cache = NewCache(New(n.options()), CacheOptions[int]{
		Parse: func(_ string, body []byte) (int, error) {
			fetch, err := strconv.Atoi(string(body))
			if err != nil {
				return -1, errUnparsable
			}
			return fetch, nil
		},
		MaxBytes:       16,
		MaxLifetime:    time.Hour,
		OutageLifetime: outageLifetime,
		Now:            func() time.Time { return c.now },
	})
	return c
}

func (c *cacheTest) serve(before func(http.ResponseWriter)) { c.before.Store(&before) }
func (c *cacheTest) answer(status int) {
	c.serve(func(w http.ResponseWriter) { w.WriteHeader(status) })
}
func (c *cacheTest) advance(d time.Duration) { c.now = c.now.Add(d) }

func (c *cacheTest) want(get func(context.Context, string) (int, error), value int, err error, fetches int64) {
	c.Helper()
	got, gotErr := get(c.Context(), siteURL)
	if got != value || !errors.Is(gotErr, err) || c.fetches.Load() != fetches {
		c.Errorf("got %d, %v after %d fetches; want %d, %v after %d", got, gotErr, c.fetches.Load(), value, err, fetches)
	}
}

func TestCacheLifetime(t *testing.T) {
	for control, lifetime := range map[string]time.Duration{
		"":                     15 * time.Minute,
		"max-age=300":          5 * time.Minute,
		"max-age=1":            time.Minute,
		"no-store":             time.Minute,
		"max-age=999999999999": time.Hour,
	} {
		t.Run(control, func(t *testing.T) {
			c := newCacheTest(t, 0)
			c.serve(func(w http.ResponseWriter) { w.Header().Set("Cache-Control", control) })
			c.want(c.cache.Get, 1, nil, 1)
			c.advance(lifetime - time.Second)
			c.want(c.cache.Get, 1, nil, 1)
			c.advance(time.Second)
			c.want(c.cache.Get, 2, nil, 2)
		})
	}
}

func TestCacheBacksOff(t *testing.T) {
	c := newCacheTest(t, 0)
	c.answer(http.StatusServiceUnavailable)
	for i, seconds := range []time.Duration{5, 10, 20, 40, 60, 60} {
		c.want(c.cache.Get, 0, ErrUnavailable, int64(i+1))
		c.advance((seconds - 1) * time.Second)
		c.want(c.cache.Get, 0, ErrUnavailable, int64(i+1))
		c.want(c.cache.Refresh, 0, ErrUnavailable, int64(i+1))
		c.advance(time.Second)
	}
	c.answer(http.StatusOK)
	c.want(c.cache.Get, 7, nil, 7)

	// A success starts the back-off afresh, and nothing stale is served.
	c.advance(defaultLifetime)
	c.serve(func(w http.ResponseWriter) { _, _ = io.WriteString(w, "junk") })
	c.want(c.cache.Get, 0, errUnparsable, 8)
	c.want(c.cache.Get, 0, errUnparsable, 8)
	c.advance(firstBackoff)
	c.want(c.cache.Get, 0, errUnparsable, 9)
}

func TestCacheDoesNotReviveWhatWasWithdrawn(t *testing.T) {
	c := newCacheTest(t, 24*time.Hour)
	c.want(c.cache.Get, 1, nil, 1)
	c.advance(time.Hour)
	c.answer(http.StatusBadGateway)
	c.want(c.cache.Get, 1, nil, 2)
	c.advance(time.Hour)
	c.answer(http.StatusNotFound)
	c.want(c.cache.Get, 0, ErrRefused, 3)
	c.advance(time.Hour)
	c.answer(http.StatusBadGateway)
	c.want(c.cache.Get, 0, ErrUnavailable, 4)
}

func TestCacheRefresh(t *testing.T) {
	c := newCacheTest(t, 0)
	c.want(c.cache.Get, 1, nil, 1)
	c.want(c.cache.Refresh, 2, nil, 2)
	c.advance(59 * time.Second)
	c.want(c.cache.Refresh, 2, nil, 2)
	c.advance(time.Second)
	c.answer(http.StatusNotFound)
	c.want(c.cache.Refresh, 0, ErrRefused, 3)
	c.want(c.cache.Get, 2, nil, 3)
	c.advance(59 * time.Second)
	c.want(c.cache.Refresh, 0, ErrRefused, 3)
}

func TestCacheMergesFetchesAndOutlivesTheFirstCaller(t *testing.T) {
	c := newCacheTest(t, 0)
	ctx, leave := context.WithCancel(t.Context())
	finish := make(chan struct{})
	c.serve(func(http.ResponseWriter) {
		leave()
		<-finish
	})
	if _, err := c.cache.Get(ctx, siteURL); !errors.Is(err, context.Canceled) || !errors.Is(err, ErrUnavailable) {
		t.Errorf("the caller that left got %v", err)
	}
	var started, done sync.WaitGroup
	for range 20 {
		started.Add(1)
		done.Go(func() {
			started.Done()
			c.want(c.cache.Get, 1, nil, 1)
		})
	}
	started.Wait()
	close(finish)
	done.Wait()
}

func TestCacheIsBounded(t *testing.T) {
	c := newCacheTest(t, 0)
	for i := range maxEntries + 100 {
		if _, err := c.cache.Get(t.Context(), "not-a-url-"+strconv.Itoa(i)); !errors.Is(err, ErrRefused) {
			t.Fatal(err)
		}
	}
	c.cache.entries.CleanUp()
	if size := c.cache.entries.EstimatedSize(); size > maxEntries {
		t.Errorf("the cache holds %d entries", size)
	}
}
