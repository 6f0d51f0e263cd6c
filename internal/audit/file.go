package audit

import (
	"bytes"
	"fmt"
	"io"
	"log/slog"
	"sync"
	"time"

	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"

	"github.com/emas/emas/internal/token"
)

const (
	flushSize       = 64 << 10
	flushDelay      = 50 * time.Millisecond
	checkpointDelay = 5 * time.Second
)

// A file writes events as a chain of JSON lines, many to a write. A slow
// writer holds up its callers, so nothing is dropped for lack of room.
type file struct {
	out    io.Writer
	disk   *disk // out, if that is a file of our own
	logger *slog.Logger

	mu         sync.Mutex
	waiting    bytes.Buffer
	flushTimer *time.Timer
	last       link
	flushed    uint64 // the last line that has left waiting
	lostFrom   uint64 // the first line that could not be written, until that is reported
	closed     bool

	signer    func() *token.Signer
	signTimer *time.Timer
	unsigned  bool   // there are events after the last checkpoint
	opening   string // the reason for the first checkpoint
}

func newFile(out io.Writer, logger *slog.Logger) *file {
	f := &file{out: out, logger: logger, last: origin, opening: started}
	f.flushTimer = time.AfterFunc(flushDelay, func() { f.locked(f.flush) })
	f.signTimer = time.AfterFunc(checkpointDelay, func() {
		f.locked(func() {
			if f.unsigned {
				f.checkpoint(periodic)
			}
		})
	})
	return f
}

func (f *file) locked(do func()) {
	f.mu.Lock()
	defer f.mu.Unlock()
	do()
}

func ownEvent(kind, reason string) *Event {
	e := &Event{Type: kind, Actor: "emas", Reason: reason}
	e.stamp()
	return e
}

// resume makes d the output, and goes on from its last line.
func (f *file) resume(d *disk) error {
	f.mu.Lock()
	defer f.mu.Unlock()
	line, torn, err := d.resume()
	if err != nil {
		return err
	}
	f.out, f.disk = d, d
	if last, _, ok := parseLine(line); ok {
		f.last, f.flushed = last, last.seq
	}
	var end checkpointLine
	if len(line)+len(torn) > 0 && (!isCheckpoint(line) || json.Unmarshal(line, &end) != nil || end.Reason != stopped) {
		f.opening = recovered
	}
	if len(torn) > 0 {
		f.add(ownEvent("audit.line_torn", string(torn)))
	}
	return nil
}

func (f *file) start(signer func() *token.Signer) {
	f.locked(func() {
		f.signer = signer
		f.checkpoint(f.opening)
		f.flush()
	})
}

func (f *file) write(e *Event) {
	f.mu.Lock()
	defer f.mu.Unlock()
	if f.add(e); f.waiting.Len() >= flushSize || f.closed {
		f.flush()
	}
}

func (f *file) add(e *Event) {
	if !f.unsigned {
		f.unsigned = true
		f.signTimer.Reset(checkpointDelay)
	}
	if err := addLine(f, e); err != nil {
		f.logger.Error("an audit event could not be encoded", "ref", e.Ref, "error", err)
	}
}

func addLine[Line Event | checkpointLine](f *file, line *Line) error {
	start := f.waiting.Len()
	if start == 0 {
		f.flushTimer.Reset(flushDelay)
	}
	if err := json.MarshalWrite(&f.waiting, line, jsontext.AllowInvalidUTF8(true)); err != nil {
		f.waiting.Truncate(start)
		return err
	}
	f.last.extend(&f.waiting, start)
	return nil
}

func (f *file) checkpoint(reason string) {
	if f.signer == nil || f.closed {
		return
	}
	line := &checkpointLine{Type: checkpointEvent, Time: time.Now().UTC(), Reason: reason}
	payload, err := json.Marshal(checkpoint{f.last.seq, string(f.last.hash[:]), line.Time, reason})
	if err == nil {
		line.Signed, err = f.signer().SignJSON(checkpointType, payload)
	}
	if err == nil {
		err = addLine(f, line)
	}
	if f.unsigned = err != nil; f.unsigned {
		f.logger.Error("cannot sign the audit file", "error", err)
	}
}

func (f *file) flush() {
	if f.send() && f.disk != nil && f.disk.full() {
		f.rotate()
	}
}

// send writes the waiting lines. Those that cannot be written go to the log
// and keep their numbers, so that the file shows the gap.
func (f *file) send() bool {
	if f.waiting.Len() == 0 {
		return false
	}
	first := f.flushed + 1
	_, err := f.out.Write(f.waiting.Bytes())
	if err != nil {
		f.logger.Error("the audit file cannot be written; its lines follow", "error", err, "lines", f.waiting.String())
	}
	f.waiting.Reset()
	f.flushed = f.last.seq
	switch {
	case err != nil && f.lostFrom == 0:
		f.lostFrom = first
	case err == nil && f.lostFrom != 0:
		f.add(ownEvent("audit.lines_diverted", fmt.Sprintf("seq %d to %d could not be written, and are in the server's log", f.lostFrom, first-1)))
		f.lostFrom = 0
		return f.send()
	}
	return err == nil
}

func (f *file) rotate() {
	f.checkpoint(rotated)
	f.send()
	if err := f.disk.rotate(); err != nil {
		f.logger.Error("cannot rotate the audit file", "error", err)
		return
	}
	f.checkpoint(continued)
	deleted, err := f.disk.prune()
	if err != nil {
		f.logger.Error("cannot delete an old audit file", "error", err)
	}
	for _, name := range deleted {
		f.logger.Warn("deleted an old audit file; ship the files elsewhere, or set audit.keep_files to 0", "file", name)
		f.add(ownEvent("audit.file_deleted", name))
	}
	f.send()
}

func (f *file) close() error {
	f.mu.Lock()
	defer f.mu.Unlock()
	f.checkpoint(stopped)
	f.send()
	if f.closed = true; f.disk == nil {
		return nil
	}
	return f.disk.close()
}
