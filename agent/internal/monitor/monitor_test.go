package monitor

import (
	"fmt"
	"math/rand/v2"
	"syscall"
	"testing"
	"time"

	"github.com/sandprof/sandprof/adaptive"
	"github.com/sandprof/sandprof/agent/internal/marks"
	"github.com/sandprof/sandprof/agent/internal/memory"
	"github.com/sandprof/sandprof/agent/internal/profiler"
	"github.com/sandprof/sandprof/agent/internal/recorder"
	"github.com/sandprof/sandprof/agent/internal/transfers"
	"github.com/sandprof/sandprof/agent/internal/tree"
	"github.com/sandprof/sandprof/agent/internal/waits"
	"github.com/sandprof/sandprof/internal/proc"
	"github.com/sandprof/sandprof/report"
	"github.com/sandprof/sandprof/window"
)

const (
	pid      = 5
	mebibyte = 1 << 20
	epoch    = window.Instant(1_800_000_000e9)
)

// sandbox is a kernel with one process, and a clock, that the test drives.
type sandbox struct {
	*Monitor
	t          *testing.T
	now        Time
	cpu        time.Duration
	rss, kills int64
	dead       bool
	// entropy stands for the kernel's randomness, which differs between clones.
	entropy, nonces int
	windows         []*window.Window
}

func newSandbox(t *testing.T) *sandbox {
	s := &sandbox{t: t, now: Time{Wall: epoch}, rss: 100 * mebibyte}
	processes, err := tree.New(s, tree.Scope{Root: pid, CPUs: 1})
	if err != nil {
		t.Fatal(err)
	}
	fs := proc.New(t.TempDir())
	stacks := profiler.New(nil)
	nonce := func() string {
		s.nonces++
		return fmt.Sprintf("%08x%08x", s.entropy, s.nonces)
	}
	s.Monitor = New(Parts{
		Marks: marks.New(nil, pid, processes.Members(), 0),
		Tree:  processes, Profiler: stacks, Self: self{}, Output: s,
		Waits: waits.New(waits.Config{Threads: waits.NewProcThreads(fs), ReaderOf: stacks.ReaderOf, Add: stacks.Waited, Share: 0.002}),
		Memory: memory.NewMeter(memory.Config{
			Processes: memory.ProcFiles{FS: fs}, Sandbox: cgroup{s}, SurveyShare: 0.002,
			OnPeak: stacks.NotePeak, LastStack: stacks.LastStack,
		}),
		Transfers: transfers.NewMeter(fs, false, nil, pid),
		Recorder:  recorder.New(window.Sandbox{ID: "box"}, "00000000000000aa", epoch, nonce),
		Pacer:     adaptive.NewPacer(adaptive.Config{Budget: 0.02}),
		Flusher:   adaptive.NewFlusher(0),
	}, epoch)
	return s
}

func (s *sandbox) List(_ int, pids []int) ([]int, error) { return append(pids, pid), nil }
func (s *sandbox) Newest() int                           { return pid }
func (s *sandbox) Forget(int)                            {}
func (s *sandbox) Program(_ int, name string) string     { return name }
func (s *sandbox) Fingerprint(int, string) uint32        { return 0 }
func (s *sandbox) HasVariable(int, string) bool          { return false }
func (s *sandbox) Dropped(string) map[string]uint64      { return nil }

func (s *sandbox) CPU(int) (time.Duration, error) {
	if s.dead {
		return 0, syscall.ESRCH
	}
	return s.cpu, nil
}

func (s *sandbox) Stat(int) (proc.Stat, error) {
	_, err := s.CPU(pid)
	return proc.Stat{Name: []byte("job"), State: 'S', Threads: 1, RSS: s.rss}, err
}

func (s *sandbox) Publish(_ *window.Window, record []byte, err error) {
	if err != nil {
		s.t.Fatal(err)
	}
	w, err := window.Decode(record)
	if err != nil {
		s.t.Fatal(err)
	}
	s.windows = append(s.windows, w)
}

type self struct{}

func (self) Woke()                                       {}
func (self) Cost() time.Duration                         { return 30 * time.Microsecond }
func (self) Usage() (cpu time.Duration, anonymous int64) { return 0, 0 }

type cgroup struct{ s *sandbox }

func (c cgroup) Name() string                                   { return "test" }
func (c cgroup) Usage() (int64, bool)                           { return c.s.rss + mebibyte, true }
func (c cgroup) Peak() (int64, bool)                            { return 0, false }
func (c cgroup) Parts() (cache, tmpfs, inactive int64, ok bool) { return 0, 0, 0, false }
func (c cgroup) OOMKills() (int64, bool)                        { return c.s.kills, true }
func (c cgroup) Limit() int64                                   { return 0 }

