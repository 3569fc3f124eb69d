package machine

import (
	"io"

	"golang.org/x/sys/unix"

	"github.com/sandprof/sandprof/internal/proc"
)

// Newest returns the pid that was given out last, or 0 if that is not known.
func (v *View) Newest() int {
	if !v.Live {
		return 0
	}
	var buffer [128]byte
	text, _ := read(v.proc+"/loadavg", buffer[:])
	return proc.NewestPID(text)
}

// List appends the pids from first up, and perhaps a few below it, at a cost that follows their number.
func (v *View) List(first int, pids []int) ([]int, error) {
	if !v.Live {
		first = 0
	}
	return appendNumbered(pids, v.proc, proc.ListingOffset(first))
}

// Threads lists the ids of a process's threads, or as many as could be read.
func (v *View) Threads(pid int) []int {
	ids, _ := appendNumbered(nil, v.Path(pid, "task"), 0)
	return ids
}

func appendNumbered(numbers []int, folder string, offset int64) ([]int, error) {
	fd, err := unix.Open(folder, unix.O_RDONLY|unix.O_CLOEXEC|unix.O_DIRECTORY, 0)
	if err != nil {
		return numbers, err
	}
	defer unix.Close(fd)
	if _, err := unix.Seek(fd, offset, io.SeekStart); err != nil {
		return numbers, err
	}
	var buffer [8 << 10]byte
	for {
		// Only an empty read is the end: the kernel cuts one short when a signal is pending.
		n, err := unix.Getdents(fd, buffer[:])
		if n <= 0 {
			return numbers, err
		}
		numbers = proc.AppendNumbered(numbers, buffer[:n])
	}
}
