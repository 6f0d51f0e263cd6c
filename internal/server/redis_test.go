package server_test

import (
	"crypto/rand"
	"net"
	"os"
	"strings"
	"testing"

	"github.com/redis/go-redis/v9"

	"github.com/emas/emas/internal/emastest"
	"github.com/emas/emas/internal/need"
	adminv1 "github.com/emas/emas/proto/emas/admin/v1"
	configv1 "github.com/emas/emas/proto/emas/config/v1"
)

// redisWithUser starts a Redis that has the manual's user for emas, with any further arguments.
func redisWithUser(t *testing.T, args ...string) (*need.RedisServer, *redis.Client) {
	manual, err := os.ReadFile("../../docs/operations.md")
	_, rest, found := strings.Cut(string(manual), "\nuser emas ")
	if !found {
		t.Fatalf("the manual has no ACL: %v", err)
	}
	rules, _, _ := strings.Cut(rest, "\n")
	password := "of the default user"
	server := need.Redis(t, append(append(args, "--requirepass", password, "--masterauth", password, "--user", "emas"), strings.Fields(rules)...)...)
	client := redis.NewClient(&redis.Options{Addr: server.Addr, Password: password})
	t.Cleanup(func() { client.Close() })
	return server, client
}

// signInAndRevoke signs in at one replica and revokes at another, as the manual's user.
func signInAndRevoke(t *testing.T, r *configv1.Redis, caFile string) *emastest.Env {
	r.Username, r.Password = "emas", "PASSWORD"
	e := emastest.Start(t, emastest.Options{Configure: func(cfg *configv1.Config) {
		cfg.MasterKey, cfg.Redis, cfg.Outbound.CaFile = strings.Repeat("A", 43)+"=", r, caFile
	}})
	tokens, kept := e.OK(e.Refresh(e.Flow(emastest.Dana).Tokens().RefreshToken)), e.Flow(emastest.Sam).Tokens()
	e.Works(tokens.AccessToken)
	_, err := e.NewReplica().Admin.RevokePerson(t.Context(), &adminv1.RevokePersonRequest{User: emastest.Dana.Email})
	e.Must(err)
	e.Refused(e.Refresh(tokens.RefreshToken), "invalid_grant")
	e.Dies(tokens.AccessToken)
	e.Works(kept.AccessToken)
	return e
}

func TestOnRedisWithTLS(t *testing.T) {
	t.Parallel()
	file, _ := need.Certificate(t)
	addr := need.Addr(t)
	_, port, _ := net.SplitHostPort(addr)
	redisWithUser(t, "--tls-port", port, "--tls-cert-file", file, "--tls-key-file", file, "--tls-auth-clients", "no")
	need.Listening(t, addr)
	e := signInAndRevoke(t, &configv1.Redis{Addrs: []string{addr}, Tls: true}, file)

	for want, edit := range map[string]func(*configv1.Config){
		"WRONGPASS":   func(cfg *configv1.Config) { cfg.Outbound.CaFile, cfg.Redis.Password = file, rand.Text() },
		"certificate": func(cfg *configv1.Config) { cfg.Outbound.CaFile = "" },
	} {
		if err := e.Restart(t.Context(), edit); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("got %v, want an error about %s", err, want)
		}
	}
}

// emas is told only of the replica, and has to find the primary.
func TestOnRedisCluster(t *testing.T) {
	t.Parallel()
	ctx := t.Context()
	node := func() (*need.RedisServer, *redis.Client, string) {
		_, bus, _ := net.SplitHostPort(need.Addr(t))
		server, client := redisWithUser(t, "--cluster-enabled", "yes", "--cluster-port", bus, "--cluster-announce-ip", "127.0.0.1",
			"--repl-diskless-sync-delay", "0", "--repl-ping-replica-period", "1")
		return server, client, bus
	}
	first, primary, bus := node()
	second, replica, _ := node()
	host, port, _ := net.SplitHostPort(first.Addr)
	for _, command := range []redis.Cmder{primary.ClusterAddSlotsRange(ctx, 0, 16383), replica.Do(ctx, "cluster", "meet", host, port, bus)} {
		if err := command.Err(); err != nil {
			t.Fatal(err)
		}
	}
	need.Eventually(t, "a node follows the primary", func() bool { return replica.ClusterReplicate(ctx, primary.ClusterMyID(ctx).Val()).Err() == nil })
	need.Eventually(t, "the cluster is up", func() bool {
		return strings.Contains(primary.ClusterInfo(ctx).Val(), "cluster_state:ok") && strings.Contains(replica.ClusterInfo(ctx).Val(), "cluster_state:ok") &&
			strings.Contains(primary.Info(ctx, "replication").Val(), "state=online")
	})
	e := signInAndRevoke(t, &configv1.Redis{Mode: "cluster", Addrs: []string{second.Addr}}, "")

	second.Kill()
	if _, err := e.Admin.RevokePerson(ctx, &adminv1.RevokePersonRequest{User: emastest.Sam.Email}); err == nil || !strings.Contains(err.Error(), "0 of 1") {
		t.Errorf("a revocation that no replica confirmed got %v", err)
	}
}
