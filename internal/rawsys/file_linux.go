// Package rawsys makes the system calls of the sampling path without telling
// Go's scheduler. An ordinary call wakes the runtime's monitor thread, which
// costs more than a whole sample, and several times more under gVisor.
// Use it only for calls that do not wait.
package rawsys

import (
	"sync/atomic"
	"syscall"
	"unsafe"

	"golang.org/x/sys/unix"
)

// File is a descriptor that is closed on exec.
type File int

// NoFile is the File that is not open.
const NoFile File = -1

// Open opens path for reading. Its error is a bare syscall.Errno.
func Open(path string) (File, error) {
	name, err := syscall.BytePtrFromString(path)
	if err != nil {
		return NoFile, err
	}
	cwd := unix.AT_FDCWD
	fd, _, errno := syscall.RawSyscall6(unix.SYS_OPENAT, uintptr(cwd), uintptr(unsafe.Pointer(name)),
		unix.O_RDONLY|unix.O_CLOEXEC|unix.O_NONBLOCK, 0, 0, 0)
	const callsInAnOpen = 3 // with the close, and the path's resolution
	if calls.Add(callsInAnOpen); errno != 0 {
		return NoFile, errno
	}
	return File(fd), nil
}

// Pread reads once at offset, and may return fewer bytes than fit.
func (f File) Pread(buffer []byte, offset int64) (int, error) {
	n, _, errno := syscall.RawSyscall6(unix.SYS_PREAD64, uintptr(f),
		uintptr(unsafe.Pointer(unsafe.SliceData(buffer))), uintptr(len(buffer)), uintptr(offset), 0, 0)
	return result(n, errno)
}

// Read reads once, and returns 0 and no error at the end of the file.
func (f File) Read(buffer []byte) (int, error) {
	n, _, errno := syscall.RawSyscall(unix.SYS_READ, uintptr(f),
		uintptr(unsafe.Pointer(unsafe.SliceData(buffer))), uintptr(len(buffer)))
	return result(n, errno)
}

// Close closes the file, if it is open.
func (f *File) Close() {
	if *f != NoFile {
		_, _, _ = syscall.RawSyscall(unix.SYS_CLOSE, uintptr(*f), 0, 0)
		*f = NoFile
	}
}

var calls atomic.Int64

// Calls counts the calls made so far. Under gVisor that tells their cost better than the guest's clock does.
func Calls() int64 { return calls.Load() }

// Count adds calls that were made without this package.
func Count(made int64) { calls.Add(made) }

func result(n uintptr, errno syscall.Errno) (int, error) {
	calls.Add(1)
	if errno != 0 {
		return 0, errno
	}
	return int(n), nil
}
