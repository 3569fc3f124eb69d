package rig

import (
	"cmp"
	"errors"
	"io"
	"os"
	"os/exec"
	"strconv"
	"syscall"
	"time"

	"github.com/creack/pty"
	"golang.org/x/sys/unix"
)

// drainTime is how long output may go on after the command ends, since a
// daemon that it left behind can hold its streams open for ever.
const drainTime = 3 * time.Second

// Process is a command running in a Sandbox.
type Process struct {
	// Stdin is the keyboard, if there is a terminal. Stdout is then its screen.
	Stdin          io.WriteCloser
	Stdout, Stderr Output
	// Terminal is the master side of the pseudo-terminal, if there is one.
	Terminal *os.File

	cmd       *exec.Cmd
	container *container
	ended     chan struct{}
	// log, if set, takes the place of Stdout.
	log   *os.File
	drain time.Duration
}

// Result is how a command ended.
type Result struct {
	// Code is the status as a shell shows it: 128 plus the signal, if one killed it.
	Code int
	// Signal is the one that killed it. Only a plain native command's is known.
	Signal         syscall.Signal
	Stdout, Stderr string
}

func (p *Process) start(terminal bool) (err error) {
	// A session of its own keeps the command's signals away from the caller.
	p.cmd.SysProcAttr.Setsid = true
	drained := make(chan struct{})
	if terminal {
		if p.Terminal, err = pty.StartWithSize(p.cmd, &pty.Winsize{Rows: 40, Cols: 120}); err != nil {
			return err
		}
		p.Stdin = p.Terminal
		go func() {
			_, _ = io.Copy(&p.Stdout, p.Terminal) // It ends with EIO when the last user has gone.
			close(drained)
		}()
	} else {
		close(drained)
		p.cmd.Stdout, p.cmd.Stderr, p.cmd.WaitDelay = &p.Stdout, &p.Stderr, cmp.Or(p.drain, drainTime)
		if p.log != nil {
			p.cmd.Stdout = p.log
		}
		if p.Stdin, err = p.cmd.StdinPipe(); err != nil {
			return err
		}
		if err = p.cmd.Start(); err != nil {
			return err
		}
	}
	p.ended = make(chan struct{})
	go func() {
		_ = p.cmd.Wait() // Result reads the status.
		select {
		case <-drained:
		case <-time.After(cmp.Or(p.drain, drainTime)):
		}
		close(p.ended)
	}()
	return nil
}

// Pid is that of a native command (of tini, if there is one), or else of the container's runtime.
func (p *Process) Pid() int { return p.cmd.Process.Pid }

// Ended is closed when the command has ended and its output is complete.
func (p *Process) Ended() <-chan struct{} { return p.ended }

// Result waits for the command to end.
func (p *Process) Result() Result {
	<-p.ended
	result := Result{Code: p.cmd.ProcessState.ExitCode(), Stdout: p.Stdout.String(), Stderr: p.Stderr.String()}
	if status, ok := p.cmd.ProcessState.Sys().(syscall.WaitStatus); ok && status.Signaled() {
		result.Signal = status.Signal()
		result.Code = 128 + int(result.Signal)
	}
	return result
}

// Signal sends a signal to the command alone, by way of tini if there is one.
func (p *Process) Signal(signal syscall.Signal) error {
	if p.container != nil {
		return p.container.control("kill", p.container.id, strconv.Itoa(int(signal)))
	}
	return p.cmd.Process.Signal(signal)
}

// Kill sends SIGKILL to the command and all its descendants, none of which
// gets to react to another's death, and waits for it to end.
func (p *Process) Kill() {
	select {
	case <-p.ended:
		return
	default:
	}
	tree := Tree(p.Pid())
	for _, signal := range []syscall.Signal{unix.SIGSTOP, unix.SIGKILL} {
		for _, pid := range tree {
			_ = unix.Kill(pid, signal) // It may have ended by itself.
		}
	}
	<-p.ended
}

// Close kills the command if it still runs, and removes its container.
func (p *Process) Close() error {
	if p.ended != nil {
		p.Kill()
	}
	var errs []error
	if p.Terminal != nil {
		if err := p.Terminal.Close(); !errors.Is(err, os.ErrClosed) {
			errs = append(errs, err)
		}
	}
	if p.container != nil {
		errs = append(errs, p.container.remove())
	}
	return errors.Join(errs...)
}

// ID is the runtime's name for a container.
func (p *Process) ID() string { return p.container.id }
