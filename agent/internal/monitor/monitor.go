// Package monitor joins the measurements of a workload into windows. It waits
// for nothing and reads no clock: the agent's loop tells it when to look, and what time it is.
package monitor

import (
	"slices"
	"time"

	"github.com/sandprof/sandprof/adaptive"
	"github.com/sandprof/sandprof/agent/internal/marks"
	"github.com/sandprof/sandprof/agent/internal/memory"
	"github.com/sandprof/sandprof/agent/internal/profiler"
	"github.com/sandprof/sandprof/agent/internal/recorder"
	"github.com/sandprof/sandprof/agent/internal/stacks"
	"github.com/sandprof/sandprof/agent/internal/transfers"
	"github.com/sandprof/sandprof/agent/internal/tree"
	"github.com/sandprof/sandprof/agent/internal/waits"
	"github.com/sandprof/sandprof/window"
)

// idleSweepGap spaces the readings of what seldom changes while no process runs.
const idleSweepGap = 10 * time.Second

// Time is a reading of both clocks.
type Time struct {
	// Run is the monotonic time since the start.
	Run  time.Duration
	Wall window.Instant
}

// Self measures the agent.
type Self interface {
	// Woke counts a wake-up that does not call Cost.
	Woke()
	// Cost is the CPU that sampling has cost since the last call.
	Cost() time.Duration
	// Usage is the CPU so far, and the present anonymous memory, of all the agent's processes.
	Usage() (cpu time.Duration, anonymous int64)
}

// Output takes the windows.
type Output interface {
	// Publish is given each window as it closes. If it could not be encoded, err says why.
	Publish(w *window.Window, record []byte, err error)
	// Dropped counts, by export, the windows of a stream given up so far.
	Dropped(stream string) map[string]uint64
}

// Source adds what it has gathered to each window. It reads nothing from the system then.
type Source interface{ Drain(*window.Window) }

// Parts are what a Monitor is made of. All start at time 0.
type Parts struct {
	Tree      *tree.Tree
	Profiler  *profiler.Profiler
	Waits     *waits.Watcher
	Memory    *memory.Meter
	Marks     *marks.Book
	Transfers *transfers.Meter
	Recorder  *recorder.Recorder
	Pacer     *adaptive.Pacer
	Flusher   *adaptive.Flusher
	Self      Self
	Output    Output
	Sources   []Source
	// Caches may be nil.
	Caches Caches
	// DearLooks means that each costs a millisecond or so, as under gVisor.
	DearLooks bool
	// Renamed returns a new id and stream if the sandbox has become another, as one made from a snapshot does. It may be nil.
	Renamed func() (id, stream string)
	// Notes go into every window.
	Notes []window.Note
}

// Cause is why a look is taken.
type Cause int

// The causes of a look.
const (
	// Scheduled means that the time Next gave has come.
	Scheduled Cause = iota
	// Exec means that some process started a program.
	Exec
	// Tripped means that a quiet process used CPU.
	Tripped
	// Marked means that marks have come.
	Marked
	// Asked means that someone wants the present state in full.
	Asked
)

// Monitor measures one workload.
type Monitor struct {
	Parts
	last                Time
	expected, lastSweep time.Duration
	agentCPU            time.Duration
	reading             *memory.Reading
	// awaited means that the sender of a mark waits for the look under way.
	awaited bool
	// lookCost is that of the last look.
	lookCost   time.Duration
	releasedAt time.Duration
	stalls     adaptive.Budget
	// announcedUntil ends the time in which a snapshot is expected.
	announcedUntil time.Duration
	kills          []memory.Kill
}

// New returns the monitor of a stream that starts at start.
func New(parts Parts, start window.Instant) *Monitor {
	parts.Tree.Hear(parts.Profiler.Witness)
	return &Monitor{Parts: parts, last: Time{Wall: start}, stalls: adaptive.NewBudget(1, stallBurst*stallGap)}
}

// Next is the run time of the next scheduled look.
func (m *Monitor) Next() time.Duration { return m.expected }

// Skim takes the scheduled sample alone, if the workload is steady enough. If not, Look is needed.
func (m *Monitor) Skim(now time.Duration) bool {
	if !m.Pacer.MaySkim(now) || now >= m.Flusher.Deadline() || now >= m.expected+stalled || !m.Profiler.Skim() {
		return false
	}
	m.Pacer.Skimmed(now)
	m.Self.Woke()
	m.schedule()
	return true
}

