package waits

import (
	"bytes"
	"time"

	"github.com/sandprof/sandprof/internal/proc"
)

// Threads gives access to the threads of other processes.
type Threads interface {
	// List returns a process's thread ids, which last until the next call.
	List(pid int) []int
	// Read is not ok once the thread has ended.
	Read(pid, tid int) (state State, ok bool)
	// Forget closes what Read has kept open. CRIU cannot restore a descriptor of a thread that has ended.
	Forget(tid int)
}

// State is a reading of one thread.
type State struct {
	// Delayed is all its time in line for a processor. It stays 0 where the kernel does not tell.
	CPU, Delayed time.Duration
	// Running means on a processor or in line for one.
	Running bool
}

// keptOpen is the number of threads whose files stay open.
const keptOpen = 13

type procThreads struct {
	fs           *proc.FS
	hasSchedstat bool
	ids          []int
	// A thread has the slot of its id's remainder, until another takes it.
	slots [keptOpen]threadFiles
}

type threadFiles struct {
	tid             int
	stat, schedstat proc.File
}

// NewProcThreads reads threads through fs.
func NewProcThreads(fs *proc.FS) Threads {
	return &procThreads{fs: fs, hasSchedstat: fs.HasSchedstat()}
}

func (t *procThreads) List(pid int) []int {
	t.ids, _ = t.fs.Threads(pid, t.ids[:0])
	return t.ids
}

func (t *procThreads) Read(pid, tid int) (State, bool) {
	files := &t.slots[tid%keptOpen]
	if files.tid == tid {
		if state, ok := t.read(files); ok {
			return state, true
		}
		// The id may be a new thread's by now.
	}
	files.close()
	*files = threadFiles{tid, t.fs.File(t.fs.ThreadPath(pid, tid, "stat")), t.fs.File(t.fs.ThreadPath(pid, tid, "schedstat"))}
	return t.read(files)
}

func (t *procThreads) Forget(tid int) {
	if files := &t.slots[tid%keptOpen]; files.tid == tid {
		files.close()
	}
}

func (f *threadFiles) close() {
	f.stat.Close()
	f.schedstat.Close()
	*f = threadFiles{}
}

func (t *procThreads) read(files *threadFiles) (State, bool) {
	stat, err := files.stat.Stat()
	state, ok := State{CPU: stat.CPU, Running: stat.Running()}, err == nil && stat.State != 'X' && stat.State != 'Z'
	if ok && t.hasSchedstat {
		text, _ := files.schedstat.Read()
		_, rest, _ := bytes.Cut(text, []byte(" "))
		cpu, known := proc.Number(text)
		delayed, _ := proc.Number(rest)
		state.CPU, state.Delayed, ok = time.Duration(cpu), time.Duration(delayed), known
	}
	return state, ok
}
