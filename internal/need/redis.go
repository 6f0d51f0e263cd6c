package need

import (
	"net"
	"os/exec"
	"slices"
	"testing"
)

// A RedisServer is a real redis-server that belongs to one test.
type RedisServer struct {
	Addr string
	t    testing.TB
	args []string
	cmd  *exec.Cmd
}

// Redis starts a server, with any further arguments, until the test ends.
func Redis(t testing.TB, args ...string) *RedisServer {
	t.Helper()
	r := &RedisServer{Addr: Addr(t), t: t}
	host, port, _ := net.SplitHostPort(r.Addr)
	r.args = slices.Concat(args, []string{"--bind", host, "--port", port, "--dir", t.TempDir(), "--save", ""})
	r.Start()
	return r
}

// Start runs the server again after Kill, on the same port and folder, with any further arguments.
func (r *RedisServer) Start(args ...string) {
	r.t.Helper()
	r.cmd = exec.Command(Program(r.t, "redis-server"), slices.Concat(r.args, args)...)
	Start(r.t, r.cmd)
	Listening(r.t, r.Addr)
}

// Kill ends the server with no chance to save.
func (r *RedisServer) Kill() { Kill(r.cmd) }
