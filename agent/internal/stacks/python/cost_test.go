package python

import (
	"errors"
	"fmt"
	"runtime"
	"slices"
	"strconv"
	"syscall"
	"testing"
	"time"

	"github.com/sandprof/sandprof/agent/internal/remote"
	"github.com/sandprof/sandprof/agent/internal/stacks"
	"github.com/sandprof/sandprof/internal/rig"
	"github.com/sandprof/sandprof/window"
)

type countedMemory struct {
	remote.Memory
	calls *int
}

func (m countedMemory) Read(parts []remote.Part) error {
	if m.Batches() {
		*m.calls += min(len(parts), 1)
	} else {
		*m.calls += len(parts)
	}
	return m.Memory.Read(parts)
}

// countCalls returns the number of system calls that the runtime has made to read memory.
func countCalls(runtime stacks.Runtime) *int {
	c, calls := runtime.(*cpython), new(int)
	open := c.open
	c.open = func(pid int) remote.Memory { return countedMemory{open(pid), calls} }
	return calls
}

func startDeep(t testing.TB, python string, depth int) *target {
	p := start(t, python, "testdata/deep.py", strconv.Itoa(depth))
	p.number(t)
	return p
}

func TestSteadySamplesAreCheap(t *testing.T) {
	eachPython(t, func(t *testing.T, python rig.Interpreter) {
		p := startDeep(t, python.Path, 100)
		eachMethod(t, func(t *testing.T, runtime stacks.Runtime) {
			calls := countCalls(runtime)
			r := attach(t, runtime, p.pid).(*reader)
			// Until it has got past its print it is not steady, and it may be kept off the processor there.
			const loopLine = 9
			buffer := awaitStack(t, r, p.pid, "f2;f1;hot")
			for buffer[0].Line < loopLine {
				buffer = awaitStack(t, r, p.pid, "f2;f1;hot")
			}
			limit, nativeLimit := 1.5, 1.5
			if !r.memory.Batches() {
				limit, nativeLimit = 4, 3.5
			}
			if !r.HasDataStack() && !r.memory.Batches() {
				limit = 24 // each frame is wherever the allocator put it
			}
			for tid, limit := range map[int]float64{p.pid: limit, p.pid + 1<<23: nativeLimit} {
				const samples = 256
				sample := func() { buffer, _ = r.Stack(tid, buffer[:0]) }
				for range batchedSchedule.probation {
					sample()
				}
				*calls = 0
				allocations := testing.AllocsPerRun(samples-1, sample)
				perSample := float64(*calls) / samples
				t.Logf("%d frames: %.2f system calls", len(buffer), perSample)
				if allocations > 0 || perSample > limit {
					t.Errorf("a sample of %d frames takes %v allocations and %.2f system calls", len(buffer), allocations, perSample)
				}
			}
		})
	})
}

func TestKnownProgramsAreNotReadAgain(t *testing.T) {
	runtime := New("/proc")
	calls := countCalls(runtime)
	wantError(t, runtime, startShell(t, "sh").pid, stacks.ErrOtherRuntime)
	first := *calls
	wantError(t, runtime, startShell(t, "sh").pid, stacks.ErrOtherRuntime)
	if first == 0 || *calls != first {
		t.Errorf("the first shell took %d reads and the second %d", first, *calls-first)
	}
}

func TestMemoryIsBoundedAcrossProcesses(t *testing.T) {
	heap := func() int {
		var stats runtime.MemStats
		runtime.GC()
		runtime.ReadMemStats(&stats)
		return int(stats.HeapAlloc)
	}
	p := startDeep(t, rig.Python(t), 400)
	before := heap()
	python := New("/proc")
	readers := make([]stacks.Reader, 50)
	for i := range readers {
		readers[i] = attach(t, python, p.pid)
		for _, reader := range []stacks.Reader{readers[i], readers[i/2]} {
			if stack := awaitStack(t, reader, p.pid, "f2;f1;hot"); stack[400].Function != "f400" {
				t.Fatalf("the stack is %s", functions(stack))
			}
		}
	}
	const buffers = 400 << 10
	used := heap() - before
	t.Logf("%d KiB", used>>10)
	if used > cacheBudget+buffers {
		t.Errorf("50 readers hold %d KiB", used>>10)
	}
	for _, reader := range readers {
		reader.Close()
	}
	if codes := python.(*cpython).shared.codes; len(codes.young)+len(codes.old) > 0 {
		t.Error("closed readers left code in the cache")
	}
}

func BenchmarkStack(b *testing.B) {
	for _, python := range rig.Pythons(b) {
		for _, depth := range []int{10, 100} {
			name := fmt.Sprintf("%s/%d/", python, depth)
			b.Run(name+"vectors", func(b *testing.B) { benchmarkStack(b, New("/proc"), python, depth) })
			b.Run(name+"file", func(b *testing.B) { benchmarkStack(b, withoutVectors("/proc", syscall.ENOSYS), python, depth) })
		}
	}
}

// benchmarkStack reports the median sample at 100 Hz, since much of its cost is waking to cold caches.
func benchmarkStack(b *testing.B, runtime stacks.Runtime, python rig.Interpreter, depth int) {
	p := startDeep(b, python.Path, depth)
	calls := countCalls(runtime)
	reader := attach(b, runtime, p.pid)
	var stack []*window.Frame
	for range batchedSchedule.probation {
		stack = awaitStack(b, reader, p.pid, "hot")
	}
	*calls = 0
	var times []time.Duration
	for b.Loop() {
		time.Sleep(10 * time.Millisecond)
		began := time.Now()
		_, err := reader.Stack(p.pid, stack[:0])
		times = append(times, time.Since(began))
		must(b, err)
	}
	slices.Sort(times)
	b.ReportMetric(float64(times[len(times)/2]), "ns/op")
	b.ReportMetric(float64(*calls)/float64(b.N), "calls/op")
}

func BenchmarkAttachToOtherProgram(b *testing.B) {
	runtime, pid := New("/proc"), startShell(b, "sh").pid
	b.ReportAllocs()
	for b.Loop() {
		if _, err := runtime.Attach(pid); !errors.Is(err, stacks.ErrOtherRuntime) {
			b.Fatal(err)
		}
	}
}
