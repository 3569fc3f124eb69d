package profiler

import (
	"errors"
	"fmt"
	"math/rand/v2"
	"strings"
	"testing"
	"time"

	"github.com/sandprof/sandprof/agent/internal/stacks"
	"github.com/sandprof/sandprof/agent/internal/tree"
	"github.com/sandprof/sandprof/window"
)

const ms = time.Millisecond

type fakeThread struct {
	function string
	running  bool
	gone     bool
	cpu      time.Duration
	// step is that of its clock.
	step  time.Duration
	reads int
}

func (th *fakeThread) CPU() (time.Duration, bool) {
	th.reads++
	if th.gone {
		return 0, false
	}
	return th.cpu.Truncate(th.step), true
}
func (th *fakeThread) Running() bool { return th.running }
func (th *fakeThread) Close()        {}

// interpreter is one process, whose thread i has the id i+1, and the runtime that reads it.
type interpreter struct {
	stacks.Direct
	*Profiler
	process          *tree.Process
	threads          []*fakeThread
	now, charged     time.Duration
	refusal, failure error
}

func newInterpreter(threads int, step time.Duration) *interpreter {
	in := &interpreter{process: &tree.Process{PID: 1, Program: "python3", Threads: threads}}
	for range threads {
		in.threads = append(in.threads, &fakeThread{function: "sleep", step: step})
	}
	in.Profiler = New(in, in)
	return in
}

func (in *interpreter) Attach(int) (stacks.Reader, error) { return in, in.refusal }
func (in *interpreter) Source() string                    { return "a test" }
func (in *interpreter) Executing(tid int) bool            { return in.threads[tid-1].running }
func (in *interpreter) Close()                            {}
func (in *interpreter) Open(_, tid int) ThreadClock       { return in.threads[tid-1] }

func (in *interpreter) List(int) (ids []int) {
	for i, th := range in.threads {
		if !th.gone {
			ids = append(ids, i+1)
		}
	}
	return ids
}

var mainFrame = &window.Frame{Function: "main", File: "a.py"}

func (in *interpreter) Stack(tid int, buffer []*window.Frame) ([]*window.Frame, error) {
	return append(buffer, &window.Frame{Function: in.threads[tid-1].function, File: "a.py"}, mainFrame), in.failure
}

// pass gives a millisecond to each running thread.
func (in *interpreter) pass() {
	in.now += ms
	for _, th := range in.threads {
		if th.running {
			th.cpu += ms
		}
	}
}

func (in *interpreter) sample() {
	in.account()
	in.Sample(in.now, []*tree.Process{in.process})
}

func (in *interpreter) account() {
	var total time.Duration
	for _, th := range in.threads {
		total += th.cpu.Truncate(th.step)
	}
	if in.process.Running = in.threads[0].running; total > in.charged {
		in.process.Active = in.now
	}
	in.Account(&tree.Changes{Charges: []tree.Charge{{Process: in.process, Program: "python3", CPU: total - in.charged}}})
	in.charged = total
}

// shares drains the window, checks that it balances, and gives each innermost frame's share.
func (in *interpreter) shares(t *testing.T) (map[string]float64, *window.Window) {
	t.Helper()
	w := &window.Window{}
	in.Drain(w)
	shares := map[string]float64{}
	var total int64
	for _, sample := range w.Stacks.Sample {
		stack := window.AppendFrames(nil, sample)
		total += sample.Value[window.ValueCPU]
		shares[stack[len(stack)-1].Function] += float64(sample.Value[window.ValueCPU]) / float64(in.charged)
	}
	if total != int64(in.charged) || w.CPU() != in.charged {
		t.Errorf("stacks hold %v and programs %v, of %v", time.Duration(total), w.CPU(), in.charged)
	}
	return shares, w
}

func wantShare(t *testing.T, shares map[string]float64, function string, want float64) {
	t.Helper()
	if got := shares[function]; got < want-0.03 || got > want+0.03 {
		t.Errorf("%s has %.3f, want %.2f; all: %v", function, got, want, shares)
	}
}

// Each cycle is 20 ms in a, 60 ms in b and 120 ms asleep, and the rate changes tenfold half way.
func TestCPUGoesToStacksThatWereRunning(t *testing.T) {
	for _, threads := range []int{1, 3} {
		for _, step := range []time.Duration{1, 10 * ms} {
			in := newInterpreter(threads, step)
			random := rand.New(rand.NewPCG(1, 4))
			worker := in.threads[threads-1]
			const length = 400_000
			for i, next := 0, 0; i < length; i++ {
				worker.function, worker.running = "sleep", i%200 < 80
				if worker.running {
					worker.function = map[bool]string{true: "a", false: "b"}[i%200 < 20]
				}
				if in.pass(); i >= next {
					if i%100 < 30 || !in.Skim() {
						in.sample()
					}
					next = i + 1 + random.IntN(map[bool]int{true: 6, false: 60}[i < length/2])
				}
			}
			shares, _ := in.shares(t)
			wantShare(t, shares, "a", 0.25)
			wantShare(t, shares, "b", 0.75)
			if shares["sleep"] > 0 {
				t.Errorf("with %d threads and a step of %v, sleep has %.3f", threads, step, shares["sleep"])
			}
		}
	}
}

