package feed

import (
	"sync"
	"weak"

	"github.com/emas/emas/internal/journal"
	"github.com/emas/emas/internal/revocation"
)

// A snapshot is all the cutoffs in force at a position. It is never changed.
type snapshot struct {
	position *journal.Position
	cutoffs  []revocation.Cutoff
}

// snapshots lets the guards that connect together, as all do after a restart, share one copy.
type snapshots struct {
	mu     sync.Mutex
	latest weak.Pointer[snapshot]
}

// take returns a snapshot with every change that the journal has applied.
func (s *snapshots) take(j *journal.Follower) *snapshot {
	s.mu.Lock()
	defer s.mu.Unlock()
	position, shared := j.Latest(), s.latest.Value()
	if shared == nil || shared.position != position {
		shared = &snapshot{position, j.Revoked.Snapshot()}
		s.latest = weak.Make(shared)
	}
	return shared
}
