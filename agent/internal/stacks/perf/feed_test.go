package perf

import (
	"fmt"
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"golang.org/x/sys/unix"

	"github.com/sandprof/sandprof/agent/internal/stacks"
	"github.com/sandprof/sandprof/agent/internal/stacks/native"
	"github.com/sandprof/sandprof/agent/internal/stacks/perf/event"
	"github.com/sandprof/sandprof/agent/internal/tree"
	"github.com/sandprof/sandprof/internal/proc"
	"github.com/sandprof/sandprof/internal/rig"
	"github.com/sandprof/sandprof/window"
)

const targetName = "a-target-with-a-long-name"

// bench is a Feed on testdata/target.c, and its sink. Its clock moves only with each look.
type bench struct {
	*Feed
	t       *testing.T
	path    string
	input   io.Writer
	output  io.Reader
	members []*tree.Process
	now     stacks.Moment

	unwanted bool
	samples  []stacks.Sample
	exited   []tree.Exit
	noted    []string
}

func (b *bench) Wants(int) bool                     { return !b.unwanted }
func (b *bench) Waited(*stacks.Sample)              {}
func (b *bench) Exited(exit tree.Exit)              { b.exited = append(b.exited, exit) }
func (b *bench) Note(_ window.Topic, reason string) { b.noted = append(b.noted, reason) }

func (b *bench) Ran(sample *stacks.Sample) {
	b.samples = append(b.samples, *sample)
	b.samples[len(b.samples)-1].Frames = slices.Clone(sample.Frames)
	for i := range sample.Frames {
		sample.Frames[i] = reported
	}
}

// reported takes the place of each frame that the sink has had, so that it shows if another sample shares the slice.
var reported = &window.Frame{Function: "[reported]"}

func newBench(t *testing.T, noEBPF bool) *bench {
	b := &bench{t: t, path: filepath.Join(t.TempDir(), targetName), now: stacks.Moment{Now: time.Hour, Interval: 4 * time.Millisecond}}
	if output, err := exec.Command(rig.Need(t, "gcc"), "-O2", "-pthread", "-o", b.path, "testdata/target.c").CombinedOutput(); err != nil {
		t.Fatalf("%v\n%s", err, output)
	}
	b.Feed = New(Config{FS: proc.New("/proc"), Store: native.NewStore("/proc"), NoEBPF: noEBPF})
	if _, err := CheckEvents(b.Config); err != nil {
		rig.Missing(t, "perf events")
	}
	t.Cleanup(b.Stop)
	b.addTarget()
	b.start()
	return b
}

func (b *bench) start() {
	if err := b.Start(b.now, b.members); err != nil {
		b.t.Fatal(err)
	}
}

// addTarget starts a member that no sampled process started. Commands go to the latest.
func (b *bench) addTarget() {
	cmd := exec.CommandContext(b.t.Context(), b.path)
	b.input, _ = cmd.StdinPipe()
	b.output, _ = cmd.StdoutPipe()
	if err := cmd.Start(); err != nil {
		b.t.Fatal(err)
	}
	b.t.Cleanup(func() { _ = cmd.Wait() })
	b.members = append(b.members, &tree.Process{PID: cmd.Process.Pid, Threads: 2})
	b.tell("spin 0")
}

func (b *bench) tell(command string) (cpu time.Duration) {
	fmt.Fprintln(b.input, command)
	if _, err := fmt.Fscanln(b.output, &cpu); err != nil {
		b.t.Fatal(err)
	}
	return cpu
}

func (b *bench) look() {
	b.now.Now += time.Second
	b.Collect(b.now, b.members, b)
}

// wantCovered has the target work, and checks that the samples stand for its CPU about once.
func (b *bench) wantCovered(command string, times int) {
	b.t.Helper()
	b.samples = nil
	var sampled, used time.Duration
	for before := b.tell("spin 0"); times > 0; times-- {
		used = b.tell(command) - before
		b.look()
	}
	for _, sample := range b.samples {
		sampled += sample.Time
	}
	// The sampling clock also runs while a hypervisor has taken the processor.
	if sampled < used*7/10 || sampled > used*16/10 {
		b.t.Errorf("%d samples stand for %v, but %v was used", len(b.samples), sampled, used)
	}
}