func TestWindowThatClosesBetweenSamplesKeepsItsStacks(t *testing.T) {
	in := newInterpreter(2, 1)
	in.threads[1].function, in.threads[1].running = "work", true
	for range 10 {
		in.pass()
		in.sample()
	}
	for range 10 {
		in.pass()
	}
	in.account()
	shares, _ := in.shares(t)
	wantShare(t, shares, "work", 1)
}

func TestSkimsJustBeforeTheEndArePaid(t *testing.T) {
	for _, threads := range []int{1, 2} {
		in := newInterpreter(threads, 1)
		in.threads[0].function, in.threads[0].running = "early", true
		for range 100 {
			in.pass()
			in.sample()
		}
		in.threads[0].function = "late"
		for range 10 {
			in.Skim()
		}
		in.charged += 100 * ms
		in.Account(&tree.Changes{Charges: []tree.Charge{{Program: "python3", CPU: 100 * ms}}, Ended: []*tree.Process{in.process}})
		shares, _ := in.shares(t)
		wantShare(t, shares, "late", 0.5)
	}
}

func TestAThreadThatEndsBetweenLooksKeepsItsStacks(t *testing.T) {
	for _, counted := range []bool{true, false} {
		in := newInterpreter(4, 1)
		ending, staying, resting := in.threads[1], in.threads[2], in.threads[3]
		ending.function, staying.function, resting.function = "early", "staying", "resting"
		ending.running, staying.running = true, true
		for i := range 100 {
			resting.running = i < 50
			in.pass()
			in.sample()
		}
		ending.function = "late"
		for range 125 {
			in.pass()
			in.Skim()
		}
		ending.running, ending.gone, resting.gone = false, true, true
		if counted {
			in.process.Threads = 2
		}
		in.sample()
		shares, _ := in.shares(t)
		wantShare(t, shares, "late", 0.25)
		wantShare(t, shares, "staying", 0.45)
		wantShare(t, shares, "resting", 0.1)
	}
}

func TestAThreadThatEndsGetsNoMoreThanItHadTimeFor(t *testing.T) {
	in := newInterpreter(4, 1)
	seen, unseen := in.threads[1], in.threads[2]
	seen.function, seen.running, unseen.gone, in.process.Threads = "seen", true, true, 3
	for i := range 10 {
		if in.pass(); i < 5 {
			in.sample()
		}
	}
	seen.running, seen.gone, unseen.cpu = false, true, 90*ms
	in.sample()
	shares, _ := in.shares(t)
	wantShare(t, shares, "seen", 0.1)
	wantShare(t, shares, window.FrameNotSampled, 0.9)
}

func TestSleepingThreadsAreHardlyRead(t *testing.T) {
	in := newInterpreter(5000, 1)
	first, later := in.threads[10], in.threads[4000]
	first.function, later.function, first.running = "first", "later", true
	for i := range 2000 {
		later.running = i >= 1000
		for range 10 {
			in.pass()
		}
		in.sample()
	}
	shares, _ := in.shares(t)
	wantShare(t, shares, "first", 2.0/3)
	wantShare(t, shares, "later", 1.0/3)
	if reads := in.threads[20].reads; reads > 10 {
		t.Errorf("a sleeping thread was read %d times in 2000 samples", reads)
	}
}

func TestCPUWithoutAStackIsLabelled(t *testing.T) {
	for _, c := range []struct {
		refusal, failure error
		frame, note      string
	}{
		{stacks.ErrOtherRuntime, nil, window.FrameNoStacks, ""},
		{errors.New("version 9 is unknown"), nil, window.FrameNoStacks, "version 9 is unknown"},
		{nil, stacks.ErrTorn, window.FrameTorn, ""},
	} {
		in := newInterpreter(1, 1)
		in.refusal, in.failure, in.threads[0].running = c.refusal, c.failure, true
		for range 100 {
			in.pass()
			in.sample()
		}
		shares, w := in.shares(t)
		wantShare(t, shares, c.frame, 1)
		var reasons []string
		for _, note := range w.Notes {
			reasons = append(reasons, note.Reason)
		}
		if strings.Join(reasons, "|") != c.note || w.Agent.Torn != w.Agent.Samples {
			t.Errorf("under %s the notes are %v and the counts %+v", c.frame, w.Notes, w.Agent)
		}
	}
}

func TestProgramsAndStacksAreBounded(t *testing.T) {
	in := newInterpreter(1, 1)
	in.threads[0].running = true
	for i := 0; !in.Full(); i++ {
		if i > maxNodes {
			t.Fatal("distinct stacks never filled the window")
		}
		in.threads[0].function = fmt.Sprint("f", i)
		in.pass()
		in.sample()
	}
	for i := range 2 * window.MaxPrograms {
		in.Account(&tree.Changes{Charges: []tree.Charge{{Program: fmt.Sprint("p", i), CPU: ms}}})
		in.charged += ms
	}
	if _, w := in.shares(t); len(w.Programs) != window.MaxPrograms || w.Programs[window.OtherPrograms].CPU == 0 || in.Full() {
		t.Errorf("%d programs, with %v for the others", len(w.Programs), w.Programs[window.OtherPrograms].CPU)
	}
}

func (in *interpreter) Waiting(tid int, _ time.Duration, buffer []*window.Frame) ([]*window.Frame, error) {
	return in.Stack(tid, buffer)
}
