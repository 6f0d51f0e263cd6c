// Package audit records who did what. Every event goes to the audit file.
// Those that an admin will look up later are also kept in the store.
package audit

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"io"
	"log/slog"
	"math"
	"slices"
	"strings"
	"sync/atomic"
	"time"

	"github.com/emas/emas/internal/limit"
	"github.com/emas/emas/internal/refusal"
	"github.com/emas/emas/internal/store"
	"github.com/emas/emas/internal/token"
)

// An Event is one thing that happened. It never holds a token or a secret.
type Event struct {
	Time time.Time `json:"time"`
	Ref  string    `json:"ref"`
	Type string    `json:"type"` // such as token.issued

	Actor   string `json:"actor,omitzero"` // who acted, once they are authenticated
	Address string `json:"address,omitzero"`
	Person  string `json:"person,omitzero"`
	Email   string `json:"email,omitzero"`
	Client  string `json:"client,omitzero"` // its client_id
	Server  string `json:"server,omitzero"` // its name

	Grant     string   `json:"grant,omitzero"`
	GrantType string   `json:"grant_type,omitzero"`
	Token     string   `json:"jti,omitzero"`
	Asked     []string `json:"asked,omitempty"`
	Granted   []string `json:"granted,omitempty"`
	Roles     []string `json:"roles,omitempty"`

	Error  refusal.Code `json:"error,omitzero"`
	Reason string       `json:"reason,omitzero"`
	// Omitted counts the refusals since the last one recorded that were over their callers' limits.
	Omitted uint64 `json:"refusals_omitted,omitzero"`
}

// The types of the events that are too many to keep for the whole retention.
const (
	SignedIn     = "person.signed_in"
	Consented    = "consent.given"
	Refused      = "request.refused"
	TokenRevoked = "token.revoked"
)

const routineRetention = 30 * 24 * time.Hour

const (
	events store.Table[Event] = "audit"
	// Members are a filter, the time counted down and the ref, so that a page is newest first.
	eventIndex store.Index = "audit"
)

// A Log takes events. It is safe for concurrent use.
type Log struct {
	store     *store.Store
	retention time.Duration
	file      *file
	logger    *slog.Logger

	strangers *limit.Budget
	actors    *limit.Keyed
	observers []func(*Event)
	omitted   atomic.Uint64
}

// New returns a log that starts a chain of lines on out. Close it to flush them.
func New(s *store.Store, retention time.Duration, out io.Writer, logger *slog.Logger) *Log {
	return &Log{
		store: s, retention: retention, file: newFile(out, logger), logger: logger,
		strangers: limit.NewBudget(0.25, 5120), actors: limit.New(1.0/30, 300),
	}
}

// Open returns a log that goes on with the chain in the file at path. It keeps
// that many rotated files, or all if keep is 0.
func Open(s *store.Store, retention time.Duration, path string, keep int, logger *slog.Logger) (*Log, error) {
	l := New(s, retention, nil, logger)
	return l, l.file.resume(&disk{path: path, keep: keep, limit: rotateSize})
}

// SignWith starts the checkpoints, each signed with the key that signer then returns.
func (l *Log) SignWith(signer func() *token.Signer) { l.file.start(signer) }

// Close writes the lines that are waiting, and a last checkpoint.
func (l *Log) Close() error {
	if n := l.omitted.Swap(0); n > 0 {
		e := ownEvent("audit.refusals_omitted", "")
		e.Omitted = n
		l.write(e)
	}
	return l.file.close()
}

// Observe has f called with every event that is written. Call it before serving;
// f must be quick, and must not keep or change the event.
func (l *Log) Observe(f func(*Event)) { l.observers = append(l.observers, f) }

func (l *Log) write(e *Event) {
	l.file.write(e)
	for _, f := range l.observers {
		f(e)
	}
}

// NewRef returns a reference id, short enough to read out to a help desk.
func NewRef() string { return rand.Text()[:14] }

func (e *Event) stamp() {
	e.Time = time.Now().UTC()
	if e.Ref == "" {
		e.Ref = NewRef()
	}
}

// Note writes a high-volume event to the file only, if tx commits.
func (l *Log) Note(tx *store.Tx, e Event) {
	e.stamp()
	tx.OnCommit(func() { l.write(&e) })
}

