package e2e

import (
	"cmp"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"sync"
	"syscall"
	"testing"
	"time"

	"golang.org/x/sys/unix"

	"github.com/sandprof/sandprof/internal/rig"
)

// eachSeed runs a subtest for each seed in TEST_FAULT_SEEDS, which is one number or FIRST-LAST.
func eachSeed(t *testing.T, test func(t *testing.T, seed uint64)) {
	text := cmp.Or(os.Getenv("TEST_FAULT_SEEDS"), "1")
	from, to, _ := strings.Cut(text, "-")
	first, badFirst := strconv.ParseUint(from, 10, 63)
	last, badLast := strconv.ParseUint(cmp.Or(to, from), 10, 63)
	if badFirst != nil || badLast != nil || last < first {
		t.Fatalf("TEST_FAULT_SEEDS is %q; want a number, or a range such as 2-50", text)
	}
	for seed := first; seed <= last; seed++ {
		t.Run(fmt.Sprint("seed ", seed), func(t *testing.T) { test(t, seed) })
	}
}

func TestFaultsHarmNoWorkloadAndTheBooksBalance(t *testing.T) {
	t.Parallel()
	eachSeed(t, func(t *testing.T, seed uint64) {
		for i, p := range deal(seed) {
			t.Run(fmt.Sprint(i, " ", p.fate, " in ", p.place), func(t *testing.T) {
				t.Parallel()
				t.Logf("TEST_FAULT_SEEDS=%d gives %q", seed, p.spells)
				r := newTrial(t, p)
				for round := range rounds {
					r.play(round)
				}
				r.end()
				r.wantNoHarm()
				r.audit()
			})
		}
	})
}

// trial is puppet.py under an agent that exports to a folder, to stdout and to a collector.
// All is done on the test's goroutine, which alone sees the disks.
type trial struct {
	*plan
	t                   *testing.T
	s                   *rig.Sandbox
	agent               *rig.Process
	collector           collecting
	disk, collectorDisk rig.Disk
	stdout              *tap
	active              map[fault]bool

	orders int
	said   string
	result rig.Result
	// These are the kernel's counts of the workload's CPU: the latest, before the last flush that succeeded, and once the agent was hit.
	cpu, flushedCPU, cpuAtKill float64
	// deleted is how far the folder had come when it was deleted.
	deleted uint64
}

const (
	trialFolder = "disk/out"
	trialMemory = 150 * mebibyte
)

func newTrial(t *testing.T, p *plan) *trial {
	r := &trial{plan: p, t: t, s: rig.New(t, p.place), active: map[fault]bool{}}
	addWorkloads(t, r.s)
	r.s.Isolated, r.s.HostSockets = p.has(reusedPIDs), true
	r.s.Drain = rig.Patience // A sampler outlives its killed supervisor by seconds, and then says what it lost.
	if p.fate == outOfMemory || p.has(childOOM) {
		r.s.MemoryLimit = trialMemory
	} else if p.place == rig.Runc {
		r.s.MemoryLimit, r.s.PIDLimit = 1024*mebibyte, int64(innerFaults[manyThreads])+100
	}
	r.collector = collecting{s: rig.New(t, rig.Native), url: "http://" + rig.FreeAddress(t)}
	r.disk = rig.NewDisk(t, filepath.Join(r.s.Dir, "disk"), mebibyte)
	r.collectorDisk = rig.NewDisk(t, filepath.Join(r.collector.s.Dir, "data"), 16*mebibyte)
	r.startCollector()

	var log *os.File
	r.stdout, log = newTap(t)
	defer log.Close()
	// With the labels, a window needs a new page of the disk and fills the pipe.
	pad := fmt.Sprintf("--label a=%s --label b=%s --label c=%s", noise(), noise(), noise())
	r.agent = r.s.StartWithLog(t, log, r.profiled("--id box --idle-window 1s --export stdout "+pad, "python3", "puppet.py", fmt.Sprint(p.killDelay.Milliseconds()))...)
	// So no fault falls before there is something to lose.
	must(t, r.agent.Until("every export has a window", func() bool { r.order("flush", 5000); return r.answer() == 1 }))
	return r
}

