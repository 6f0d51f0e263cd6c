// Package redisstore is the driver that lets several replicas share one Redis
// (7.0 or later). Every key has the same hash tag, so that a change, its log
// entry and its audit record commit together even on Redis Cluster.
package redisstore

import (
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"log/slog"
	"strconv"
	"strings"
	"time"

	"github.com/redis/go-redis/v9"
	"github.com/redis/go-redis/v9/logging"
	"github.com/redis/go-redis/v9/maintnotifications"

	"github.com/emas/emas/internal/store"
)

// go-redis would print a line for every failed dial. Its errors reach our own log.
func init() { logging.Disable() }

// Options says how to reach Redis.
type Options struct {
	Addrs      []string
	MasterName string // set for Sentinel
	Cluster    bool
	Username   string
	Password   string
	TLS        *tls.Config
	Prefix     string
	// The sentinels have users of their own.
	SentinelUsername, SentinelPassword string
	// Replicas is how many must have a critical or replicated commit before it is acknowledged.
	Replicas int
	Logger   *slog.Logger
}

// timeout bounds each round trip, retries included.
const timeout = 3 * time.Second

// A Driver implements [store.Driver].
type Driver struct {
	client   redis.UniversalClient
	tag      string
	replicas int

	reads               *store.Queue[*read]
	routine, replicated *store.Queue[*commit]
}

// Open connects to Redis, and refuses one that may evict keys.
func Open(ctx context.Context, o Options) (*Driver, error) {
	d := &Driver{tag: "{" + o.Prefix + "}:", replicas: o.Replicas}
	d.client = redis.NewUniversalClient(&redis.UniversalOptions{
		Addrs: o.Addrs, MasterName: o.MasterName, IsClusterMode: o.Cluster,
		Username: o.Username, Password: o.Password, TLSConfig: o.TLS,
		SentinelUsername: o.SentinelUsername, SentinelPassword: o.SentinelPassword,
		ContextTimeoutEnabled: true, DialerRetries: 1, Protocol: 2,
		MaintNotificationsConfig: &maintnotifications.Config{Mode: maintnotifications.ModeDisabled},
	})
	persistent, err := d.checkSettings(ctx)
	if err != nil {
		return nil, errors.Join(fmt.Errorf("redis at %s: %w", strings.Join(o.Addrs, ", "), err), d.client.Close())
	}
	if !persistent && d.replicas == 0 {
		o.Logger.Warn("Redis would lose recent revocations if it crashed; set appendonly yes and appendfsync always, or add a replica")
	}
	d.reads = store.NewQueue(d.readGroup)
	d.routine = store.NewQueue(func(group []*commit) { d.commitGroup(context.Background(), routineCommit, 0, group) })
	d.replicated = store.NewQueue(func(group []*commit) { d.commitGroup(context.Background(), routineCommit, d.replicas, group) })
	return d, nil
}

// checkSettings reads INFO, because managed services often forbid CONFIG. It
// reports whether Redis keeps an append-only file.
func (d *Driver) checkSettings(ctx context.Context) (persistent bool, err error) {
	ctx, cancel := context.WithTimeout(ctx, timeout)
	defer cancel()
	primary, err := d.primary(ctx)
	if err != nil {
		return false, err
	}
	info := primary.InfoMap(ctx)
	if err := info.Err(); err != nil {
		return false, err
	}
	if policy := info.Item("Memory", "maxmemory_policy"); policy != "noeviction" {
		return false, fmt.Errorf("maxmemory-policy is %q, so it could forget a revocation; set it to noeviction", policy)
	}
	return info.Item("Persistence", "aof_enabled") == "1", nil
}

// suspectFailover has a cluster's client look for the primary again. A dead
// node sends no redirect, so by itself the client would wait for its next routine look.
func (d *Driver) suspectFailover(ctx context.Context, err error) {
	if cluster, ok := d.client.(*redis.ClusterClient); ok && err != nil && !errors.Is(err, redis.Nil) {
		cluster.ReloadState(ctx)
	}
}

// primary returns a client of the one node that holds our keys.
func (d *Driver) primary(ctx context.Context) (redis.UniversalClient, error) {
	if cluster, ok := d.client.(*redis.ClusterClient); ok {
		return cluster.MasterForKey(ctx, d.tag)
	}
	return d.client, nil
}

