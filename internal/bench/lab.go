package main

import (
	"context"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"runtime/debug"
	"strconv"
	"strings"
	"time"
)

const (
	serverCore = "0"
	loadCore   = "1"
)

// A lab is what the scenarios of one run share.
type lab struct {
	options
	root   string // of the module
	dir    string // deleted at the end
	binary string
	// servers has the latest of each entrant, by name.
	servers map[string]*server
}

// openLab builds emas, and then moves this process to the load's core.
func openLab(ctx context.Context, o options) (_ *lab, err error) {
	l := &lab{options: o, servers: map[string]*server{}}
	if l.root, err = output(ctx, "go", "list", "-m", "-f", "{{.Dir}}"); err != nil {
		return nil, err
	}
	if l.dir, err = os.MkdirTemp(o.dataDir, "emas-bench-"); err != nil {
		return nil, err
	}
	if err = l.build(ctx); err == nil {
		_, err = output(ctx, "taskset", "--all-tasks", "--cpu-list", "--pid", loadCore, strconv.Itoa(os.Getpid()))
	}
	if err != nil {
		l.close()
		return nil, err
	}
	runtime.GOMAXPROCS(1)
	debug.SetGCPercent(400) // the load's own pauses would count as the servers' latency
	return l, nil
}

func (l *lab) build(ctx context.Context) (err error) {
	progress("building emas")
	if l.dir, err = filepath.Abs(l.dir); err != nil {
		return err
	}
	l.binary = filepath.Join(l.dir, "emas")
	args := []string{"build", "-C", l.root, "-o", l.binary}
	if l.profileDir != "" {
		overlay, err := l.profilingOverlay()
		if err != nil {
			return err
		}
		args = append(args, "-overlay", overlay)
	}
	_, err = output(ctx, "go", append(args, "./cmd/emas")...)
	return err
}

// server starts an entrant, unless it is a filled one that is running.
func (l *lab) server(ctx context.Context, e entrant) (*server, error) {
	if s := l.servers[e.name]; s != nil && s.filled {
		return s, nil
	}
	dir, err := os.MkdirTemp(l.dir, "")
	if err != nil {
		return nil, err
	}
	s := &server{company: smallCompany, dir: dir}
	l.servers[e.name] = s
	if err := s.start(ctx, l, e); err != nil {
		return nil, err
	}
	time.Sleep(2 * l.roundTime) // setting up is work, so it is not idle at once
	idle, err := s.usage()
	s.idleMemory = idle.memory
	return s, err
}

func (l *lab) close() {
	for _, s := range l.servers {
		s.stop()
	}
	_ = os.RemoveAll(l.dir)
}

func output(ctx context.Context, program string, args ...string) (string, error) {
	cmd := exec.CommandContext(ctx, program, args...)
	cmd.Stderr = os.Stderr
	out, err := cmd.Output()
	if err != nil {
		return "", fmt.Errorf("%s: %w", cmd, err)
	}
	return strings.TrimSpace(string(out)), nil
}
