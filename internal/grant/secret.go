package grant

import (
	"crypto/hmac"
	"errors"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/emas/emas/internal/registry"
	"github.com/emas/emas/internal/store"
)

// Code returns the grant's authorization code.
func (g *Grant) Code(state *registry.State) string { return g.secretAt(state, 0) }

// A code or refresh token is the grant's id, a generation and a MAC, so every
// old one stays recognisable and none is stored.
func (g *Grant) secretAt(state *registry.State, generation uint64) string {
	name := g.ID + "." + strconv.FormatUint(generation, 10)
	return name + "." + state.Keys.MAC("grant", name+"."+g.Salt)
}

// A Presented is a genuine code or refresh token, which may no longer be good.
type Presented struct {
	Grant      *Grant
	Generation uint64
}

// IsCode tells a code from a refresh token.
func (p Presented) IsCode() bool { return p.Generation == 0 }

// Successor returns the refresh token that [Service.Rotate] makes current.
func (p Presented) Successor(state *registry.State) string { return p.Grant.secretAt(state, p.next()) }

func (p Presented) next() uint64 { return max(p.Grant.Generation, p.Generation+1) }

// Present returns the grant that a code or refresh token belongs to, or a refusal.
func (s *Service) Present(tx *store.Tx, state *registry.State, secret string) (Presented, error) {
	id, rest, _ := strings.Cut(secret, ".")
	number, _, _ := strings.Cut(rest, ".")
	generation, err := strconv.ParseUint(number, 10, 64)
	if err != nil || len(id) > 64 {
		return Presented{}, ErrOver.Because("it is malformed")
	}
	g, err := grants.Get(tx, id)
	if errors.Is(err, store.ErrNotFound) {
		return Presented{}, ErrOver.Because("there is no such grant; it may have expired")
	} else if err != nil {
		return Presented{}, err
	}
	if !hmac.Equal([]byte(secret), []byte(g.secretAt(state, generation))) {
		return Presented{}, ErrOver.Because("its MAC is wrong")
	}
	return Presented{g, generation}, nil
}

// A rotation says when the generations from From up to the next rotation's were replaced.
type rotation struct {
	From uint64 `json:"from"`
	At   int64  `json:"at"` // Unix milliseconds
}

// Spent reports whether presenting this is a replay: a code for the second
// time, or a refresh token that was replaced before the grace window.
func (s *Service) Spent(p Presented) bool {
	if p.Generation >= p.Grant.Generation {
		return false
	}
	recent := s.recentRotations(p.Grant)
	return p.IsCode() || len(recent) == 0 || p.Generation < recent[0].From
}

func (s *Service) recentRotations(g *Grant) []rotation {
	oldest := time.Now().Add(-s.Lifetimes.RefreshGrace.AsDuration()).UnixMilli()
	return slices.DeleteFunc(slices.Clone(g.Rotations), func(r rotation) bool { return r.At < oldest })
}

// Rotate replaces what was presented, having issued access for it. A token
// inside its grace window leaves the current one in place, so the family never forks.
func (s *Service) Rotate(tx *store.Tx, p Presented, access *Access) error {
	g, now := p.Grant, time.Now()
	switch {
	case p.Generation < g.Generation:
		if slices.Equal(g.Roles, access.Claims.Roles) {
			return nil
		}
	case p.IsCode():
		byPerson.Add(tx, g.indexEntry(), g.Expires)
		tx.Replicate()               // a refresh token outlives a lost rotation, but not a lost redemption
		grants.UndoOnDoubt(tx, g.ID) // the client gets no token then, and its next try is no replay
	default:
		s.noteRotation(g, p.Generation, now.UnixMilli())
	}
	if p.Generation > g.Generation {
		s.Directory.Logger.Error("the store has lost a write: a refresh token is newer than its grant", "grant", g.ID)
	}
	g.Generation = p.next()
	g.Used, g.Roles, g.Revision = now, access.Claims.Roles, access.Claims.Revision
	return g.save(tx)
}

// noteRotation merges rotations that fall in the same eighth of the grace
// window, so that the list stays short however fast a client refreshes.
func (s *Service) noteRotation(g *Grant, generation uint64, now int64) {
	g.Rotations = s.recentRotations(g)
	width := max(s.Lifetimes.RefreshGrace.AsDuration().Milliseconds()/8, 1)
	if n := len(g.Rotations); n > 0 && g.Rotations[n-1].At/width == now/width {
		g.Rotations[n-1].At = now
		return
	}
	g.Rotations = append(g.Rotations, rotation{generation, now})
}

// FailCode counts a failed attempt at an unspent code, and withdraws the code after a few.
func (s *Service) FailCode(tx *store.Tx, g *Grant) error {
	const attempts = 3
	if g.Failures++; g.Failures >= attempts {
		grants.Delete(tx, g.ID)
		return nil
	}
	return g.save(tx)
}
