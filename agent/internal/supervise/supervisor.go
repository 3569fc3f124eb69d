package supervise

import (
	"syscall"
	"time"
	"unsafe"

	"golang.org/x/sys/unix"
)

const (
	// ExitWait is the longest that the sampler may delay the end of a run.
	ExitWait = 5 * time.Second
	// exitStatusLost is the exit code when the keeper was killed and took the status with it.
	exitStatusLost = 125
	pollInterval   = 100 * time.Millisecond
)

//go:nosplit
//go:norace
func becomeSupervisor(p *plan) {
	s := p.state
	closeFile(s.relay.read)
	closeFile(s.status.write)
	closeFile(s.events.read)
	closeFile(s.events.write)
	closeFile(s.gate.read)
	closeFile(s.alarm.read)
	alone := endOtherThreads(s, p.threads)

	for !s.receive(&s.status) {
		if s.status.read < 0 {
			_, _ = wait(s.sampler, 0)
			runUnprofiled(p)
		}
		s.await(s.status.read, -1, forever)
	}
	s.workload, s.keeper = s.message.pid, int32(s.message.value)
	// If the keeper is killed, the workload becomes this process's child.
	_, _ = sys(unix.SYS_PRCTL, unix.PR_SET_CHILD_SUBREAPER, 1, 0, 0)
	releaseCallerFiles(p)
	closeFile(s.gate.write)
	if alone {
		dropMemory(s)
	}

	s.standIn()
	s.awaitSampler()
	s.endAsWorkloadDid()
}

// standIn relays signals and mirrors stops until the workload ends.
//
//go:nosplit
//go:norace
func (s *state) standIn() {
	for !s.ended {
		timeout := forever
		if s.status.read < 0 {
			timeout = pollInterval
		}
		s.await(s.signals, s.status.read, timeout)
		s.relaySignals()
		for s.receive(&s.status) {
			s.noteStatus(s.message.value)
		}
		s.reapChildren()
		if !s.ended && s.status.read < 0 && kill(s.workload, 0) == unix.ESRCH {
			s.ended, s.endStatus = true, exitStatusLost<<8
		}
	}
}

// relaySignals takes those that are pending, and reports whether the caller has sent a continue.
//
//go:nosplit
//go:norace
func (s *state) relaySignals() (continued bool) {
	for s.nextSignal() {
		signal, sender := syscall.Signal(s.info.Signo), int32(s.info.Pid)
		if signal == unix.SIGCHLD || sender == s.supervisor || sender == s.keeper {
			continue
		}
		if continued = continued || signal == unix.SIGCONT; s.status.read < 0 {
			_ = kill(s.workload, signal)
		} else {
			s.send(s.relay, messageSignal, sender, uint32(signal))
		}
	}
	// The keeper stops with the group. Once it runs it may stop this process, so every message goes first.
	if continued && s.status.read >= 0 {
		_ = kill(s.keeper, unix.SIGCONT)
	}
	return continued
}

//go:nosplit
//go:norace
func (s *state) noteStatus(status uint32) {
	if isEnd(status) {
		s.ended, s.endStatus = true, status
		return
	}
	signal := syscall.Signal(status >> 8 & 0xff)
	if status == statusContinued || signal == unix.SIGSTOP {
		return // the keeper has sent the signal itself
	}
	// A stop signal discards a continue that is pending, so the caller's are taken at the last moment,
	// and one that follows the stop at once is waited for.
	const grace = 3 * time.Millisecond
	s.await(s.signals, -1, grace)
	if setHandler(signal, handlerDefault); s.relaySignals() {
		return
	}
	// The stop is made pending before the look for later news, so that the keeper's continue cancels it at any moment.
	_ = kill(s.supervisor, signal)
	if s.await(s.status.read, -1, 0) {
		_ = kill(s.supervisor, unix.SIGCONT)
		return
	}
	setSignalMask(allSignals &^ signalBit(signal))
	setSignalMask(allSignals)
}

// reapChildren does an init's duty, for the sampler and for whatever it has adopted.
//
//go:nosplit
//go:norace
func (s *state) reapChildren() {
	for {
		switch child, status := wait(-1, unix.WNOHANG); {
		case child <= 0:
			return
		case child == s.sampler:
			s.sampler = 0
		case child == s.workload && !s.ended:
			s.ended, s.endStatus = true, status
		}
	}
}

// awaitSampler gives the sampler time to write the last window, then reaps what
// is left of the agent, so that the caller's wait4 counts the workload's CPU.
//
//go:nosplit
//go:norace
func (s *state) awaitSampler() {
	for deadline := monotonic() + ExitWait; s.sampler != 0; s.reapChildren() {
		left := deadline - monotonic()
		if left <= 0 {
			_ = kill(s.sampler, unix.SIGKILL)
			s.await(-1, -1, pollInterval)
			break
		}
		s.await(s.signals, -1, left)
		for s.nextSignal() { // there is no workload left to signal
		}
	}
	closeFile(s.relay.write)
	_, _ = wait(s.keeper, 0)
}

//go:nosplit
//go:norace
func monotonic() time.Duration {
	var now unix.Timespec
	_, _ = sys(unix.SYS_CLOCK_GETTIME, unix.CLOCK_MONOTONIC, uintptr(unsafe.Pointer(&now)), 0, 0)
	return time.Duration(now.Sec)*time.Second + time.Duration(now.Nsec)
}

// endAsWorkloadDid gives the caller the workload's own wait status.
//
//go:nosplit
//go:norace
func (s *state) endAsWorkloadDid() {
	signal := syscall.Signal(s.endStatus & statusSignal)
	if signal == 0 {
		exit(uintptr(s.endStatus >> 8 & 0xff))
	}
	if s.supervisor != 1 { // PID 1 cannot signal itself
		// A core of the supervisor would overwrite the workload's.
		_, _ = sys(unix.SYS_PRCTL, unix.PR_SET_DUMPABLE, 0, 0, 0)
		setHandler(signal, handlerDefault)
		_ = kill(s.supervisor, signal)
		setSignalMask(allSignals &^ signalBit(signal))
	}
	exit(128 + uintptr(signal))
}
