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
	// share is the part of its full length that the open window gets, which random draws.
	share  float64
	random func() float64
	// extra are further times to close at.
	extra []time.Duration
}

// FlushInterval is the longest time from one flush to the next, where a platform has that idle window, or 0.
func FlushInterval(idleWindow time.Duration) time.Duration {
	if idleWindow > 0 {
		return min(longestFlush, idleWindow/2)
	}
	return longestFlush
}

// SendDelay is the part of the flush interval that is left for writing a window, and for spreading a fleet's requests.
func SendDelay(idleWindow time.Duration) time.Duration {
	if idleWindow > 0 {
		return min(idleWindow/20, time.Second)
	}
	return time.Second
}

// NewFlusher returns the flusher of a run that starts at time 0. The idle window
// is how long the platform lets a sandbox idle before it freezes it, or 0.
func NewFlusher(idleWindow time.Duration) *Flusher {
	longest := longestFlush
	if idleWindow > 0 {
		longest = min(longest, idleWindow/2-SendDelay(idleWindow))
	}
	// The first window counts as busy, so that even a sleeping run is on record at once.
	return &Flusher{longest: longest, idleLength: 2 * busyWindow, busy: true, share: 1}
}

// Spread shortens each window by chance, so that agents that start together do not flush together.
// Random gives numbers from 0 to 1.
func (f *Flusher) Spread(random func() float64) { f.random, f.share = random, 0.1+0.9*random() }

// Before adds flushes shortly before a time at which the sandbox may be ended.
func (f *Flusher) Before(end time.Duration) {
	if end > 0 {
		f.extra = append(f.extra, end-min(end/2, 6*time.Second), end-min(end/4, 2*time.Second))
	}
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
	deadline := f.opened + scale(min(f.idleLength, f.longest), f.share)
	if f.busy {
		// Work is noticed only at looks, which a tight budget spaces out.
		deadline = min(f.opened+scale(min(busyWindow, f.longest), f.share), f.lastWork+fallIdle+fallIdle/2)
	}
	for _, at := range f.extra {
		if at > f.opened {
			deadline = min(deadline, at)
		}
	}
	return deadline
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
	if f.opened, f.busy, f.secondCPU = now, false, 0; f.random != nil {
		f.share = 0.8 + 0.2*f.random()
	}
}
