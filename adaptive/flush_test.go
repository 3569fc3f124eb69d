package adaptive

import (
	"slices"
	"testing"
	"time"
)

// closings returns the times at which windows close, with a look every 100 ms.
func closings(idleWindow, length time.Duration, busy func(time.Duration) bool) (times []time.Duration) {
	f := NewFlusher(idleWindow)
	for now := time.Duration(0); now < length; {
		next := min(now+100*ms, f.Deadline())
		if busy(next) {
			f.Observe(next, next-now)
		}
		if now = next; f.Due(now) {
			f.Closed(now)
			times = append(times, now)
		}
	}
	return times
}

func TestWindowsLastTenSecondsThenCloseOnIdleAndDouble(t *testing.T) {
	got := closings(0, 250*time.Second, func(now time.Duration) bool { return now <= 25*time.Second })
	var want []time.Duration
	for _, second := range []int{10, 20, 26, 46, 86, 146, 206} {
		want = append(want, time.Duration(second)*time.Second)
	}
	if !slices.Equal(got, want) {
		t.Errorf("windows close at %v, want %v", got, want)
	}
}

func TestNoWindowOutlastsHalfTheIdleWindow(t *testing.T) {
	for _, idleWindow := range []time.Duration{time.Second, 15 * time.Second, time.Minute, 15 * time.Minute} {
		var last time.Duration
		for _, at := range closings(idleWindow, 10*time.Minute, func(now time.Duration) bool { return now/time.Minute%4 == 1 }) {
			if at-last >= idleWindow/2 || at-last > time.Minute {
				t.Fatalf("with an idle window of %v, one lasted %v", idleWindow, at-last)
			}
			last = at
		}
		if last < 9*time.Minute {
			t.Errorf("with an idle window of %v, the last closed at %v", idleWindow, last)
		}
	}
}
