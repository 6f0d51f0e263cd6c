package journal

import (
	"context"
	"crypto/rand"
	"slices"
	"sync/atomic"
	"time"

	"github.com/go-json-experiment/json"

	"github.com/emas/emas/internal/store"
)

// A Recorder is the driver of a store that can lose what it has acknowledged,
// as Redis can in a failover. It has each critical commit say in the log what
// it wrote, so that any follower can keep a copy and put it back.
type Recorder struct {
	store.Driver
	rolledBack atomic.Bool
}

// A footprint is what one commit wrote, without the records' values.
type footprint struct {
	Writes  []store.Write  `json:"writes,omitempty"`
	Members []store.Member `json:"members,omitempty"`
}

// Commit implements [store.Driver].
func (r *Recorder) Commit(ctx context.Context, b *store.Batch) error {
	if r.rolledBack.Load() {
		return ErrRolledBack
	}
	if !b.Critical {
		return r.Driver.Commit(ctx, b)
	}
	wrote := footprint{Members: b.Members}
	for _, w := range b.Writes {
		wrote.Writes = append(wrote.Writes, store.Write{Key: w.Key, Expires: w.Expires})
	}
	entry, err := json.Marshal(Entry{At: time.Now(), Wrote: wrote})
	if err != nil {
		return err
	}
	recorded := *b
	recorded.Log = append(slices.Clip(b.Log), entry)
	return r.commitWithTip(ctx, recorded)
}

// The tip is a value that changes with every entry. Unlike the log's head, it
// shows a change even if a lost entry's number has been used again.
const tipKey = "journal/tip"

var tipKeys = []string{tipKey}

func (r *Recorder) commitWithTip(ctx context.Context, b store.Batch) error {
	b.Writes = append(slices.Clip(b.Writes), store.Write{Key: tipKey, Value: []byte(rand.Text())})
	return r.Driver.Commit(ctx, &b)
}

func (r *Recorder) tip(ctx context.Context) ([]byte, error) {
	values, err := r.Get(ctx, tipKeys)
	if err != nil {
		return nil, err
	}
	return values[0], nil
}
