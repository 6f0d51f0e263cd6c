package enforce

import (
	"context"
	"errors"
	"maps"
	"net/http"
	"strings"
	"sync"
	"time"

	"github.com/emas/emas/internal/mcpwire"
)

var errEnded = errors.New("the guard has ended this reply")

// A reply is the server's way back to the caller. It edits what passes, and can
// be ended from any goroutine.
type reply struct {
	guard  *Guard
	call   *call
	to     http.ResponseWriter
	header http.Header // apart from to's, so that a refusal carries none of it
	cancel context.CancelFunc

	editor mcpwire.Editor
	edited []byte
	// samplingReference is set once a sampling request has been refused.
	samplingReference string

	mu       sync.Mutex
	status   int // zero until the reply begins
	ended    *refusal
	released bool
}

// cutOff is the answer to a call that lost its access while the server worked on
// it. It is no 401 or 403, because clients would send the call a second time.
func cutOff(why *refusal) *refusal {
	return &refusal{status: http.StatusConflict, message: "the call was cut off and may have taken effect: " + why.message, detail: why.detail}
}

// Fail has the guard answer for a server that could not be reached. The writer
// is the one that [Guard.Wrap] gave to its handler.
func Fail(w http.ResponseWriter, err error) {
	switch w := w.(type) {
	case *reply:
		w.end(badGateway(err))
	case *listing:
		w.err = err
	}
}

func (r *reply) end(why *refusal) {
	r.mu.Lock()
	defer r.mu.Unlock()
	if r.released || r.ended != nil {
		return
	}
	r.ended = why
	r.cancel()
	if r.status != 0 {
		// This frees a write that is stuck on a caller who does not read.
		_ = http.NewResponseController(r.to).SetWriteDeadline(time.Now())
	}
}

// release makes end do nothing, since the writer is about to go back to net/http.
func (r *reply) release() {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.released = true
}

// outcome returns the status that was sent, if any, and why the reply was ended, if it was.
func (r *reply) outcome() (int, *refusal) {
	r.mu.Lock()
	defer r.mu.Unlock()
	return r.status, r.ended
}

// finish returns the refusal to send for a reply that was ended before it began.
func (r *reply) finish() *refusal {
	r.WriteHeader(http.StatusOK)
	if status, ended := r.outcome(); status == 0 {
		return ended
	}
	return nil
}

func (r *reply) Header() http.Header { return r.header }

func (r *reply) WriteHeader(status int) {
	if r.editor != nil || status < http.StatusOK {
		return
	}
	// Clients read the answer to a GET as events, whatever its type.
	events := isEventStream(r.header) || r.call.request.Method == http.MethodGet && status == http.StatusOK
	r.editor = mcpwire.NewEditor(events, r.edit)
	if len(r.header["Content-Encoding"]) > 0 {
		r.end(badGateway(errors.New("the reply is compressed, so it cannot be checked")))
	}
	r.mu.Lock()
	defer r.mu.Unlock()
	if r.ended != nil {
		return
	}
	r.status = status
	h := r.to.Header()
	maps.Copy(h, r.header)
	h.Del("Content-Length")
	setReplyHeaders(h)
	// The client is left no choice but to read the reply as the editor does.
	if types := h["Content-Type"]; events {
		h.Set("Content-Type", "text/event-stream")
		h.Set("X-Accel-Buffering", "no")
	} else if len(types) > 1 {
		h["Content-Type"] = types[:1]
	}
	r.guard.sessions.wrap(h, r.call.claims)
	r.to.WriteHeader(status)
}

// isEventStream is as lax as the laxest client.
func isEventStream(h http.Header) bool {
	return strings.Contains(strings.ToLower(h.Get("Content-Type")), "text/event-stream")
}

func setReplyHeaders(h http.Header) {
	allowOrigins(h)
	h.Set("Cache-Control", "no-store, no-transform")
}

// writeStep bounds the copy that editing makes of a large write.
const writeStep = 32 << 10

func (r *reply) Write(p []byte) (int, error) {
	r.WriteHeader(http.StatusOK)
	for written := 0; written < len(p); written += writeStep {
		step := p[written:min(written+writeStep, len(p))]
		if cap(r.edited) < len(step) {
			r.edited = make([]byte, 0, len(step))
		}
		var err error
		if r.edited, err = r.editor.Append(r.edited[:0], step); err != nil {
			r.end(badGateway(err))
		}
		if _, ended := r.outcome(); ended != nil {
			return written, errEnded
		}
		if _, err := r.to.Write(r.edited); err != nil {
			return written, err
		}
	}
	return len(p), nil
}

func (r *reply) Flush() {
	r.WriteHeader(http.StatusOK)
	if _, ended := r.outcome(); ended == nil {
		_ = http.NewResponseController(r.to).Flush()
	}
}

// SetWriteDeadline lets a handler lift the HTTP server's time-out for a stream.
// There is no Unwrap, which would also let it hijack the connection.
func (r *reply) SetWriteDeadline(deadline time.Time) error {
	r.mu.Lock()
	defer r.mu.Unlock()
	if r.ended != nil {
		return errEnded
	}
	return http.NewResponseController(r.to).SetWriteDeadline(deadline)
}
