package profiler

import (
	"time"

	"github.com/sandprof/sandprof/internal/proc"
)

// Threads gives access to the threads of other processes.
type Threads interface {
	// List returns a process's thread ids, which last until the next call.
	List(pid int) []int
	Open(pid, tid int) ThreadClock
}

// ThreadClock reads one thread.
type ThreadClock interface {
	// CPU is the thread's own time. It is not ok once the thread has gone.
	CPU() (used time.Duration, ok bool)
	// Running reports whether the thread is on a processor or waiting for one.
	Running() bool
	Close()
}

// ProcThreads reads threads from /proc, since Linux keeps a thread's CPU clock to its own process.
type ProcThreads struct {
	fs           *proc.FS
	hasSchedstat bool
	ids          []int
}

// NewProcThreads reads threads through fs.
func NewProcThreads(fs *proc.FS) *ProcThreads {
	return &ProcThreads{fs: fs, hasSchedstat: fs.HasSchedstat()}
}

// List implements Threads.
func (t *ProcThreads) List(pid int) []int {
	t.ids, _ = t.fs.Threads(pid, t.ids[:0])
	return t.ids
}

// Open implements Threads.
func (t *ProcThreads) Open(pid, tid int) ThreadClock {
	stat := t.fs.File(t.fs.ThreadPath(pid, tid, "stat"))
	if t.hasSchedstat {
		return &fineClock{stat: stat, schedstat: t.fs.File(t.fs.ThreadPath(pid, tid, "schedstat"))}
	}
	return &tickClock{stat: stat}
}

type fineClock struct{ stat, schedstat proc.File }

func (c *fineClock) CPU() (time.Duration, bool) {
	text, _ := c.schedstat.Read()
	nanoseconds, ok := proc.Number(text)
	return time.Duration(nanoseconds), ok
}

func (c *fineClock) Running() bool {
	stat, err := c.stat.Stat()
	return err == nil && stat.Running()
}

func (c *fineClock) Close() {
	c.stat.Close()
	c.schedstat.Close()
}

// tickClock answers both questions from one read.
type tickClock struct {
	stat    proc.File
	running bool
}

func (c *tickClock) CPU() (time.Duration, bool) {
	stat, err := c.stat.Stat()
	c.running = err == nil && stat.Running()
	return stat.CPU, err == nil && stat.State != 'X'
}

func (c *tickClock) Running() bool { return c.running }

func (c *tickClock) Close() { c.stat.Close() }
