package monitor

import "time"

const (
	// A look this much later than was asked means that the agent did not run meanwhile.
	overslept = 2 * time.Second
	// A shorter stall is most often a busy host, but a snapshot can be taken and restored in
	// it. It closes the window, stallBurst times in a row and then once every stallGap.
	stalled              = 150 * time.Millisecond
	stallGap, stallBurst = 5 * time.Second, 4
	// For announcedTime after a checkpoint's mark, any stall is taken for the snapshot, and looks come every announcedGap.
	announcedTime, announcedGap = 5 * time.Second, 100 * time.Millisecond
	// The two clocks drift apart by far less than this unless one is stepped.
	clockStep = time.Second
)

// gap is time that the agent did not see.
type gap struct {
	// late is by how much it overslept, and stepped by how much the wall clock jumped.
	late, stepped time.Duration
	// seen is the part since the last look that it expected to sleep.
	seen time.Duration
}

// closeBeforeGap closes the window at the last look if there has been a pause, a
// restore or a clock step since. It uses only what was known then, so that every
// clone of a snapshot writes the same window.
func (m *Monitor) closeBeforeGap(now Time) *gap {
	elapsed := now.Run - m.last.Run
	late, stepped := now.Run-max(m.expected, m.last.Run), now.Wall.Sub(m.last.Wall)-elapsed
	if stepped.Abs() < clockStep {
		stepped = 0
	}
	isStall := late >= stalled+m.lookCost
	if late < overslept && (!isStall || m.last.Run >= m.announcedUntil) {
		late = 0
	}
	if late == 0 && stepped == 0 {
		if isStall {
			m.closeBeforeStall()
		}
		return nil
	}
	m.closeWindow(false)
	return &gap{late: late, stepped: stepped, seen: elapsed - late}
}

// closeBeforeStall leaves the time in the record. Where it cannot afford a window
// it ends a slice, which is enough for readers to tell where clones part.
func (m *Monitor) closeBeforeStall() {
	if m.Recorder.Open().Wall == 0 || m.stalls.Balance(m.last.Run) < stallGap {
		m.Recorder.EndSlice()
		return
	}
	m.stalls.Spend(m.last.Run, stallGap)
	m.closeWindow(false)
}

// resumeAfter opens the first window after a gap, in which the workload used cpu.
func (m *Monitor) resumeAfter(g *gap, now Time, cpu time.Duration) {
	if g == nil {
		return
	}
	// A machine that is suspended stops its monotonic clock, and only the wall clock jumps.
	paused, unobserved := max(g.stepped, 0), time.Duration(0)
	if ranOn := cpu > g.seen+g.late/4; ranOn {
		unobserved = g.late
	} else {
		paused += g.late
	}
	m.Recorder.Break(now.Run-g.seen, now.Wall.Add(-g.seen), paused, unobserved)
	m.Marks.Skip(now.Run - g.seen)
	m.Waits.Resume(now.Run - g.seen)
	m.Flusher.Closed(now.Run - g.seen)
}
