package supervise

import (
	"errors"
	"fmt"
	"io"
	"os"
	"syscall"
	"time"
	"unsafe"

	"golang.org/x/sys/unix"
)

const filesVariable = "SANDPROF_SAMPLER_FILES"

// samplerFiles are the descriptors that the sampler inherits.
type samplerFiles struct{ events, gate, stdout, stderr int32 }

func (f samplerFiles) variable() string {
	return fmt.Sprint(filesVariable+"=", f.events, f.gate, f.stdout, f.stderr)
}

// IsSampler reports whether Launch started this process.
func IsSampler() bool { return len(os.Args) == 1 && os.Args[0] == SamplerName }

// Link is the sampler's connection to the rest of the run.
type Link struct {
	Supervisor, Keeper, Workload int
	// AdoptsOrphans is false where the kernel has no subreapers.
	AdoptsOrphans bool
	// Stdout and Stderr are the workload's.
	Stdout, Stderr Stream

	events, gate *os.File
	leadsGroup   bool
}

// Event is one piece of news from the keeper.
type Event struct {
	// Terminating means that the workload has been sent SIGTERM.
	Terminating bool
	// Interrupt is a signal that the workload has had, and that its descendants
	// in the same process group should get, if they started before pid Before did.
	Interrupt syscall.Signal
	Before    int
	End       *End
}

// End is how the workload ended, with the CPU and the highest RSS of all that the keeper reaped.
type End struct {
	Status  syscall.WaitStatus
	CPU     time.Duration
	PeakRSS int64
}

// Attach connects the sampler. The workload exists, and waits for Release.
func Attach() (*Link, error) {
	var files samplerFiles
	if _, err := fmt.Sscan(os.Getenv(filesVariable), &files.events, &files.gate, &files.stdout, &files.stderr); err != nil {
		return nil, fmt.Errorf("reading %s: %w", filesVariable, err)
	}
	_, _, _ = syscall.RawSyscall(unix.SYS_PRCTL, unix.PR_SET_NAME, uintptr(unsafe.Pointer(cString(SamplerName))), 0)
	link := &Link{
		Supervisor: os.Getppid(),
		Stdout:     Stream(files.stdout),
		Stderr:     Stream(files.stderr),
		events:     os.NewFile(uintptr(files.events), "events"),
		gate:       os.NewFile(uintptr(files.gate), "gate"),
	}
	started, err := link.receive()
	if err != nil {
		return nil, errors.New("the workload was not started")
	}
	link.Workload, link.Keeper, link.AdoptsOrphans = int(started.pid), int(started.value), started.adoptsOrphans
	link.leadsGroup = processGroup(int32(link.Supervisor)) == int32(link.Supervisor)
	return link, nil
}

// LeaveGroup lets the sampler outlive a signal to the caller's process group, and record it.
func (l *Link) LeaveGroup(gVisor bool) {
	if gVisor {
		// There, setsid by a parent whose child is in an orphaned group deadlocks the whole sandbox.
		_ = unix.Setpgid(0, 0)
		return
	}
	// A new group in the same session would keep the caller's from being orphaned,
	// and so let Ctrl-Z stop a workload that no shell could resume.
	_, _ = unix.Setsid()
}

// SyscallConn gives access to the descriptor that Next waits on.
func (l *Link) SyscallConn() (syscall.RawConn, error) { return l.events.SyscallConn() }

// Release lets the workload start.
func (l *Link) Release() { _ = l.gate.Close() }

// Next waits for an event. It fails when the keeper has been killed.
func (l *Link) Next() (Event, error) {
	m, err := l.receive()
	switch {
	case err != nil:
		return Event{}, err
	case m.kind == messageInterrupt:
		return Event{Interrupt: syscall.Signal(m.value), Before: int(m.pid)}, nil
	case m.kind == messageSignal:
		return Event{Terminating: true}, nil
	default:
		return Event{End: &End{Status: syscall.WaitStatus(m.value), CPU: time.Duration(m.cpu), PeakRSS: m.peakRSS}}, nil
	}
}

func (l *Link) receive() (message, error) {
	var m message
	_, err := io.ReadFull(l.events, unsafe.Slice((*byte)(unsafe.Pointer(&m)), unsafe.Sizeof(m)))
	return m, err
}

// FinishGroupKill reports whether the supervisor has died as well as the keeper,
// which takes a SIGKILL to their group. It passes that on to a workload that
// left the group, as timeout does, if unwrapped it could not have left.
func (l *Link) FinishGroupKill() bool {
	if os.Getppid() == l.Supervisor {
		return false
	}
	if l.leadsGroup && processGroup(int32(l.Workload)) == int32(l.Workload) {
		_ = kill(-int32(l.Workload), unix.SIGKILL)
	}
	return true
}

// DismissKeeper reaps the keeper, so that the workload's usage reaches the caller's wait4.
// Call it only once the workload has ended.
func (l *Link) DismissKeeper() {
	_ = unix.Kill(l.Keeper, unix.SIGKILL)
	for {
		if _, err := unix.Wait4(l.Keeper, nil, 0, nil); !errors.Is(err, unix.EINTR) {
			return
		}
	}
}