func (r *trial) socket() string { return "unix://" + filepath.Join(r.s.Dir, "ingest.sock") }

func (r *trial) startCollector() {
	r.collector.start(r.t, "", "--detail", "1s", "--ingest", r.socket())
}

func (r *trial) profiled(flags string, command ...string) []string {
	return slices.Concat([]string{"sandprof-agent", "run", "--out", trialFolder, "--endpoint", r.socket()}, strings.Fields(flags), []string{"--"}, command)
}

func (r *trial) order(what string, number int) {
	r.orders++
	_, err := fmt.Fprintln(r.agent.Stdin, what, number)
	must(r.t, err)
}

// answer waits for the last order to be done, and returns its result.
func (r *trial) answer() (result int) {
	var answers []string
	must(r.t, r.agent.Until("the workload has done as told", func() bool {
		answers = slices.DeleteFunc(slices.Collect(strings.Lines(r.agent.Stderr.String())), func(line string) bool { return !strings.HasPrefix(line, "did ") })
		return len(answers) >= r.orders
	}))
	_, err := fmt.Sscanf(answers[r.orders-1], "did %s %d %g", new(string), &result, &r.cpu)
	must(r.t, err)
	return result
}

func (r *trial) do(what string, number, want int) {
	r.order(what, number)
	if got := r.answer(); got != want {
		r.t.Errorf("%s %d gave %d, want %d", what, number, got, want)
	}
}

// play lets a round's faults fall on a workload that works and flushes.
func (r *trial) play(round int) {
	r.order("burn", 40)
	r.order("flush", 100)
	r.order("burn", 20)
	for _, s := range r.spells {
		for i, at := range []int{s.from, s.until} {
			if at == round && innerFaults[s.fault] == 0 {
				time.Sleep(s.delays[i])
				r.set(s.fault, i == 0)
			}
		}
	}
	r.answer()
	for _, s := range r.spells {
		switch number := r.size(s.fault); {
		case s.from != round || number == 0:
		case s.fault == childOOM:
			r.do(string(s.fault), number, int(syscall.SIGKILL))
		default:
			r.do(string(s.fault), number, number)
		}
	}
	r.speak(round)
	before, patience := r.cpu, 5000
	if len(r.active) > 0 {
		patience = 100
	}
	if r.order("flush", patience); r.answer() == 1 {
		r.flushedCPU = before
	}
	r.awaitWarnings()
}

// awaitWarnings flushes until the agent has told of each export that a fault breaks. So no fault passes without effect.
func (r *trial) awaitWarnings() {
	for f := range r.active {
		if export := brokenExport[f]; export != "" {
			must(r.t, r.agent.Until(fmt.Sprint("the agent warns of the ", f), func() bool {
				if strings.Contains(r.agent.Stderr.String(), "the "+export+" export is failing") {
					return true
				}
				r.order("flush", 100)
				r.answer()
				return false
			}))
		}
	}
}

// speak makes the workload write to stdout, if it could do that without the agent.
func (r *trial) speak(number int) {
	if !r.active[blockedStdout] && !r.active[closedStdout] {
		r.do("say", number, number)
		r.said += fmt.Sprintln("said", number)
		must(r.t, r.agent.Until("that is on stdout", func() bool { return strings.Contains(r.stdout.String(), fmt.Sprintln("said", number)) }))
	}
}

