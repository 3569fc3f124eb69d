// Package event opens the kernel's perf events, and reads what they write.
package event

import (
	"errors"
	"syscall"
	"time"
	"unsafe"

	"golang.org/x/sys/unix"

	"github.com/sandprof/sandprof/internal/rawsys"
)

// StackBytes is the usual size of a sample's copy of the stack. With the rest, a sample stays under 16 KiB.
const StackBytes = 15 << 10

// sampleType decides the layout that Record.decode reads.
const sampleType = unix.PERF_SAMPLE_TID | unix.PERF_SAMPLE_TIME | unix.PERF_SAMPLE_ID |
	unix.PERF_SAMPLE_CALLCHAIN | unix.PERF_SAMPLE_REGS_USER | unix.PERF_SAMPLE_STACK_USER

// Event is an open perf event.
type Event struct{ rawsys.File }

// Sampler opens events that sample a thread by its CPU clock.
type Sampler struct {
	Period time.Duration
	// Stack is how many bytes of the stack each sample copies: a multiple of 8.
	Stack int
	// UserOnly means that no sample is taken in the kernel. It is set once the kernel has refused that.
	UserOnly bool
}

// Follow samples a thread, and all that it starts from now on, while they are on one processor.
// It also records their forks, execs, executable mappings and exits. It begins at Enable. Errors are bare errnos.
func (s *Sampler) Follow(tid, cpu int) (Event, error) {
	return s.open(tid, cpu, unix.PerfBitDisabled|unix.PerfBitInherit|
		unix.PerfBitTask|unix.PerfBitComm|unix.PerfBitCommExec|unix.PerfBitMmap|unix.PerfBitMmap2)
}

func (s *Sampler) open(tid, cpu int, bits uint64) (Event, error) {
	attributes := unix.PerfEventAttr{
		Config: unix.PERF_COUNT_SW_CPU_CLOCK, Sample: uint64(s.Period), Sample_type: sampleType,
		Bits:             bits | unix.PerfBitSampleIDAll | unix.PerfBitExcludeCallchainKernel,
		Sample_regs_user: registerMask, Sample_stack_user: uint32(s.Stack),
	}
	if !s.UserOnly {
		if e, err := open(attributes, tid, cpu); !errors.Is(err, unix.EACCES) {
			return e, err
		}
	}
	attributes.Bits |= unix.PerfBitExcludeKernel
	e, err := open(attributes, tid, cpu)
	s.UserOnly = s.UserOnly || err == nil
	return e, err
}

func open(attributes unix.PerfEventAttr, tid, cpu int) (Event, error) {
	attributes.Type, attributes.Size = unix.PERF_TYPE_SOFTWARE, unix.PERF_ATTR_SIZE_VER5
	attributes.Bits |= unix.PerfBitExcludeHv | unix.PerfBitUseClockID | unix.PerfBitWatermark
	attributes.Clockid = unix.CLOCK_MONOTONIC
	// Rings are polled. The kernel cuts this to a ring's size, so it tries to wake a reader once a lap.
	attributes.Wakeup = 1 << 30
	const noGroup = ^uintptr(0)
	fd, _, errno := syscall.RawSyscall6(unix.SYS_PERF_EVENT_OPEN, uintptr(unsafe.Pointer(&attributes)),
		uintptr(tid), uintptr(cpu), noGroup, unix.PERF_FLAG_FD_CLOEXEC, 0)
	if errno != 0 {
		return Event{rawsys.NoFile}, errno
	}
	return Event{rawsys.File(fd)}, nil
}

// SendTo sends the event's records to a ring of the same processor.
func (e Event) SendTo(ring *Ring) error {
	return e.control(unix.PERF_EVENT_IOC_SET_OUTPUT, uintptr(ring.owner.File))
}

// Filter has an eBPF program decide which samples are written. It does not reach threads that have inherited the event already.
func (e Event) Filter(program int) error {
	return e.control(unix.PERF_EVENT_IOC_SET_BPF, uintptr(program))
}

// Enable starts the event and its heirs.
func (e Event) Enable() error { return e.control(unix.PERF_EVENT_IOC_ENABLE, 0) }

// ID is the Record.Event of all that the event and its heirs write.
func (e Event) ID() (id uint64, err error) {
	if _, _, errno := syscall.RawSyscall(unix.SYS_IOCTL, uintptr(e.File), unix.PERF_EVENT_IOC_ID, uintptr(unsafe.Pointer(&id))); errno != 0 {
		return 0, errno
	}
	return id, nil
}

func (e Event) control(request, argument uintptr) error {
	if _, _, errno := syscall.RawSyscall(unix.SYS_IOCTL, uintptr(e.File), request, argument); errno != 0 {
		return errno
	}
	return nil
}
