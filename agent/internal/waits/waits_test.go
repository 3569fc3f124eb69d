package waits

import (
	"fmt"
	"os"
	"runtime"
	"slices"
	"syscall"
	"testing"
	"time"

	"github.com/sandprof/sandprof/internal/proc"
	"github.com/sandprof/sandprof/window"
)

func eachKernel(t *testing.T, test func(t *testing.T, tick time.Duration)) {
	t.Run("Linux", func(t *testing.T) { test(t, 0) })
	t.Run("gVisor", func(t *testing.T) { test(t, 10*ms) })
}

func TestAStackThatHasNotMovedIsReadOnce(t *testing.T) {
	eachKernel(t, func(t *testing.T, tick time.Duration) {
		m := newMachine(t, tick, []script{{{running, 100 * ms}, {"recv", forever}}, {{"queue", forever}}}, []script{{{"native wait4", forever}}})
		m.run(5*sec, 20*ms)
		calls := m.calls
		m.run(10*time.Minute, 20*ms)
		if m.stacksRead != 3 || m.calls != calls {
			t.Errorf("three stacks were read %d times, and ten idle minutes took %d calls", m.stacksRead, m.calls-calls)
		}
		m.wantTrueWaits(t, 1e-4)
	})
}

func TestASleeperBesideABusyThreadIsReadOnce(t *testing.T) {
	eachKernel(t, func(t *testing.T, tick time.Duration) {
		m := newMachine(t, tick, []script{{{"join", forever}}, {{running, forever}}})
		m.run(time.Minute, 10*ms)
		if m.stacksRead != 1 || m.calls > 60*10 {
			t.Errorf("a minute took %d stacks and %d calls", m.stacksRead, m.calls)
		}
		m.wantTrueWaits(t, 0.001)
	})
}

func TestSteadyWorkCostsNothingAndStandingInLineIsNoWait(t *testing.T) {
	m := newMachine(t, 0, []script{append(slices.Repeat(script{{running, 300 * ms}, {inLine, 300 * ms}}, 100), phase{"sleep", forever})})
	if m.run(59*sec, 20*ms); m.calls > 1 || len(m.waits) > 0 {
		t.Errorf("%d calls found %v", m.calls, m.waits)
	}
	m.run(3*sec, 20*ms)
	m.want(t, map[string]time.Duration{"sleep": 2 * sec}, 50*ms)
}

func TestWaitsGoWhereTheyWere(t *testing.T) {
	for name, threads := range map[string][]script{
		"long":          {{{running, 300 * ms}, {"sleep", 1700 * ms}, {running, 50 * ms}, {"recv", 600 * ms}}},
		"quick":         {{{running, 7 * ms}, {"first", 2 * ms}, {"second", 6 * ms}}},
		"quick, long":   {append(slices.Repeat(script{{running, 12 * ms}, {"disk", 8 * ms}}, 50), phase{"model", 1100 * ms})},
		"seldom":        {{{running, 19 * ms}, {"write", 2 * ms}}},
		"busy machine":  {{{inLine, 100 * ms}, {running, 100 * ms}, {"sleep", 900 * ms}, {inLine, 5 * ms}, {running, 40 * ms}, {"recv", 500 * ms}}},
		"taking turns":  {{{running, 900 * ms}, {"lock", 400 * ms}}, {{"queue", 900 * ms}, {running, 400 * ms}}},
		"quick threads": {{{running, 5 * ms}, {"lock", 8 * ms}}, {{"queue", 3 * ms}, {running, 4 * ms}}},
	} {
		t.Run(name, func(t *testing.T) {
			eachKernel(t, func(t *testing.T, tick time.Duration) {
				m := newMachine(t, tick, threads)
				m.run(5*time.Minute, 20*ms)
				t.Log(m.waits, m.calls)
				m.wantTrueWaits(t, 0.04)
				if allowed := int((300*ms + m.watcher.reserve) / m.watcher.call); m.calls*stateCalls > allowed {
					t.Errorf("%d readings, with %d system calls allowed", m.calls, allowed)
				}
			})
		})
	}
}

func TestIdlePoolsDoNotCountButThreadsThatWorkedDo(t *testing.T) {
	threads := append([]script{{{"native main", forever}}, {{running, 2 * sec}, {"native worker", forever}}}, slices.Repeat([]script{{{"native pool", forever}}}, 40)...)
	m := newMachine(t, 0, threads)
	m.run(time.Minute, 20*ms)
	m.want(t, map[string]time.Duration{"native main": time.Minute, "native worker": mostCredit}, 300*ms)
	if m.stacksRead != 2 {
		t.Errorf("%d native stacks were read", m.stacksRead)
	}
}

func TestAHooksThreadIsNotTheWorkloads(t *testing.T) {
	m := newMachine(t, 0, []script{{{"main", forever}}, {{running, 20 * ms}, {"hook", sec}}, {{"pool", forever}}})
	m.run(time.Minute, 20*ms)
	m.want(t, map[string]time.Duration{"main": time.Minute, "pool": time.Minute}, 300*ms)
}

