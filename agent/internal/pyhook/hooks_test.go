package pyhook

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"testing"
	"time"

	"github.com/sandprof/sandprof/agent/internal/stacks"
	"github.com/sandprof/sandprof/agent/internal/tree"
	"github.com/sandprof/sandprof/window"
)

const mebibyte = 1 << 20

// python is a process with the hook, which answers each call and ends each trace at once.
type python struct {
	*Hooks
	process    *tree.Process
	clock      time.Duration
	deaf, full bool
	calls      int
	orders     []string
	bursts     []time.Duration
}

func newPython() *python {
	p := &python{process: &tree.Process{PID: 7, Program: "python3", Running: true, Threads: 1}}
	p.Hooks = New(Config{
		Call: func(int) { p.calls++ }, Undisturbed: func(p *tree.Process) bool { return p.Running }, PollGap: 2 * time.Millisecond,
		Installed: true, Bursts: true, HasRoom: func() bool { return !p.full }, OnHook: func(*tree.Process) {},
	})
	p.Take(p, 7, "hello 7")
	p.look(0)
	return p
}

func (p *python) Tell(line string) { p.orders = append(p.orders, line) }
func (p *python) Closed() bool     { return false }

func (p *python) look(elapsed time.Duration) {
	p.clock += elapsed
	calls := p.calls
	p.Looked(p.clock, func(int) *tree.Process { return p.process }, &tree.Changes{})
	if p.calls > calls && !p.deaf {
		p.Take(p, 7, "here 7 3.12")
	}
	if slices.Contains(p.orders, "trace 20.000 burst") {
		p.orders, p.bursts = nil, append(p.bursts, p.clock)
		p.Take(p, 7, "traced")
	}
}

func (p *python) run(length time.Duration, mebibytes func(seconds float64) float64) *python {
	for end := p.clock + length; p.clock < end; p.look(250 * time.Millisecond) {
		p.process.RSS = int64(mebibytes(p.clock.Seconds()) * mebibyte)
	}
	return p
}

func climb(seconds float64) float64 { return 50 + 3*seconds }

func TestOnlyLastingGrowthBringsBurstsAndFew(t *testing.T) {
	for name, shape := range map[string]func(float64) float64{
		"flat":     func(float64) float64 { return 100 },
		"one load": func(s float64) float64 { return 50 + 500*min(s, 3) },
		"spikes":   func(s float64) float64 { return 50 + s*float64(int(s*4)%2) },
		"sawtooth": func(s float64) float64 { return 50 + 20*float64(int(s)%6) },
	} {
		if p := newPython().run(time.Hour, shape); p.calls > 0 {
			t.Errorf("%s was called %d times", name, p.calls)
		}
	}
	p := newPython().run(time.Hour, climb)
	if b := p.bursts; len(b) != maxBursts || b[0] > 15*time.Second || b[1]-b[0] < firstPause || b[2]-b[1] < 2*firstPause {
		t.Errorf("the bursts came at %v", b)
	}
}

func TestNoBurstInterruptsASystemCallOrFillsTheSandbox(t *testing.T) {
	asleep, full, deaf := newPython(), newPython(), newPython()
	asleep.process.Running, full.full, deaf.deaf = false, true, true
	for _, p := range []*python{asleep, full, deaf} {
		p.run(time.Hour, climb)
	}
	if asleep.calls+full.calls != 0 || deaf.calls != maxCalls {
		t.Errorf("they were called %d, %d and %d times", asleep.calls, full.calls, deaf.calls)
	}
}

func TestASleeperIsPolledForAWhileAndCalledOnceAwake(t *testing.T) {
	for _, wakesAt := range []int{100, -1} {
		p, polls := newPython(), 0
		for p.process.Running = false; p.NextPoll() > Forever; {
			p.run(time.Second, climb)
		}
		for ; p.NextPoll() < Forever && p.calls == 0; polls++ {
			p.process.Running = polls == wakesAt
			p.Poll(p.NextPoll())
		}
		if (p.calls == 1) != (wakesAt > 0) || polls <= 100 || polls > 3000 {
			t.Errorf("waking at poll %d, it was polled %d times and called %d", wakesAt, polls, p.calls)
		}
	}
}

