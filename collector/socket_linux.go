package collector

import (
	"errors"
	"io/fs"
	"net"
	"os"
	"regexp"
	"strconv"

	"github.com/prometheus/procfs"
	"golang.org/x/sys/unix"
)

// peerPID is 0 for a process that this PID namespace cannot see.
func peerPID(conn *net.UnixConn) (pid int) {
	if raw, err := conn.SyscallConn(); err == nil {
		_ = raw.Control(func(fd uintptr) {
			if credentials, err := unix.GetsockoptUcred(int(fd), unix.SOL_SOCKET, unix.SO_PEERCRED); err == nil {
				pid = int(credentials.Pid)
			}
		})
	}
	return pid
}

// lives is false from the moment that a process begins to exit, when it can no longer be told whose it was.
func lives(pid int) bool {
	const exiting = 0x4 // PF_EXITING
	process, err := procfs.NewProc(pid)
	if err != nil {
		return false
	}
	stat, err := process.Stat()
	return err == nil && stat.Flags&exiting == 0
}

var insideRoot = regexp.MustCompile(`^(/proc/\d+/root)(/.*)?$`)

// openVMFolder resolves a path under a jailed VMM's root as the VMM would, so that a link there leads nowhere else.
func openVMFolder(path string) (*os.File, error) {
	parts := insideRoot.FindStringSubmatch(path)
	if parts == nil {
		return os.OpenFile(path, unix.O_PATH|unix.O_DIRECTORY, 0)
	}
	root, err := os.OpenFile(parts[1], unix.O_PATH|unix.O_DIRECTORY, 0)
	if err != nil {
		return nil, err
	}
	defer root.Close()
	fd, err := unix.Openat2(int(root.Fd()), "."+parts[2], &unix.OpenHow{Flags: unix.O_PATH | unix.O_DIRECTORY | unix.O_CLOEXEC, Resolve: unix.RESOLVE_IN_ROOT | unix.RESOLVE_NO_MAGICLINKS})
	if err != nil {
		return nil, &fs.PathError{Op: "open", Path: path, Err: err}
	}
	return os.NewFile(uintptr(fd), path), nil
}

// chmodSocket does not follow a link that a guest, or a VMM in its jail, has put in the socket's place.
func chmodSocket(path string, mode os.FileMode) error {
	file, err := os.OpenFile(path, unix.O_PATH|unix.O_NOFOLLOW, 0)
	if err != nil {
		return err
	}
	defer file.Close()
	if info, err := file.Stat(); err != nil || info.Mode().Type() != fs.ModeSocket {
		return errors.Join(err, errors.New(path+" is no longer a socket"))
	}
	return os.Chmod("/proc/self/fd/"+strconv.Itoa(int(file.Fd())), mode)
}
