package adaptive

import (
	"math"
	"time"
)

const (
	// loadPeriod is long enough to average out clocks that step by 10 ms.
	loadPeriod = 500 * time.Millisecond
	// A change of load is an anomaly from this many cores, and this share of the higher load.
	loadChangeCores, loadChangeShare = 0.3, 0.4
	// A change of memory is an anomaly from this many bytes, and a tenth of the total.
	memoryChange = 8 << 20
)

// loadWatch notices when the number of busy cores changes.
type loadWatch struct {
	since, used time.Duration
	usual       float64
	known       bool
}

func (w *loadWatch) changed(now, cpu time.Duration) bool {
	w.used += cpu
	if now-w.since < loadPeriod {
		return false
	}
	load := float64(w.used) / float64(now-w.since)
	w.since, w.used = now, 0
	changed := w.known && math.Abs(load-w.usual) >= max(loadChangeCores, loadChangeShare*max(load, w.usual))
	if changed || !w.known {
		w.usual, w.known = load, true
	}
	w.usual += (load - w.usual) / 4
	return changed
}

const (
	// A climb of at least climbSpeed bytes a second is followed closely, so that
	// its top is seen even where the kernel keeps no high-water mark.
	climbSpeed = 64 << 20
	climbHold  = 60 * time.Millisecond
	// Between two looks a climb should gain no more than this, or 3% of the total.
	climbStep                 = 6 << 20
	nearestLook, furthestLook = 2 * time.Millisecond, 20 * time.Millisecond
)

// memoryWatch notices when resident memory moves.
type memoryWatch struct {
	usual, last int64
	lastAt      time.Duration
	// Until climbEnds, memory should be read every lookEvery.
	climbEnds, lookEvery time.Duration
}

func (w *memoryWatch) changed(now time.Duration, rss int64) bool {
	if gain, elapsed := rss-w.last, now-w.lastAt; gain >= 1<<20 && elapsed > 0 {
		// A climb that began during a long sleep is faster than it looks.
		speed := float64(gain) / min(elapsed, furthestLook).Seconds()
		if speed >= climbSpeed {
			step := max(climbStep, 0.03*float64(rss))
			w.climbEnds = now + climbHold
			w.lookEvery = min(max(scale(time.Second, step/speed), nearestLook), furthestLook)
		}
	}
	w.last, w.lastAt = rss, now
	if max(rss-w.usual, w.usual-rss) < max(memoryChange, w.usual/10) {
		return false
	}
	w.usual = rss
	return true
}