// Close ends the connections.
func (d *Driver) Close() error {
	err := d.client.Close()
	d.reads.Close()
	d.routine.Close()
	d.replicated.Close()
	return err
}

func (d *Driver) do(ctx context.Context, command redis.Cmder) error {
	ctx, cancel := context.WithTimeout(ctx, timeout)
	defer cancel()
	err := d.client.Process(ctx, command)
	d.suspectFailover(ctx, err)
	return err
}

func (d *Driver) recordKey(key string) string { return d.tag + "r:" + key }
func (d *Driver) indexKey(name string) string { return d.tag + "i:" + name }

// expiryKey is a sorted set of an index's expiring members, by time.
func (d *Driver) expiryKey(index string) string { return d.tag + "x:" + index }

// indexesKey is the set of the indexes that have expiring members.
func (d *Driver) indexesKey() string { return d.tag + "indexes" }
func (d *Driver) logKey() string     { return d.tag + "log" }
func (d *Driver) headKey() string    { return d.tag + "head" }

// A read is some keys that wait for their values.
type read struct {
	keys   []string
	values [][]byte
	err    error
}

// Get implements [store.Driver].
func (d *Driver) Get(ctx context.Context, keys []string) ([][]byte, error) {
	r := &read{keys: keys}
	if err := d.reads.Do(ctx, r); err != nil {
		return nil, err
	}
	return r.values, r.err
}

// readGroup serves all the waiting reads with one command.
func (d *Driver) readGroup(group []*read) {
	args := arguments{"mget"}
	for _, r := range group {
		for _, key := range r.keys {
			args = append(args, d.recordKey(key))
		}
	}
	command := redis.NewSliceCmd(context.Background(), args...)
	err := d.do(context.Background(), command)
	found := command.Val()
	for _, r := range group {
		if r.err = err; err != nil {
			continue
		}
		r.values = make([][]byte, len(r.keys))
		for i := range r.keys {
			if s, ok := found[i].(string); ok {
				r.values[i] = []byte(s)
			}
		}
		found = found[len(r.keys):]
	}
}

// Range implements [store.Driver].
func (d *Driver) Range(ctx context.Context, index, prefix, after string, limit int) ([]string, error) {
	// No UTF-8 text has the byte 0xff.
	command := redis.NewStringSliceCmd(ctx, "zrangebylex", d.indexKey(index),
		"["+max(prefix, after+"\x00"), "("+prefix+"\xff", "limit", 0, limit)
	if err := d.do(ctx, command); err != nil {
		return nil, err
	}
	return command.Val(), nil
}

// Head implements [store.Driver].
func (d *Driver) Head(ctx context.Context) (uint64, error) {
	command := redis.NewStringCmd(ctx, "get", d.headKey())
	if err := d.do(ctx, command); errors.Is(err, redis.Nil) {
		return 0, nil
	} else if err != nil {
		return 0, err
	}
	return command.Uint64()
}

// Read implements [store.Driver].
func (d *Driver) Read(ctx context.Context, after uint64, limit int, wait time.Duration) ([]store.Entry, error) {
	ctx, cancel := context.WithTimeout(ctx, wait+timeout)
	defer cancel()
	if wait == 0 {
		wait = -1 // to Redis, zero is for ever
	}
	streams, err := d.client.XRead(ctx, &redis.XReadArgs{
		Streams: []string{d.logKey(), strconv.FormatUint(after, 10)}, Count: int64(limit), Block: wait,
	}).Result()
	if errors.Is(err, redis.Nil) {
		return nil, nil
	} else if err != nil {
		return nil, err
	}
	var entries []store.Entry
	for _, message := range streams[0].Messages {
		n, err := strconv.ParseUint(strings.TrimSuffix(message.ID, "-0"), 10, 64)
		if err != nil {
			return nil, fmt.Errorf("the log has an entry that emas did not write: %w", err)
		}
		value, _ := message.Values["v"].(string)
		entries = append(entries, store.Entry{Number: n, Value: []byte(value)})
	}
	return entries, nil
}

// Trim implements [store.Driver].
func (d *Driver) Trim(ctx context.Context, through uint64) error {
	return d.do(ctx, redis.NewIntCmd(ctx, "xtrim", d.logKey(), "minid", through+1))
}
