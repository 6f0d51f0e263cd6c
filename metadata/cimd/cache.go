package cimd

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/emas/emas/internal/safehttp"
)

// A Cache fetches documents and keeps them as their cache headers ask, for at
// most 24 hours. It serves nothing stale. See [safehttp.Cache] for how it bounds
// fetches.
type Cache struct {
	documents *safehttp.Cache[*Document]
}

// NewCache returns an empty cache. The client should come from [safehttp.New].
func NewCache(client *safehttp.Client) *Cache {
	return newCache(client, time.Now)
}

func newCache(client *safehttp.Client, now func() time.Time) *Cache {
	return &Cache{documents: safehttp.NewCache(client, safehttp.CacheOptions[*Document]{
		Parse:       Parse,
		MaxBytes:    maxDocumentBytes,
		MaxLifetime: 24 * time.Hour,
		Now:         now,
	})}
}

// Get returns a copy of the document at clientID, which the caller must already
// have found in policy. An error wraps either [ErrInvalid] or
// [safehttp.ErrUnavailable]; it can name internal addresses, so it is for admins.
func (c *Cache) Get(ctx context.Context, clientID string) (*Document, error) {
	if err := checkID(clientID); err != nil {
		return nil, fmt.Errorf("%w: %w", ErrInvalid, err)
	}
	doc, err := c.documents.Get(ctx, clientID)
	switch {
	case errors.Is(err, safehttp.ErrRefused):
		return nil, fmt.Errorf("%w: %w", ErrInvalid, err)
	case err != nil:
		return nil, err
	}
	return doc.clone(), nil
}

// Forget makes the next Get of that document fetch it.
func (c *Cache) Forget(clientID string) { c.documents.Forget(clientID) }
