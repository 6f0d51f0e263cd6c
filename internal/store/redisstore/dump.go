package redisstore

import (
	"context"
	"crypto/rand"
	_ "embed"
	"errors"
	"fmt"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/redis/go-redis/v9"

	"github.com/emas/emas/internal/store"
)

const (
	dumpPage = 500
	// notesLife bounds what commits note for a dump whose process has died.
	notesLife = 2 * time.Minute
)

//go:embed dump.lua
var noteSource string

// notesKey is the hash that dump.lua fills. Its empty field has the dump's id.
func (d *Driver) notesKey() string { return d.tag + "notes" }

var (
	beginNotes = redis.NewScript(`#!lua flags=allow-oom
redis.call('DEL', KEYS[1])
redis.call('HSETNX', KEYS[1], '', ARGV[1])
return redis.call('PEXPIRE', KEYS[1], ARGV[2])`)
	endNotes = redis.NewScript(`#!lua flags=allow-oom
return redis.call('HMGET', KEYS[1], '')[1] == ARGV[1] and redis.call('DEL', KEYS[1]) or 0`)
)

// A dump stays with one node, since a cursor means nothing to another.
type dump struct {
	*Driver
	primary  redis.UniversalClient
	id, node string
	each     func(store.Item) error
}

// Dump implements [store.Dumper]. Redis has no snapshot that a client can read,
// so it passes what has not changed since it began, and then the commits' notes
// of what the rest was. A later dump takes the notes over, and this one fails.
func (d *Driver) Dump(ctx context.Context, each func(store.Item) error) error {
	primary, err := d.primary(ctx)
	if err != nil {
		return err
	}
	p := &dump{Driver: d, primary: primary, id: rand.Text(), each: each}
	if err := beginNotes.Run(ctx, primary, []string{d.notesKey()}, p.id, notesLife.Milliseconds()).Err(); err != nil {
		return err
	}
	defer endNotes.Run(context.WithoutCancel(ctx), primary, []string{d.notesKey()}, p.id) // or they expire
	pattern := escapeGlob.Replace(d.tag) + "[ri]:*"
	err = p.walk(ctx, p.passKeys, func(cursor uint64) *redis.ScanCmd { return primary.Scan(ctx, cursor, pattern, dumpPage) })
	if err != nil {
		return err
	}
	return p.walk(ctx, p.passNotes, func(cursor uint64) *redis.ScanCmd { return primary.HScan(ctx, d.notesKey(), cursor, "", dumpPage) })
}

