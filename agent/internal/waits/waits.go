// Package waits finds where a workload's threads are blocked, and for how long.
package waits

import (
	"time"

	"github.com/sandprof/sandprof/agent/internal/stacks"
	"github.com/sandprof/sandprof/agent/internal/tree"
	"github.com/sandprof/sandprof/internal/proc"
	"github.com/sandprof/sandprof/window"
)

// Config is what a Watcher works with.
type Config struct {
	// Threads is NewProcThreads, outside tests.
	Threads Threads
	// ReaderOf returns a process's Reader, or nil. It is called just before a stack is read.
	ReaderOf func(*tree.Process) stacks.Reader
	// Sleepers may be nil. The Watcher calls its Forget.
	Sleepers stacks.Sleepers
	// Counted reports whether the kernel reports a process's waits. It may be nil.
	Counted func(pid int) bool
	// Add takes a wait. Its frames are innermost first, may be none, and must not be changed.
	// It is called from Flush and Looked, also for a process that the look found ended.
	Add func(p *tree.Process, tid int, frames []*window.Frame, wait time.Duration)
	// Share is the part of a core that reading may take.
	Share float64
	// DearCalls means that system calls are slow and clocks coarse, as in gVisor.
	DearCalls bool
}

// Threads gives access to the threads of other processes.
type Threads interface {
	// List returns a process's thread ids, which last until the next call.
	List(pid int) []int
}

// NewProcThreads reads threads through fs.
func NewProcThreads(fs *proc.FS) Threads { return procThreads{fs} }

type procThreads struct{ fs *proc.FS }

func (t procThreads) List(pid int) []int {
	ids, _ := t.fs.Threads(pid, nil)
	return ids
}

// Watcher follows the waits of a tree. It is used from one goroutine.
type Watcher struct{ config Config }

// New returns a Watcher that has seen nothing yet.
func New(config Config) *Watcher { return &Watcher{config} }

// Looked is called after each look at the tree, with the time that the tree was given.
func (w *Watcher) Looked(time.Duration, []*tree.Process, *tree.Changes) {}

// Flush hands over all waits up to now. It reads nothing from the system.
func (w *Watcher) Flush(time.Duration) {}

// Resume leaves out the time from the last Flush or look until now, in which the sandbox was paused.
func (w *Watcher) Resume(time.Duration) {}
