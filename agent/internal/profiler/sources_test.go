package profiler

import (
	"errors"
	"math/rand/v2"
	"testing"
	"time"

	"github.com/sandprof/sandprof/agent/internal/stacks"
	"github.com/sandprof/sandprof/agent/internal/tree"
	"github.com/sandprof/sandprof/window"
)

type glimpse struct {
	tid      int
	at       time.Duration
	function string
	running  bool
}

func (g glimpse) frames() []*window.Frame { return []*window.Frame{{Function: g.function, File: "a"}} }

// machine runs an interpreter's process under a runtime that reports late, and under the kernel's sampler.
type machine struct {
	*interpreter
	runtime reporter
	kernel  kernel
}

// reporter sees its threads every 5 ms, and tells once a second.
type reporter struct {
	stacks.Reporting
	method  stacks.Method
	absent  bool
	sees    func(tid int) bool
	pending []glimpse
	told    time.Duration
}

func (r *reporter) Source() string        { return "a hook" }
func (r *reporter) Method() stacks.Method { return r.method }
func (r *reporter) Close()                {}

func (r *reporter) Attach(int) (stacks.Reader, error) {
	if r.absent {
		return nil, stacks.ErrOtherRuntime
	}
	return r, nil
}

func (r *reporter) Collect(moment stacks.Moment, sink stacks.Sink) error {
	if moment.Now-r.told < time.Second && !moment.Last {
		return nil
	}
	for _, g := range r.pending {
		if r.method == stacks.Sighted {
			sink.Seen(g.tid, g.at, g.frames())
		} else if g.running {
			sink.Used(g.frames(), 1, 5*ms)
		}
	}
	r.pending, r.told = nil, moment.Now
	return nil
}

type kernel struct {
	failure       error
	running       bool
	starts, stops int
	pending       []glimpse
}

func (k *kernel) Stop()                   { k.running, k.stops = false, k.stops+1 }
func (k *kernel) Patience() time.Duration { return time.Second }
func (k *kernel) CountsWaits(int) bool    { return false }
func (k *kernel) Held() int64             { return 0 }

func (k *kernel) Start(stacks.Moment, []*tree.Process) error {
	k.running, k.starts = k.failure == nil, k.starts+1
	return k.failure
}

func (k *kernel) Collect(_ stacks.Moment, _ []*tree.Process, sink stacks.FeedSink) {
	for _, g := range k.pending {
		if g.function = "native " + g.function; sink.Wants(1) {
			sink.Ran(&stacks.Sample{PID: 1, TID: g.tid, Source: "perf", At: g.at, Frames: g.frames(), Count: 1, Time: 5 * ms})
		}
	}
	k.pending = nil
}

func newMachine(threads int, method stacks.Method) *machine {
	m := &machine{interpreter: newInterpreter(threads, 1)}
	m.runtime.method, m.runtime.sees = method, func(tid int) bool { return tid == 1 }
	m.Profiler = New(m.interpreter, &m.runtime)
	m.Use(Sources{Feed: &m.kernel})
	return m
}

// run has a thread spend some time in a function, with a look every 20 ms or so.
func (m *machine) run(random *rand.Rand, thread int, function string, running bool, length time.Duration) {
	m.threads[thread].function, m.threads[thread].running = function, running
	for range length / ms {
		m.pass()
		for i, th := range m.threads {
			g := glimpse{i + 1, m.now, th.function, th.running}
			if m.now%(5*ms) == 0 && m.runtime.sees(g.tid) && !m.runtime.absent {
				m.runtime.pending = append(m.runtime.pending, g)
			}
			if m.now%(5*ms) == 0 && th.running && m.kernel.running {
				m.kernel.pending = append(m.kernel.pending, g)
			}
		}
		if random.IntN(20) == 0 {
			m.look(stacks.Moment{})
		}
	}
}

func (m *machine) look(moment stacks.Moment) {
	moment.Interval = 20 * ms
	m.Begin(m.now, moment)
	m.Witness(nil)
	m.sample()
	m.SteerFeed()
}

func (m *machine) end(t *testing.T) (map[string]float64, *window.Window) {
	t.Helper()
	m.look(stacks.Moment{Last: true})
	return m.shares(t)
}

func TestLateStacksAreWeighedByTheThreadsClock(t *testing.T) {
	for _, threads := range []int{1, 3} {
		m, random := newMachine(threads, stacks.Sighted), rand.New(rand.NewPCG(1, 1))
		for range 30 {
			m.run(random, 0, "first", true, 300*ms)
			m.run(random, 0, "blocked", false, 400*ms)
			m.run(random, 0, "second", true, 100*ms)
			m.run(random, 0, "idle", false, 150*ms)
		}
		shares, _ := m.end(t)
		wantShare(t, shares, "first", 0.75)
		wantShare(t, shares, "second", 0.25)
		wantShare(t, shares, "blocked", 0)
	}
}

