package machine

import (
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net"
	"os"
	"path"
	"strconv"
	"time"

	"golang.org/x/sys/unix"
)

// Place is a path within a root that its links cannot lead out of, since a jailed VMM may write there.
type Place struct{ Root, Path string }

// ErrNotRegular means that a file is a FIFO or a device, and so was not opened.
var ErrNotRegular = errors.New("not a regular file")

// Within names a file as a process would.
func (v *View) Within(pid int, name string) Place {
	if !path.IsAbs(name) {
		root, _ := os.Readlink(v.Path(pid, "root"))
		folder, _ := os.Readlink(v.Path(pid, "cwd"))
		if len(root) > 1 && len(folder) >= len(root) && folder[:len(root)] == root {
			folder = folder[len(root):]
		}
		name = path.Join("/", folder, name)
	}
	return Place{Root: v.Path(pid, "root"), Path: name}
}

// Reach returns a path by which the caller can get to a place.
func (v *View) Reach(p Place) string {
	theirs, err := os.Stat(path.Join(p.Root, path.Dir(p.Path)))
	ours, _ := os.Stat(v.root + path.Dir(p.Path))
	if err == nil && ours != nil && os.SameFile(theirs, ours) {
		return v.root + path.Clean(p.Path)
	}
	return p.Root + path.Clean("/"+p.Path)
}

// pin gets hold of a file of one type without opening it, which a FIFO's other end would notice.
func (p Place) pin(kind uint32, wrong error, use func(path string) error) error {
	root, err := unix.Open(p.Root, unix.O_PATH|unix.O_CLOEXEC, 0)
	if err != nil {
		return err
	}
	defer unix.Close(root)
	fd, err := unix.Openat2(root, p.Path, &unix.OpenHow{Flags: unix.O_PATH | unix.O_CLOEXEC, Resolve: unix.RESOLVE_IN_ROOT})
	if errors.Is(err, unix.ENOSYS) { // before Linux 5.6
		fd, err = unix.Openat(root, "."+path.Clean("/"+p.Path), unix.O_PATH|unix.O_CLOEXEC|unix.O_NOFOLLOW, 0)
	}
	if err != nil {
		return err
	}
	defer unix.Close(fd)
	var stat unix.Stat_t
	if err := unix.Fstat(fd, &stat); err != nil {
		return err
	}
	if stat.Mode&unix.S_IFMT != kind {
		return wrong
	}
	return use("/proc/self/fd/" + strconv.Itoa(fd))
}

// Open opens a regular file for reading.
func (p Place) Open() (file *os.File, err error) {
	err = p.pin(unix.S_IFREG, ErrNotRegular, func(path string) (err error) {
		file, err = os.Open(path)
		return err
	})
	return file, err
}

// Decode reads a file of JSON.
func (p Place) Decode(value any) error {
	const largest = 4 << 20
	file, err := p.Open()
	if err != nil {
		return err
	}
	defer file.Close()
	return json.NewDecoder(io.LimitReader(file, largest)).Decode(value)
}

// Dial connects to a unix socket, whose path may be of any length, for no longer than patience.
func (p Place) Dial(patience time.Duration) (connection net.Conn, err error) {
	err = p.pin(unix.S_IFSOCK, unix.ENOTSOCK, func(path string) (err error) {
		connection, err = net.DialTimeout("unix", path, patience)
		return err
	})
	if errno, ok := errors.AsType[unix.Errno](err); ok {
		return nil, errno // The path in the error is a descriptor's, which tells a reader nothing.
	} else if err != nil {
		return nil, err
	}
	if err := connection.SetDeadline(time.Now().Add(patience)); err != nil {
		return nil, fmt.Errorf("set a deadline: %w", errors.Join(err, connection.Close()))
	}
	return connection, nil
}
