package main

import (
	"context"
	"fmt"
	"time"
)

// A scenario is one kind of work, and who is measured at it.
type scenario struct {
	name string
	// entrants are the servers that take turns. The first is emas.
	entrants []entrant
	// prepare sets the work up on one of them.
	prepare func(context.Context, *server) (*workload, error)
	targets []target
}

// scenarios is filled by each scenario's own file.
var scenarios []scenario

func (s scenario) String() string { return s.name }

// An entrant is one way to start a server.
type entrant struct {
	name  string
	start func(context.Context, *lab, *server) error
}

// A workload is what the load asks of one server.
type workload struct {
	// exchange sends a round's nth request, and checks the answer.
	exchange func(c *conn, n int) error
	// requests, if set, ends a round before its time is up.
	requests int
	// beforeRound, if set, is not measured.
	beforeRound func() error
}

func (w *workload) getReady() error {
	if w.beforeRound == nil {
		return nil
	}
	return w.beforeRound()
}

// A result is a scenario's figures, in the order of its entrants.
type result struct {
	scenario scenario
	figures  []figures
}

type figures struct {
	idleMemory float64
	ready      time.Duration
	rounds     []round
}

func (s scenario) run(ctx context.Context, l *lab) (result, error) {
	r := result{s, make([]figures, len(s.entrants))}
	servers, workloads := make([]*server, len(s.entrants)), make([]*workload, len(s.entrants))
	for i, e := range s.entrants {
		progress(s.name + ": setting up " + e.name)
		var err error
		if servers[i], err = l.server(ctx, e); err != nil {
			return r, fmt.Errorf("starting %s: %w", e.name, err)
		}
		if !servers[i].filled {
			defer servers[i].stop()
		}
		r.figures[i].idleMemory, r.figures[i].ready = servers[i].idleMemory, servers[i].ready
		if workloads[i], err = s.prepare(ctx, servers[i]); err != nil {
			return r, fmt.Errorf("preparing %s: %w", e.name, err)
		}
	}

	// Round 0 warms up the caches, and the peer's compiler.
	for number := range 1 + l.rounds {
		for i, e := range s.entrants {
			if err := workloads[i].getReady(); err != nil {
				return r, fmt.Errorf("preparing %s: %w", e.name, err)
			}
			measured, err := measure(ctx, servers[i], workloads[i], l.roundTime)
			if err != nil {
				return r, fmt.Errorf("%s: %w", e.name, err)
			}
			progress(fmt.Sprintf("%s: round %d: %s: %.0f/s", s.name, number, e.name, measured.rate))
			if number > 0 {
				r.figures[i].rounds = append(r.figures[i].rounds, measured)
			}
		}
	}
	if l.profileDir != "" {
		return r, l.profile(ctx, s.name, servers[0], workloads[0])
	}
	return r, nil
}
