package adaptive

import (
	"math/rand/v2"
	"slices"
	"testing"
	"time"
)

// closings returns the times at which windows close, with a look every 100 ms.
func closings(f *Flusher, length time.Duration, busy func(time.Duration) bool) (times []time.Duration) {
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
	got := closings(NewFlusher(0), 250*time.Second, func(now time.Duration) bool { return now <= 25*time.Second })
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
		for _, at := range closings(NewFlusher(idleWindow), 10*time.Minute, func(now time.Duration) bool { return now/time.Minute%4 == 1 }) {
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

func TestAFleetThatStartsTogetherFlushesApart(t *testing.T) {
	const agents = 1000
	random, perSecond := rand.New(rand.NewPCG(1, 2)), map[time.Duration]int{}
	for range agents {
		f := NewFlusher(0)
		f.Spread(random.Float64)
		for _, at := range closings(f, time.Minute, func(time.Duration) bool { return true }) {
			perSecond[at/time.Second]++
		}
	}
	for second, count := range perSecond {
		if count > agents/5 {
			t.Errorf("%d of %d flush in second %d", count, agents, second)
		}
	}
}

func TestAWindowClosesJustBeforeTheEnd(t *testing.T) {
	for _, end := range []time.Duration{3 * time.Second, 15 * time.Second, 5 * time.Minute} {
		f := NewFlusher(0)
		f.Before(end)
		times := closings(f, end, func(time.Duration) bool { return false })
		if left := end - times[len(times)-1]; left < end/100 && left < time.Second || left > 2*time.Second {
			t.Errorf("before %v, windows close at %v", end, times)
		}
	}
}
