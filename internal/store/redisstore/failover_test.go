package redisstore

import (
	"crypto/rand"
	"crypto/tls"
	"net"
	"os"
	"slices"
	"strings"
	"testing"

	"github.com/redis/go-redis/v9"

	"github.com/emas/emas/internal/need"
)

// documentedACL returns the rules that the manual gives for emas's user, as arguments of a server.
func documentedACL(t *testing.T) []string {
	manual, err := os.ReadFile("../../../docs/operations.md")
	_, rest, found := strings.Cut(string(manual), "\nuser emas ")
	if !found {
		t.Fatalf("the manual has no ACL: %v", err)
	}
	rules, _, _ := strings.Cut(rest, "\n")
	return append([]string{"--user", "emas"}, strings.Fields(strings.Replace(rules, "{emas}", "{*}", 1))...)
}

const documentedPassword = "PASSWORD"

func TestTLSWithTheLeastRights(t *testing.T) {
	t.Parallel()
	file, roots := need.Certificate(t)
	addr := need.Addr(t)
	_, port, _ := net.SplitHostPort(addr)
	need.Redis(t, append(documentedACL(t), "--requirepass", rand.Text(), "--tls-port", port, "--tls-cert-file", file, "--tls-key-file", file, "--tls-auth-clients", "no")...)
	need.Listening(t, addr)
	good := Options{Addrs: []string{addr}, Username: "emas", Password: documentedPassword, TLS: &tls.Config{RootCAs: roots}, Logger: quiet}
	untrusted, wrong := good, good
	untrusted.TLS, wrong.Password = &tls.Config{}, "another"
	for want, o := range map[string]Options{"certificate": untrusted, "WRONGPASS": wrong} {
		if _, err := Open(t.Context(), o); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("got %v, want an error about %s", err, want)
		}
	}
	conform(t, good)
}

// survivesFailover kills the primary straight after some critical commits.
func survivesFailover(t *testing.T, d *Driver, primary *need.RedisServer) {
	var acknowledged []string
	commit := func() bool {
		batch := create(rand.Text(), true)
		batch.Log = [][]byte{[]byte("entry")}
		err := d.Commit(t.Context(), batch)
		if err == nil {
			acknowledged = append(acknowledged, batch.Writes[0].Key)
		}
		return err == nil
	}
	for range 20 {
		need.Eventually(t, "a commit is acknowledged", commit)
	}
	primary.Kill()
	need.Eventually(t, "a commit is acknowledged after the failover", commit)
	var values [][]byte
	need.Eventually(t, "routine work goes on", func() bool {
		var err error
		values, err = d.Get(t.Context(), acknowledged)
		return err == nil && d.Commit(t.Context(), create(rand.Text(), false)) == nil && d.Sweep(t.Context()) == nil
	})
	entries, err := d.Read(t.Context(), 0, 1000, 0)
	if i := slices.IndexFunc(values, func(v []byte) bool { return v == nil }); i >= 0 || len(entries) < len(acknowledged) {
		t.Errorf("commit %d is lost, or the log has %d of %d entries: %v", i, len(entries), len(acknowledged), err)
	}
}

func awaitReplicas(t *testing.T, primary *redis.Client) {
	need.Eventually(t, "both replicas are online", func() bool {
		return strings.Count(primary.Info(t.Context(), "replication").Val(), "state=online") == 2
	})
}

func TestSentinelFailover(t *testing.T) {
	t.Parallel()
	args := slices.Clip(append(documentedACL(t), "--repl-diskless-sync-delay", "0"))
	primary := need.Redis(t, args...)
	for range 2 {
		need.Redis(t, append(args, need.ReplicaOf(primary.Addr)...)...)
	}
	awaitReplicas(t, direct(t, primary.Addr))
	addr := need.Sentinel(t, primary.Addr, "--requirepass", "of the sentinel").Addr
	sentinel := redis.NewSentinelClient(&redis.Options{Addr: addr, Password: "of the sentinel"})
	defer sentinel.Close()
	need.Eventually(t, "the sentinel knows them", func() bool { return len(sentinel.Replicas(t.Context(), need.MasterName).Val()) == 2 })
	survivesFailover(t, open(t, Options{
		Addrs: []string{addr}, MasterName: need.MasterName, SentinelPassword: "of the sentinel", Username: "emas", Password: documentedPassword, Replicas: 1,
	}), primary)
}

// The cluster has a primary with nearly every slot, two more to outvote it, and its two replicas.
func TestClusterFailover(t *testing.T) {
	t.Parallel()
	ctx := t.Context()
	var servers []*need.RedisServer
	var nodes []*redis.Client
	must := func(command redis.Cmder) {
		t.Helper()
		if err := command.Err(); err != nil {
			t.Fatal(err)
		}
	}
	for i := range 5 {
		_, bus, _ := net.SplitHostPort(need.Addr(t))
		server := need.Redis(t, append(documentedACL(t), "--cluster-enabled", "yes", "--cluster-port", bus, "--cluster-announce-ip", "127.0.0.1",
			"--cluster-node-timeout", "1500", "--repl-diskless-sync-delay", "0")...)
		servers, nodes = append(servers, server), append(nodes, direct(t, server.Addr))
		must(nodes[i].Do(ctx, "cluster", "set-config-epoch", i+1))
		if i < 3 {
			must(nodes[i].ClusterAddSlotsRange(ctx, []int{2, 0, 1}[i], []int{16383, 0, 1}[i]))
		}
		host, port, _ := net.SplitHostPort(server.Addr)
		for _, earlier := range nodes[:i] {
			must(earlier.Do(ctx, "cluster", "meet", host, port, bus))
		}
	}
	id := nodes[0].ClusterMyID(ctx).Val()
	for _, replica := range nodes[3:] {
		need.Eventually(t, "a node follows the primary", func() bool { return replica.ClusterReplicate(ctx, id).Err() == nil })
	}
	awaitReplicas(t, nodes[0])
	for _, node := range nodes {
		need.Eventually(t, "every node agrees", func() bool {
			return strings.Contains(node.ClusterInfo(ctx).Val(), "cluster_state:ok") && strings.Count(node.ClusterNodes(ctx).Val(), "slave "+id) == 2
		})
	}
	d := open(t, Options{Addrs: []string{servers[0].Addr, servers[1].Addr}, Cluster: true, Username: "emas", Password: documentedPassword, Replicas: 1})
	if slot := nodes[0].ClusterKeySlot(ctx, d.tag).Val(); slot < 2 {
		d.tag = "{emas}:"
	}
	survivesFailover(t, d, servers[0])
}

func TestEvictionIsNoticedLater(t *testing.T) {
	t.Parallel()
	addr := need.Redis(t).Addr
	d := open(t, Options{Addrs: []string{addr}})
	direct(t, addr).ConfigSet(t.Context(), "maxmemory-policy", "allkeys-lru")
	if err := d.Sweep(t.Context()); err == nil || !strings.Contains(err.Error(), "noeviction") {
		t.Errorf("got %v", err)
	}
}
