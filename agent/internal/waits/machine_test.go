package waits

import (
	"maps"
	"math/rand/v2"
	"slices"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/sandprof/sandprof/agent/internal/stacks"
	"github.com/sandprof/sandprof/agent/internal/tree"
	"github.com/sandprof/sandprof/internal/proc"
	"github.com/sandprof/sandprof/window"
)

const (
	ms, sec = time.Millisecond, time.Second
	forever = 1000 * time.Hour
	// These two are not places to wait in.
	running, inLine = "running", "in line"
	// A wait in a place with this prefix has none of the runtime's frames.
	nativePrefix = "native "
	firstPID     = 100
)

// phase is so long in one place. Each begins with a moment of CPU.
type phase struct {
	place  string
	length time.Duration
}

// script is what a thread does, over and over.
type script []phase

// at returns the place at a time. It tells spent how long each phase has lasted in all, and how often it has begun.
func (s script) at(now time.Duration, spent func(place string, length time.Duration, starts int64)) (place string) {
	var cycle time.Duration
	for _, p := range s {
		cycle += p.length
	}
	left, cycles := now%cycle, int64(now/cycle)
	for _, p := range s {
		starts := cycles
		if left >= 0 {
			place, starts = p.place, starts+1
		}
		spent(p.place, time.Duration(cycles)*p.length+min(max(left, 0), p.length), starts)
		left -= p.length
	}
	return place
}

// machine runs processes of scripted threads under a real tree. Thread i of a process has the id pid+i.
type machine struct {
	stacks.Reader
	now       time.Duration
	processes map[int][]script
	// tick coarsens the clocks, and hides the time in line.
	tick    time.Duration
	counted bool
	// pending is how often the runtime puts off an answer.
	pending int
	guess   []*window.Frame

	tree    *tree.Tree
	watcher *Watcher
	random  *rand.Rand
	frames  map[string]*window.Frame
	// waits are by place, and "" for no frames. calls counts all that the watcher asks of the system.
	waits             map[string]time.Duration
	calls, stacksRead int
	lastWork          time.Duration
}

func newMachine(t *testing.T, tick time.Duration, processes ...[]script) *machine {
	m := &machine{
		processes: map[int][]script{}, tick: tick, random: rand.New(rand.NewPCG(1, 2)),
		frames: map[string]*window.Frame{}, waits: map[string]time.Duration{},
	}
	for i, threads := range processes {
		m.processes[firstPID+1000*i] = threads
	}
	var err error
	if m.tree, err = tree.New(kernel{machine: m}, tree.Scope{Self: 1, CPUs: 4}); err != nil {
		t.Fatal(err)
	}
	m.watcher = New(Config{
		Threads: m, Sleepers: sleepers{m}, Share: 0.001, DearCalls: tick > 0,
		ReaderOf: func(*tree.Process) stacks.Reader { return m }, Counted: func(int) bool { return m.counted },
		IsOurs: func(frame *window.Frame) bool { return frame.Function == "hook" },
		Add: func(_ *tree.Process, _ int, frames []*window.Frame, wait time.Duration) {
			place := ""
			if len(frames) > 0 {
				place = frames[0].Function
			}
			m.waits[place] += wait
		},
	})
	m.look()
	return m
}

func (m *machine) look() {
	changes := m.tree.Update(m.now, tree.Audit)
	m.watcher.Looked(m.now, m.tree.Members(), changes)
	if changes.CPU >= ms {
		m.lastWork = m.now
	}
}

// run looks as the agent does: about every interval until work has stopped for 40 ms, then
// once a second or when 10 ms have been used. It flushes every ten seconds.
func (m *machine) run(length, interval time.Duration) {
	for end := m.now + length; m.now < end; {
		before := m.now
		if m.now-m.lastWork < 40*ms {
			m.now += interval/2 + time.Duration(m.random.Int64N(int64(interval)))
		} else {
			for used := m.cpu(firstPID); m.now-before < sec && m.cpu(firstPID)-used < 10*ms; {
				m.now += 10 * ms
			}
		}
		m.now = min(m.now, end)
		if m.look(); m.now/(10*sec) != before/(10*sec) {
			m.watcher.Flush(m.now)
		}
	}
	m.watcher.Flush(m.now)
}

