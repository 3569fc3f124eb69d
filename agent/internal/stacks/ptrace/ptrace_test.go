package ptrace

import (
	"errors"
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"slices"
	"strconv"
	"strings"
	"testing"
	"time"

	"golang.org/x/sys/unix"

	"github.com/sandprof/sandprof/agent/internal/stacks"
	"github.com/sandprof/sandprof/agent/internal/stacks/native"
	"github.com/sandprof/sandprof/internal/rig"
	"github.com/sandprof/sandprof/window"
)

// The main thread never ends, so it is kept from the tests.
func init() { runtime.LockOSThread() }

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

type target struct {
	*testing.T
	*reader
	cmd   *exec.Cmd
	pid   int
	input io.Closer
}

func start(t *testing.T, mode string) *target {
	path := filepath.Join(t.TempDir(), "touchy")
	if output, err := exec.Command(rig.Need(t, "gcc"), "-O2", "-o", path, "testdata/touchy.c").CombinedOutput(); err != nil {
		t.Fatalf("gcc: %v\n%s", err, output)
	}
	cmd := exec.Command(path, mode)
	input, err := cmd.StdinPipe()
	must(t, err)
	output, err := cmd.StdoutPipe()
	must(t, err)
	must(t, cmd.Start())
	t.Cleanup(func() { _ = cmd.Process.Kill() })
	_, err = output.Read(make([]byte, 1))
	must(t, err)
	store := native.NewStore("/proc")
	r := New("/proc", store)
	attached, err := r.Attach(cmd.Process.Pid)
	must(t, err)
	t.Cleanup(func() {
		attached.Close()
		r.Close()
		store.Release()
	})
	return &target{t, attached.(*reader), cmd, cmd.Process.Pid, input}
}

func (p *target) until(what string, done func() bool) {
	p.Helper()
	for start := time.Now(); !done(); time.Sleep(100 * time.Microsecond) {
		if time.Since(start) > time.Minute {
			p.Fatalf("it never came to be that %s", what)
		}
	}
}

// sample takes stacks until some have passed through main.
func (p *target) sample(count int) {
	p.Helper()
	p.until("there were stacks", func() bool {
		frames, _ := p.Stack(p.pid, nil)
		if slices.ContainsFunc(frames, func(f *window.Frame) bool { return f.Function == "main" }) {
			count--
		}
		return count <= 0
	})
}

func (p *target) has(line string) bool {
	status, err := os.ReadFile("/proc/" + strconv.Itoa(p.pid) + "/status")
	return err == nil && strings.Contains(string(status), line)
}

func (p *target) wantContentEnd() {
	p.Helper()
	p.until("it had no tracer", func() bool { return p.has("TracerPid:\t0\n") })
	_ = p.input.Close() // It may be closed already.
	if err := p.cmd.Wait(); p.cmd.ProcessState.ExitCode() != 42 {
		p.Errorf("the program was disturbed: %v", err)
	}
}

func TestSignalsAreNeitherLostNorAdded(t *testing.T) {
	p := start(t, "signals")
	p.sample(300)
	p.wantContentEnd()
}

func TestSignalOutlivesATracerThatDies(t *testing.T) {
	p := start(t, "signals")
	held := 0
	p.until("the program was caught taking signals", func() bool {
		caught := make(chan bool)
		go func() {
			runtime.LockOSThread() // so that the thread ends with the goroutine
			if request(unix.PTRACE_SEIZE, p.pid, 0, 0) != nil {
				caught <- false
				return
			}
			signal, _ := awaitStop(p.pid)
			caught <- signal != 0
		}()
		if <-caught {
			held++
		}
		return held == 10
	})
	p.wantContentEnd()
}

func TestCallThatDoesNotRestartByItselfIsNotInterrupted(t *testing.T) {
	if runtime.GOARCH != "amd64" {
		t.Skip("only x86-64 shows a tracer the call's first argument")
	}
	p := start(t, "polling")
	p.sample(50)
	p.wantContentEnd()
}

func TestStoppedJobStaysStopped(t *testing.T) {
	p := start(t, "signals")
	must(t, unix.Kill(p.pid, unix.SIGSTOP))
	p.sample(10)
	p.until("it was stopped", func() bool { return p.has("State:\tT") })
	p.sample(10)
	p.until("it was stopped again", func() bool { return p.has("State:\tT") })
	must(t, unix.Kill(p.pid, unix.SIGCONT))
	p.sample(10)
	p.wantContentEnd()
}

func TestExitStatusIsLeftToTheParent(t *testing.T) {
	p := start(t, "signals")
	must(t, p.input.Close())
	p.until("it ended", func() bool {
		_, _ = p.Stack(p.pid, nil)
		return p.has("State:\tZ")
	})
	p.wantContentEnd()
}

func TestThreadThatDoesNotStopIsLetGo(t *testing.T) {
	p := start(t, "stuck")
	if frames, err := p.Stack(p.pid, nil); !errors.Is(err, stacks.ErrPending) {
		t.Errorf("a thread that cannot stop gives %v, %v", frames, err)
	}
	p.wantContentEnd()
}
