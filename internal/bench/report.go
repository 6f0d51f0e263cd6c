package main

import (
	"fmt"
	"io"
	"os"
	"regexp"
	"runtime"
	"slices"
	"time"
)

// A target bounds one of emas's figures, as a multiple of another entrant's.
type target struct {
	figure  string
	of      func(figures) []float64 // one value for each round
	against string
	bound   float64 // 0 if the ratio is only reported
	atLeast bool
}

func timesPeerRate(least float64) target {
	return target{"requests/s", figures.rates, peerName, least, true}
}

func cpuAtMost(times float64, against string) target {
	return target{"CPU a request", figures.cpus, against, times, false}
}

// memoryTargets hold in every scenario that has the peer.
var memoryTargets = []target{
	{"RSS idle", func(f figures) []float64 { return []float64{f.idleMemory} }, peerName, 0.5, false},
	{"RSS under load", figures.memories, peerName, 0.5, false},
}

func (f figures) each(value func(round) float64) (values []float64) {
	for _, r := range f.rounds {
		values = append(values, value(r))
	}
	return values
}

func (f figures) rates() []float64    { return f.each(func(r round) float64 { return r.rate }) }
func (f figures) cpus() []float64     { return f.each(func(r round) float64 { return r.cpu }) }
func (f figures) memories() []float64 { return f.each(func(r round) float64 { return r.memory }) }

func (f figures) readyIn() string {
	if f.ready == 0 {
		return ""
	}
	return f.ready.Round(time.Millisecond).String()
}

func median(values []float64) float64 {
	sorted := slices.Sorted(slices.Values(values))
	return (sorted[(len(sorted)-1)/2] + sorted[len(sorted)/2]) / 2
}

// ratios divides round by round, since neighbouring turns met the same hardware.
func (t target) ratios(emas, other figures) []float64 {
	ratios := t.of(emas)
	for i, divisor := range t.of(other) {
		ratios[i] /= divisor
	}
	return ratios
}

func (t target) verdict(ratio float64) string {
	if t.bound == 0 {
		return "none"
	}
	sign, met := "≤", ratio <= t.bound
	if t.atLeast {
		sign, met = "≥", ratio >= t.bound
	}
	if met {
		return fmt.Sprintf("%s %g×: met", sign, t.bound)
	}
	return fmt.Sprintf("%s %g×: **missed**", sign, t.bound)
}

// report prints Markdown.
func report(w io.Writer, o options, results []result) {
	fmt.Fprintf(w, "%s, %s. Medians of %d interleaved rounds of up to %v, over %d connections. CPU and RSS include the store.\n\n",
		processor(), runtime.Version(), o.rounds, o.roundTime, connections)
	fmt.Fprintln(w, "| Scenario | Server | Requests/s | Median ms | p99 ms | CPU µs a request | RSS MB idle | RSS MB under load | Disk reads a request | Load's core busy | Ready in |")
	fmt.Fprintln(w, "|---|---|--:|--:|--:|--:|--:|--:|--:|--:|--:|")
	for _, r := range results {
		for i, f := range r.figures {
			fmt.Fprintf(w, "| %s | %s | %.0f | %.2f | %.2f | %.0f | %.0f | %.0f | %.2f | %.0f%% | %s |\n", r.scenario.name, r.scenario.entrants[i].name,
				median(f.rates()), median(f.each(func(r round) float64 { return r.median })), median(f.each(func(r round) float64 { return r.p99 })),
				median(f.cpus()), f.idleMemory, median(f.memories()), median(f.each(func(r round) float64 { return r.faults })),
				median(f.each(func(r round) float64 { return r.loadCore })), f.readyIn())
		}
	}

	fmt.Fprintln(w, "\n| Scenario | Figure of emas | Against | Ratio | Range over rounds | Target |\n|---|---|---|--:|--:|---|")
	for _, r := range results {
		for _, t := range slices.Concat(r.scenario.targets, memoryTargets) {
			other := slices.IndexFunc(r.scenario.entrants, func(e entrant) bool { return e.name == t.against })
			if other < 0 {
				continue
			}
			ratios := t.ratios(r.figures[0], r.figures[other])
			fmt.Fprintf(w, "| %s | %s | %s | %.2f× | %.2f to %.2f | %s |\n",
				r.scenario.name, t.figure, t.against, median(ratios), slices.Min(ratios), slices.Max(ratios), t.verdict(median(ratios)))
		}
	}
}

func processor() string {
	info, _ := os.ReadFile("/proc/cpuinfo")
	if match := regexp.MustCompile(`model name\s*: (.+)`).FindSubmatch(info); match != nil {
		return string(match[1])
	}
	return runtime.GOARCH
}
