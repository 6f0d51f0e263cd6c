package need

import (
	"fmt"
	"net"
	"os"
	"path/filepath"
	"testing"
)

// MasterName is what [Sentinel] calls its primary.
const MasterName = "emas"

// Sentinel starts one sentinel, with any further arguments, that fails over
// from the primary a second after it stops answering.
func Sentinel(t testing.TB, primary string, args ...string) *RedisServer {
	t.Helper()
	host, port, _ := net.SplitHostPort(primary)
	file := filepath.Join(t.TempDir(), "sentinel.conf")
	text := fmt.Sprintf("sentinel monitor %[1]s %s %s 1\nsentinel down-after-milliseconds %[1]s 1000\nsentinel failover-timeout %[1]s 4000\n", MasterName, host, port)
	if err := os.WriteFile(file, []byte(text), 0o600); err != nil {
		t.Fatal(err)
	}
	return Redis(t, append([]string{file, "--sentinel"}, args...)...)
}

// ReplicaOf returns the arguments that make a server a replica.
func ReplicaOf(primary string) []string {
	host, port, _ := net.SplitHostPort(primary)
	return []string{"--replicaof", host, port}
}