func TestThreadsThatARuntimeDoesNotSeeGetTheKernelsStacks(t *testing.T) {
	for failure, function := range map[error]string{nil: "native sweep", errors.New("denied"): window.FrameNative} {
		m, random := newMachine(2, stacks.Sighted), rand.New(rand.NewPCG(1, 2))
		m.kernel.failure = failure
		m.run(random, 1, "sweep", true, 0)
		m.run(random, 0, "script", true, 5*time.Second)
		shares, w := m.end(t)
		wantShare(t, shares, "script", 0.5)
		wantShare(t, shares, function, 0.5)
		if source := w.Agent.StackSources["python3"]; source != "a hook" {
			t.Errorf("the source is %q", source)
		}
	}
}

func TestAWindowThatClosesBeforeAReportBalances(t *testing.T) {
	for _, method := range []stacks.Method{stacks.Sighted, stacks.Weighed} {
		m, random := newMachine(1, method), rand.New(rand.NewPCG(1, 3))
		m.run(random, 0, "work", true, 2900*ms)
		m.look(stacks.Moment{Closing: true})
		shares, _ := m.shares(t)
		wantShare(t, shares, "work", 1)
	}
}

func TestTwoSourcesNeverCountTheSameCPU(t *testing.T) {
	for _, method := range []stacks.Method{stacks.Sighted, stacks.Weighed} {
		m, random := newMachine(1, method), rand.New(rand.NewPCG(1, 4))
		m.runtime.absent = true
		m.run(random, 0, "start", true, time.Second)
		m.runtime.absent = false
		m.targets[m.process].attachAt = 0
		m.run(random, 0, "work", true, 3*time.Second)
		shares, _ := m.end(t)
		wantShare(t, shares, "native start", 0.25)
		wantShare(t, shares, "work", 0.75)
	}
}

func TestTheKernelsSamplesAreNotStretchedOverWhatTheyMissed(t *testing.T) {
	m, random := newMachine(1, stacks.Sighted), rand.New(rand.NewPCG(1, 5))
	m.runtime.absent = true
	m.run(random, 0, "copy", true, time.Second)
	m.threads[0].cpu += 3 * time.Second // in the kernel
	shares, _ := m.end(t)
	wantShare(t, shares, "native copy", 0.25)
	wantShare(t, shares, window.FrameNotSampled, 0.75)
}

func TestTheFeedRunsOnlyWhileItHasWork(t *testing.T) {
	m, random := newMachine(1, stacks.Sighted), rand.New(rand.NewPCG(1, 6))
	m.runtime.absent = true
	for _, step := range []struct {
		before        func()
		running       bool
		length        time.Duration
		starts, stops int
	}{
		{func() {}, false, time.Second, 0, 0},
		{func() {}, true, 200 * ms, 1, 0},
		{func() {}, false, 9 * time.Second, 1, 0},
		{func() {}, false, 3 * time.Second, 1, 1},
		{func() {}, true, 200 * ms, 2, 1},
		{func() { m.Withdraw(m.now + time.Second) }, true, 900 * ms, 2, 2},
		{func() {}, true, 400 * ms, 3, 2},
	} {
		step.before()
		if m.run(random, 0, "work", step.running, step.length); m.kernel.starts != step.starts || m.kernel.stops != step.stops {
			t.Fatalf("at %v it has started %d times and stopped %d, want %+v", m.now, m.kernel.starts, m.kernel.stops, step)
		}
	}
}

func TestWithoutTheFeedThereIsAReasonOrALastResort(t *testing.T) {
	for _, resort := range []bool{false, true} {
		m, random := newMachine(1, stacks.Sighted), rand.New(rand.NewPCG(1, 7))
		m.runtime.absent, m.kernel.failure = true, errors.New("denied")
		want := window.FrameNoStacks
		if resort {
			m.Use(Sources{Feed: &m.kernel, LastResort: m.interpreter})
			want = "work"
		}
		m.run(random, 0, "work", true, 2*time.Second)
		shares, w := m.end(t)
		if wantShare(t, shares, want, 1); m.kernel.starts != 1 || (len(w.Notes) == 1 && w.Notes[0].Reason == "native code has none, since denied") == resort {
			t.Errorf("after %d starts the notes are %v", m.kernel.starts, w.Notes)
		}
	}
}
