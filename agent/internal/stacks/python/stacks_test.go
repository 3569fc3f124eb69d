package python

import (
	"slices"
	"strings"
	"testing"

	"github.com/sandprof/sandprof/agent/internal/stacks"
	"github.com/sandprof/sandprof/internal/rig"
	"github.com/sandprof/sandprof/window"
)

// parkedThread is one of the threads of testdata/waits.py, as the interpreter itself sees it.
type parkedThread struct {
	TID   int
	Stack []window.Frame
}

func parkedThreads(t testing.TB, p *target) map[string]parkedThread {
	t.Helper()
	var threads map[string]parkedThread
	p.receive(t, &threads)
	deep := threads["too deep"]
	deep.Stack = append(deep.Stack[:stacks.MaxDepth-1], window.Frame{Function: window.FrameTruncated})
	threads["too deep"] = deep
	long := &threads["long path"].Stack[1]
	long.File = "…" + long.File[len(long.File)-maxPath:]
	return threads
}

func checkParked(t *testing.T, reader stacks.Reader, threads map[string]parkedThread) {
	t.Helper()
	for name, thread := range threads {
		// The later readings come from the plan and the cache.
		for range 4 {
			stack, err := reader.Stack(thread.TID, nil)
			if err != nil || !slices.EqualFunc(stack, thread.Stack, func(a *window.Frame, b window.Frame) bool { return *a == b }) {
				got := make([]window.Frame, len(stack))
				for i, frame := range stack {
					got[i] = *frame
				}
				t.Fatalf("%s: %v\n got %v\nwant %v", name, err, got, thread.Stack)
			}
		}
	}
}

func TestOnlyAThreadInTheInterpreterIsExecuting(t *testing.T) {
	eachPython(t, func(t *testing.T, python rig.Interpreter) {
		waiting := start(t, python.Path, "testdata/waits.py")
		parked := parkedThreads(t, waiting)["names"].TID
		busy := start(t, python.Path, "-c", "def hot():\n  while True: pass\nprint(1, flush=True)\nhot()")
		busy.number(t)
		for _, c := range []struct {
			pid, tid int
			stack    string
			want     bool
		}{{waiting.pid, parked, "park", false}, {busy.pid, busy.pid, "hot", true}} {
			reader := attach(t, New("/proc"), c.pid)
			if awaitStack(t, reader, c.tid, c.stack); reader.Executing(c.tid) != c.want {
				t.Errorf("in %s, Executing is %v", c.stack, !c.want)
			}
		}
	})
}

func TestStacksMatchTheInterpretersOwn(t *testing.T) {
	eachPython(t, func(t *testing.T, python rig.Interpreter) {
		p := start(t, python.Path, "testdata/waits.py")
		threads := parkedThreads(t, p)
		eachMethod(t, func(t *testing.T, runtime stacks.Runtime) {
			reader := attach(t, runtime, p.pid)
			want := "CPython " + strings.Replace(python.Build(), "t", " free-threaded", 1) + ", read from memory"
			if got := reader.Source(); got != want {
				t.Errorf("source is %q, want %q", got, want)
			}
			checkParked(t, reader, threads)

			stack := awaitStack(t, reader, threads["names"].TID, "café;функция;计算;𠮷;park")
			invalid := awaitStack(t, reader, threads["invalid byte"].TID, "start;park")
			if stack[1].File != "ż💡.py" || invalid[1].File != `bad\xff.py` {
				t.Errorf("files are %q and %q", stack[1].File, invalid[1].File)
			}
		})
	})
}
