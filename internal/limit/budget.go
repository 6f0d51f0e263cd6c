package limit

import "net/netip"

// Address returns the key for a caller's address. One IPv6 subscriber has a whole network.
func Address(address string) string {
	if addr, err := netip.ParseAddr(address); err == nil && !addr.Unmap().Is4() {
		network, _ := addr.WithZone("").Prefix(56) // it is shorter than the address
		return network.String()
	}
	return address
}

// A Budget caps what strangers may spend, from each address and in all. Half of
// it is kept for addresses that have spent little, so that a few greedy ones
// cannot starve the rest.
type Budget struct {
	modest, greedy, halves *Keyed
}

// NewBudget returns a budget of burst at once and perSecond after that. One
// address can have a sixteenth.
func NewBudget(perSecond float64, burst int) *Budget {
	return &Budget{New(perSecond/2048, burst/256), New(perSecond/16, burst/16), New(perSecond/2, burst/2)}
}

// Allow spends cost for an address, if the budget has it.
func (b *Budget) Allow(address string, cost int) bool {
	key := Address(address)
	return b.modest.Allow(key, cost) && b.halves.Allow("modest", cost) ||
		b.greedy.Allow(key, cost) && b.halves.Allow("greedy", cost)
}

// Refund returns what was spent on something that turned out to be wanted.
func (b *Budget) Refund(address string, cost int) {
	b.modest.Refund(Address(address), cost)
	b.halves.Refund("modest", cost)
}
