package jwks

import (
	"context"
	"errors"
	"time"

	"github.com/emas/emas/internal/safehttp"
)

// A Cache verifies tokens against key sets that it fetches. It keeps a set as its
// cache headers ask, for at most an hour, and through an outage of its host until
// it is 24 hours old.
type Cache struct {
	sets *safehttp.Cache[*Set]
}

// NewCache returns an empty cache that fetches through client.
func NewCache(client *safehttp.Client) *Cache {
	return newCache(client, time.Now)
}

func newCache(client *safehttp.Client, now func() time.Time) *Cache {
	return &Cache{sets: safehttp.NewCache(client, safehttp.CacheOptions[*Set]{
		Parse:          func(_ string, body []byte) (*Set, error) { return ParseSet(body) },
		MaxBytes:       maxSetBytes,
		MaxLifetime:    time.Hour,
		OutageLifetime: 24 * time.Hour,
		Now:            now,
	})}
}

// Verify returns the token's payload if a key at jwksURL signed it. An unknown
// key may be a new one, so it causes a fetch, at most once a minute for each URL.
//
// An error that wraps [safehttp.ErrUnavailable] says nothing about the token. Any
// other means that the signature is bad or that the URL holds no usable keys.
func (c *Cache) Verify(ctx context.Context, jwksURL string, t *Token) ([]byte, error) {
	set, err := c.sets.Get(ctx, jwksURL)
	if err != nil {
		return nil, err
	}
	payload, err := set.Verify(t)
	if !errors.Is(err, errUnknownKey) {
		return payload, err
	}
	newer, refreshErr := c.sets.Refresh(ctx, jwksURL)
	switch {
	case refreshErr != nil:
		return nil, refreshErr
	case newer == set:
		return nil, err
	}
	return newer.Verify(t)
}