// Record stores an event in the same commit as the change that it describes.
func (l *Log) Record(tx *store.Tx, e Event) error {
	e.stamp()
	tx.OnCommit(func() { l.write(&e) })
	tx.OnDoubt(func() {
		e.Error = "unconfirmed"
		l.write(&e)
	})
	return l.put(tx, &e)
}

func (l *Log) put(tx *store.Tx, e *Event) error {
	retention := l.retention
	if e.Type == SignedIn || e.Type == Consented || e.Type == Refused || e.Type == TokenRevoked {
		retention = min(retention, routineRetention)
	}
	expires := e.Time.Add(retention)
	position := countdown(e.Time) + e.Ref
	prefixes := []string{prefix("", ""), prefix(e.Person, ""), prefix("", e.Server), prefix(e.Person, e.Server)}
	slices.Sort(prefixes)
	for _, p := range slices.Compact(prefixes) {
		eventIndex.Add(tx, p+position, expires)
	}
	return events.Put(tx, e.Ref, e, expires)
}

// Refuse records a refusal and returns its reference id. Past a limit for each
// caller it only counts it, so that a flood cannot push real events out.
func (l *Log) Refuse(ctx context.Context, e Event, r *refusal.Error) string {
	e.stamp()
	if e.Actor == "" && !l.strangers.Allow(e.Address, 1) || e.Actor != "" && !l.actors.Allow(e.Actor, 1) {
		l.omitted.Add(1)
		return e.Ref
	}
	e.Type, e.Error, e.Reason, e.Omitted = Refused, r.Code, clip(r.Error(), 1000), l.omitted.Swap(0)
	e.Client, e.Asked = clip(e.Client, 300), strings.Fields(clip(strings.Join(e.Asked, " "), 500))
	l.write(&e)
	save := func() {
		err := l.store.Update(context.WithoutCancel(ctx), func(tx *store.Tx) error { return l.put(tx, &e) })
		if err != nil && !errors.Is(err, store.ErrClosed) {
			l.logger.Error("a refusal is only in the audit file", "ref", e.Ref, "error", err)
		}
	}
	if r.Code == refusal.Unavailable {
		l.logger.Warn("answered temporarily_unavailable", "ref", e.Ref, "reason", e.Reason)
	}
	if errors.Is(r, refusal.ErrFault) {
		go save() // the store may be what is down, so the answer must not wait for it
	} else {
		save()
	}
	return e.Ref
}

// clip bounds text that a caller chose.
func clip(s string, size int) string {
	if len(s) <= size {
		return s
	}
	return strings.ToValidUTF8(s[:size], "") + "…"
}

const countdownWidth = 16

func countdown(t time.Time) string {
	return fmt.Sprintf("%0*x", countdownWidth, math.MaxInt64-max(t.UnixMicro(), 0))
}

// Get returns a stored event by its reference id, or [store.ErrNotFound].
func (l *Log) Get(ctx context.Context, ref string) (*Event, error) {
	return events.Get(l.store.View(ctx), strings.ToUpper(ref))
}

// A Filter chooses the events that match all of its fields that are set.
type Filter struct {
	Person string
	Server string
	Since  time.Time // inclusive
	Until  time.Time // exclusive
}

func prefix(person, server string) string {
	switch {
	case person != "" && server != "":
		return "b/" + person + "/" + server + "/"
	case person != "":
		return "p/" + person + "/"
	case server != "":
		return "s/" + server + "/"
	}
	return "t/"
}

// List returns a page of stored events, newest first, and the cursor of the
// next page, which is empty after the last.
func (l *Log) List(ctx context.Context, f Filter, cursor string, size int) ([]*Event, string, error) {
	tx, within := l.store.View(ctx), prefix(f.Person, f.Server)
	if !f.Until.IsZero() {
		cursor = max(cursor, countdown(f.Until.Add(-time.Microsecond)))
	}
	members, err := eventIndex.Page(tx, within, within+cursor, size)
	if err != nil {
		return nil, "", err
	}
	var refs []string
	for _, m := range members {
		if cursor = m[len(within):]; cursor[:countdownWidth] > countdown(f.Since) {
			break
		}
		refs = append(refs, cursor[countdownWidth:])
	}
	if len(refs) < size {
		cursor = ""
	}
	page, err := events.GetAll(tx, refs)
	return page, cursor, err
}
