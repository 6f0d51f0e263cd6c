package main

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"os"
	"path/filepath"

	"github.com/go-json-experiment/json"

	"github.com/emas/emas/internal/sandbox"
)

const profileVariable = "BENCH_PROFILE_ADDR"

// profilingSource joins cmd/emas for one build. A GET starts a CPU profile, and
// a POST ends it and returns it.
const profilingSource = `package main

import (
	"bytes"
	"net/http"
	"os"
	"runtime/pprof"
)

func init() {
	var profile bytes.Buffer
	go http.ListenAndServe(os.Getenv("` + profileVariable + `"), http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if r.Method == http.MethodGet {
			pprof.StartCPUProfile(&profile)
			return
		}
		pprof.StopCPUProfile()
		profile.WriteTo(w)
	}))
}
`

// profilingOverlay returns a file for `go build -overlay`, so that the product needs no profiler of its own.
func (l *lab) profilingOverlay() (string, error) {
	source, overlay := filepath.Join(l.dir, "profiling.go"), filepath.Join(l.dir, "overlay.json")
	text, err := json.Marshal(map[string]map[string]string{"Replace": {filepath.Join(l.root, "cmd", "emas", "bench_profiling.go"): source}})
	return overlay, errors.Join(err, os.WriteFile(source, []byte(profilingSource), 0o600), os.WriteFile(overlay, text, 0o600))
}

// profile gives emas a turn of its own, since profiling would slow a measured one.
func (l *lab) profile(ctx context.Context, name string, s *server, w *workload) error {
	if err := errors.Join(w.getReady(), os.MkdirAll(l.profileDir, 0o755)); err != nil {
		return err
	}
	if _, err := sandbox.Do(ctx, http.MethodGet, "http://"+s.profileAddr, ""); err != nil {
		return err
	}
	if _, err := measure(ctx, s, w, 3*l.roundTime); err != nil {
		return err
	}
	reply, err := sandbox.Do(ctx, http.MethodPost, "http://"+s.profileAddr, "")
	if err != nil {
		return err
	}
	file := filepath.Join(l.profileDir, name+".pprof")
	progress(fmt.Sprintf("%s: see `go tool pprof -top -cum %s`", name, file))
	return os.WriteFile(file, []byte(reply.Body), 0o644)
}
