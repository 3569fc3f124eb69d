package supervise

import (
	"strings"
	"syscall"
	"time"
	"unsafe"

	"golang.org/x/sys/unix"
)

const (
	exitCannotRun = 126
	exitNotFound  = 127
	defaultPath   = "/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin"
	// gateWait is the longest that a sampler which hangs at its start delays the workload.
	gateWait = 2 * time.Second
)

// program is a command made ready for execve, since a forked child cannot allocate.
type program struct {
	paths []*byte
	// args has the shell in front, for a script with no #! line.
	args, env []*byte
	// failure starts the line that reports a failed exec, and causes end it.
	failure string
	causes  [unix.EHWPOISON + 1]string
}

func newProgram(args, env []string) *program {
	p := &program{
		args:    cStrings(append([]string{"/bin/sh"}, args...)),
		env:     cStrings(env),
		failure: "sandprof-agent: " + args[0] + ": ",
	}
	for errno := range p.causes {
		p.causes[errno] = syscall.Errno(errno).Error()
	}
	if args[0] == "" || strings.Contains(args[0], "/") {
		p.paths = []*byte{cString(args[0])}
		return p
	}
	p.causes[unix.ENOENT] = "command not found"
	search, set := syscall.Getenv("PATH")
	if !set {
		search = defaultPath
	}
	for folder := range strings.SplitSeq(search, ":") {
		if folder != "" {
			folder += "/"
		}
		p.paths = append(p.paths, cString(folder+args[0]))
	}
	return p
}

func cString(text string) *byte { return unsafe.StringData(text + "\x00") }

func cStrings(texts []string) []*byte {
	pointers := make([]*byte, len(texts)+1)
	for i, text := range texts {
		pointers[i] = cString(text)
	}
	return pointers
}

// exec searches as execvp does, and returns only if it fails.
//
//go:nosplit
//go:norace
//go:nocheckptr
func (p *program) exec() syscall.Errno {
	cause := unix.ENOENT
	env := uintptr(unsafe.Pointer(&p.env[0]))
	for _, path := range p.paths {
		_, errno := sys(unix.SYS_EXECVE, uintptr(unsafe.Pointer(path)), uintptr(unsafe.Pointer(&p.args[1])), env, 0)
		switch errno {
		case unix.ENOENT, unix.ENOTDIR:
		case unix.EACCES:
			cause = errno
		case unix.ENOEXEC:
			if !looksBinary(path) {
				// Stored as a number, because a pointer would need the collector's write barrier.
				*(*uintptr)(unsafe.Pointer(&p.args[1])) = uintptr(unsafe.Pointer(path))
				_, _ = sys(unix.SYS_EXECVE, uintptr(unsafe.Pointer(p.args[0])), uintptr(unsafe.Pointer(&p.args[0])), env, 0)
			}
			return errno
		default:
			return errno
		}
	}
	return cause
}

// looksBinary keeps a program for another machine from being read as a script.
//
//go:nosplit
//go:norace
func looksBinary(path *byte) bool {
	cwd := unix.AT_FDCWD
	fd, _ := sys(unix.SYS_OPENAT, uintptr(cwd), uintptr(unsafe.Pointer(path)), unix.O_RDONLY|unix.O_CLOEXEC, 0)
	var head [16]byte
	n, _ := sys(unix.SYS_READ, uintptr(fd), uintptr(unsafe.Pointer(&head)), uintptr(len(head)), 0)
	for i := range head {
		if i < n && head[i] == 0 {
			return true
		}
	}
	return false
}

// execOrExit runs the workload, or ends with a shell's message and status.
//
//go:nosplit
//go:norace
func (p *program) execOrExit() {
	setSignalMask(inherited.mask)
	errno := p.exec()
	writeString(2, p.failure)
	if uint(errno) < uint(len(p.causes)) {
		writeString(2, p.causes[errno])
	}
	writeString(2, "\n")
	if errno == unix.ENOENT {
		exit(exitNotFound)
	}
	exit(exitCannotRun)
}

//go:nosplit
//go:norace
func execInPlace(command *program) {
	setSignalMask(allSignals)
	restoreInherited()
	command.execOrExit()
}

//go:nosplit
//go:norace
func runUnprofiled(p *plan) {
	writeString(2, p.forkFailed)
	execInPlace(p.command)
}

//go:nosplit
//go:norace
func becomeWorkload(p *plan) {
	closeFile(p.gate.write)
	restoreInherited()
	p.await(p.gate.read, -1, gateWait)
	p.command.execOrExit()
}

//go:nosplit
//go:norace
func becomeSampler(p *plan) {
	for _, fd := range p.callerFiles {
		closeFile(fd)
	}
	// The standard streams become a read end, where a crash's trace goes nowhere.
	for fd := range uintptr(3) {
		_, _ = sys(unix.SYS_DUP3, uintptr(p.gate.read), fd, 0, 0)
	}
	keepAcrossExec(p.samplerFiles.events)
	keepAcrossExec(p.samplerFiles.gate)
	keepAcrossExec(p.samplerFiles.stdout)
	keepAcrossExec(p.samplerFiles.stderr)
	_ = p.self.exec()
	writeString(uintptr(p.samplerFiles.stderr), "sandprof-agent: not profiling: the sampler could not be started\n")
	exit(1)
}

//go:nosplit
//go:norace
func keepAcrossExec(fd int32) { _, _ = sys(unix.SYS_FCNTL, uintptr(fd), unix.F_SETFD, 0, 0) }
