package wake

import (
	"errors"
	"fmt"
	"os"
	"syscall"

	"golang.org/x/sys/unix"

	"github.com/sandprof/sandprof/internal/rawsys"
)

// loaderFiles are opened as a dynamically linked program starts. Of each row,
// the first that exists is watched: glibc's cache is opened once the process
// has its new name, and the loaders just before.
var loaderFiles = [][]string{
	{"/etc/ld.so.cache", "/lib64/ld-linux-x86-64.so.2", "/lib/ld-linux-aarch64.so.1"},
	{"/lib/ld-musl-x86_64.so.1", "/lib/ld-musl-aarch64.so.1"},
}

// Execs rings when a dynamically linked program starts, in the tree or outside
// it. It then stays silent, at no cost, until Listen is called.
type Execs struct {
	C    <-chan struct{}
	fd   rawsys.File
	file *os.File
}

// WatchExecs watches the loader's files in the file system whose top is root.
func WatchExecs(root string) (*Execs, error) {
	fd, err := unix.InotifyInit1(unix.IN_CLOEXEC | unix.IN_NONBLOCK)
	if err != nil {
		return nil, fmt.Errorf("inotify is not available (%w)", err)
	}
	e := &Execs{fd: rawsys.File(fd), file: os.NewFile(uintptr(fd), "inotify")}
	watching := false
	for _, choices := range loaderFiles {
		for _, path := range choices {
			if _, err := unix.InotifyAddWatch(fd, root+path, unix.IN_OPEN); err == nil {
				watching = true
				break
			}
		}
	}
	if !watching {
		e.Close()
		return nil, errors.New("there is no dynamic loader to watch")
	}
	e.C, err = ring(e.file)
	return e, err
}

// Listen empties the queue. Until then the kernel folds each event into the one that waits, and wakes nobody.
func (e *Execs) Listen() {
	var events [4096]byte
	for n := len(events); n == len(events); {
		n, _ = e.fd.Read(events[:])
	}
}

// SyscallConn implements syscall.Conn.
func (e *Execs) SyscallConn() (syscall.RawConn, error) { return e.file.SyscallConn() }

// Close stops watching. The kernel takes some milliseconds over it.
func (e *Execs) Close() { _ = e.file.Close() }