var escapeGlob = strings.NewReplacer(`\`, `\\`, `*`, `\*`, `?`, `\?`, `[`, `\[`)

func (p *dump) walk(ctx context.Context, pass func(context.Context, []string) error, scan func(cursor uint64) *redis.ScanCmd) error {
	for cursor := uint64(0); ; {
		if _, err := p.noted(ctx, nil); err != nil {
			return err
		}
		page, next, err := scan(cursor).Result()
		if err == nil {
			err = pass(ctx, page)
		}
		if err != nil {
			return err
		}
		if cursor = next; cursor == 0 {
			_, err := p.noted(ctx, nil)
			return err
		}
	}
}

// noted says which of the fields have a note. It fails if the node or the notes are no longer this dump's.
func (p *dump) noted(ctx context.Context, fields []string) ([]bool, error) {
	pipe := p.primary.Pipeline()
	notes, info := pipe.HMGet(ctx, p.notesKey(), slices.Concat(fields, []string{""})...), redis.NewInfoCmd(ctx, "info", "server")
	_ = pipe.Process(ctx, info) // only queues
	pipe.PExpire(ctx, p.notesKey(), notesLife)
	if _, err := pipe.Exec(ctx); err != nil {
		return nil, err
	}
	node := info.Item("Server", "run_id")
	switch {
	case p.node != "" && node != p.node:
		return nil, errors.New("the Redis primary changed or restarted")
	case notes.Val()[len(fields)] != p.id:
		return nil, errors.New("another backup has begun, or this one stalled")
	}
	p.node = node
	has := make([]bool, len(fields))
	for i := range has {
		has[i] = notes.Val()[i] != nil
	}
	return has, nil
}

// passUnchanged asks after the items were read, so one with no note was read as it had been.
func (p *dump) passUnchanged(ctx context.Context, items []store.Item) error {
	fields := make([]string, len(items))
	for i, item := range items {
		if fields[i] = p.recordKey(item.Name); item.Index != "" {
			fields[i] = p.indexKey(item.Index) + "\x00" + item.Name
		}
	}
	changed, err := p.noted(ctx, fields)
	for i := 0; i < len(items) && err == nil; i++ {
		if !changed[i] {
			err = p.each(items[i])
		}
	}
	return err
}

func (p *dump) passKeys(ctx context.Context, keys []string) error {
	type read struct {
		name    string
		value   *redis.SliceCmd
		expires *redis.Cmd
	}
	var reads []read
	pipe := p.primary.Pipeline()
	for _, key := range keys {
		if name, ok := strings.CutPrefix(key, p.recordKey("")); ok {
			// In this order, a record that expires between the two has no value.
			reads = append(reads, read{name: name, expires: pipe.Do(ctx, "pexpiretime", key), value: pipe.MGet(ctx, key)})
		} else if err := p.passIndex(ctx, strings.TrimPrefix(key, p.indexKey(""))); err != nil {
			return err
		}
	}
	if _, err := pipe.Exec(ctx); err != nil {
		return err
	}
	var items []store.Item
	for _, r := range reads {
		expires, err := r.expires.Int64()
		if err != nil {
			return err
		}
		if value, ok := r.value.Val()[0].(string); ok {
			items = append(items, store.Item{Name: r.name, Value: []byte(value), Expires: max(expires, 0)})
		}
	}
	return p.passUnchanged(ctx, items)
}

func (p *dump) passIndex(ctx context.Context, index string) error {
	for after := ""; ; {
		names, err := p.Range(ctx, index, "", after, dumpPage)
		if err != nil || len(names) == 0 {
			return err
		}
		items, err := p.members(ctx, index, names)
		if err != nil {
			return err
		}
		if err := p.passUnchanged(ctx, items); err != nil {
			return err
		}
		after = names[len(names)-1]
	}
}

// members adds the expiries. A sweep leaves no note, so it then drops those that have been swept, which would seem to have none.
func (p *dump) members(ctx context.Context, index string, names []string) (items []store.Item, err error) {
	pipe, command := p.primary.Pipeline(), arguments{"zmscore", p.indexKey(index)}
	for _, name := range names {
		command = append(command, name)
	}
	expiries, scores := pipe.ZMScore(ctx, p.expiryKey(index), names...), pipe.Do(ctx, command...)
	if _, err := pipe.Exec(ctx); err != nil {
		return nil, err
	}
	present, err := scores.Slice()
	for i, score := range present {
		if score != nil {
			items = append(items, store.Item{Index: index, Name: names[i], Expires: int64(expiries.Val()[i])})
		}
	}
	return items, err
}

// passNotes takes fields and their notes in turn.
func (p *dump) passNotes(_ context.Context, page []string) (err error) {
	for pair := range slices.Chunk(page, 2) {
		field, item := pair[0], store.Item{}
		expires, value, existed := strings.Cut(pair[1], ":")
		if !existed {
			continue
		}
		if item.Expires, err = strconv.ParseInt(expires, 10, 64); err != nil {
			return fmt.Errorf("%s has a note that emas did not write: %w", p.notesKey(), err)
		}
		if name, ok := strings.CutPrefix(field, p.recordKey("")); ok {
			item.Name, item.Value = name, []byte(value)
		} else {
			item.Index, item.Name, _ = strings.Cut(strings.TrimPrefix(field, p.indexKey("")), "\x00")
		}
		if err := p.each(item); err != nil {
			return err
		}
	}
	return nil
}
