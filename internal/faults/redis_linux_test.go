package faults

import (
	"bytes"
	"context"
	"math/rand/v2"
	"net"
	"slices"
	"strconv"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/redis/go-redis/v9"

	"github.com/emas/emas/internal/need"
)

// A node is a Redis server behind a relay, which is the only address that emas,
// the sentinel and the other nodes know it by.
type node struct {
	*need.RedisServer
	front  string
	direct *redis.Client

	dropping atomic.Bool  // some replies to commits are lost
	dropped  atomic.Int64 // how many
	isolated atomic.Bool  // nothing reaches its replicas
}

func newNode(t *testing.T, args ...string) *node {
	l, err := net.Listen("tcp", need.Addr(t))
	if err != nil {
		t.Fatal(err)
	}
	n := &node{front: l.Addr().String()}
	_, port, _ := net.SplitHostPort(n.front)
	n.RedisServer = need.Redis(t, append(args, "--replica-announce-port", port, "--repl-diskless-sync-delay", "0", "--appendonly", "yes")...)
	n.direct = redis.NewClient(&redis.Options{Addr: n.Addr})
	t.Cleanup(func() {
		l.Close()
		n.direct.Close()
	})
	go func() {
		for client, err := l.Accept(); err == nil; client, err = l.Accept() {
			go n.relay(client)
		}
	}()
	return n
}

func (n *node) relay(client net.Conn) {
	defer client.Close()
	server, err := net.Dial("tcp", n.Addr)
	if err != nil {
		return
	}
	var committing, replicating atomic.Bool
	go pump(client, server, func(request []byte) bool {
		committing.Store(bytes.Contains(request, []byte("\neval")))
		replicating.CompareAndSwap(false, bytes.Contains(request, []byte("PSYNC")))
		return true
	})
	pump(server, client, func([]byte) bool {
		if committing.Load() && n.dropping.Load() && rand.N(3) == 0 {
			n.dropped.Add(1)
			return false
		}
		return !replicating.Load() || !n.isolated.Load()
	})
}

// pump copies until either end closes, or pass refuses some bytes.
func pump(from, to net.Conn, pass func([]byte) bool) {
	defer to.Close()
	for buffer := make([]byte, 32<<10); ; {
		n, err := from.Read(buffer)
		if err != nil || !pass(buffer[:n]) {
			return
		}
		_, _ = to.Write(buffer[:n]) // a failure shows in the other direction
	}
}

// A group is one Redis alone, or three with a sentinel.
type group struct {
	t            *testing.T
	nodes        []*node
	sentinelAddr string
	sentinel     *redis.SentinelClient
	confirming   *uint32 // redis.replicas, if not the default
}

func standalone(t *testing.T) *group {
	return &group{t: t, nodes: []*node{newNode(t, "--appendfsync", "always")}}
}

func withSentinel(t *testing.T) *group {
	first := newNode(t)
	g := &group{t: t, nodes: []*node{first, newNode(t, need.ReplicaOf(first.front)...), newNode(t, need.ReplicaOf(first.front)...)}}
	await(t, "both replicas are online", func() bool { return first.online() == 2 })
	g.sentinelAddr = need.Sentinel(t, first.front).Addr
	g.sentinel = redis.NewSentinelClient(&redis.Options{Addr: g.sentinelAddr})
	t.Cleanup(func() { g.sentinel.Close() })
	g.downAfter(patience)
	await(t, "the sentinel knows them", g.whole)
	return g
}

func allConfirming(t *testing.T) *group {
	g := withSentinel(t)
	g.confirming = new(uint32(len(g.nodes) - 1))
	return g
}

// downAfter sets how long a silence the sentinel takes for a death. It is short
// only after a kill, so that a busy machine deposes no primary that still runs.
func (g *group) downAfter(silence time.Duration) {
	if err := g.sentinel.Set(g.t.Context(), need.MasterName, "down-after-milliseconds", strconv.FormatInt(silence.Milliseconds(), 10)).Err(); err != nil {
		g.t.Fatal(err)
	}
}

func (n *node) online() int {
	return strings.Count(n.direct.Info(context.Background(), "replication").Val(), "state=online")
}

func (g *group) primary() *node {
	if g.sentinel == nil {
		return g.nodes[0]
	}
	var i int
	await(g.t, "the sentinel names the primary", func() bool {
		addr := strings.Join(g.sentinel.GetMasterAddrByName(g.t.Context(), need.MasterName).Val(), ":")
		i = slices.IndexFunc(g.nodes, func(n *node) bool { return n.front == addr })
		return i >= 0
	})
	return g.nodes[i]
}

// failovers counts those that the sentinel has begun.
func (g *group) failovers() int {
	if g == nil || g.sentinel == nil {
		return 0
	}
	n, _ := strconv.Atoi(g.sentinel.Master(g.t.Context(), need.MasterName).Val()["config-epoch"])
	return n
}

// whole reports whether the group could take another fault.
func (g *group) whole() bool {
	if g == nil || g.sentinel == nil {
		return true
	}
	master := g.sentinel.Master(g.t.Context(), need.MasterName).Val()
	return master["flags"] == "master" && master["num-slaves"] == "2" && g.primary().online() == 2
}
