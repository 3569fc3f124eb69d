package kernel

import (
	"bufio"
	"fmt"
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"strings"
	"sync"
	"testing"
	"time"

	"golang.org/x/sys/unix"

	"github.com/sandprof/sandprof/internal/rig"
)

const childVariable = "KERNEL_TEST_CHILD"

func TestMain(m *testing.M) {
	if os.Getenv(childVariable) == "" {
		m.Run()
		return
	}
	fmt.Println("ready")
	for orders := bufio.NewScanner(os.Stdin); orders.Scan(); {
		var verb string
		var n int
		_, _ = fmt.Sscan(orders.Text(), &verb, &n)
		fmt.Println(obey(verb, n))
	}
	unix.Exit(0) // the race detector would wait a second
}

// obey runs in the child.
func obey(verb string, n int) any {
	switch verb {
	case "call":
		call(n)
	case "threads":
		onThreads(func() { call(n / threads) })
	case "fork":
		grandchild := childCommand()
		grandchild.Stdin = strings.NewReader(fmt.Sprintln("call", n))
		return grandchild.Run()
	case "contend":
		onThreads(func() { contend(time.Duration(n) * time.Millisecond) })
	case "open":
		_, err := Open()
		return err
	}
	return nil
}

func call(times int) {
	for range times {
		unix.Getppid()
	}
}

const threads = 4

// onThreads keeps its threads afterwards, and so their schedstat.
func onThreads(work func()) {
	var group sync.WaitGroup
	group.Add(threads)
	for range threads {
		go func() {
			runtime.LockOSThread()
			work()
			group.Done()
			select {}
		}()
	}
	group.Wait()
}

// contend uses CPU time on the first processor, with sleeps, so that waits follow both preemption and waking.
func contend(cpu time.Duration) {
	var allowed, one unix.CPUSet
	_ = unix.SchedGetaffinity(0, &allowed)
	for i := 0; one.Count() == 0; i++ {
		if allowed.IsSet(i) {
			one.Set(i)
		}
	}
	_ = unix.SchedSetaffinity(0, &one)
	used := func() time.Duration {
		var now unix.Timespec
		_ = unix.ClockGettime(unix.CLOCK_THREAD_CPUTIME_ID, &now)
		return time.Duration(now.Nano())
	}
	for range 10 {
		for until := used() + cpu/10; used() < until; {
			runtime.KeepAlive(until)
		}
		_ = unix.Nanosleep(&unix.Timespec{Nsec: 5e6}, nil)
	}
}

func childCommand() *exec.Cmd {
	command := exec.Command("/proc/self/exe")
	command.Env = append(os.Environ(), childVariable+"=1", fmt.Sprint("GOMAXPROCS=", 2*threads))
	return command
}

// child is a process that does as it is told, and otherwise sleeps.
type child struct {
	t       testing.TB
	command *exec.Cmd
	pid     int
	orders  io.WriteCloser
	answers *bufio.Scanner
}

func startChild(t testing.TB) *child { return start(t, childCommand()) }

func start(t testing.TB, command *exec.Cmd) *child {
	t.Helper()
	orders, err := command.StdinPipe()
	check(t, err)
	answers, err := command.StdoutPipe()
	check(t, err)
	check(t, command.Start())
	c := &child{t, command, command.Process.Pid, orders, bufio.NewScanner(answers)}
	t.Cleanup(c.end)
	c.answers.Scan()
	return c
}

func (c *child) do(verb string, n int) string {
	c.t.Helper()
	if fmt.Fprintln(c.orders, verb, n); !c.answers.Scan() {
		c.t.Fatalf("the child died of %s", verb)
	}
	return c.answers.Text()
}

func (c *child) end() {
	_ = c.orders.Close()
	_ = c.command.Wait()
}

func python(t testing.TB, script string, arguments ...string) *exec.Cmd {
	return exec.Command(rig.Need(t, "python3"), append([]string{"-I", "-c", script}, arguments...)...)
}

// callAs makes system calls in a new process that has the given pid.
func callAs(t testing.TB, pid int) error {
	return python(t, `
import ctypes, os, signal, sys
pid = ctypes.c_int(int(sys.argv[1]))
arguments = (ctypes.c_uint64 * 10)(0, 0, 0, 0, signal.SIGCHLD, 0, 0, 0, ctypes.addressof(pid), 1)
clone3 = 435
child = ctypes.PyDLL(None).syscall(clone3, arguments, ctypes.c_size_t(ctypes.sizeof(arguments)))
if child == 0:
    os.getppid()
    os._exit(0)
sys.exit(child < 0 or os.waitpid(child, 0)[1])`, fmt.Sprint(pid)).Run()
}

// delay is the scheduler's own figure.
func (c *child) delay() (sum time.Duration) {
	paths, _ := filepath.Glob(fmt.Sprintf("/proc/%d/task/*/schedstat", c.pid))
	for _, path := range paths {
		var ran, waited time.Duration
		text, _ := os.ReadFile(path)
		_, _ = fmt.Sscan(string(text), &ran, &waited)
		sum += waited
	}
	return sum
}

func check(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}