func (s *sandbox) pass(elapsed time.Duration, load float64) {
	s.now = Time{Run: s.now.Run + elapsed, Wall: s.now.Wall.Add(elapsed)}
	s.cpu += time.Duration(float64(elapsed) * load)
}

// run follows the monitor's schedule, and trips its wire, as the agent's loop does.
func (s *sandbox) run(length time.Duration, load float64) {
	end := s.now.Run + length
	if _, dozing := s.Pacer.Dozing(); dozing && load > 0 {
		s.pass(min(s.Pacer.Tripwire(), length), load)
		s.Look(s.now, Tripped)
	}
	for s.Next() < end {
		s.pass(max(s.Next()-s.now.Run, 0), load)
		s.Look(s.now, Scheduled)
	}
	s.pass(end-s.now.Run, load)
}

func (s *sandbox) finish(end *End) report.Sandbox {
	s.Finish(s.now, end)
	return report.Build(s.windows, 0).Sandboxes[0]
}

func wantSeconds(t *testing.T, what string, got, want, slack float64) {
	t.Helper()
	if got < want-slack || got > want+slack {
		t.Errorf("%s is %.3f s, want %.3f", what, got, want)
	}
}

func TestWindowsConserveEveryTotal(t *testing.T) {
	for seed := range uint64(10) {
		random := rand.New(rand.NewPCG(seed, 3))
		s := newSandbox(t)
		var idle time.Duration
		const rounds = 6
		for range rounds {
			s.rss = (50 + random.Int64N(500)) * mebibyte
			s.run(time.Duration(200+random.IntN(15_000))*time.Millisecond, 1)
			pause := time.Duration(500+random.IntN(90_000)) * time.Millisecond
			s.run(pause, 0)
			idle += pause
		}
		got := s.finish(nil)
		wantSeconds(t, "CPU", got.CPU.TotalSeconds, s.cpu.Seconds(), 1e-6)
		wantSeconds(t, "wall time", got.WallSeconds, s.now.Run.Seconds(), 1e-6)
		wantSeconds(t, "idle time", got.IdleSeconds, idle.Seconds(), rounds*0.1)

		var all window.Histograms
		for _, w := range s.windows {
			all.CPUPerSecond.Add(w.Histograms.CPUPerSecond)
			all.IdleGaps.Add(w.Histograms.IdleGaps)
		}
		if seconds, cpu := all.CPUPerSecond.Total(); cpu != int64(s.cpu) || seconds != int64((s.now.Run-1)/time.Second)+1 {
			t.Errorf("seed %d: the histogram has %d ns in %d seconds, for %v in %v", seed, cpu, seconds, s.cpu, s.now.Run)
		}
		gaps, length := all.IdleGaps.Total()
		wantSeconds(t, "the idle gaps' sum", time.Duration(length).Seconds(), idle.Seconds(), rounds*0.1)
		if gaps != rounds || got.Delivery.Missing != 0 {
			t.Errorf("seed %d: %d idle gaps and %d missing windows", seed, gaps, got.Delivery.Missing)
		}
	}
}

func TestByteSecondsFollowTheLevel(t *testing.T) {
	s := newSandbox(t)
	s.run(20*time.Second, 1)
	s.rss = 300 * mebibyte
	s.run(10*time.Second, 1)
	s.finish(nil)
	var byteSeconds int64
	for _, w := range s.windows {
		byteSeconds += w.Memory.RSS.ByteSeconds
	}
	wantSeconds(t, "the time at 100 MiB that it equals", float64(byteSeconds)/(100*mebibyte), 50, 0.2)
}

func TestTimeThatWasNotSeenIsNeverCharged(t *testing.T) {
	const long = 75 * time.Hour
	for name, c := range map[string]struct {
		jump               func(*sandbox)
		paused, unobserved time.Duration
	}{
		"a step forward":    {func(s *sandbox) { s.now.Wall = s.now.Wall.Add(long) }, long, 0},
		"a step back":       {func(s *sandbox) { s.now.Wall = s.now.Wall.Add(-time.Hour) }, 0, 0},
		"a small step back": {func(s *sandbox) { s.now.Wall = s.now.Wall.Add(-3 * time.Second) }, 0, 0},
		"a frozen sandbox":  {func(s *sandbox) { s.pass(long, 0) }, long, 0},
		"a stopped agent":   {func(s *sandbox) { s.pass(time.Minute, 1) }, 0, time.Minute},
	} {
		t.Run(name, func(t *testing.T) {
			s := newSandbox(t)
			s.run(5*time.Second, 1)
			c.jump(s)
			s.run(5*time.Second, 1)
			got := s.finish(nil)
			if len(s.windows) != 2 || !s.windows[1].AfterBreak {
				t.Fatalf("%d windows, want one on each side of a break", len(s.windows))
			}
			wantSeconds(t, "CPU", got.CPU.TotalSeconds, s.cpu.Seconds(), 1e-6)
			wantSeconds(t, "the windows' time", (s.windows[0].Wall + s.windows[1].Wall).Seconds(), 10, 0.1)
			wantSeconds(t, "the report's wall time", got.WallSeconds, 10, 0.1)
			wantSeconds(t, "paused time", s.windows[1].Paused.Seconds(), c.paused.Seconds(), 0.1)
			wantSeconds(t, "unobserved time", s.windows[1].Unobserved.Seconds(), c.unobserved.Seconds(), 0.1)
		})
	}
}