// Look measures the workload, and closes the window if that is due. The changes last until the next look.
func (m *Monitor) Look(now Time, cause Cause) *tree.Changes {
	gap := m.closeBeforeGap(now)
	flush := m.Flusher.Due(now.Run)
	depth := max(m.depthOfLook(now.Run, cause), m.prepareForMarks())
	snapshot := slices.ContainsFunc(m.Marks.Pending(), (*marks.Line).PrecedesSnapshot)
	if flush || gap != nil || snapshot {
		depth = max(depth, tree.Sweep)
	}
	m.begin(now, stacks.Moment{Closing: flush || snapshot || cause == Asked})
	changes := m.Tree.Update(now.Run, depth)
	m.resumeAfter(gap, now, changes.CPU)
	sample := cause == Tripped || m.Pacer.SampleDue(now.Run)
	m.measure(now, changes, sample, depth >= tree.Sweep)
	m.Marks.Weigh(m.Memory.PeakOf, m.reading.Tmpfs.Value)
	m.record(now, changes, sample)
	// Work that this look found puts off a flush for falling idle.
	if flush && m.Flusher.Due(now.Run) || m.Profiler.Full() || snapshot {
		m.Flush()
	}
	if snapshot {
		m.Recorder.Open().AfterBreak, m.announcedUntil = true, now.Run+announcedTime
		m.Profiler.Withdraw(m.announcedUntil)
	}
	m.schedule()
	return changes
}

func (m *Monitor) begin(now Time, moment stacks.Moment) {
	moment.Interval, moment.Fixed = m.Pacer.Interval()
	m.Profiler.Begin(now.Run, moment)
}

// prepareForMarks returns the depth that the pending marks need. A sender that
// waits for its answer sends no readings, and relies on this look's.
func (m *Monitor) prepareForMarks() tree.Depth {
	depth := tree.Glance
	for _, line := range m.Marks.Pending() {
		if depth = max(depth, tree.Search); line.Waits() {
			depth = tree.Poll
			m.Tree.Distrust(line.Sender)
		}
	}
	if m.awaited = depth == tree.Poll; depth > tree.Glance {
		m.Memory.Refresh()
	}
	return depth
}

func (m *Monitor) depthOfLook(now time.Duration, cause Cause) tree.Depth {
	quietSince, dozing := m.Pacer.Dozing()
	sweepGap := adaptive.SweepInterval
	if dozing && m.lastSweep > quietSince {
		sweepGap = idleSweepGap
	}
	switch {
	case cause == Asked:
		return tree.Audit
	case now-m.lastSweep >= sweepGap:
		return tree.Sweep
	case dozing:
		return tree.Poll
	case cause == Exec || cause == Marked:
		return tree.Search
	default:
		return tree.Glance
	}
}

func (m *Monitor) schedule() {
	m.expected = min(m.Pacer.Next(), m.Flusher.Deadline(), m.Memory.Next())
	// While it works, an exit shows at the next sample.
	if _, dozing := m.Pacer.Dozing(); dozing && m.Pacer.CanLook(m.last.Run) {
		m.expected = min(m.expected, m.Marks.Next(m.DearLooks))
	}
	if m.last.Run < m.announcedUntil {
		m.expected = min(m.expected, m.last.Run+announcedGap)
	}
}

func (m *Monitor) measure(now Time, changes *tree.Changes, sample, sweep bool) {
	members := m.Tree.Members()
	if changes.Restored {
		m.agentCPU = 0
	}
	// An out-of-memory kill needs its victim's last stack, which Account forgets.
	m.Memory.WatchForKills(now.Run, changes.Ended, sweep)
	m.takeKills(now)
	if len(m.Marks.Pending()) > 0 {
		m.Waits.Flush(now.Run)
	}
	m.Marks.Account(now.Run, changes, sweep)
	m.Profiler.Account(changes)
	if sample {
		// As soon as possible after the threads' states were read.
		m.Profiler.Sample(now.Run, members)
	}
	m.Profiler.SteerFeed()
	m.Waits.Looked(now.Run, members, changes)
	m.followBuffers(now.Run)
	m.reading = m.Memory.Update(now.Run, members, changes, sweep)
	m.Transfers.Update(now.Run, members, changes, sweep)
	if sweep {
		m.lastSweep = now.Run
	}
}

func (m *Monitor) record(now Time, changes *tree.Changes, sampled bool) {
	throttled := m.Pacer.Throttled()
	// The census has a budget of its own, and a look that the workload waits for is at its own expense.
	census, spent := m.Memory.CensusCost(), m.Self.Cost()
	cost := max(spent-census, 0)
	m.lookCost = census + cost
	if m.awaited && !sampled {
		cost = 0
	}
	m.Pacer.Observe(now.Run, adaptive.Reading{
		CPU: changes.CPU, RSS: m.reading.RSS.Value, Spawned: len(changes.Started) > 0,
		Sampled: sampled, Cost: cost, Delegated: m.Profiler.Delegated(),
	})
	m.Flusher.Observe(now.Run, changes.CPU)
	quietSince, quiet := m.Pacer.Dozing()
	m.Recorder.Add(recorder.Step{
		Now: now.Run, CPU: changes.CPU, Memory: m.reading,
		Quiet: quiet, QuietSince: quietSince, Waited: m.Marks.Waited(), Throttled: throttled,
	})
	histograms := &m.Recorder.Open().Histograms
	for _, p := range changes.Ended {
		if !p.Preexisting && !p.Helper {
			histograms.Lifetimes.Observe(int64(now.Run-p.Born), 1)
		}
	}
	m.last = now
}