// set begins or ends a fault.
func (r *trial) set(f fault, on bool) {
	if r.active[f] = true; !on {
		delete(r.active, f)
	}
	disk := map[fault]rig.Disk{fullDisk: r.disk, fullCollectorDisk: r.collectorDisk}[f]
	switch {
	case disk.Path != "" && on:
		must(r.t, disk.Fill())
	case disk.Path != "":
		must(r.t, disk.Free())
	case f == readOnlyDisk:
		must(r.t, r.disk.SetReadOnly(on))
	case f == deletedFolder && on:
		before := r.read("", trialFolder).Delivery
		r.deleted = before.Windows + before.Missing
		// It fails if the agent adds a file meanwhile.
		must(r.t, r.agent.Until("the folder is deleted", func() bool { return os.RemoveAll(filepath.Join(r.s.Dir, trialFolder)) == nil }))
		r.flushedCPU = 0
	case f == blockedStdout:
		r.stdout.block(on)
	case f == closedStdout && on:
		must(r.t, r.stdout.pipe.Close())
	case f == killedCollector && on:
		r.collector.Kill()
	case f == killedCollector:
		r.startCollector()
	}
}

// end brings the trial's fate about, and then ends the faults that are left.
func (r *trial) end() {
	switch r.fate {
	case samplerKilled, keeperKilled:
		generations := map[fate]int{keeperKilled: 1, samplerKilled: 2}[r.fate]
		r.do("kill", generations, generations)
		r.cpuAtKill = r.cpu
		r.do("burn", 50, 50)
		r.speak(rounds)
		fallthrough
	case exits:
		r.do("exit", r.status, r.status)
	case outOfMemory:
		r.order("grow", 400)
	case agentKilled, allKilled:
		r.order("flush", 100)
		if time.Sleep(r.killDelay); r.fate == allKilled {
			r.agent.Kill()
		} else {
			must(r.t, r.agent.Signal(syscall.SIGKILL))
		}
	}
	began := time.Now()
	r.result = r.agent.Wait(r.t)
	// A starved machine can use up the 5 s that the agent has for its last window.
	r.t.Logf("the end took %v", time.Since(began).Round(time.Millisecond))
	for _, f := range slices.Backward(outerFaults) {
		if r.active[f] {
			r.set(f, false)
		}
	}
	<-r.stdout.ended
	r.t.Logf("stderr has %q", r.warnings())
}

func (r *trial) warnings() []string {
	return slices.DeleteFunc(slices.Collect(strings.Lines(r.agent.Stderr.String())), func(line string) bool { return strings.HasPrefix(line, "did ") })
}

func (r *trial) wantNoHarm() {
	want := r.status
	if r.fate == outOfMemory || r.fate == agentKilled || r.fate == allKilled {
		want = 128 + int(syscall.SIGKILL)
	}
	wantStatus(r.t, r.result, want)
	var own strings.Builder
	for line := range strings.Lines(r.stdout.String()) {
		if line != "\n" && !strings.HasPrefix(line, `{"sandprof":`) {
			own.WriteString(line)
		}
	}
	if own.String() != r.said {
		r.t.Errorf("besides the agent's lines stdout has %q, want %q", own.String(), r.said)
	}
	for _, line := range r.warnings() {
		if !strings.HasPrefix(line, "sandprof-agent: ") || !r.has(outerFaults...) {
			r.t.Errorf("stderr has %q", line)
		}
	}
}

// tap reads the smallest of pipes, and can stop doing so.
type tap struct {
	rig.Output
	pipe    *os.File
	blocked sync.Mutex
	ended   chan struct{}
}

func newTap(t *testing.T) (_ *tap, input *os.File) {
	pipe, input, err := os.Pipe()
	must(t, err)
	_, err = unix.FcntlInt(input.Fd(), unix.F_SETPIPE_SZ, 4096)
	must(t, errors.Join(err, unix.SetNonblock(int(input.Fd()), false)))
	p := &tap{pipe: pipe, ended: make(chan struct{})}
	go func() {
		defer close(p.ended)
		defer pipe.Close()
		for buffer := make([]byte, 4096); ; {
			n, err := pipe.Read(buffer)
			p.blocked.Lock()
			_, _ = p.Write(buffer[:n])
			if p.blocked.Unlock(); err != nil {
				return
			}
		}
	}()
	return p, input
}

func (p *tap) block(on bool) {
	if on {
		p.blocked.Lock()
	} else {
		p.blocked.Unlock()
	}
}
