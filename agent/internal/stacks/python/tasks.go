package python

import (
	"bytes"
	"errors"
	"strconv"
	"syscall"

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
	return taskIDs{process: process, pid: pid, levels: len(namespaceIDs(process + "/status"))}
}

// inner returns the id by which the process knows a thread, or -1 if it has ended.
func (t taskIDs) inner(tid int) int {
	if t.levels < 2 {
		return tid
	}
	if ids := namespaceIDs(t.task(tid) + "/status"); len(ids) > 0 {
		if id, err := strconv.Atoi(string(ids[len(ids)-1])); err == nil {
			return id
		}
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

// namespaceIDs returns the NSpid line of a status file, outermost first.
func namespaceIDs(path string) [][]byte {
	file, err := rawsys.Open(path)
	if err != nil {
		return nil
	}
	defer file.Close()
	// The list of groups comes first, and can be long.
	status := make([]byte, 4<<10)
	n, _ := file.Read(status)
	_, line, _ := bytes.Cut(status[:n], []byte("\nNSpid:"))
	line, _, _ = bytes.Cut(line, []byte("\n"))
	return bytes.Fields(line)
}
