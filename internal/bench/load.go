package main

import (
	"cmp"
	"context"
	"errors"
	"math"
	"os"
	"slices"
	"sync/atomic"
	"time"

	"golang.org/x/sync/errgroup"
)

const connections = 32

// drive calls exchange with 0, 1, 2 and so on over all the connections, until it
// has made that many requests or time is up. It returns how long each answer took.
func drive(ctx context.Context, s *server, requests int, limit time.Duration, exchange func(*conn, int) error) ([]time.Duration, error) {
	conns := make([]*conn, connections)
	for i := range conns {
		c, err := dial(s.addr)
		if err != nil {
			return nil, err
		}
		defer c.socket.Close()
		conns[i] = c
	}
	timed, cancel := context.WithTimeout(ctx, limit)
	defer cancel()
	group, running := errgroup.WithContext(timed)
	var taken atomic.Int64
	for _, c := range conns {
		group.Go(func() error {
			for running.Err() == nil {
				n := int(taken.Add(1)) - 1
				if n >= requests {
					break
				}
				if err := exchange(c, n); err != nil {
					return err
				}
			}
			return nil
		})
	}
	if err := errors.Join(group.Wait(), ctx.Err()); err != nil {
		return nil, err
	}
	var waits []time.Duration
	for _, c := range conns {
		waits = append(waits, c.waits...)
	}
	return waits, nil
}

// setUp is drive for work that is not measured, and must all be done.
func setUp(ctx context.Context, s *server, requests int, exchange func(*conn, int) error) error {
	var done atomic.Int64
	_, err := drive(ctx, s, requests, 10*time.Minute, func(c *conn, n int) error {
		done.Add(1)
		return exchange(c, n)
	})
	if err == nil && done.Load() < int64(requests) {
		return errors.New("setting up took too long")
	}
	return err
}

// A round is one server's turn under load.
type round struct {
	rate        float64 // requests a second
	median, p99 float64 // ms
	cpu         float64 // µs a request, in the server and its store
	memory      float64 // their MB at the end
	faults      float64 // the pages that they read from disk, for each request
	loadCore    float64 // the percentage of its core that the load took
}

func measure(ctx context.Context, s *server, w *workload, limit time.Duration) (round, error) {
	serverBefore, loadBefore, err := bothUsages(s)
	if err != nil {
		return round{}, err
	}
	start := time.Now()
	waits, err := drive(ctx, s, cmp.Or(w.requests, math.MaxInt), limit, w.exchange)
	took := time.Since(start)
	if err != nil {
		return round{}, err
	}
	serverAfter, loadAfter, err := bothUsages(s)
	if err != nil {
		return round{}, err
	}
	if len(waits) == 0 {
		return round{}, errors.New("no request was answered")
	}
	slices.Sort(waits)
	answered := float64(len(waits))
	return round{
		rate:     answered / took.Seconds(),
		median:   waits[len(waits)/2].Seconds() * 1e3,
		p99:      waits[len(waits)*99/100].Seconds() * 1e3,
		cpu:      (serverAfter.cpu - serverBefore.cpu).Seconds() * 1e6 / answered,
		memory:   serverAfter.memory,
		faults:   float64(serverAfter.faults-serverBefore.faults) / answered,
		loadCore: 100 * (loadAfter.cpu - loadBefore.cpu).Seconds() / took.Seconds(),
	}, nil
}

func bothUsages(s *server) (ofServer, ofLoad usage, err error) {
	ofServer, serverErr := s.usage()
	ofLoad, loadErr := usageOf(os.Getpid())
	return ofServer, ofLoad, errors.Join(serverErr, loadErr)
}
