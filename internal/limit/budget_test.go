package limit

import (
	"fmt"
	"testing"
)

func TestGreedyAddressesCannotStarveTheRest(t *testing.T) {
	b, spent := NewBudget(0.001, 2560), 0
	for i := range 50 {
		for j := range 1000 {
			if b.Allow(fmt.Sprintf("2001:db8:%x::%x", i, j), 1) {
				spent++
			}
		}
	}
	if spent > 2560 || !b.Allow("192.0.2.1", 10) {
		t.Errorf("fifty networks spent %d, and left nothing for another address", spent)
	}
	for range 10_000 { // an office whose sign-ins all finish
		if b.Refund("192.0.2.1", 10); !b.Allow("192.0.2.1", 10) {
			t.Fatal("an address whose spending is refunded was refused")
		}
	}
}
