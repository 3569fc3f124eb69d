package rawsys

import (
	"syscall"
	"time"
	"unsafe"

	"golang.org/x/sys/unix"
)

// SeekTo moves to an offset from the start.
func (f File) SeekTo(offset int64) error {
	_, err := result3(syscall.RawSyscall(unix.SYS_LSEEK, uintptr(f), uintptr(offset), 0))
	return err
}

// ReadEntries reads the next entries of a folder, as struct linux_dirent64.
func (f File) ReadEntries(buffer []byte) (int, error) {
	return result3(syscall.RawSyscall(unix.SYS_GETDENTS64, uintptr(f),
		uintptr(unsafe.Pointer(unsafe.SliceData(buffer))), uintptr(len(buffer))))
}

// ProcessClock returns the id of the clock that counts a process's CPU time.
// Pid 0 is the caller.
func ProcessClock(pid int) int32 {
	const scheduledTime = 2 // CPUCLOCK_SCHED
	return int32(^pid<<3) | scheduledTime
}

// ProcessCPU returns the CPU time of all of a process's threads, live and dead.
// It needs no privilege, and fails once the process has been reaped.
func ProcessCPU(pid int) (time.Duration, error) {
	var used unix.Timespec
	_, err := result3(syscall.RawSyscall(unix.SYS_CLOCK_GETTIME, uintptr(ProcessClock(pid)), uintptr(unsafe.Pointer(&used)), 0))
	return time.Duration(used.Nano()), err
}

func result3(n, _ uintptr, errno syscall.Errno) (int, error) { return result(n, errno) }
