package redisstore

import (
	"context"
	"crypto/rand"
	_ "embed"
	"fmt"
	"strings"
	"time"

	"github.com/redis/go-redis/v9"

	"github.com/emas/emas/internal/store"
)

// arguments is a command as go-redis takes it.
type arguments = []any

//go:embed commit.lua
var commitSource string

// With a #! line, a full Redis refuses a script before it starts.
var (
	routineCommit  = redis.NewScript("#!lua\n" + noteSource + commitSource)
	criticalCommit = redis.NewScript("#!lua flags=allow-oom\n" + noteSource + commitSource)
)

// A commit is a batch that waits for its outcome.
type commit struct {
	batch *store.Batch
	err   error
}

// Commit implements [store.Driver].
func (d *Driver) Commit(ctx context.Context, b *store.Batch) error {
	c, queue := &commit{batch: b}, d.routine
	if b.Critical {
		// It goes round the queues, so that it neither waits behind other work nor holds it up.
		d.commitGroup(ctx, criticalCommit, d.replicas, []*commit{c})
		return c.err
	}
	if b.Replicated && d.replicas > 0 {
		queue = d.replicated
	}
	if err := queue.Do(ctx, c); err != nil {
		return err
	}
	return c.err
}

// commitGroup runs one script for all the batches, which costs Redis far less than one each.
func (d *Driver) commitGroup(ctx context.Context, script *redis.Script, replicas int, group []*commit) {
	ctx, cancel := context.WithTimeout(ctx, timeout)
	defer cancel()
	keys := []string{d.tag + "c:" + rand.Text(), d.logKey(), d.headKey(), d.indexesKey()}
	var steps arguments
	for _, c := range group {
		keys, steps = d.encode(keys, steps, c.batch)
	}
	outcomes, err := d.run(ctx, script, replicas, append(keys, d.notesKey()), steps)
	d.suspectFailover(ctx, err)
	for i, c := range group {
		if c.err = err; err == nil && outcomes[i] != 'y' {
			c.err = store.ErrConflict
		}
	}
}

// run returns the script's answer once that many replicas have its writes.
func (d *Driver) run(ctx context.Context, script *redis.Script, replicas int, keys []string, steps arguments) (string, error) {
	if replicas == 0 {
		return script.Run(ctx, d.client, keys, steps...).Text()
	}
	primary, err := d.primary(ctx)
	if err != nil {
		return "", err
	}
	pipe := primary.Pipeline() // WAIT covers only its own connection
	result := script.Eval(ctx, pipe, keys, steps...)
	wait := pipe.Do(ctx, "wait", replicas, time.Second.Milliseconds())
	if _, err := pipe.Exec(ctx); err != nil {
		return "", err
	}
	if copies, _ := wait.Int(); copies < replicas {
		return "", fmt.Errorf("only %d of %d Redis replicas confirmed the change; try again", copies, replicas)
	}
	return result.Text()
}

// encode appends a batch, laid out as commit.lua reads it.
func (d *Driver) encode(keys []string, steps arguments, b *store.Batch) ([]string, arguments) {
	records := len(b.Checks) + len(b.Writes)
	steps = append(steps, "batch", records+2*len(b.Members), records+len(b.Members)+len(b.Log))
	for _, c := range b.Checks {
		keys = append(keys, d.recordKey(c.Key))
		steps = append(steps, "check", c.Version, max(len(c.Version)-1, 0))
	}
	for _, w := range b.Writes {
		verb := "set"
		if w.Value == nil {
			verb = "delete"
		}
		keys = append(keys, d.recordKey(w.Key))
		steps = append(steps, verb, w.Value, store.Millis(w.Expires))
	}
	for _, m := range b.Members {
		verb := "add"
		if m.Remove {
			verb = "remove"
		}
		keys = append(keys, d.indexKey(m.Index), d.expiryKey(m.Index))
		steps = append(steps, verb, m.Name, store.Millis(m.Expires))
	}
	for _, entry := range b.Log {
		steps = append(steps, "append", entry, 0)
	}
	return keys, steps
}

var sweepIndex = redis.NewScript(`#!lua flags=allow-oom
local expired = redis.call('ZRANGEBYSCORE', KEYS[2], 0, ARGV[1], 'LIMIT', 0, 500)
if #expired > 0 then
  redis.call('ZREM', KEYS[1], unpack(expired))
  redis.call('ZREM', KEYS[2], unpack(expired))
end
return #expired`)

// Sweep implements [store.Driver]. Redis expires records by itself. It ends
// by checking the settings again, since an admin or a failover can change them.
func (d *Driver) Sweep(ctx context.Context) error {
	indexes, err := d.client.SMembers(ctx, d.indexesKey()).Result()
	if err != nil {
		return err
	}
	now := time.Now().UnixMilli()
	for _, index := range indexes {
		keys := []string{index, d.expiryKey(strings.TrimPrefix(index, d.indexKey("")))}
		for swept := 1; swept > 0; {
			if swept, err = sweepIndex.Run(ctx, d.client, keys, now).Int(); err != nil {
				return err
			}
		}
	}
	_, err = d.checkSettings(ctx)
	return err
}
