package limit

import (
	"hash/maphash"
	"sync/atomic"
)

// A Gate caps the work that is under way. Its second half is kept for addresses
// that hold little, so that a few greedy ones cannot shut out the rest.
type Gate struct {
	capacity int32
	seed     maphash.Seed
	total    atomic.Int32
	held     [1024]atomic.Int32 // by the hash of an address
}

// NewGate returns a gate with room for that many units of work.
func NewGate(capacity int) *Gate { return &Gate{capacity: int32(capacity), seed: maphash.MakeSeed()} }

// A Pass is room at a gate.
type Pass struct {
	total, held *atomic.Int32
	cost        int32
}

// Enter takes room for an address, if there is any. It never waits.
func (g *Gate) Enter(address string, cost int) (Pass, bool) {
	p := Pass{&g.total, &g.held[maphash.String(g.seed, Address(address))%uint64(len(g.held))], int32(cost)}
	total, held := p.total.Add(p.cost)-p.cost, p.held.Add(p.cost)-p.cost
	if total >= g.capacity || total >= g.capacity/2 && held > g.capacity/64 {
		p.Leave()
		return Pass{}, false
	}
	return p, true
}

// Leave gives the room back.
func (p Pass) Leave() {
	p.total.Add(-p.cost)
	p.held.Add(-p.cost)
}
