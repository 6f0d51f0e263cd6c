// Command bench measures the real emas binary, with every default on, against
// npm's oidc-provider (the peer) and the least that Go could do (the floor).
//
//	go run ./internal/bench [-run REGEXP] [-rounds N] [-time D] [-profile DIR]
//
// Each server shares core 0 with its store, and the load has core 1. Hardware
// drifts, so the servers take turns in short rounds, and only figures from one
// run compare. One wrong answer ends the run.
//
// It needs Linux with two cores, taskset, redis-server, Node.js 22, and `npm ci`
// run in internal/emastest/node. To add a scenario, see credentials.go.
package main

import (
	"context"
	"flag"
	"fmt"
	"os"
	"os/signal"
	"regexp"
	"slices"
	"syscall"
	"time"
)

type options struct {
	rounds     int
	roundTime  time.Duration
	dataDir    string
	profileDir string
}

func main() {
	var o options
	selection := flag.String("run", "", "run only the scenarios whose names match this `regexp`")
	floorRoster := flag.String("floor", "", "serve as the floor, for the roster in this `file`; the benchmark does this itself")
	flag.IntVar(&o.rounds, "rounds", 5, "how many turns each server gets, after one to warm up")
	flag.DurationVar(&o.roundTime, "time", 2*time.Second, "the longest that a turn lasts")
	flag.StringVar(&o.dataDir, "data", os.TempDir(), "the `folder` for the stores, which should be on a real disk")
	flag.StringVar(&o.profileDir, "profile", "", "give emas one more turn in each scenario, and put its CPU profile in this `folder`")
	flag.Parse()

	var err error
	if *floorRoster != "" {
		err = serveFloor(*floorRoster)
	} else {
		err = run(*selection, o)
	}
	if err != nil {
		fmt.Fprintln(os.Stderr, "bench:", err)
		os.Exit(1)
	}
}

func run(selection string, o options) error {
	if o.rounds < 1 || o.rounds > 100 || o.roundTime < 100*time.Millisecond || o.roundTime > time.Minute {
		return fmt.Errorf("-rounds must be from 1 to 100, and -time from 100ms to 1m")
	}
	pattern, err := regexp.Compile(selection)
	if err != nil {
		return fmt.Errorf("-run: %w", err)
	}
	chosen := slices.DeleteFunc(slices.Clone(scenarios), func(s scenario) bool { return !pattern.MatchString(s.name) })
	if len(chosen) == 0 {
		return fmt.Errorf("-run matches none of %v", scenarios)
	}

	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	defer stop()
	l, err := openLab(ctx, o)
	if err != nil {
		return err
	}
	defer l.close()
	var results []result
	for _, s := range chosen {
		var r result
		if r, err = s.run(ctx, l); err != nil {
			err = fmt.Errorf("%s: %w", s.name, err)
			break
		}
		results = append(results, r)
	}
	if len(results) > 0 {
		report(os.Stdout, o, results)
	}
	return err
}

func progress(line string) { fmt.Fprintln(os.Stderr, line) }
