package redisstore

import (
	"bytes"
	"crypto/rand"
	"errors"
	"fmt"
	"io"
	"log/slog"
	"net"
	"strconv"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/redis/go-redis/v9"

	"github.com/emas/emas/internal/need"
	"github.com/emas/emas/internal/store"
	"github.com/emas/emas/internal/store/storetest"
)

var quiet = slog.New(slog.DiscardHandler)

func open(t *testing.T, o Options) *Driver {
	t.Helper()
	o.Prefix, o.Logger = rand.Text(), quiet
	d, err := Open(t.Context(), o)
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { d.Close() })
	return d
}

func conform(t *testing.T, o Options) {
	storetest.Run(t, func(t *testing.T) store.Driver { return open(t, o) })
}

func direct(t *testing.T, addr string) *redis.Client {
	client := redis.NewClient(&redis.Options{Addr: addr})
	t.Cleanup(func() { client.Close() })
	return client
}

func create(key string, critical bool) *store.Batch {
	return &store.Batch{Checks: []store.Check{{Key: key}}, Writes: []store.Write{{Key: key, Value: []byte("v")}}, Critical: critical}
}

func TestStandalone(t *testing.T) {
	t.Parallel()
	conform(t, Options{Addrs: []string{need.Redis(t, "--requirepass", "open sesame").Addr}, Password: "open sesame"})
}

func TestCluster(t *testing.T) {
	t.Parallel()
	_, bus, _ := net.SplitHostPort(need.Addr(t))
	addr := need.Redis(t, "--cluster-enabled", "yes", "--cluster-port", bus, "--cluster-announce-ip", "127.0.0.1").Addr
	node := direct(t, addr)
	if err := node.ClusterAddSlotsRange(t.Context(), 0, 16383).Err(); err != nil {
		t.Fatal(err)
	}
	need.Eventually(t, "the cluster is up", func() bool {
		return strings.Contains(node.ClusterInfo(t.Context()).Val(), "cluster_state:ok")
	})
	conform(t, Options{Addrs: []string{addr}, Cluster: true})
}

func TestEvictionIsRefused(t *testing.T) {
	t.Parallel()
	addr := need.Redis(t, "--maxmemory-policy", "volatile-lru").Addr
	if _, err := Open(t.Context(), Options{Addrs: []string{addr}, Logger: quiet}); err == nil || !strings.Contains(err.Error(), "noeviction") {
		t.Errorf("got %v", err)
	}
}

func TestFullRedisTakesCriticalCommits(t *testing.T) {
	t.Parallel()
	d := open(t, Options{Addrs: []string{need.Redis(t, "--maxmemory", "1").Addr}})
	if err := d.Commit(t.Context(), create("routine", false)); !redis.IsOOMError(err) {
		t.Errorf("routine commit: got %v, want out of memory", err)
	}
	if err := d.Commit(t.Context(), create("revocation", true)); err != nil {
		t.Errorf("critical commit: %v", err)
	}
}

func TestCriticalCommitsWaitForAReplica(t *testing.T) {
	t.Parallel()
	primary := need.Redis(t, "--repl-diskless-sync-delay", "0")
	d := open(t, Options{Addrs: []string{primary.Addr}, Replicas: 1})
	if err := d.Commit(t.Context(), create("alone", true)); err == nil || !strings.Contains(err.Error(), "0 of 1") {
		t.Errorf("with no replica: got %v", err)
	}
	signIn := create("sign-in", false)
	signIn.Replicated = true
	if err := d.Commit(t.Context(), signIn); err == nil || !strings.Contains(err.Error(), "0 of 1") {
		t.Errorf("a replicated commit with no replica: got %v", err)
	}
	if err := d.Commit(t.Context(), create("refresh", false)); err != nil {
		t.Errorf("a routine commit with no replica: %v", err)
	}
	replica := direct(t, need.Redis(t, need.ReplicaOf(primary.Addr)...).Addr)
	// Valkey counts its first replica as soon as it has sent it the snapshot, which may not be loaded yet.
	need.Eventually(t, "the replica has loaded the snapshot", func() bool {
		return replica.InfoMap(t.Context()).Item("Replication", "master_link_status") == "up"
	})
	var key string
	need.Eventually(t, "a commit is acknowledged", func() bool {
		key = rand.Text()
		return d.Commit(t.Context(), create(key, true)) == nil
	})
	if got, err := replica.Get(t.Context(), d.recordKey(key)).Result(); got != "v" {
		t.Errorf("the replica holds %q, %v", got, err)
	}
}

// dropReply proxies to Redis. While armed, it cuts the connection in place of
// the next reply that says a commit was applied.
func dropReply(t *testing.T, redisAddr string, armed *atomic.Bool) string {
	l, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { l.Close() })
	relay := func(client net.Conn) {
		defer client.Close()
		server, err := net.Dial("tcp", redisAddr)
		if err != nil {
			return
		}
		defer server.Close()
		go func() { _, _ = io.Copy(server, client) }()
		for buffer := make([]byte, 1<<16); ; {
			n, err := server.Read(buffer)
			if err != nil || bytes.HasPrefix(buffer[:n], []byte("$1\r\ny")) && armed.Swap(false) {
				return
			}
			_, _ = client.Write(buffer[:n])
		}
	}
	go func() {
		for client, err := l.Accept(); err == nil; client, err = l.Accept() {
			go relay(client)
		}
	}()
	return l.Addr().String()
}

func TestAConflictSpoilsOnlyItsOwnBatch(t *testing.T) {
	t.Parallel()
	d := open(t, Options{Addrs: []string{need.Redis(t).Addr}})
	var group []*commit
	for i, key := range []string{"a", "a", "b", "b", "a", "c"} {
		name := strconv.Itoa(i)
		batch := create(key, false)
		batch.Checks = append(batch.Checks, store.Check{Key: "absent"})
		batch.Writes[0].Value, batch.Members, batch.Log = []byte(name), []store.Member{{Index: "applied", Name: name}}, [][]byte{[]byte(name)}
		group = append(group, &commit{batch: batch})
	}
	d.commitGroup(t.Context(), routineCommit, 0, group)
	for i, want := range []error{nil, store.ErrConflict, nil, store.ErrConflict, store.ErrConflict, nil} {
		if !errors.Is(group[i].err, want) {
			t.Errorf("batch %d: got %v, want %v", i, group[i].err, want)
		}
	}
	values, _ := d.Get(t.Context(), []string{"a", "b", "c"})
	applied, _ := d.Range(t.Context(), "applied", "", "", 10)
	head, _ := d.Head(t.Context())
	if got := fmt.Sprintf("%s %s %d", values, applied, head); got != "[0 2 5] [0 2 5] 3" {
		t.Errorf("the records, index and head are %s", got)
	}
}

func TestLostReplyIsNoConflict(t *testing.T) {
	t.Parallel()
	var armed atomic.Bool
	d := open(t, Options{Addrs: []string{dropReply(t, need.Redis(t).Addr, &armed)}})
	// The first of each kind also loads its script.
	for i, critical := range []bool{false, false, true, true} {
		batch := create(rand.Text(), critical)
		batch.Log = [][]byte{[]byte("once")}
		armed.Store(true)
		if err := d.Commit(t.Context(), batch); err != nil || armed.Load() {
			t.Fatalf("commit %d: %v; reply dropped: %t", i, err, !armed.Load())
		}
		if head, err := d.Head(t.Context()); head != uint64(i+1) {
			t.Fatalf("after commit %d the log has %d entries, %v", i, head, err)
		}
	}
}
