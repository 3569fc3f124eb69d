package python

import (
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"strings"
	"sync"
	"syscall"
	"testing"
	"time"

	"golang.org/x/sys/unix"

	"github.com/sandprof/sandprof/agent/internal/remote"
	"github.com/sandprof/sandprof/agent/internal/stacks"
	"github.com/sandprof/sandprof/internal/rig"
)

func wantError(t *testing.T, runtime stacks.Runtime, pid int, want error) {
	t.Helper()
	if _, err := runtime.Attach(pid); !errors.Is(err, want) {
		t.Errorf("attaching gives %v, want %v", err, want)
	}
}

func startShell(t testing.TB, shell string) *target {
	p := start(t, shell, "-c", "echo 0; read line")
	p.number(t)
	return p
}

func TestANameIsNotEnough(t *testing.T) {
	impostor := filepath.Join(t.TempDir(), "python3.12")
	run(t, "cp", "/bin/sh", impostor)
	eachMethod(t, func(t *testing.T, runtime stacks.Runtime) {
		wantError(t, runtime, startShell(t, impostor).pid, stacks.ErrOtherRuntime)
		wantError(t, runtime, os.Getpid(), stacks.ErrOtherRuntime)
		wantError(t, runtime, 1<<30, stacks.ErrGone)
	})
}

func run(t testing.TB, program string, args ...string) {
	t.Helper()
	if output, err := exec.Command(rig.Need(t, program), args...).CombinedOutput(); err != nil {
		t.Fatalf("%s: %v\n%s", program, err, output)
	}
}

func TestStrippedRenamedAndDeleted(t *testing.T) {
	eachPython(t, func(t *testing.T, python rig.Interpreter) {
		folder := t.TempDir()
		command := exec.Command(filepath.Join(folder, "my worker"), "testdata/lives.py", "first")
		command.Env = append(os.Environ(), "PYTHONHOME="+python.Prefix, "LD_LIBRARY_PATH="+python.Prefix+"/lib")
		run(t, "strip", "-R", ".comment", "-o", command.Path, python.Path)
		if python.Library != "" {
			library := filepath.Join(folder, "engine.so")
			run(t, "strip", "-o", library, python.Library)
			command.Env = append(command.Env, "LD_PRELOAD="+library)
		}
		p := startCommand(t, command)
		p.number(t)
		must(t, os.RemoveAll(folder))
		awaitStack(t, attach(t, New("/proc"), p.pid), p.pid, "<module>;first;wait")
	})
}

func TestEmbeddedInterpreterOnANativeThread(t *testing.T) {
	program := compile(t, "cc", "embed.c")
	tested := false
	for _, python := range rig.Pythons(t) {
		libraries, _ := filepath.Glob(python.Prefix + "/lib/libpython" + python.Build() + ".so.1.0")
		for _, library := range libraries {
			tested = true
			t.Run(python.String(), func(t *testing.T) {
				command := exec.Command(program, library)
				command.Env = append(os.Environ(), "PYTHONHOME="+python.Prefix)
				checkEmbedded(t, startCommand(t, command))
			})
		}
	}
	if !tested {
		rig.Missing(t, "a shared libpython")
	}
}

func checkEmbedded(t *testing.T, p *target) {
	runtime := New("/proc")
	for range []string{"not loaded", "not initialised"} {
		p.number(t)
		wantError(t, runtime, p.pid, stacks.ErrOtherRuntime)
		p.proceed(t)
	}
	tid := p.number(t)
	reader := attach(t, runtime, p.pid)
	for range 3 {
		for _, idle := range []int{p.pid, tid, tid, tid} {
			if stack, err := reader.Stack(idle, nil); len(stack) > 0 || err != nil {
				t.Fatalf("outside Python the stack is %q, %v", functions(stack), err)
			}
		}
		p.proceed(t)
		awaitStack(t, reader, tid, "<module>;embedded")
		p.proceed(t)
		p.number(t)
	}
}

// The agent attaches at any moment of a process's life, and a wrong answer must not stick.
func TestAttachDuringStartAndExit(t *testing.T) {
	eachPython(t, func(t *testing.T, python rig.Interpreter) {
		runtime := New("/proc")
		p := start(t, python.Path, "-c", "input()")
		attached := false
		for deadline := time.Now().Add(patience); time.Now().Before(deadline); {
			reader, err := runtime.Attach(p.pid)
			switch {
			case err == nil:
				if _, err := reader.Stack(p.pid, nil); err == nil && !attached {
					attached = true
					p.proceed(t)
				}
				reader.Close()
			case errors.Is(err, stacks.ErrGone) && attached:
				return
			case !errors.Is(err, stacks.ErrOtherRuntime) && !errors.Is(err, stacks.ErrGone):
				t.Fatalf("final error: %v", err)
			}
		}
		t.Fatalf("attached %t, and the process was not seen to end", attached)
	})
}

// execOnRead stands for a process that runs another program between the reading
// of its map and of its memory, which then holds something else.
type execOnRead struct {
	remote.Memory
	exec func()
}

