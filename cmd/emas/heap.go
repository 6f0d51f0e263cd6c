package main

import (
	"context"
	"runtime"
	"runtime/debug"
	"runtime/metrics"
	"time"
)

// paceCollector trades memory for speed while the process is busy, and gives it
// back once it is not. The live heap is usually a few megabytes, which under
// load would mean dozens of collections a second.
func paceCollector(ctx context.Context) {
	const busy, padding = 1 << 20, 16 << 20
	// The pad counts as live, so collections are further apart.
	var pad []byte
	allocated := []metrics.Sample{{Name: "/gc/heap/allocs:bytes"}}
	var before uint64
	for ticks := time.Tick(time.Second); ctx.Err() == nil; <-ticks {
		metrics.Read(allocated)
		now := allocated[0].Value.Uint64()
		switch working := now-before > busy; {
		case working && pad == nil:
			pad = make([]byte, padding)
			now += padding
		case !working && pad != nil:
			pad = nil
			debug.FreeOSMemory()
		}
		before = now
		runtime.KeepAlive(pad)
	}
}
