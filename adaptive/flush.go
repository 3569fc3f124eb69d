package adaptive

import "time"

const (
	busyWindow   = 10 * time.Second
	longestFlush = time.Minute
	// fallIdle is how long a workload must be quiet before its window is closed,
	// since the sandbox may be frozen next.
	fallIdle = time.Second
	// A window is busy once any second of it has used this much CPU.
	busyCPU = 25 * time.Millisecond
)

// Flusher decides when the open window closes.
type Flusher struct {
	longest, idleLength time.Duration
	opened              time.Duration
	busy                bool
	lastWork            time.Duration
	second, secondCPU   time.Duration
}

// NewFlusher returns the flusher of a run that starts at time 0. The idle window
// is how long the platform lets a sandbox idle before it freezes it, or 0.
func NewFlusher(idleWindow time.Duration) *Flusher {
	longest := longestFlush
	if idleWindow > 0 {
		// A little early, since the window has yet to be written.
		longest = min(longest, idleWindow/2-min(idleWindow/20, time.Second))
	}
	// The first window counts as busy, so that even a sleeping run is on record at once.
	return &Flusher{longest: longest, idleLength: 2 * busyWindow, busy: true}
}

// Observe takes the CPU that the workload used since the last call.
func (f *Flusher) Observe(now, cpu time.Duration) {
	if now-f.second >= time.Second {
		f.second, f.secondCPU = now, 0
	}
	if f.secondCPU += cpu; cpu > 0 && f.secondCPU >= busyCPU {
		f.busy, f.lastWork = true, now
	}
}

// Deadline is when the open window must close, if nothing more happens.
func (f *Flusher) Deadline() time.Duration {
	if f.busy {
		// Work is noticed only at looks, which a tight budget spaces out.
		return min(f.opened+min(busyWindow, f.longest), f.lastWork+fallIdle+fallIdle/2)
	}
	return f.opened + min(f.idleLength, f.longest)
}

// Due reports whether a look at now should close the window.
func (f *Flusher) Due(now time.Duration) bool {
	return now >= f.Deadline() || f.busy && now >= f.lastWork+fallIdle
}

// Closed starts the next window.
func (f *Flusher) Closed(now time.Duration) {
	if f.busy {
		f.idleLength = 2 * busyWindow
	} else {
		f.idleLength = min(2*f.idleLength, f.longest)
	}
	f.opened, f.busy, f.secondCPU = now, false, 0
}
