package python

import (
	"bufio"
	"encoding/json"
	"errors"
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"strconv"
	"strings"
	"syscall"
	"testing"
	"time"

	"golang.org/x/sys/unix"

	"github.com/sandprof/sandprof/agent/internal/remote"
	"github.com/sandprof/sandprof/agent/internal/stacks"
	"github.com/sandprof/sandprof/internal/rig"
	"github.com/sandprof/sandprof/window"
)

// patience bounds every wait for a target. Only a failing test uses it up.
const patience = time.Minute

// target is a process that a test started. It is killed when the test ends.
type target struct {
	pid    int
	stdin  io.WriteCloser
	stdout *bufio.Reader
}

func start(t testing.TB, program string, args ...string) *target {
	t.Helper()
	return startCommand(t, exec.Command(program, args...))
}

func startCommand(t testing.TB, command *exec.Cmd) *target {
	t.Helper()
	command.Stderr = os.Stderr
	command.Env = append(command.Environ(), "PYTHONUTF8=1", "PYTHONDONTWRITEBYTECODE=1")
	if command.SysProcAttr == nil {
		command.SysProcAttr = &syscall.SysProcAttr{}
	}
	command.SysProcAttr.Setpgid = true
	stdin, err := command.StdinPipe()
	must(t, err)
	stdout, err := command.StdoutPipe()
	must(t, err)
	err = command.Start()
	if errors.Is(err, syscall.EPERM) && command.SysProcAttr.Cloneflags != 0 {
		rig.Missing(t, "permission to create namespaces")
	}
	must(t, err)
	t.Cleanup(func() {
		_ = syscall.Kill(-command.Process.Pid, syscall.SIGKILL)
		_ = command.Wait()
	})
	return &target{pid: command.Process.Pid, stdin: stdin, stdout: bufio.NewReader(stdout)}
}

// receive decodes the target's next line of output, which is JSON.
func (p *target) receive(t testing.TB, into any) {
	t.Helper()
	line, err := p.stdout.ReadBytes('\n')
	must(t, err)
	must(t, json.Unmarshal(line, into))
}

// number returns the target's next line, which is a thread or process id.
func (p *target) number(t testing.TB) (n int) {
	t.Helper()
	p.receive(t, &n)
	return n
}

// proceed gives the target a line of input.
func (p *target) proceed(t testing.TB) {
	t.Helper()
	_, err := io.WriteString(p.stdin, "\n")
	must(t, err)
}

func must(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// withoutVectors is the runtime on a kernel whose process_vm_readv always fails.
func withoutVectors(procRoot string, errno syscall.Errno) *cpython {
	system := remote.NewSystem(procRoot)
	system.ReadVectors = func(int, []unix.Iovec, []unix.RemoteIovec) (int, syscall.Errno) { return 0, errno }
	return newRuntime(procRoot, system.Open)
}

// eachMethod runs a test once for each way of reading memory.
func eachMethod(t *testing.T, test func(t *testing.T, runtime stacks.Runtime)) {
	t.Run("vectors", func(t *testing.T) { test(t, New("/proc")) })
	t.Run("file", func(t *testing.T) { test(t, withoutVectors("/proc", syscall.ENOSYS)) })
}

func eachPython(t *testing.T, test func(t *testing.T, python rig.Interpreter)) {
	for _, python := range rig.Pythons(t) {
		t.Run(python.String(), func(t *testing.T) { test(t, python) })
	}
}

func attach(t testing.TB, runtime stacks.Runtime, pid int) stacks.Reader {
	t.Helper()
	reader, err := runtime.Attach(pid)
	must(t, err)
	t.Cleanup(reader.Close)
	return reader
}

// functions gives a stack as "outer;inner".
func functions(stack []*window.Frame) string {
	names := make([]string, len(stack))
	for i, frame := range stack {
		names[len(stack)-1-i] = frame.Function
	}
	return strings.Join(names, ";")
}

// awaitStack samples a thread until its functions end with want.
func awaitStack(t testing.TB, reader stacks.Reader, tid int, want string) []*window.Frame {
	t.Helper()
	for deadline := time.Now().Add(patience); ; time.Sleep(time.Millisecond) {
		stack, err := reader.Stack(tid, nil)
		got := functions(stack)
		if err == nil && (got == want || strings.HasSuffix(got, ";"+want)) {
			return stack
		}
		if errors.Is(err, stacks.ErrGone) || time.Now().After(deadline) {
			t.Fatalf("stack is %q, %v; want it to end with %q", got, err, want)
		}
	}
}

// awaitExit waits until the target is a zombie.
func (p *target) awaitExit(t testing.TB) {
	t.Helper()
	var err error = syscall.EINTR
	for errors.Is(err, syscall.EINTR) {
		err = unix.Waitid(unix.P_PID, p.pid, &unix.Siginfo{}, unix.WEXITED|unix.WNOWAIT, nil)
	}
	must(t, err)
}

// partialProc returns a proc root with only some of a process's files.
func partialProc(t testing.TB, pid int, files ...string) string {
	t.Helper()
	root, process := t.TempDir(), strconv.Itoa(pid)
	must(t, os.Mkdir(filepath.Join(root, process), 0o755))
	for _, file := range files {
		must(t, os.Symlink(filepath.Join("/proc", process, file), filepath.Join(root, process, file)))
	}
	return root
}
