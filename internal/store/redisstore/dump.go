package redisstore

import (
	"context"
	"errors"
	"strings"

	"github.com/redis/go-redis/v9"

	"github.com/emas/emas/internal/store"
)

const dumpPage = 500

var escapeGlob = strings.NewReplacer(`\`, `\\`, `*`, `\*`, `?`, `\?`, `[`, `\[`)

// Dump implements [store.Dumper]. Redis has no snapshot that a client can read.
func (d *Driver) Dump(ctx context.Context, each func(store.Item) error) error {
	primary, err := d.primary(ctx)
	if err != nil {
		return err
	}
	// A cursor means nothing to another node, so a failover must end the dump.
	var node string
	for cursor := uint64(0); ; {
		pipe := primary.Pipeline()
		scan, info := pipe.Scan(ctx, cursor, escapeGlob.Replace(d.tag)+"[ri]:*", dumpPage), redis.NewInfoCmd(ctx, "info", "server")
		_ = pipe.Process(ctx, info) // only queues
		if _, err := pipe.Exec(ctx); err != nil {
			return err
		}
		id := info.Item("Server", "run_id")
		if cursor != 0 && id != node {
			return errors.New("the Redis primary changed or restarted")
		}
		var keys []string
		node = id
		keys, cursor = scan.Val()
		if err := d.dumpKeys(ctx, primary, keys, each); err != nil || cursor == 0 {
			return err
		}
	}
}

func (d *Driver) dumpKeys(ctx context.Context, primary redis.UniversalClient, keys []string, each func(store.Item) error) error {
	type read struct {
		name    string
		value   *redis.SliceCmd
		expires *redis.Cmd
	}
	var reads []read
	pipe := primary.TxPipeline()
	for _, key := range keys {
		if name, ok := strings.CutPrefix(key, d.recordKey("")); ok {
			reads = append(reads, read{name, pipe.MGet(ctx, key), pipe.Do(ctx, "pexpiretime", key)})
		} else if err := d.dumpIndex(ctx, strings.TrimPrefix(key, d.indexKey("")), each); err != nil {
			return err
		}
	}
	if _, err := pipe.Exec(ctx); err != nil {
		return err
	}
	for _, r := range reads {
		value, ok := r.value.Val()[0].(string)
		if !ok {
			continue // it has gone since the scan
		}
		expires, err := r.expires.Int64()
		if err != nil {
			return err
		}
		if err := each(store.Item{Name: r.name, Value: []byte(value), Expires: max(expires, 0)}); err != nil {
			return err
		}
	}
	return nil
}

func (d *Driver) dumpIndex(ctx context.Context, index string, each func(store.Item) error) error {
	for after := ""; ; {
		names, err := d.Range(ctx, index, "", after, dumpPage)
		if err != nil || len(names) == 0 {
			return err
		}
		expiries, err := d.client.ZMScore(ctx, d.expiryKey(index), names...).Result()
		if err != nil {
			return err
		}
		for i, name := range names {
			if err := each(store.Item{Index: index, Name: name, Expires: int64(expiries[i])}); err != nil {
				return err
			}
		}
		after = names[len(names)-1]
	}
}
