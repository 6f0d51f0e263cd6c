// Package store keeps emas's records. A [Driver] knows only bytes; typed
// tables, versions, expiry and retries are written once, above it.
//
// There are three kinds of data: records by key, ordered indexes, and one log
// that every replica follows. A commit changes any of them, all or nothing.
package store

import (
	"context"
	"errors"
	"time"
)

// ErrConflict means that a commit's conditions did not hold, so nothing was written.
var ErrConflict = errors.New("the records changed during the update")

// A Driver is a database. It is safe for concurrent use, and every read sees
// every commit that returned before the read began.
type Driver interface {
	// Get returns the value of each key, or nil for one that is absent.
	Get(ctx context.Context, keys []string) ([][]byte, error)
	// Commit applies the whole batch durably, or none of it.
	Commit(ctx context.Context, b *Batch) error
	// Range returns, in order, up to limit members of an index that are
	// greater than after and start with prefix.
	Range(ctx context.Context, index, prefix, after string, limit int) ([]string, error)
	// Head returns the number of the log's newest entry. The first is 1.
	Head(ctx context.Context) (uint64, error)
	// Read returns up to limit log entries numbered above after. If there are
	// none, it waits for one for as long as wait.
	Read(ctx context.Context, after uint64, limit int, wait time.Duration) ([]Entry, error)
	// Trim drops the log entries up to and including through.
	Trim(ctx context.Context, through uint64) error
	// Sweep reclaims the records and index members that have expired.
	Sweep(ctx context.Context) error
	Dumper
	Close() error
}

// A Batch is one commit.
type Batch struct {
	Checks  []Check
	Writes  []Write
	Members []Member
	Log     [][]byte
	// Critical marks a change that must not be lost or turned away, such as a
	// revocation. Redis replicates it before answering, and takes it when full.
	Critical bool
	// Replicated marks a lesser change that a failover must not lose, such as a
	// sign-in. Redis replicates it before answering.
	Replicated bool
}

// A Check requires a key's value to start with Version or, if that is empty, to be absent.
type Check struct {
	Key     string
	Version []byte
}

// A Write sets a key, or deletes it if Value is nil.
type Write struct {
	Key     string
	Value   []byte
	Expires time.Time // zero for never
}

// A Member is added to an index, or removed. Adding one again sets its expiry anew.
type Member struct {
	Index   string
	Name    string
	Remove  bool
	Expires time.Time // zero for never
}

// An Entry is one entry of the log.
type Entry struct {
	Number uint64
	Value  []byte
}

// Millis returns an expiry in Unix milliseconds, with 0 for never.
func Millis(expires time.Time) int64 {
	if expires.IsZero() {
		return 0
	}
	return expires.UnixMilli()
}
