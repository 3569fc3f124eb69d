package supervise

import (
	"syscall"
	"time"
	"unsafe"

	"golang.org/x/sys/unix"
)

// witnessTime is how long the keeper remembers a signal that the supervisor has not mentioned.
const witnessTime = time.Second

//go:nosplit
//go:norace
func becomeKeeper(p *plan) {
	s := p.state
	releaseCallerFiles(p)
	// With the supervisor's command line, a pkill -f meant for that would pass for a signal to the group.
	for i := range p.commandLine {
		if p.commandLine[i] = 0; i < len(KeeperName) && i < len(p.commandLine)-1 {
			p.commandLine[i] = KeeperName[i]
		}
	}
	closeFile(s.relay.write)
	closeFile(s.status.read)
	closeFile(s.events.read)
	closeFile(s.gate.read)
	closeFile(s.gate.write)
	closeFile(s.alarm.write)

	// In gVisor, an inherited signalfd goes on reading its maker's signals.
	closeFile(s.signals)
	s.signals, _ = openSignals()

	self, _ := sys(unix.SYS_GETPID, 0, 0, 0, 0)
	var subreaper int32
	_, _ = sys(unix.SYS_PRCTL, unix.PR_GET_CHILD_SUBREAPER, uintptr(unsafe.Pointer(&subreaper)), 0, 0)
	s.keeper, s.message.adoptsOrphans = int32(self), subreaper != 0
	s.armAlarm()
	s.send(s.status, messageStarted, s.workload, uint32(s.keeper))
	s.send(s.events, messageStarted, s.workload, uint32(s.keeper))
	dropMemory(s)
	s.keep()
}

// armAlarm lets the keeper pass on the supervisor's death even after a SIGSTOP to their group.
//
//go:nosplit
//go:norace
func (s *state) armAlarm() {
	// Without its own signal the pipe sends SIGIO, which is blocked and so harmless.
	_, _ = sys(unix.SYS_FCNTL, uintptr(s.alarm.read), unix.F_SETSIG, uintptr(unix.SIGCONT), 0)
	_, _ = sys(unix.SYS_FCNTL, uintptr(s.alarm.read), unix.F_SETOWN, uintptr(s.keeper), 0)
	_, _ = sys(unix.SYS_FCNTL, uintptr(s.alarm.read), unix.F_SETFL, unix.O_ASYNC, 0)
}

// keep outlasts the workload, since the sampler's last reading needs the keeper's counters.
//
//go:nosplit
//go:norace
func (s *state) keep() {
	timeout := forever
	for !s.ended || s.relay.read >= 0 {
		if !s.await(s.signals, s.relay.read, timeout) {
			timeout = forever
			for signal := range s.witnessed {
				s.witnessed[signal].count = 0
			}
		}
		if s.witness() {
			timeout = witnessTime
		}
		for s.receive(&s.relay) {
			signal, sender := syscall.Signal(s.message.value), uint32(s.message.pid)
			if saw := s.witness(); s.awaitWitness(signal) || saw {
				timeout = witnessTime
			}
			if signal == unix.SIGCONT {
				s.reapWorkloadAndOrphans() // to know whether it is still stopped
			}
			s.passOn(signal, sender)
		}
		if s.relay.read < 0 && !s.ended {
			// Only SIGKILL ends the supervisor early, and it was meant for the workload.
			_ = kill(s.workload, unix.SIGKILL)
		}
		s.reapWorkloadAndOrphans()
		s.woken = false
	}
	exit(0)
}

// witness notes the signals that reached the keeper. It shares the caller's
// process group with the supervisor and the workload, so a signal that it saw
// too went to the whole group, and the workload has it already.
//
//go:nosplit
//go:norace
func (s *state) witness() (saw bool) {
	for s.nextSignal() {
		s.woken = s.woken || s.info.Signo == uint32(unix.SIGCONT)
		if s.info.Signo == uint32(unix.SIGCHLD) || s.info.Signo > signalCount || int32(s.info.Pid) == s.supervisor {
			continue
		}
		seen := &s.witnessed[s.info.Signo]
		if seen.sender != s.info.Pid {
			seen.sender, seen.count = s.info.Pid, 0
		}
		seen.count++
		saw = true
	}
	return saw
}

