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
	const busy, worthReturning = 1 << 20, 4 << 20
	// The pad counts as live, so collections are further apart. It is never touched, so it takes no memory.
	pad := make([]byte, 16<<20)
	defer runtime.KeepAlive(pad)
	allocated := []metrics.Sample{{Name: "/gc/heap/allocs:bytes"}}
	var atTick, atReturn uint64
	for ticks := time.Tick(time.Second); ctx.Err() == nil; <-ticks {
		metrics.Read(allocated)
		now := allocated[0].Value.Uint64()
		if now-atTick < busy && now-atReturn > worthReturning {
			debug.FreeOSMemory()
			atReturn = now
		}
		atTick = now
	}
}