func (m execOnRead) Read(parts []remote.Part) error {
	m.exec()
	for _, part := range parts {
		clear(part.Data)
	}
	return nil
}

func TestExecDuringAttachTeachesNothing(t *testing.T) {
	p := start(t, rig.Python(t), "testdata/lives.py", "execs")
	p.number(t)
	python := New("/proc").(*cpython)
	open := python.open
	python.open = func(pid int) remote.Memory {
		return execOnRead{open(pid), sync.OnceFunc(func() { p.proceed(t); p.number(t) })}
	}
	wantError(t, python, p.pid, stacks.ErrOtherRuntime)
	python.open = open
	awaitStack(t, attach(t, python, p.pid), p.pid, "second;wait")
}

func TestOldVersionsGetAReason(t *testing.T) {
	pythons := rig.OldPythons()
	if len(pythons) == 0 {
		rig.Missing(t, "python3.7 or older")
	}
	for _, python := range pythons {
		p := start(t, python.Path, "-c", "print(0, flush=True); input()")
		p.number(t)
		want := fmt.Sprintf("stacks of CPython 3.%d cannot be read: use a version from 3.8 to 3.15", python.Minor)
		if _, err := New("/proc").Attach(p.pid); err == nil || err.Error() != want {
			t.Errorf("got %v, want %s", err, want)
		}
	}
}

func TestEitherWayOfReadingIsEnough(t *testing.T) {
	p := start(t, rig.Python(t), "testdata/lives.py", "first")
	p.number(t)
	noFile := partialProc(t, p.pid, "maps", "exe", "root", "status")
	awaitStack(t, attach(t, New(noFile), p.pid), p.pid, "first;wait")
	awaitStack(t, attach(t, withoutVectors("/proc", syscall.EPERM), p.pid), p.pid, "first;wait")

	_, err := withoutVectors(noFile, syscall.ENOSYS).Attach(p.pid)
	if err == nil || !strings.HasPrefix(err.Error(), "this sandbox offers no way to read") {
		t.Errorf("with neither, attaching gives %v", err)
	}
}

// Under Yama the map of a sibling can be read, but not its memory.
func TestDenialIsReportedOnlyForPython(t *testing.T) {
	deny := func(pid int) stacks.Runtime {
		return withoutVectors(partialProc(t, pid, "maps", "exe", "root", "status"), syscall.EPERM)
	}
	shell := startShell(t, "sh")
	wantError(t, deny(shell.pid), shell.pid, stacks.ErrOtherRuntime)
	eachPython(t, func(t *testing.T, python rig.Interpreter) {
		p := start(t, python.Path, "-c", "print(0, flush=True); input()")
		p.number(t)
		wantError(t, deny(p.pid), p.pid, remote.ErrDenied)
	})
}

func TestDenialByTheKernel(t *testing.T) {
	p := start(t, rig.Python(t), "testdata/lives.py", "hides")
	p.number(t)
	p.proceed(t)
	p.number(t)
	done := make(chan error)
	go func() {
		runtime.LockOSThread() // never unlocked, so the thread ends along with its capabilities
		err := unix.Capset(&unix.CapUserHeader{Version: unix.LINUX_CAPABILITY_VERSION_3}, &new([2]unix.CapUserData)[0])
		if err == nil {
			_, err = New("/proc").Attach(p.pid)
		}
		done <- err
	}()
	if err := <-done; !errors.Is(err, remote.ErrDenied) {
		t.Errorf("attaching gives %v", err)
	}
}

// This package's own tests run inside each sandbox, without privileges, on the oldest and newest Python.
func TestInSandboxes(t *testing.T) {
	pythons, tests := rig.Pythons(t), filepath.Join(t.TempDir(), "tests")
	t.Setenv("CGO_ENABLED", "0")
	run(t, "go", "test", "-c", "-o", tests, ".")
	for _, place := range []rig.Place{rig.Runc, rig.Runsc} {
		t.Run(string(place), func(t *testing.T) {
			s := &rig.Sandbox{Place: place, Dir: rig.Dir(t), User: rig.Nobody}
			if lack := s.Lacks(); lack != "" {
				rig.Missing(t, lack)
			}
			var paths []string
			for _, python := range []rig.Interpreter{pythons[0], pythons[len(pythons)-1]} {
				paths = append(paths, python.Path)
				if !strings.HasPrefix(python.Prefix, "/usr") {
					s.Visible = append(s.Visible, python.Prefix)
				}
			}
			s.Env = []string{"TEST_PYTHONS=" + strings.Join(paths, ":"), "TMPDIR=" + s.Dir}
			run(t, "cp", "-R", tests, "testdata", s.Dir)
			result := s.Run(t, "./tests", "-test.v", "-test.run", "StacksMatch|ExecAndExit|NameIsNot|Forked")
			if !strings.Contains(result.Stdout, "--- PASS: TestStacksMatchTheInterpretersOwn/"+pythons[0].String()) || result.Code != 0 {
				t.Errorf("%s%s", result.Stdout, result.Stderr)
			}
		})
	}
}