func TestAPythonWithoutTheHookIsNotedOnlyIfItWouldBeTraced(t *testing.T) {
	p, isolated := newPython(), &tree.Process{PID: 8, Program: "python3.12"}
	p.Looked(0, nil, &tree.Changes{Started: []*tree.Process{p.process, isolated, {PID: 9, Program: "node"}}})
	p.Take(p, 7, "hello 7")
	var before, after window.Window
	p.run(time.Minute, func(float64) float64 { return 50 }).Drain(&before)
	_ = p.Trace(time.Hour)
	p.run(time.Minute, func(float64) float64 { return 50 }).Drain(&after)
	if len(before.Notes) != 0 || len(after.Notes) != 1 || after.Notes[0].Program != isolated.Program {
		t.Errorf("the notes are %v before a trace, and %v during it", before.Notes, after.Notes)
	}
}

type denied struct{}

func (denied) Attach(int) (stacks.Reader, error) { return nil, os.ErrPermission }

func TestStacksComeThroughTheHookOneSampleLate(t *testing.T) {
	p := newPython()
	if _, err := p.Fallback(denied{}).Attach(8); !errors.Is(err, os.ErrPermission) {
		t.Errorf("a process without the hook gives %v", err)
	}
	reader, _ := p.Fallback(denied{}).Attach(7)
	p.look(time.Second)
	if _, err := reader.Stack(7, nil); !errors.Is(err, stacks.ErrPending) || !slices.Equal(p.orders, []string{"stack 7"}) {
		t.Fatalf("the first sample gives %v, after the orders %q", err, p.orders)
	}
	for _, line := range []string{"frame 0 3 inner\t/a b.py", "frame 1 9 <module>\t/a b.py", "frame 9 1 skipped\tx", "stack 7 0 1", "stack 8 9", "stack 9 -1"} {
		p.Take(p, 7, line)
	}
	if frames, err := reader.Stack(7, nil); err != nil || len(frames) != 2 || *frames[0] != (window.Frame{Function: "inner", File: "/a b.py", Line: 3}) {
		t.Errorf("the second gives %v, %v", frames, err)
	}
	if _, err := reader.Stack(8, nil); err == nil {
		t.Error("a stack with an unknown frame was taken")
	}
}

func TestAllocationsAreConservedWithinBounds(t *testing.T) {
	p := newPython()
	_ = p.Trace(time.Hour)
	p.Take(p, 7, "here 7 3.12")
	const sites = 3000
	for i := range sites {
		p.Take(p, 7, fmt.Sprintf("frame %d %[1]d f\tfile", i))
		p.Take(p, 7, fmt.Sprint("change 1000 ", i))
	}
	var w window.Window
	p.Drain(&w)
	var gained int64
	for _, a := range w.Allocations {
		gained += a.Gained
	}
	if gained != 1000*sites || len(w.Allocations) > 4*window.MaxAllocations {
		t.Errorf("%d sites hold %d bytes", len(w.Allocations), gained)
	}
}

func TestInstallTrustsOnlyItsOwnFolder(t *testing.T) {
	first, second := t.TempDir(), t.TempDir()
	folder, err := Install("/no/such/folder", "relative", first)
	if err != nil || filepath.Dir(folder) != first {
		t.Fatalf("it is in %q: %v", folder, err)
	}
	if err := os.Remove(filepath.Join(folder, "sitecustomize.py")); err != nil {
		t.Fatal(err)
	}
	_, _ = Install(first)
	if text, _ := os.ReadFile(filepath.Join(folder, "sitecustomize.py")); string(text) != loader {
		t.Error("an emptied folder was not made again")
	}
	if err := os.Chmod(folder, 0o777); err != nil {
		t.Fatal(err)
	}
	if other, err := Install(first, second); err != nil || filepath.Dir(other) != second {
		t.Errorf("beside a folder that anyone can write, it is in %q: %v", other, err)
	}
}
