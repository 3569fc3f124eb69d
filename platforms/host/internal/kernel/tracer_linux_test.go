package kernel

import (
	"os"
	"strings"
	"sync"
	"syscall"
	"testing"

	"github.com/cilium/ebpf"

	"github.com/sandprof/sandprof/internal/rig"
)

// A child's runtime makes calls of its own, far fewer than slack.
const calls, slack = 100_000, 10_000

// openTracer skips the test where the machine refuses, but fails it if the fault is in the programs.
func openTracer(t testing.TB, most limits) *Tracer {
	t.Helper()
	tracer, err := open(most)
	if err != nil && !strings.Contains(err.Error(), "would not load") {
		rig.Missing(t, "eBPF: "+err.Error())
	}
	check(t, err)
	t.Cleanup(func() { check(t, tracer.Close()) })
	return tracer
}

func counts(t testing.TB, tracer *Tracer, key uint32) Counts {
	t.Helper()
	got, err := tracer.Read(key)
	check(t, err)
	return got
}

func wantCalls(t *testing.T, tracer *Tracer, key uint32, want int64) {
	t.Helper()
	if got := counts(t, tracer, key); got.Syscalls < want || got.Syscalls > want+slack || got.Missed != 0 {
		t.Errorf("key %d has %+v, want %d calls", key, got, want)
	}
}

func entries[K, V any](table *ebpf.Map) (n int) {
	sweep[K](table, func(V) bool { n++; return false })
	return n
}

func processes(tracer *Tracer) int { return entries[uint32, uint64](tracer.tables.processes) }

func TestCallsOfThreadsAndForksCountUnderTheirKey(t *testing.T) {
	tracer := openTracer(t, defaultLimits)
	first, second, late, stranger := startChild(t), startChild(t), startChild(t), startChild(t)
	check(t, tracer.Watch(1, []int{first.pid}))
	check(t, tracer.Watch(2, []int{second.pid}))
	for i, verb := range []string{"call", "threads", "fork"} {
		first.do(verb, calls)
		stranger.do(verb, calls)
		wantCalls(t, tracer, 1, int64(i+1)*calls)
	}
	wantCalls(t, tracer, 2, 0)
	if n := processes(tracer); n != 2 {
		t.Errorf("%d processes are followed, want 2", n)
	}

	late.do("call", calls)
	check(t, tracer.Watch(2, []int{second.pid, late.pid}))
	late.do("call", calls)
	for _, c := range []*child{first, second, late} {
		c.end()
	}
	wantCalls(t, tracer, 1, 3*calls)
	wantCalls(t, tracer, 2, calls)
	if n := processes(tracer); n != 0 {
		t.Errorf("%d processes are followed after their exit", n)
	}
}

func TestCallsAreExactAndOutliveAThread(t *testing.T) {
	tracer := openTracer(t, defaultLimits)
	// Python has no threads of its own, so two runs differ only by what they are told.
	c := start(t, python(t, `
import os, sys, threading
print(flush=True)
for order in sys.stdin:
    verb, n = order.split()
    if verb == "thread":
        thread = threading.Thread()
        thread.start()
        while os.path.exists(f"/proc/self/task/{thread.native_id}"): pass
    for _ in range(int(n)): os.getppid()
    print(flush=True)`))
	check(t, tracer.Watch(1, []int{c.pid}))
	c.do("thread", 0)
	before := counts(t, tracer, 1).Syscalls
	c.do("call", 1000)
	// There is one write, and each reading may come before or after the next read begins.
	if got := counts(t, tracer, 1).Syscalls - before; got < 1001 || got > 1003 {
		t.Errorf("counted %d calls, want 1000 with a read and a write", got)
	}
}

func TestDelayAgreesWithSchedstat(t *testing.T) {
	tracer := openTracer(t, defaultLimits)
	if _, err := os.Stat("/proc/self/schedstat"); err != nil {
		rig.Missing(t, "schedstat")
	}
	c, idle := startChild(t), startChild(t)
	check(t, tracer.Watch(1, []int{c.pid}))
	check(t, tracer.Watch(2, nil))
	before := c.delay()
	c.do("contend", 100)
	idle.do("call", 1)
	got, want := counts(t, tracer, 1).RunQueueDelay, c.delay()-before
	t.Logf("delay %v, schedstat %v", got, want)
	if want == 0 || (got-want).Abs() > want/5 {
		t.Errorf("the delay is %v, and schedstat's %v", got, want)
	}
	if got := counts(t, tracer, 2); got != (Counts{}) {
		t.Errorf("a key without processes has %+v", got)
	}
}

