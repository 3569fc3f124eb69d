package python

import (
	"errors"
	"os"
	"os/exec"
	"path/filepath"
	"strconv"
	"syscall"
	"testing"

	"github.com/sandprof/sandprof/agent/internal/remote"
	"github.com/sandprof/sandprof/agent/internal/stacks"
	"github.com/sandprof/sandprof/internal/rig"
)

func TestThreadsComeAndGo(t *testing.T) {
	eachPython(t, func(t *testing.T, python rig.Interpreter) {
		p := start(t, python.Path, "testdata/lives.py", "threads")
		tid := p.number(t)
		r := attach(t, New("/proc"), p.pid).(*reader)
		for i := range 4 * minThreads {
			awaitStack(t, r, tid, []string{"first;wait", "second;wait"}[i%2])
			p.proceed(t)
			ended := tid
			tid = p.number(t)
			if stack, err := r.Stack(ended, nil); len(stack) > 0 || err != nil {
				t.Fatalf("a thread that has ended has the stack %q, %v", functions(stack), err)
			}
		}
		if len(r.threads) > 2*minThreads+1 {
			t.Errorf("%d threads are remembered", len(r.threads))
		}
	})
}

func TestChildForkedFromAThread(t *testing.T) {
	eachPython(t, func(t *testing.T, python rig.Interpreter) {
		child := start(t, python.Path, "-Wignore", "testdata/lives.py", "forks").number(t)
		awaitStack(t, attach(t, New("/proc"), child), child, "second;wait")
	})
}

func TestSubinterpreterLiesOnTopOfItsCaller(t *testing.T) {
	eachPython(t, func(t *testing.T, python rig.Interpreter) {
		eachMethod(t, func(t *testing.T, runtime stacks.Runtime) {
			p := start(t, python.Path, "testdata/lives.py", "subinterpreter")
			p.number(t)
			reader := attach(t, runtime, p.pid)
			for _, want := range []string{"subinterpreter;wait", "subinterpreter;<module>;inside", "subinterpreter;second;wait"} {
				awaitStack(t, reader, p.pid, "<module>;"+want)
				p.proceed(t)
			}
		})
	})
}

func TestExecAndExitAreNoticed(t *testing.T) {
	eachMethod(t, func(t *testing.T, runtime stacks.Runtime) {
		p := start(t, rig.Python(t), "testdata/lives.py", "execs")
		p.number(t)
		before := attach(t, runtime, p.pid)
		awaitStack(t, before, p.pid, "execs;wait")
		p.proceed(t)
		p.number(t)
		awaitGone(t, before, p.pid)

		after := attach(t, runtime, p.pid)
		awaitStack(t, after, p.pid, "second;wait")
		p.proceed(t)
		p.awaitExit(t)
		awaitGone(t, after, p.pid)
		if _, err := runtime.Attach(p.pid); !errors.Is(err, stacks.ErrGone) {
			t.Errorf("attaching to a zombie gives %v", err)
		}
	})
}

func awaitGone(t *testing.T, reader stacks.Reader, tid int) {
	t.Helper()
	for range unbatchedSchedule.process {
		if _, err := reader.Stack(tid, nil); errors.Is(err, stacks.ErrGone) {
			return
		}
	}
	t.Fatal("the reader did not notice that its program is gone")
}

// The second thread's id is 2 to the interpreter, and something else to us.
func TestThreadsInAnotherPIDNamespace(t *testing.T) {
	eachPython(t, func(t *testing.T, python rig.Interpreter) {
		command := exec.Command(python.Path, "testdata/lives.py", "threads")
		command.SysProcAttr = &syscall.SysProcAttr{Cloneflags: syscall.CLONE_NEWPID}
		p := startCommand(t, command)
		if inner := p.number(t); inner != 2 {
			t.Fatalf("the thread calls itself %d", inner)
		}
		reader := attach(t, New("/proc"), p.pid)
		tasks, err := os.ReadDir("/proc/" + strconv.Itoa(p.pid) + "/task")
		must(t, err)
		for _, task := range tasks {
			tid, err := strconv.Atoi(task.Name())
			must(t, err)
			if tid != p.pid {
				awaitStack(t, reader, tid, "first;wait")
			} else if stack, err := reader.Stack(tid, nil); err != nil || len(stack) < 2 || stack[len(stack)-2].Function != "threads" {
				t.Errorf("the main thread's stack is %q, %v", functions(stack), err)
			}
		}
	})
}

// gVisor has no NSpid line.
func TestMainThreadInAHiddenPIDNamespace(t *testing.T) {
	command := exec.Command(rig.Python(t), "testdata/lives.py", "first")
	command.SysProcAttr = &syscall.SysProcAttr{Cloneflags: syscall.CLONE_NEWPID}
	p := startCommand(t, command)
	p.number(t)
	awaitStack(t, attach(t, New(partialProc(t, p.pid, "maps", "task")), p.pid), p.pid, "first;wait")
}

func TestPthreadIDOfRealLibraries(t *testing.T) {
	for _, compiler := range []string{"cc", "musl-gcc"} {
		t.Run(compiler, func(t *testing.T) {
			p := start(t, compile(t, compiler, "pthreads.c"))
			memory := remote.NewSystem("/proc").Open(p.pid)
			defer memory.Close()
			var threads [][2]uint64
			for {
				threads = append(threads, [2]uint64{})
				p.receive(t, &threads[len(threads)-1])
				var snapshot remote.Snapshot
				snapshot.Take(memory, nil)
				for _, thread := range threads {
					if got := pthreadID(&snapshot, thread[0], hostPthreads, 0); got != int(thread[1]) {
						t.Errorf("with %d threads, the id of thread %d is read as %d", len(threads), thread[1], got)
					}
				}
				if len(threads) == 2 {
					break
				}
				p.proceed(t)
			}
		})
	}
}

func compile(t testing.TB, compiler, source string) string {
	t.Helper()
	program := filepath.Join(t.TempDir(), "program")
	output, err := exec.Command(rig.Need(t, compiler), "-o", program, filepath.Join("testdata", source), "-pthread", "-ldl").CombinedOutput()
	if err != nil {
		t.Fatalf("%v\n%s", err, output)
	}
	return program
}