func TestEachThreadIsSampledOnce(t *testing.T) {
	b := newBench(t, true)
	b.wantCovered("threads 30", 3)
	threads := map[int]bool{}
	for _, sample := range b.samples {
		if threads[sample.TID] = true; sample.Program != "" {
			t.Fatalf("a thread's name was taken for a program's: %q", sample.Program)
		}
	}
	if len(threads) != 5 || len(b.exited) != 0 {
		t.Errorf("%d threads were sampled, want 2 old and 3 new; exits: %v", len(threads), b.exited)
	}

	// As when a thread is given events just as it inherits some.
	p := b.processes[b.members[0].PID]
	second, err := b.openOrigin(p.pid)
	if err != nil {
		t.Fatal(err)
	}
	defer b.closeOrigin(second)
	b.wantCovered("threads 30", 3)
}

func TestRateFollowsTheInterval(t *testing.T) {
	b := newBench(t, true)
	b.now.Interval = 16 * time.Millisecond
	if b.wantCovered("spin 100", 6); len(b.samples) > 60 {
		t.Errorf("%d samples were unwound in 600 ms, at an interval of 16", len(b.samples))
	}
	b.samples, b.unwanted = nil, true
	b.tell("spin 50")
	if b.look(); len(b.samples) != 0 {
		t.Errorf("%d samples were not wanted", len(b.samples))
	}
}

func TestProcessesThatHaveGoneGetNames(t *testing.T) {
	b := newBench(t, true)
	b.tell("children 4")
	b.look()
	b.wantExits(4, false)
	named := map[int]bool{}
	for _, sample := range b.samples {
		if sample.Program == targetName && slices.ContainsFunc(sample.Frames, func(f *window.Frame) bool { return f.Function == "new_thread" }) {
			named[sample.PID] = true
		}
	}
	if len(named) != 4 || len(b.processes) != 1 {
		t.Errorf("%d of 4 children have stacks, and %d processes are remembered", len(named), len(b.processes))
	}
}

func (b *bench) wantExits(count int, exact bool) {
	b.t.Helper()
	if len(b.exited) != count {
		b.t.Errorf("%d exits, want %d", len(b.exited), count)
	}
	for _, exit := range b.exited {
		least := 10 * time.Millisecond
		if exact {
			least = 20 * time.Millisecond
		}
		if exit.Program != targetName || exit.Parent != b.members[0].PID || exit.Exact != exact || exit.CPU < least || exit.Life < 20*time.Millisecond {
			b.t.Errorf("a child that used 20 ms gave %+v", exit)
		}
	}
}

func TestEBPFMakesExitsExactAndLeavesNothing(t *testing.T) {
	b := newBench(t, false)
	if how, err := CheckEBPF(b.Config); err != nil || strings.Contains(how, "estimated") {
		rig.Missing(t, "eBPF with tracepoints")
	}
	for i := 0; i < 10 && b.probes == nil; i++ {
		b.tell("spin 100")
		b.look()
	}
	b.tell("children 4")
	b.look()
	b.wantExits(4, true)
	if held := b.probes.Held(); held > 2<<20 || b.Held()-held > 6<<20 {
		t.Errorf("the tables take %d bytes, of %d", held, b.Held())
	}
	b.Stop()
	wantNothingOpen(t)
}

func TestTheSampleThatEndsTrustKeepsItsStack(t *testing.T) {
	b := newBench(t, false)
	if _, err := CheckEBPF(b.Config); err != nil {
		rig.Missing(t, "eBPF")
	}
	b.tell("spin 50") // These samples leave room that the next ones share.
	b.nativeCPU = worthCPU
	b.look()
	// The target keeps no frame pointers, so it would never earn this.
	p := b.processes[b.members[0].PID]
	p.trusted, b.trusting = b.probes.Trust(p.pid), []*process{p}
	for i := 0; i < 20 && p.doubts == 0; i++ {
		b.tell("spin 100")
		b.look()
	}
	if p.doubts == 0 {
		t.Fatal("it is still trusted")
	}
	for _, sample := range b.samples {
		if slices.Contains(sample.Frames, reported) {
			t.Fatal("a sample has the frames of one that was reported before it")
		}
	}
}

func wantNothingOpen(t *testing.T) {
	t.Helper()
	open, _ := os.ReadFile("/proc/self/maps")
	descriptors, _ := filepath.Glob("/proc/self/fd/*")
	for _, descriptor := range descriptors {
		name, _ := os.Readlink(descriptor)
		open = fmt.Appendln(open, name)
	}
	for line := range strings.Lines(string(open)) {
		if strings.Contains(line, "anon_inode:[perf_event]") || strings.Contains(line, "anon_inode:bpf") {
			t.Errorf("still open: %s", line)
		}
	}
}

