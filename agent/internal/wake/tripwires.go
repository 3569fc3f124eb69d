package wake

import (
	"os"
	"os/signal"
	"syscall"
	"time"
	"unsafe"

	"golang.org/x/sys/unix"

	"github.com/sandprof/sandprof/internal/rawsys"
)

const (
	// MaxTripwires bounds the timers, each of which takes a place in the user's limit on pending signals.
	MaxTripwires   = 32
	tripwireSignal = unix.SIGVTALRM
)

// sigevent is the kernel's structure, with SIGEV_SIGNAL as its zero way to notify.
type sigevent struct {
	value          uint64
	signal, notify int32
	_              [48]byte
}

// Tripwires wake the agent when a quiet process uses CPU. They are timers on
// that process's CPU clock, which need no privilege and cost nothing while it sleeps.
type Tripwires struct {
	C      <-chan os.Signal
	timers map[int]int32
}

// NewTripwires returns an empty set.
func NewTripwires() *Tripwires {
	trips := make(chan os.Signal, 1)
	signal.Notify(trips, tripwireSignal)
	return &Tripwires{C: trips, timers: map[int]int32{}}
}

// Set trips once when a process has used cpu from now. A process that cannot
// have a tripwire is left to the next sweep.
func (t *Tripwires) Set(pid int, cpu time.Duration) {
	timer, known := t.timers[pid]
	if !known {
		event := sigevent{signal: int32(tripwireSignal)}
		_, _, errno := syscall.RawSyscall(unix.SYS_TIMER_CREATE, uintptr(rawsys.ProcessClock(pid)),
			uintptr(unsafe.Pointer(&event)), uintptr(unsafe.Pointer(&timer)))
		if errno != 0 {
			return
		}
		t.timers[pid] = timer
	}
	setting := unix.ItimerSpec{Value: unix.NsecToTimespec(int64(cpu))}
	_, _, _ = syscall.RawSyscall6(unix.SYS_TIMER_SETTIME, uintptr(timer), 0, uintptr(unsafe.Pointer(&setting)), 0, 0, 0)
}

// Remove removes a process's tripwire, if it has one.
func (t *Tripwires) Remove(pid int) {
	if timer, known := t.timers[pid]; known {
		_, _, _ = syscall.RawSyscall(unix.SYS_TIMER_DELETE, uintptr(timer), 0, 0)
		delete(t.timers, pid)
	}
}

// RemoveAll removes every tripwire.
func (t *Tripwires) RemoveAll() {
	for pid := range t.timers {
		t.Remove(pid)
	}
}
