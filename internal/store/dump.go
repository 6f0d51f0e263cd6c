package store

import (
	"context"
	"time"
)

// A Dumper can hand over all that it holds.
type Dumper interface {
	// Dump passes each record and index member to each, as they were at one
	// moment, in bounded memory and without holding up commits. The log is left
	// out, and anything may be passed twice.
	Dump(ctx context.Context, each func(Item) error) error
}

// An Item is a record or, if it has an index, a member of that.
type Item struct {
	Index   string
	Name    string // the record's key, or the member
	Value   []byte
	Expires int64 // as from [Millis]
}

// Add makes the batch write the item.
func (b *Batch) Add(i Item) {
	var expires time.Time
	if i.Expires != 0 {
		expires = time.UnixMilli(i.Expires)
	}
	if i.Index == "" {
		b.Writes = append(b.Writes, Write{Key: i.Name, Value: i.Value, Expires: expires})
	} else {
		b.Members = append(b.Members, Member{Index: i.Index, Name: i.Name, Expires: expires})
	}
}
