package need

import (
	"math/rand/v2"
	"net"
	"strconv"
	"sync"
	"testing"
)

var handedOut sync.Map

// Addr returns a free loopback address for a process that cannot take a
// listener. Its port is below the range that the kernel assigns, so no other
// test's connection or ":0" listener can take it first.
func Addr(t testing.TB) string {
	t.Helper()
	for range 100 {
		addr := net.JoinHostPort("127.0.0.1", strconv.Itoa(10000+rand.N(22000)))
		if _, taken := handedOut.LoadOrStore(addr, true); taken {
			continue
		}
		if l, err := net.Listen("tcp", addr); err == nil && l.Close() == nil {
			return addr
		}
	}
	t.Fatal("found no free port")
	return ""
}