func (m *machine) state(s script) State {
	var state State
	place := s.at(m.now, func(place string, length time.Duration, starts int64) {
		switch state.CPU += time.Duration(starts) * time.Microsecond; place {
		case running:
			state.CPU += length
		case inLine:
			state.Delayed += length
		}
	})
	if state.Running = place == running || place == inLine; m.tick > 0 {
		state.CPU, state.Delayed = (state.CPU + state.Delayed).Truncate(m.tick), 0
	}
	return state
}

func (m *machine) cpu(pid int) (cpu time.Duration) {
	for _, s := range m.processes[pid] {
		cpu += m.state(s).CPU
	}
	return cpu
}

func (m *machine) List(pid int) (ids []int) {
	m.calls++
	for i := range m.processes[pid] {
		ids = append(ids, pid+i)
	}
	return ids
}

func (m *machine) Read(pid, tid int) (State, bool) {
	if m.calls++; tid-pid >= len(m.processes[pid]) {
		return State{}, false
	}
	return m.state(m.processes[pid][tid-pid]), true
}

func (*machine) Forget(int) {}

func (m *machine) stack(tid int, native bool, buffer []*window.Frame) []*window.Frame {
	m.calls++
	pid := (tid-firstPID)/1000*1000 + firstPID
	place := m.processes[pid][tid-pid].at(m.now, func(string, time.Duration, int64) {})
	if strings.HasPrefix(place, nativePrefix) != native {
		return buffer
	}
	if m.stacksRead++; m.frames[place] == nil {
		m.frames[place] = &window.Frame{Function: place}
	}
	return append(buffer, m.frames[place])
}

func (m *machine) Waiting(tid int, _ time.Duration, buffer []*window.Frame) ([]*window.Frame, error) {
	if m.pending > 0 {
		m.pending--
		return append(buffer, m.guess...), stacks.ErrPending
	}
	return m.stack(tid, false, buffer), nil
}

type sleepers struct{ *machine }

func (s sleepers) Waiting(_, tid int, buffer []*window.Frame) []*window.Frame {
	return s.stack(tid, true, buffer)
}

type kernel struct {
	tree.Kernel
	machine *machine
}

func (k kernel) List(first int, pids []int) ([]int, error) {
	return append(pids, slices.DeleteFunc(slices.Sorted(maps.Keys(k.machine.processes)), func(pid int) bool { return pid < first })...), nil
}

func (kernel) Newest() int                       { return 0 }
func (kernel) Forget(int)                        {}
func (kernel) Program(_ int, name string) string { return name }

func (kernel) Fingerprint(int, string) uint32 { return 0 }

func (k kernel) CPU(pid int) (time.Duration, error) {
	if k.machine.processes[pid] == nil {
		return 0, syscall.ESRCH
	}
	return k.machine.cpu(pid), nil
}

func (k kernel) Stat(pid int) (proc.Stat, error) {
	threads := k.machine.processes[pid]
	if threads == nil {
		return proc.Stat{}, syscall.ESRCH
	}
	stat := proc.Stat{Name: []byte("job"), State: 'S', Threads: len(threads), Started: 1}
	if k.machine.state(threads[0]).Running {
		stat.State = 'R'
	}
	return stat, nil
}

// wantTrueWaits compares each place's waits with the scripts', to within a share of the time that passed.
func (m *machine) wantTrueWaits(t *testing.T, share float64) {
	t.Helper()
	want := map[string]time.Duration{"": 0}
	for _, threads := range m.processes {
		for _, s := range threads {
			s.at(m.now, func(place string, length time.Duration, _ int64) { want[place] += length })
		}
	}
	want[running], want[inLine] = 0, 0
	m.want(t, want, time.Duration(share*float64(m.now)))
}

func (m *machine) want(t *testing.T, want map[string]time.Duration, within time.Duration) {
	t.Helper()
	for _, place := range slices.Concat(slices.Collect(maps.Keys(want)), slices.Collect(maps.Keys(m.waits))) {
		if (m.waits[place] - want[place]).Abs() > within {
			t.Fatalf("the waits are %v, want %v within %v", m.waits, want, within)
		}
	}
}
