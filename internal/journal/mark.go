package journal

import (
	"context"
	"crypto/sha256"
	"encoding/hex"

	"github.com/emas/emas/internal/store"
)

// A Mark names one entry of the log.
type Mark struct {
	Number uint64 `json:"number"`
	Digest string `json:"digest"`
}

func markOf(e store.Entry) Mark {
	sum := sha256.Sum256(e.Value)
	return Mark{e.Number, hex.EncodeToString(sum[:8])}
}

// inPlace reports whether the log has the entry under its number, or had it until it was trimmed.
func (m Mark) inPlace(ctx context.Context, d store.Driver) (bool, error) {
	if m.Number == 0 {
		return true, nil
	}
	head, err := d.Head(ctx)
	if err != nil || head < m.Number {
		return false, err
	}
	page, err := d.Read(ctx, m.Number-1, 1, 0)
	return len(page) == 0 || page[0].Number > m.Number || markOf(page[0]) == m, err
}

// Survives reports whether the entry was never lost, or has been put back.
func (m Mark) Survives(ctx context.Context, d store.Driver) (bool, error) {
	found, err := m.inPlace(ctx, d)
	if err == nil && !found {
		err = scan(ctx, d, 0, func(raw store.Entry, _ Entry) { found = found || markOf(raw).Digest == m.Digest })
	}
	return found, err
}
