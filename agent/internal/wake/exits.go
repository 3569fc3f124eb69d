package wake

import (
	"os"

	"github.com/sandprof/sandprof/internal/rawsys"
)

// maxExits bounds the processes that are watched. The ends of others are found by looks.
const maxExits = 64

// Exits rings when a process that it watches has exited.
type Exits struct {
	*Set
	files map[int]rawsys.File
	works bool
}

// NewExits returns an empty set.
func NewExits() (*Exits, error) {
	set, err := NewSet()
	if err != nil {
		return nil, err
	}
	own, err := rawsys.OpenProcess(os.Getpid())
	own.Close()
	return &Exits{Set: set, files: map[int]rawsys.File{}, works: err == nil}, nil
}

// Works is false where the kernel has no pidfd_open.
func (e *Exits) Works() bool { return e.works }

// Watch watches a process, unless it is watched already.
func (e *Exits) Watch(pid int) {
	if _, watched := e.files[pid]; watched || !e.works || len(e.files) >= maxExits {
		return
	}
	if file, err := rawsys.OpenProcess(pid); err == nil && e.Add(int(file)) == nil {
		e.files[pid] = file
	} else {
		file.Close()
	}
}

// Forget stops watching a process.
func (e *Exits) Forget(pid int) {
	if file, watched := e.files[pid]; watched {
		file.Close()
		delete(e.files, pid)
	}
}

// Exited returns the processes that have exited, and forgets them.
func (e *Exits) Exited() (pids []int) {
	if len(e.files) == 0 {
		return nil
	}
	for _, fd := range e.Ready() {
		for pid, file := range e.files {
			if int(file) == fd {
				e.Forget(pid)
				pids = append(pids, pid)
			}
		}
	}
	return pids
}