func TestCrowdsAreBounded(t *testing.T) {
	crowd := append([][]script{slices.Repeat([]script{{{"pool", forever}}}, 300)}, slices.Repeat([][]script{{{{"native sleep", forever}}}}, 300)...)
	m := newMachine(t, 0, crowd...)
	m.run(2*time.Minute, 20*ms)
	calls := m.calls
	if m.run(10*sec, 20*ms); m.calls != calls || m.stacksRead > maxThreadsOfOne+maxMinorStacks {
		t.Errorf("%d stacks were read, and %d calls are still made", m.stacksRead, m.calls-calls)
	}
	if got := m.waits[""] + m.waits["native sleep"]; got < 300*m.now || got > 301*m.now {
		t.Errorf("300 processes waited for %v in %v", got, m.now)
	}
	clear(m.processes)
	if m.run(2*sec, 20*ms); m.watcher.threads+m.watcher.minorStacks+len(m.watcher.all)+len(m.watcher.byProcess) != 0 {
		t.Errorf("%d threads are followed after the end", m.watcher.threads)
	}
}

func TestPausesAndWhatTheKernelCountsAreLeftOut(t *testing.T) {
	m := newMachine(t, 0, []script{{{running, 20 * ms}, {"sleep", forever}}})
	m.run(3*sec, 10*ms)
	m.now += time.Hour
	m.watcher.Resume(m.now)
	m.run(3*sec, 10*ms)
	m.want(t, map[string]time.Duration{"sleep": 6 * sec}, 30*ms)

	for _, m.counted = range []bool{true, false} {
		m.now += rollCallGap
		m.look()
		m.run(4*sec, 10*ms)
	}
	m.want(t, map[string]time.Duration{"sleep": 10*sec + rollCallGap}, 30*ms)
}

func TestARuntimeIsAskedAgainButNotForEver(t *testing.T) {
	for pending, place := range map[int]string{2: "sleep", 1000: ""} {
		t.Run(fmt.Sprint(pending), func(t *testing.T) {
			m := newMachine(t, 0, []script{{{running, 50 * ms}, {"sleep", forever}}})
			m.pending = pending
			m.run(time.Minute, 10*ms)
			m.want(t, map[string]time.Duration{place: time.Minute}, 60*ms)
			if asked := pending - m.pending; asked > maxTries {
				t.Errorf("it was asked %d times", asked)
			}
		})
	}
}

func TestFramesThatHoldForNowAreReplaced(t *testing.T) {
	for pending, place := range map[int]string{3: "sleep", 1000: "guess"} {
		m := newMachine(t, 0, []script{{{running, 50 * ms}, {"sleep", forever}}})
		m.pending, m.guess = pending, []*window.Frame{{Function: "guess"}}
		m.run(time.Minute, 10*ms)
		m.want(t, map[string]time.Duration{place: time.Minute}, 60*ms)
		if asked := pending - m.pending; asked > maxTries {
			t.Errorf("it was asked %d times", asked)
		}
	}
}

func TestAForgottenThreadLeavesNoDescriptor(t *testing.T) {
	open := func() int {
		all, _ := os.ReadDir("/proc/self/fd")
		return len(all)
	}
	threads, before := NewProcThreads(proc.New("/proc")), open()
	if _, ok := threads.Read(os.Getpid(), os.Getpid()); !ok || open() == before {
		t.Fatal("it keeps no file of the thread open")
	}
	if threads.Forget(os.Getpid()); open() != before {
		t.Errorf("%d descriptors are left", open()-before)
	}
}

func TestThreadsAndProcessesThatEndKeepTheirWaits(t *testing.T) {
	m := newMachine(t, 0, []script{{{running, 50 * ms}, {"main", forever}}, {{"helper", forever}}})
	m.run(2*sec, 10*ms)
	m.processes[firstPID][0] = script{{running, 60 * ms}, {"main", forever}}
	m.processes[firstPID] = m.processes[firstPID][:1]
	m.now += ms
	m.look()
	m.run(2*sec, 10*ms)
	m.now += sec
	clear(m.processes)
	m.look()
	m.want(t, map[string]time.Duration{"main": 5 * sec, "helper": 2 * sec}, 80*ms)
}

func TestProcThreadsReadsTheRealKernel(t *testing.T) {
	runtime.LockOSThread()
	defer runtime.UnlockOSThread()
	threads, pid, tid := NewProcThreads(proc.New("/proc")), os.Getpid(), syscall.Gettid()
	if !slices.Contains(threads.List(pid), tid) {
		t.Errorf("thread %d is not listed", tid)
	}
	for state, ok := (State{Running: true}), true; state.CPU == 0; state, ok = threads.Read(pid, tid) {
		if !ok || !state.Running {
			t.Fatalf("the thread that reads is %+v, found: %v", state, ok)
		}
	}
	if _, ok := threads.Read(pid, tid+keptOpen<<24); ok {
		t.Error("a thread that does not exist was read")
	}
}
