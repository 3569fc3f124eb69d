// Package supervise starts a workload so that the profiler cannot harm it:
//
//	supervisor          the process that the caller started; stands in for the workload
//	└─ sampler          a fresh copy of this program; free to fail
//	   └─ keeper        the workload's parent, and the reaper of its orphans
//	      └─ workload
//
// The sampler is an ancestor because Yama lets only ancestors read a process's
// memory. The keeper reports straight to the supervisor, so the sampler's death
// changes nothing, even where there are no subreapers.
//
// Go's runtime aborts when it cannot start a thread, so the supervisor and the
// keeper leave it behind: each is one thread that only makes system calls. Their
// functions are nosplit, and must not allocate, store pointers or call ordinary code.
package supervise

import (
	"cmp"
	"errors"
	"fmt"
	"os"
	"runtime"
	"strconv"
	"unsafe"

	"golang.org/x/sys/unix"
)

// The names that the agent's helper processes show in ps.
const (
	SamplerName = "sandprof-sample"
	KeeperName  = "sandprof-keeper"
)

// Workload is a command and its environment.
type Workload struct {
	Args, Env []string
}

// pipe is a pair of descriptors.
type pipe struct{ read, write int32 }

// state is all that the supervisor and the keeper use once they have dropped
// Go's heap. It lives in a mapping of its own.
type state struct {
	relay  pipe // supervisor to keeper: signals to pass on
	status pipe // keeper to supervisor: what became of the workload
	events pipe // keeper to sampler
	gate   pipe // the workload starts when every write end is closed
	alarm  pipe // never written: its closing, as the supervisor dies, continues a keeper that is stopped

	supervisor, sampler, keeper, workload int32
	signals                               int32 // a signalfd
	gVisor, ended                         bool
	endStatus                             uint32
	// passedStop means that the keeper has passed on a stop signal, and no continue since. Stopped is the workload's last status.
	passedStop, stopped bool
	// woken means that the keeper has had a continue since it last looked at its children.
	woken bool

	// witnessed holds, by signal, those that reached the keeper and have not been relayed.
	witnessed [signalCount + 1]struct{ sender, count uint32 }

	droppable [maxDroppable]span
	message   message
	info      unix.SignalfdSiginfo
	usage     unix.Rusage
	polled    [2]unix.PollFd
	entries   [512]byte
}

// plan is what the processes need until each has settled into its role.
type plan struct {
	*state
	command, self *program
	samplerFiles  samplerFiles
	lockedFiles   uint64  // a bit for each of the first callerFiles on which this process holds a lock
	callerFiles   []int32 // every descriptor that came from the caller
	threads       int32   // the supervisor's task folder
	commandLine   []byte  // the memory that ps reads it from
	keeperName    *byte
	forkFailed    string
}

// Launch turns this process into the workload's supervisor, and does not return
// unless it fails before anything has started. It must run on the main thread.
// The sampler is this program again, with samplerEnv; it calls Attach.
func Launch(workload Workload, samplerEnv []string, gVisor bool) error {
	if unix.Gettid() != os.Getpid() {
		return errors.New("the supervisor was not started on the main thread")
	}
	if self, err := os.Readlink("/proc/self"); err != nil || self != strconv.Itoa(os.Getpid()) {
		return errors.New("/proc is not mounted for this PID namespace")
	}
	p, err := newPlan(workload, samplerEnv)
	if err != nil {
		return err
	}
	p.gVisor = gVisor
	restoreFileLimit()
	launch(p)
	runtime.KeepAlive(p)
	return nil
}

// Exec replaces this process with the workload, in the state that it inherited.
// If that fails it exits as a shell would.
func Exec(workload Workload) {
	command := newProgram(workload.Args, workload.Env)
	restoreFileLimit()
	runtime.LockOSThread()
	execInPlace(command)
}

func newPlan(workload Workload, samplerEnv []string) (*plan, error) {
	p := &plan{
		command:     newProgram(workload.Args, workload.Env),
		keeperName:  cString(KeeperName),
		commandLine: commandLine(),
		forkFailed:  "sandprof-agent: not profiling: the process limit leaves no room for the agent\n",
	}
	var err error
	if p.callerFiles, err = inheritedFiles(); err != nil {
		return nil, err
	}
	p.lockedFiles = lockedFiles(p.callerFiles)
	droppable, err := droppableMemory()
	if err != nil {
		return nil, err
	}
	page, err := unix.Mmap(-1, 0, int(unsafe.Sizeof(state{})), unix.PROT_READ|unix.PROT_WRITE, unix.MAP_PRIVATE|unix.MAP_ANONYMOUS)
	if err != nil {
		return nil, fmt.Errorf("mapping the supervisor's state: %w", err)
	}
	p.state = (*state)(unsafe.Pointer(unsafe.SliceData(page)))
	copy(p.droppable[:], droppable)
	p.supervisor = int32(os.Getpid())
	if err := p.openFiles(); err != nil {
		return nil, fmt.Errorf("preparing the supervisor: %w", err)
	}
	p.self = newProgram([]string{SamplerName}, append(samplerEnv, p.samplerFiles.variable()))
	p.self.paths = []*byte{cString("/proc/self/exe")}
	return p, nil
}

// openFiles opens everything close-on-exec, so a failure leaves nothing for the workload to see.
func (p *plan) openFiles() error {
	for _, ends := range []*pipe{&p.relay, &p.status, &p.events, &p.gate, &p.alarm} {
		var fds [2]int
		if err := unix.Pipe2(fds[:], unix.O_CLOEXEC|unix.O_NONBLOCK); err != nil {
			return err
		}
		ends.read, ends.write = int32(fds[0]), int32(fds[1])
	}
	threads, threadsErr := unix.Open("/proc/self/task", unix.O_RDONLY|unix.O_DIRECTORY|unix.O_CLOEXEC, 0)
	stdout, stdoutErr := unix.FcntlInt(1, unix.F_DUPFD_CLOEXEC, 3)
	stderr, stderrErr := unix.FcntlInt(2, unix.F_DUPFD_CLOEXEC, 3)
	signals, errno := openSignals()
	if errno != 0 {
		return errno
	}
	p.threads, p.signals = int32(threads), signals
	p.samplerFiles = samplerFiles{events: p.events.read, gate: p.gate.write, stdout: int32(stdout), stderr: int32(stderr)}
	return cmp.Or(threadsErr, stdoutErr, stderrErr)
}

// launch forks the other three processes, each from the one above it. If a fork
// fails, the supervisor hears nothing from the keeper and runs the workload itself.
//
//go:nosplit
//go:norace
func launch(p *plan) {
	setSignalMask(allSignals)
	sampler := fork()
	if sampler < 0 {
		runUnprofiled(p)
	}
	if sampler > 0 {
		p.sampler = sampler
		becomeSupervisor(p)
	}
	keeper := fork()
	if keeper < 0 {
		exit(1)
	}
	if keeper > 0 {
		becomeSampler(p)
	}
	// Both must be in place before the workload can look for them.
	_, _ = sys(unix.SYS_PRCTL, unix.PR_SET_CHILD_SUBREAPER, 1, 0, 0)
	_, _ = sys(unix.SYS_PRCTL, unix.PR_SET_NAME, uintptr(unsafe.Pointer(p.keeperName)), 0, 0)
	workload := fork()
	if workload < 0 {
		exit(1)
	}
	if workload > 0 {
		p.workload = workload
		becomeKeeper(p)
	}
	becomeWorkload(p)
}
