package journal

import (
	"context"
	"time"

	"github.com/emas/emas/internal/store"
)

// A failover loses seconds. Whatever loses more than this needs an admin.
const (
	copyLifetime = 5 * time.Minute
	mostCopied   = 64 << 20
)

// copies are the newest entries of the log, and the records that they wrote.
type copies struct {
	before  Mark // the entry before the first
	entries []copiedEntry
	records map[string]copiedRecord
	size    int
}

type copiedEntry struct {
	Entry
	mark Mark
	raw  []byte
}

type copiedRecord struct {
	store.Write
	entry uint64 // the number of the last one that wrote it
}

func (c *copies) last() Mark {
	if len(c.entries) == 0 {
		return c.before
	}
	return c.entries[len(c.entries)-1].mark
}

// add copies a page of the log, reading the records that it names in one round trip.
func (c *copies) add(ctx context.Context, d store.Driver, page []store.Entry, entries []Entry) error {
	for len(c.entries) == 0 && len(page) > 0 && time.Since(entries[0].At) > copyLifetime {
		c.before, page, entries = markOf(page[0]), page[1:], entries[1:]
	}
	written := map[string]copiedRecord{}
	var keys []string
	for i, e := range entries {
		for _, w := range e.Wrote.Writes {
			if _, again := written[w.Key]; !again {
				keys = append(keys, w.Key)
			}
			written[w.Key] = copiedRecord{w, page[i].Number}
		}
	}
	if len(keys) > 0 {
		values, err := d.Get(ctx, keys)
		if err != nil {
			return err
		}
		for i, key := range keys {
			record := written[key]
			record.Value = values[i]
			c.size += len(record.Value) - len(c.records[key].Value)
			c.records[key] = record
		}
	}
	for i, e := range entries {
		c.entries, c.size = append(c.entries, copiedEntry{e, markOf(page[i]), page[i].Value}), c.size+len(page[i].Value)
	}
	c.expire()
	return nil
}

func (c *copies) expire() {
	for len(c.entries) > 0 && (c.size > mostCopied || time.Since(c.entries[0].At) > copyLifetime) {
		c.release(c.entries[0])
		c.before, c.entries[0] = c.entries[0].mark, copiedEntry{}
		c.entries = c.entries[1:]
	}
}

// keep forgets all but the first n entries.
func (c *copies) keep(n int) {
	for _, e := range c.entries[n:] {
		c.release(e)
	}
	c.entries = c.entries[:n]
}

func (c *copies) release(e copiedEntry) {
	c.size -= len(e.raw)
	for _, w := range e.Wrote.Writes {
		if record := c.records[w.Key]; record.entry == e.mark.Number {
			c.size -= len(record.Value)
			delete(c.records, w.Key)
		}
	}
}
