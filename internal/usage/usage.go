// Package usage keeps what guards report of who uses their servers. It is
// evidence for a review, not an audit trail: a retried report counts twice.
package usage

import (
	"context"
	"crypto/sha256"
	"encoding/hex"
	"errors"
	"maps"
	"slices"
	"time"

	"github.com/emas/emas/internal/policy"
	"github.com/emas/emas/internal/store"
	feedv1 "github.com/emas/emas/proto/emas/feed/v1"
)

// Retention is how long a use is remembered.
const Retention = 90 * 24 * time.Hour

// The limits hold even against a server's own credential.
const (
	rowsPerReport    = 400
	longestName      = 255
	longestClient    = 2048
	toolsPerServer   = 2000
	toolsPerCaller   = 100
	newCallersPerDay = 100_000
	mostListed       = 10_000
)

// ErrTooMany refuses a report.
var ErrTooMany = errors.New("a report may have at most 400 rows")

// A Server is what all of one server's guards have reported. Since is zero if none has.
type Server struct {
	Since    time.Time            `json:"since"`
	Reported time.Time            `json:"reported"`
	Tools    map[string]time.Time `json:"tools"`    // when each was last called
	Features map[string]time.Time `json:"features"` // when each deprecated one was last used
	// Lost is when a limit last kept something from being recorded.
	Lost       time.Time `json:"lost,omitzero"`
	NewCallers int       `json:"new_callers"` // on the day of Reported
}

// A Caller is one identity's use of one server through one client.
type Caller struct {
	Resource string               `json:"resource"`
	Subject  string               `json:"subject"`
	Client   string               `json:"client"`
	Requests uint64               `json:"requests"`
	Last     time.Time            `json:"last"`
	Tools    map[string]time.Time `json:"tools"`
}

const (
	servers store.Table[Server] = "usage"
	callers store.Table[Caller] = "caller"
	// Members are the digest of a subject or client, and then a caller's id.
	bySubject store.Index = "caller_by_subject"
	byClient  store.Index = "caller_by_client"
)

func digest(text string) string {
	sum := sha256.Sum256([]byte(text))
	return hex.EncodeToString(sum[:12])
}

func callerID(resource string, row *feedv1.Usage) string {
	return digest(digest(resource) + digest(row.Subject) + row.ClientId)
}

// Of returns what is known of a server.
func Of(tx *store.Tx, resource string) (*Server, error) {
	s, err := servers.Get(tx, resource)
	if errors.Is(err, store.ErrNotFound) {
		return &Server{Tools: map[string]time.Time{}, Features: map[string]time.Time{}}, nil
	}
	return s, err
}

// Add records one report from a guard of the resource.
func Add(ctx context.Context, db *store.Store, resource string, report *feedv1.ReportUsageRequest) error {
	if len(report.Usage) > rowsPerReport {
		return ErrTooMany
	}
	keys := []string{servers.Key(resource)}
	for _, row := range report.Usage {
		keys = append(keys, callers.Key(callerID(resource, row)))
	}
	return db.Update(ctx, func(tx *store.Tx) error {
		if err := tx.Load(keys...); err != nil {
			return err
		}
		s, err := Of(tx, resource)
		if err != nil {
			return err
		}
		s.advance(time.Now().UTC())
		if report.Incomplete {
			s.Lost = s.Reported
		}
		for _, feature := range report.Features {
			if slices.Contains(policy.DeprecatedFeatures, feature) {
				s.Features[feature] = s.Reported
			}
		}
		for _, row := range report.Usage {
			if err := s.add(tx, resource, row); err != nil {
				return err
			}
		}
		return servers.Put(tx, resource, s, s.Reported.Add(Retention))
	})
}

// advance moves the window that the record covers up to now.
func (s *Server) advance(now time.Time) {
	if s.Since.IsZero() {
		s.Since = now
	}
	if now.YearDay() != s.Reported.YearDay() {
		s.NewCallers = 0
	}
	s.Reported = now
	if start := now.Add(-Retention); s.Since.Before(start) {
		s.Since = start
		maps.DeleteFunc(s.Tools, s.isOld)
		maps.DeleteFunc(s.Features, s.isOld)
		if s.Lost.Before(start) {
			s.Lost = time.Time{}
		}
	}
}

func (s *Server) isOld(_ string, used time.Time) bool { return s.Reported.Sub(used) > Retention }

func (s *Server) add(tx *store.Tx, resource string, row *feedv1.Usage) error {
	if max(len(row.Subject), len(row.Tool)) > longestName || len(row.ClientId) > longestClient {
		s.Lost = s.Reported
		return nil
	}
	last := time.Unix(min(max(row.Last, 0), s.Reported.Unix()), 0).UTC()
	s.note(s.Tools, toolsPerServer, row.Tool, last)
	id := callerID(resource, row)
	c, err := callers.Get(tx, id)
	if errors.Is(err, store.ErrNotFound) {
		if s.NewCallers++; s.NewCallers > newCallersPerDay {
			s.Lost = s.Reported
			return nil
		}
		c = &Caller{Resource: resource, Subject: row.Subject, Client: row.ClientId, Tools: map[string]time.Time{}}
	} else if err != nil {
		return err
	}
	if c.Requests += uint64(row.Requests); last.After(c.Last) {
		c.Last = last
	}
	maps.DeleteFunc(c.Tools, s.isOld)
	s.note(c.Tools, toolsPerCaller, row.Tool, last)
	expires := s.Reported.Add(Retention)
	bySubject.Add(tx, digest(c.Subject)+id, expires)
	byClient.Add(tx, digest(c.Client)+id, expires)
	return callers.Put(tx, id, c, expires)
}

func (s *Server) note(tools map[string]time.Time, most int, tool string, used time.Time) {
	switch earlier, known := tools[tool]; {
	case tool == "":
	case !known && len(tools) >= most:
		s.Lost = s.Reported
	case used.After(earlier):
		tools[tool] = used
	}
}

// BySubject returns a person's use, and whether there is more than is returned.
func BySubject(tx *store.Tx, subject string) ([]*Caller, bool, error) {
	return list(tx, bySubject, subject)
}

// ByClient is [BySubject] for a client_id.
func ByClient(tx *store.Tx, client string) ([]*Caller, bool, error) {
	return list(tx, byClient, client)
}

func list(tx *store.Tx, index store.Index, owner string) ([]*Caller, bool, error) {
	prefix := digest(owner)
	ids, err := index.Page(tx, prefix, "", mostListed)
	if err != nil {
		return nil, false, err
	}
	for i := range ids {
		ids[i] = ids[i][len(prefix):]
	}
	found, err := callers.GetAll(tx, ids)
	return found, len(ids) == mostListed, err
}
