package jvm

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"strconv"
	"syscall"
)

var (
	errAttachOff  = errors.New("the JVM lets no tool attach; start it without -XX:+DisableAttachMechanism to get Java stacks")
	errUncertain  = errors.New("it is not certain that the JVM would take a signal as a request to attach, so none was sent; start it with -XX:+StartAttachListener to get Java stacks")
	errOtherUser  = errors.New("the JVM runs as another user; run the agent as that user, or as root, to get Java stacks")
	errArchiving  = errors.New("the JVM is making an archive of its classes, which a recording would change, so it gives no Java stacks")
	errLostSocket = errors.New("the JVM's attach socket in /tmp has been deleted, so it gives no Java stacks")
)

// listener brings up the JVM's attach socket. The JVM opens it on SIGQUIT, if it finds a trigger
// file. In any other case that signal prints every stack to stdout, or ends the process.
type listener struct {
	target *target
	// signalled means that the socket is the agent's doing, and triggering that the JVM may yet look for the file.
	signalled, triggering bool
	// doubts counts the times that something which may pass stood in the way.
	doubts int
	// foundRecorder means that JFR was in use before the agent came.
	foundRecorder bool
}

func (l *listener) socket() string  { return tmp + "/.java_pid" + strconv.Itoa(l.target.innerPID) }
func (l *listener) trigger() string { return ".attach_pid" + strconv.Itoa(l.target.innerPID) }

func (l *listener) hasSocket() bool {
	info, err := l.target.root.Lstat(l.socket())
	return err == nil && info.Mode().Type() == fs.ModeSocket && l.target.owns(info)
}

// open reports whether the JVM listens, and is called until it does. An error is final.
func (l *listener) open(p *perfData) (bool, error) {
	if l.triggering {
		return l.answered(), nil
	}
	t := l.target
	if self := os.Geteuid(); self != 0 && (self != t.uid || os.Getegid() != t.gid) {
		return false, errOtherUser
	}
	if p.archiving() {
		return false, errArchiving
	}
	running, hasSocket := t.services(), l.hasSocket()
	l.foundRecorder = running.recorder
	switch {
	case running.listener && hasSocket:
		return true, nil
	case p.ready && !p.attachable:
		return false, errAttachOff
	case running.listener:
		return false, l.doubt(errLostSocket)
	case hasSocket || !p.ready || !p.launched || !running.signals || !t.catchesQuit():
		// A socket without a listener is that of a JVM with the same pid in another namespace.
		return false, l.doubt(errUncertain)
	}
	return false, l.signal()
}

// doubt gives up once the JVM, or another tool, has had time to finish what it is doing.
func (l *listener) doubt(reason error) error {
	const patience = 20
	if l.doubts++; l.doubts < patience {
		return nil
	}
	return reason
}

func (l *listener) signal() error {
	t := l.target
	// The JVM looks in its working directory first, and another user's file there would count as none.
	if _, err := os.Lstat(t.fs.Path(t.pid, "cwd/"+l.trigger())); err == nil {
		return l.doubt(errUncertain)
	}
	if err := t.create(tmp+"/"+l.trigger(), ""); errors.Is(err, fs.ErrExist) {
		return l.doubt(errUncertain)
	} else if err != nil {
		return fmt.Errorf("no Java stacks, because attaching needs a file in the JVM's /tmp: %w", err)
	}
	err := error(syscall.ESRCH)
	if t.alive() {
		err = syscall.Kill(t.pid, syscall.SIGQUIT)
	}
	if err != nil {
		t.remove(tmp + "/" + l.trigger())
		return fmt.Errorf("no Java stacks, because the JVM could not be signalled to attach: %w", err)
	}
	l.signalled, l.triggering = true, true
	return nil
}

// answered removes the trigger once the JVM has seen it, however long that takes: it may be stopped.
func (l *listener) answered() bool {
	if l.triggering && l.hasSocket() {
		l.target.remove(tmp + "/" + l.trigger())
		l.triggering = false
	}
	return !l.triggering
}

// sweep removes what a JVM that has ended can no longer need or remove.
func (l *listener) sweep() {
	if l.triggering {
		l.target.remove(tmp + "/" + l.trigger())
	}
	if l.signalled {
		l.target.remove(l.socket())
	}
}
