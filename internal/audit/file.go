package audit

import (
	"bytes"
	"io"
	"log/slog"
	"sync"
	"time"

	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"
)

const (
	flushSize  = 64 << 10
	flushDelay = 50 * time.Millisecond
)

// A file writes events as JSON lines, many to a write. A slow writer holds up
// its callers, so nothing is dropped for lack of room.
type file struct {
	out    io.Writer
	logger *slog.Logger

	mu      sync.Mutex
	waiting bytes.Buffer
	timer   *time.Timer
}

func newFile(out io.Writer, logger *slog.Logger) *file {
	f := &file{out: out, logger: logger}
	f.timer = time.AfterFunc(flushDelay, f.flush)
	return f
}

func (f *file) write(e *Event) {
	f.mu.Lock()
	defer f.mu.Unlock()
	if f.waiting.Len() == 0 {
		f.timer.Reset(flushDelay)
	}
	if err := json.MarshalWrite(&f.waiting, e, jsontext.AllowInvalidUTF8(true)); err != nil {
		f.logger.Error("an audit event could not be encoded", "ref", e.Ref, "error", err)
	}
	f.waiting.WriteByte('\n')
	if f.waiting.Len() >= flushSize {
		f.flushLocked()
	}
}

func (f *file) flush() {
	f.mu.Lock()
	defer f.mu.Unlock()
	f.flushLocked()
}

func (f *file) flushLocked() {
	if f.waiting.Len() == 0 {
		return
	}
	if _, err := f.out.Write(f.waiting.Bytes()); err != nil {
		f.logger.Error("the audit file cannot be written; its lines follow", "error", err, "lines", f.waiting.String())
	}
	f.waiting.Reset()
}