func TestAReusedPIDIsNotCounted(t *testing.T) {
	tracer := openTracer(t, defaultLimits)
	for _, watchedAlive := range []bool{true, false} {
		// Another process may take the pid first.
		for try := 0; ; try++ {
			c := startChild(t)
			if watchedAlive {
				check(t, tracer.Watch(1, []int{c.pid}))
			}
			if c.end(); !watchedAlive {
				check(t, tracer.Watch(1, []int{c.pid}))
			}
			before := counts(t, tracer, 1).Syscalls
			err := callAs(t, c.pid)
			if err == nil {
				if got := counts(t, tracer, 1).Syscalls; got != before {
					t.Errorf("the pid's next owner added %d calls", got-before)
				}
				break
			}
			if try == 3 {
				rig.Missing(t, "clone3 with a chosen pid: "+err.Error())
			}
		}
	}
}

func TestForgetStartsAKeyAfreshAndDetaches(t *testing.T) {
	tracer := openTracer(t, defaultLimits)
	c, other := startChild(t), startChild(t)
	if len(tracer.links) != 0 {
		t.Error("attached with nothing to watch")
	}
	check(t, tracer.Watch(1, []int{c.pid}))
	check(t, tracer.Watch(2, []int{other.pid}))
	c.do("call", calls)
	tracer.Forget(1)
	if _, err := tracer.Read(1); err == nil || processes(tracer) != 1 {
		t.Errorf("after Forget, Read gives %v and %d processes are followed", err, processes(tracer))
	}
	check(t, tracer.Watch(1, nil))
	c.do("call", calls)
	wantCalls(t, tracer, 1, 0)

	tracer.Forget(1)
	tracer.Forget(2)
	if len(tracer.links) != 0 || processes(tracer) != 0 {
		t.Errorf("%d links and %d processes remain", len(tracer.links), processes(tracer))
	}
	check(t, tracer.Watch(1, []int{c.pid}))
	c.do("call", calls)
	wantCalls(t, tracer, 1, calls)

	check(t, tracer.Close())
	if tracer.Forget(1); tracer.Watch(1, []int{c.pid}) == nil {
		t.Error("a closed tracer watches")
	}
}

func TestFullTablesAreReported(t *testing.T) {
	tracer := openTracer(t, limits{accounts: 1, processes: 1, waits: 1})
	c, other := startChild(t), startChild(t)
	check(t, tracer.Watch(1, []int{c.pid}))
	for want, err := range map[string]error{
		"at most 1 sandboxes": tracer.Watch(2, nil),
		"at most 1 processes": tracer.Watch(1, []int{other.pid}),
		"out of range":        tracer.Watch(1, []int{0}),
	} {
		if err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("got %v, want %q", err, want)
		}
	}
	for _, verb := range []string{"fork", "contend"} {
		before := counts(t, tracer, 1).Missed
		if c.do(verb, 20); counts(t, tracer, 1).Missed == before {
			t.Errorf("%s missed nothing", verb)
		}
	}
}

func TestAFullNodeFromManyGoroutines(t *testing.T) {
	tracer := openTracer(t, defaultLimits)
	const noSuchPID = 1 << 23 // above the kernel's highest
	var group sync.WaitGroup
	for part := range 8 {
		group.Go(func() {
			for key := part * 300; key < (part+1)*300; key++ {
				err := tracer.Watch(uint32(key), []int{noSuchPID + 2*key, noSuchPID + 2*key + 1})
				if got, failure := tracer.Read(uint32(key)); err != nil || failure != nil || got != (Counts{}) {
					t.Errorf("key %d: %v, %v, %+v", key, err, failure, got)
				}
			}
			tracer.Forget(uint32(part * 300))
		})
	}
	if group.Wait(); processes(tracer) != 2*(2400-8) {
		t.Errorf("%d processes are followed", processes(tracer))
	}
}

func TestOpenSaysWhyNot(t *testing.T) {
	openTracer(t, defaultLimits)
	if os.Geteuid() != 0 {
		rig.Missing(t, "root")
	}
	for want, attributes := range map[string]*syscall.SysProcAttr{
		"host's PID namespace": {Cloneflags: syscall.CLONE_NEWPID},
		"needs CAP_BPF":        {Credential: &syscall.Credential{Uid: 65534, Gid: 65534}},
	} {
		command := childCommand()
		command.SysProcAttr = attributes
		if got := start(t, command).do("open", 0); !strings.Contains(got, want) {
			t.Errorf("got %q, want %q", got, want)
		}
	}
}

// BenchmarkSyscall shows what the probes add to a system call, of a watched process and of any other.
func BenchmarkSyscall(b *testing.B) {
	tracer := openTracer(b, defaultLimits)
	c := startChild(b)
	measure := func(b *testing.B) { c.do("call", b.N) }
	b.Run("detached", measure)
	check(b, tracer.Watch(1, nil))
	b.Run("unwatched", measure)
	check(b, tracer.Watch(1, []int{c.pid}))
	b.Run("watched", measure)
}
