package limit

import (
	"fmt"
	"testing"
)

func TestGateKeepsHalfForModestAddresses(t *testing.T) {
	t.Parallel()
	gate := NewGate(128)
	var passes []Pass
	enter := func(address func(int) string) int {
		for i := range 1000 {
			if pass, ok := gate.Enter(address(i), 1); ok {
				passes = append(passes, pass)
			}
		}
		return len(passes)
	}
	greedy := func(i int) string { return fmt.Sprintf("2001:db8::%x", i) } // one subscriber
	if got := enter(greedy); got != 64 {
		t.Errorf("one caller got %d of 128", got)
	}
	if got := enter(func(i int) string { return fmt.Sprintf("10.0.%d.%d", i/256, i%256) }); got != 128 {
		t.Errorf("all callers got %d of 128", got)
	}
	for _, pass := range passes {
		pass.Leave()
	}
	if passes = nil; enter(greedy) != 64 {
		t.Error("the room was not given back")
	}
}