func TestMembersComeAndGo(t *testing.T) {
	b := newBench(t, true)
	room := b.room
	b.addTarget()
	b.look()
	b.wantCovered("spin 100", 2)
	if err := unix.Kill(b.members[1].PID, unix.SIGKILL); err != nil {
		t.Fatal(err)
	}
	_ = unix.Waitid(unix.P_PID, b.members[1].PID, nil, unix.WEXITED|unix.WNOWAIT, nil)
	b.members = b.members[:1]
	if b.look(); len(b.exited) != 0 {
		t.Errorf("an exit was told while the tree could still find the process: %+v", b.exited)
	}
	if b.look(); b.room != room || len(b.exited) != 1 || b.exited[0].CPU != 0 {
		t.Errorf("%d descriptors were not given back; exits: %+v", room-b.room, b.exited)
	}

	b.room = 0
	b.addTarget()
	if b.look(); !slices.Contains(b.noted, noteNoRoom) {
		t.Errorf("no descriptors were left, and the notes are %q", b.noted)
	}
	b.Stop()
	wantNothingOpen(t)
	b.start()
	b.wantCovered("spin 100", 2)
}

func TestLostRecordsAreSurvived(t *testing.T) {
	b := newBench(t, true)
	b.Stop()
	b.now.Interval, b.now.Fixed = 500*time.Microsecond, true
	b.start()
	// A loss is told by the next record on the same processor.
	for i := 0; i < 10 && !slices.Contains(b.noted, noteLost); i++ {
		b.tell("spin 200")
		b.look()
	}
	if !slices.Contains(b.noted, noteLost) {
		t.Fatalf("the rings overflowed, and the notes are %q", b.noted)
	}
	b.wantCovered("spin 5", 20)
}

func TestSamplesFitTheRings(t *testing.T) {
	for size := smallestRing; size <= largestRing; size *= 2 {
		r := rings{size: size}
		s := r.sampler(stacks.Moment{Interval: 50 * time.Millisecond})
		if span := s.Period * time.Duration(r.capacity(s.Stack)); span < leastSpan || s.Stack%8 != 0 || size >= 512<<10 && s.Period != fastestPeriod {
			t.Errorf("a ring of %d bytes lasts %v, with %+v", size, span, s)
		}
	}
}

func TestRefusalsNameTheCause(t *testing.T) {
	for _, c := range []struct {
		err                    error
		paranoid, status, want string
	}{
		{unix.EACCES, "3", "Seccomp:\t2", "perf_event_paranoid is 3"},
		{unix.EPERM, "4", "Seccomp:\t2", "seccomp"},
		{unix.EACCES, "2", "Seccomp:\t0", "security policy"},
		{unix.ENOSYS, "", "Seccomp:\t2", "built without"},
		{event.ErrNoMemory, "2", "", "memlock"},
	} {
		root := t.TempDir()
		for name, text := range map[string]string{"sys/kernel/perf_event_paranoid": c.paranoid, "self/status": c.status} {
			if path := filepath.Join(root, name); text != "" {
				_ = os.MkdirAll(filepath.Dir(path), 0o755)
				_ = os.WriteFile(path, []byte(text+"\n"), 0o644)
			}
		}
		config := Config{FS: proc.New(root)}
		if got := config.explain(c.err).Error(); !strings.Contains(got, c.want) || !strings.Contains(got, "--ptrace") {
			t.Errorf("%v: %q does not say %q", c.err, got, c.want)
		}
	}
}

func TestTheKernelSlowsInSteadyWorkAndHurriesAgain(t *testing.T) {
	b := newBench(t, true)
	for _, step := range []struct {
		interval, period time.Duration
		looks            int
	}{
		{calmPeriod, fastestPeriod, 2}, {calmPeriod, calmPeriod, 1}, {fastestPeriod, fastestPeriod, 1},
	} {
		b.now.Interval = step.interval
		for range step.looks {
			b.look()
		}
		if b.sampler.Period != step.period {
			t.Fatalf("the period is %v, want %+v", b.sampler.Period, step)
		}
		if step.interval == step.period {
			b.wantCovered("spin 100", 3)
		}
	}
}
