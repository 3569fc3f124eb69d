package python

import (
	"errors"
	"strconv"
	"syscall"

	"github.com/sandprof/sandprof/internal/proc"
	"github.com/sandprof/sandprof/internal/rawsys"
)

// taskIDs translates a process's thread ids from our PID namespace to its own.
type taskIDs struct {
	// process is its folder under the proc root.
	process string
	pid     int
	// levels is the number of namespaces that it is in, or 0 if the kernel does not say.
	levels int
}

func newTaskIDs(process string, pid int) taskIDs {
	_, levels := innerID(process + "/status")
	return taskIDs{process: process, pid: pid, levels: levels}
}

// inner returns the id by which the process knows a thread, or -1 if it has ended.
func (t taskIDs) inner(tid int) int {
	if t.levels < 2 {
		return tid
	}
	if id, levels := innerID(t.task(tid) + "/status"); levels > 0 {
		return id
	}
	return -1
}

// isMainInDisguise reports whether tid is the main thread of a process that
// calls it id, in a namespace that the kernel does not show, as gVisor does not.
func (t taskIDs) isMainInDisguise(tid, id int) bool {
	if t.levels != 0 || tid != t.pid || id <= 0 {
		return false
	}
	file, err := rawsys.Open(t.task(id))
	file.Close()
	return errors.Is(err, syscall.ENOENT)
}

func (t taskIDs) task(tid int) string { return t.process + "/task/" + strconv.Itoa(tid) }

// innerID is proc.InnerID of the status file at a path.
func innerID(path string) (id, levels int) {
	file, err := rawsys.Open(path)
	if err != nil {
		return 0, 0
	}
	defer file.Close()
	// The list of groups comes first, and can be long.
	status := make([]byte, 4<<10)
	n, _ := file.Read(status)
	return proc.InnerID(status[:n])
}
