package supervise

import (
	"fmt"
	"os"
	"os/signal"
	"strconv"
	"syscall"
	"unsafe"

	"golang.org/x/sys/unix"
)

// inherited is the state that the caller left for the workload and that Go's
// runtime changes as it starts. The offsets of its fields are known to entry.
var inherited inheritedState

type inheritedState struct {
	captured bool
	mask     uint64
	// streams holds fcntl's result for each standard stream: negative if it was closed.
	streams [3]int64
	actions [signalCount + 1]sigaction
}

// entry fills inherited and then starts the runtime. The linker's -E flag makes
// it the program's entry point; see the Makefile.
func entry() //nolint:unused // named by the linker

func init() {
	if inherited.captured {
		return
	}
	// Built without -E, these two are all that the runtime lets us know.
	for _, kept := range [...]syscall.Signal{unix.SIGHUP, unix.SIGINT} {
		if signal.Ignored(kept) {
			inherited.actions[kept].handler = handlerIgnore
		}
	}
}

//go:nosplit
//go:norace
func restoreInherited() {
	for signal := syscall.Signal(1); signal <= signalCount; signal++ {
		setHandler(signal, inherited.actions[signal].handler)
	}
	for fd := range int32(len(inherited.streams)) {
		if inherited.streams[fd] < 0 {
			closeFile(fd)
		}
	}
}

// restoreFileLimit undoes the runtime's raising of the open-file limit. Only
// syscall.Exec knows the old value, and it sets it even when it then fails.
func restoreFileLimit() { _ = syscall.Exec("", nil, nil) }

// inheritedFiles lists the descriptors that the workload will inherit.
func inheritedFiles() ([]int32, error) {
	entries, err := os.ReadDir("/proc/self/fd")
	if err != nil {
		return nil, fmt.Errorf("listing open files: %w", err)
	}
	var files []int32
	for _, entry := range entries {
		fd, err := strconv.ParseInt(entry.Name(), 10, 32)
		if err != nil {
			continue
		}
		if flags, err := unix.FcntlInt(uintptr(fd), unix.F_GETFD, 0); err == nil && flags&unix.FD_CLOEXEC == 0 {
			files = append(files, int32(fd))
		}
	}
	return files, nil
}

// lockedFiles marks the files on which the caller took a POSIX lock before it
// started this program. Such a lock stays with the process, and goes at any close.
func lockedFiles(files []int32) (locked uint64) {
	for i, fd := range files {
		conflict := unix.Flock_t{Type: unix.F_WRLCK}
		if fd > 2 && unix.FcntlFlock(uintptr(fd), unix.F_OFD_GETLK, &conflict) == nil && int(conflict.Pid) == os.Getpid() {
			locked |= 1 << i
		}
	}
	return locked
}

// commandLine returns the memory of the arguments as the kernel laid them out, which os.Args points into.
func commandLine() []byte {
	start, length := unsafe.StringData(os.Args[0]), 0
	for _, arg := range os.Args {
		if arg != "" && unsafe.Pointer(unsafe.StringData(arg)) != unsafe.Add(unsafe.Pointer(start), length) || start == nil {
			return nil
		}
		length += len(arg) + 1
	}
	return unsafe.Slice(start, length)
}

// releaseCallerFiles lets the other end of a pipe see it close when the workload closes it.
//
//go:nosplit
//go:norace
func releaseCallerFiles(p *plan) {
	for i, fd := range p.callerFiles {
		if p.lockedFiles>>uint(i)&1 == 0 {
			closeFile(fd)
		}
	}
	closeFile(p.samplerFiles.stdout)
	closeFile(p.samplerFiles.stderr)
	closeFile(p.threads)
}
