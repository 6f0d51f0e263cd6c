package main

import (
	"context"
	"errors"
	"fmt"
	"net"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"time"

	"github.com/go-jose/go-jose/v4"
	"github.com/go-json-experiment/json"

	"github.com/emas/emas/idp/idptest"
	"github.com/emas/emas/internal/sandbox"
	"github.com/emas/emas/metadata"
)

// A server is an authorization server under load. Each has emas's paths.
type server struct {
	company company
	filled  bool // its store had the company before it started
	dir     string
	addr    string
	keys    jose.JSONWebKeySet

	// Its entrant sets these.
	jobs, guards []credential // by the number of the job, and of the MCP server
	opaque       bool         // its access tokens are not JWTs
	idp          *idptest.IdP // emas only
	profileAddr  string       // emas only

	grants     []*grant
	idleMemory float64       // MB, with the company set up but before any work
	ready      time.Duration // from starting emas again after a kill until /readyz says so

	processes []*exec.Cmd
}

type credential struct {
	ID     string `json:"id"`
	Secret string `json:"secret"`
}

func (s *server) issuer() string { return "http://" + s.addr }

func (s *server) start(ctx context.Context, l *lab, e entrant) (err error) {
	if s.addr, err = freeAddr(); err != nil {
		return err
	}
	if err := e.start(ctx, l, s); err != nil {
		return err
	}
	reply, err := sandbox.Do(ctx, http.MethodGet, s.issuer()+metadata.JWKSPath, "")
	if err != nil {
		return err
	}
	return json.Unmarshal([]byte(reply.Body), &s.keys)
}

var handedOut []string

// freeAddr never returns an address twice, since its caller binds it only later.
func freeAddr() (string, error) {
	for range 100 {
		l, err := net.Listen("tcp", "127.0.0.1:0")
		if err != nil {
			return "", err
		}
		addr := l.Addr().String()
		if l.Close() == nil && !slices.Contains(handedOut, addr) {
			handedOut = append(handedOut, addr)
			return addr, nil
		}
	}
	return "", errors.New("found no free port")
}

// launch starts one of the server's processes on the servers' core, and waits until it listens at addr.
func (s *server) launch(ctx context.Context, addr, program string, args ...string) error {
	path, err := exec.LookPath(program)
	if err != nil {
		return err
	}
	log, err := os.Create(filepath.Join(s.dir, filepath.Base(program)+".log"))
	if err != nil {
		return err
	}
	defer log.Close()
	cmd := exec.Command("taskset", append([]string{"--cpu-list", serverCore, path}, args...)...)
	cmd.Dir, cmd.Stdout, cmd.Stderr = s.dir, log, log
	// A GOGC or NODE_OPTIONS in the caller's shell would not be a default.
	cmd.Env = []string{"NODE_ENV=production", profileVariable + "=" + s.profileAddr}
	if err := cmd.Start(); err != nil {
		return err
	}
	s.processes = append(s.processes, cmd)
	for deadline := time.Now().Add(20 * time.Second); time.Now().Before(deadline) && ctx.Err() == nil; time.Sleep(5 * time.Millisecond) {
		if c, err := net.Dial("tcp", addr); err == nil {
			return c.Close()
		}
	}
	said, err := os.ReadFile(log.Name())
	return errors.Join(fmt.Errorf("%s is not listening; it said:\n%s", program, said), err)
}

// killLast kills the process that was launched last.
func (s *server) killLast() {
	last := len(s.processes) - 1
	_ = s.processes[last].Process.Kill()
	_ = s.processes[last].Wait()
	s.processes = s.processes[:last]
}

func (s *server) stop() {
	for len(s.processes) > 0 {
		s.killLast()
	}
	if s.idp != nil {
		s.idp.Close()
		s.idp = nil
	}
}

// usage adds up the server and its store.
func (s *server) usage() (total usage, err error) {
	for _, cmd := range s.processes {
		u, err := usageOf(cmd.Process.Pid)
		if err != nil {
			return total, err
		}
		total.cpu += u.cpu
		total.memory += u.memory
		total.faults += u.faults
	}
	return total, nil
}