func TestCPUOfAGapIsSpreadOverIt(t *testing.T) {
	// The second is light enough to be taken for a pause.
	for _, cores := range []float64{1, 0.2} {
		s := newSandbox(t)
		s.run(5*time.Second, 0.5)
		s.pass(time.Minute, cores)
		s.run(5*time.Second, 0.5)
		got := s.finish(nil)
		most := max(float64(s.windows[0].Sandbox.CPUs), 1) * 1.2
		for i, step := range got.Trend {
			if step.CPUCores > most {
				t.Errorf("after a gap at %v cores, step %d has %v", cores, i, step.CPUCores)
			}
		}
		perSecond := got.Histograms.CPUCores
		if perSecond.P99 > most {
			t.Errorf("after a gap at %v cores, the seconds are %+v", cores, perSecond)
		}
		wantSeconds(t, "the seconds' CPU", perSecond.Mean*float64(perSecond.Count), s.cpu.Seconds(), 0.01)
	}
}

func TestClonesShareTheirPastAndKeepTheirFutures(t *testing.T) {
	var all []*window.Window
	for clone := range 2 {
		s := newSandbox(t)
		s.run(15*time.Second, 1)
		s.entropy = clone + 1
		s.pass(time.Duration(clone+1)*time.Hour, 0)
		s.run(4*time.Second, 1)
		s.finish(nil)
		all = append(all, s.windows...)
	}
	got := report.Build(all, 0).Sandboxes[0]
	wantSeconds(t, "CPU", got.CPU.TotalSeconds, 15+4+4, 0.1)
	if got.Delivery.Branches != 2 || got.Delivery.Windows != 4 {
		t.Errorf("delivery is %+v, want 4 windows in 2 branches", got.Delivery)
	}
}

func TestAQuickRestoreCountsTheSharedPastOnce(t *testing.T) {
	const ms = time.Millisecond
	for name, c := range map[string]struct {
		rest   time.Duration
		pauses []time.Duration
	}{
		"as a stall":               {0, []time.Duration{300 * ms, 900 * ms}},
		"unnoticed while it rests": {200 * ms, []time.Duration{100 * ms, 300 * ms, 500 * ms}},
		"noticed by one":           {200 * ms, []time.Duration{100 * ms, time.Hour}},
		"beside the original":      {0, []time.Duration{0, time.Hour}},
	} {
		t.Run(name, func(t *testing.T) {
			var all []*window.Window
			want := 4.5
			for clone, pause := range c.pauses {
				s := newSandbox(t)
				s.run(4500*ms, 1)
				s.run(c.rest, 0)
				s.entropy = clone + 1
				s.pass(pause, 0)
				s.run(time.Duration(clone+1)*time.Second, 1)
				s.finish(nil)
				all, want = append(all, s.windows...), want+float64(clone+1)
			}
			got := report.Build(all, 0).Sandboxes[0]
			wantSeconds(t, "CPU", got.CPU.TotalSeconds, want, 0.06)
			if len(got.BranchTree) != len(c.pauses)+1 || got.Delivery.Branches != len(c.pauses) || got.Delivery.Missing != 0 {
				t.Fatalf("delivery is %+v, and the tree %+v", got.Delivery, got.BranchTree)
			}
			wantSeconds(t, "CPU of the past", got.BranchTree[0].CPUSeconds, 4.5, 0.06)
		})
	}
}

func TestOutOfMemoryIsToldFromAnotherSIGKILL(t *testing.T) {
	for name, c := range map[string]struct {
		status syscall.WaitStatus
		kills  int64
		want   bool
	}{
		"a counted kill":            {syscall.WaitStatus(syscall.SIGKILL), 1, true},
		"a plain SIGKILL":           {syscall.WaitStatus(syscall.SIGKILL), 0, false},
		"an exit as another is hit": {0, 1, false},
	} {
		s := newSandbox(t)
		s.run(time.Second, 1)
		s.dead, s.kills = true, c.kills
		got := s.finish(&End{PID: pid, Program: "job", Status: c.status})
		if *got.OOMKilled != c.want || c.status != 0 && *got.ExitCode != 137 {
			t.Errorf("%s: oom_killed is %v, with exit code %d", name, *got.OOMKilled, *got.ExitCode)
		}
	}
}