// awaitWitness gives a signal time to reach the keeper. Linux signals the newest
// member of a group first, but gVisor goes through them in any order.
//
//go:nosplit
//go:norace
func (s *state) awaitWitness(signal syscall.Signal) (saw bool) {
	const patience = 50 * time.Millisecond
	if !s.gVisor || uint(signal) > signalCount {
		return false
	}
	for s.witnessed[signal].count == 0 && s.await(s.signals, -1, patience) {
		if saw = s.witness(); !saw {
			break // a child has changed state, which must not wait
		}
	}
	return saw
}

// passOn delivers a signal that reached the supervisor as it would have been without the agent.
//
//go:nosplit
//go:norace
func (s *state) passOn(signal syscall.Signal, sender uint32) {
	if s.ended || uint(signal) > signalCount {
		return
	}
	seen := &s.witnessed[signal]
	toGroup := seen.count > 0 && seen.sender == sender
	// Two quick presses of a key can reach the keeper as one signal, and the supervisor as two.
	if fromKeyboard := sender == 0 && (signal == unix.SIGINT || signal == unix.SIGQUIT); toGroup && !fromKeyboard {
		seen.count--
	}
	// Stops and continues erase each other while pending, so the keeper's witness of them may be wrong. One continue too many does no harm.
	if signal == unix.SIGCONT {
		toGroup, s.passedStop = toGroup && !s.passedStop && !s.stopped, false
	} else if !toGroup && (signal == unix.SIGTSTP || signal == unix.SIGTTIN || signal == unix.SIGTTOU) {
		s.passedStop = true
	}
	switch {
	case !toGroup && (signal == unix.SIGINT || signal == unix.SIGQUIT):
		// These stand for the keyboard, which reaches a shell's running child too,
		// but not what the shell starts in answer.
		newest := nextPID()
		_ = kill(s.workload, signal)
		s.send(s.events, messageInterrupt, newest, uint32(signal))
	case !toGroup:
		_ = kill(s.workload, signal)
	case processGroup(s.workload) == s.workload && processGroup(0) == s.supervisor:
		// Unwrapped, the workload would have led this group and so could not have left it.
		_ = kill(-s.workload, signal)
	}
	if signal == unix.SIGTERM {
		s.send(s.events, messageSignal, 0, uint32(signal))
	}
}

// nextPID uses up a pid and returns it, or -1. Not every kernel tells it in another way.
//
//go:nosplit
//go:norace
func nextPID() int32 {
	pid := fork()
	if pid == 0 {
		exit(0)
	}
	return pid
}

//go:nosplit
//go:norace
func (s *state) reapWorkloadAndOrphans() {
	for {
		child, status := wait(-1, unix.WNOHANG|unix.WUNTRACED|unix.WCONTINUED)
		if child <= 0 {
			return
		}
		if child == s.workload && !s.ended {
			s.report(status)
		}
	}
}

//go:nosplit
//go:norace
func (s *state) report(status uint32) {
	s.stopped = status != statusContinued && !isEnd(status)
	s.send(s.status, messageStatus, s.workload, status)
	switch {
	case s.relay.read < 0: // the supervisor is dead, and its pid may be another's
	case status == statusContinued, isEnd(status):
		_ = kill(s.supervisor, unix.SIGCONT)
	case syscall.Signal(status>>8&0xff) == unix.SIGSTOP:
		// If the keeper was stopped too, so was the supervisor. Another stop would discard the continue that it has since had.
		if s.witness(); !s.woken {
			_ = kill(s.supervisor, unix.SIGSTOP)
		}
	}
	if !isEnd(status) {
		return
	}
	s.ended = true
	children := unix.RUSAGE_CHILDREN
	_, _ = sys(unix.SYS_GETRUSAGE, uintptr(children), uintptr(unsafe.Pointer(&s.usage)), 0, 0)
	s.message.cpu = (s.usage.Utime.Sec+s.usage.Stime.Sec)*1e9 + (s.usage.Utime.Usec+s.usage.Stime.Usec)*1e3
	s.message.peakRSS = s.usage.Maxrss << 10
	s.send(s.events, messageStatus, s.workload, status)
}
