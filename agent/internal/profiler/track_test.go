package profiler

import (
	"testing"
	"time"
)

func TestARuntimesOwnThreadTakesTheNearestNativeStack(t *testing.T) {
	var compiler track
	compiler.spares.add(10*time.Second, 1)
	compiler.spares.add(12*time.Second, 2)
	for until, want := range map[time.Duration]nodeID{10500 * time.Millisecond: 1, 11500 * time.Millisecond: 2, time.Minute: 0} {
		var got nodeID
		if found := compiler.stacksFor(&credit{from: until - time.Millisecond, until: until}, 10*time.Millisecond); len(found) > 0 {
			got = found[0].node
		}
		if got != want {
			t.Errorf("work at %v gets stack %d, want %d", until, got, want)
		}
	}
}
