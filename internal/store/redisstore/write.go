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
	routineCommit  = redis.NewScript("#!lua\n" + commitSource)
	criticalCommit = redis.NewScript("#!lua flags=allow-oom\n" + commitSource)
)

// Commit implements [store.Driver].
func (d *Driver) Commit(ctx context.Context, b *store.Batch) error {
	keys, steps := d.encode(b)
	var result *redis.Cmd
	if b.Critical {
		var err error
		if result, err = d.commitCritical(ctx, keys, steps); err != nil {
			return err
		}
	} else {
		args := append(make(arguments, 0, 3+len(keys)+len(steps)), "evalsha", routineCommit.Hash(), len(keys))
		for _, key := range keys {
			args = append(args, key)
		}
		result = redis.NewCmd(ctx, append(args, steps...)...)
		if err := d.do(ctx, result); redis.HasErrorPrefix(err, "NOSCRIPT") {
			result = routineCommit.Eval(ctx, d.client, keys, steps...)
		} else if err != nil {
			return err
		}
	}
	applied, err := result.Bool()
	if err == nil && !applied {
		return store.ErrConflict
	}
	return err
}

// commitCritical goes round the queue, so that it neither waits behind routine
// work nor holds it up. WAIT covers only its own connection, hence the pipeline.
func (d *Driver) commitCritical(ctx context.Context, keys []string, steps arguments) (*redis.Cmd, error) {
	ctx, cancel := context.WithTimeout(ctx, timeout)
	defer cancel()
	if d.replicas == 0 {
		return criticalCommit.Run(ctx, d.client, keys, steps...), nil
	}
	primary, err := d.primary(ctx)
	if err != nil {
		return nil, err
	}
	pipe := primary.Pipeline()
	result := criticalCommit.Eval(ctx, pipe, keys, steps...)
	wait := pipe.Do(ctx, "wait", d.replicas, time.Second.Milliseconds())
	if _, err := pipe.Exec(ctx); err != nil {
		d.suspectFailover(ctx, err)
		return nil, err
	}
	if copies, _ := wait.Int(); copies < d.replicas {
		return nil, fmt.Errorf("only %d of %d Redis replicas confirmed the change; try again", copies, d.replicas)
	}
	return result, nil
}

// encode lays a batch out as commit.lua reads it.
func (d *Driver) encode(b *store.Batch) (keys []string, steps arguments) {
	keys = []string{d.tag + "c:" + rand.Text(), d.logKey(), d.headKey(), d.indexesKey()}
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
