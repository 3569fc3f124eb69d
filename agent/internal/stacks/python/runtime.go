// Package python reads CPython's stacks from outside, without pausing it.
//
// Attaching is package locate's work. A sample then has three steps: find the
// thread's state (threads.go), follow its frames (walk.go, with settle.go for a
// stack that is moving), and name them (names.go, from objects.go and cache.go).
// All that a process holds is untrusted: every length is capped and every walk ends.
package python

import (
	"encoding/binary"
	"hash/maphash"
	"strconv"

	"github.com/sandprof/sandprof/agent/internal/remote"
	"github.com/sandprof/sandprof/agent/internal/stacks"
	"github.com/sandprof/sandprof/agent/internal/stacks/python/locate"
)

var le = binary.LittleEndian

type cpython struct {
	procRoot string
	open     func(pid int) remote.Memory
	finder   *locate.Finder
	shared   *shared
}

// shared is what all readers have one of, so that memory does not grow with their number.
type shared struct {
	snapshot remote.Snapshot
	codes    codeCache
	calls    callSet
	memos    memoTable
	seed     maphash.Seed
	readers  uint64
	// pass numbers each naming of a stack.
	pass uint64

	// frames is the stack being read. It is suspect if it may well be torn, but could be right.
	frames  []frame
	suspect bool
	// These are scratch space.
	plan       []remote.Range
	name, file []byte
}

// New returns the runtime for the processes under procRoot, which is usually /proc.
func New(procRoot string) stacks.Runtime {
	return newRuntime(procRoot, remote.NewSystem(procRoot).Open)
}

func newRuntime(procRoot string, open func(pid int) remote.Memory) *cpython {
	return &cpython{procRoot: procRoot, open: open, finder: locate.NewFinder(procRoot), shared: &shared{seed: maphash.MakeSeed()}}
}

func (c *cpython) Attach(pid int) (stacks.Reader, error) {
	memory := c.open(pid)
	interpreter, err := c.finder.Find(pid, memory)
	if err != nil {
		memory.Close()
		return nil, err
	}
	r, err := newReader(c.shared, interpreter, memory, newTaskIDs(c.procRoot+"/"+strconv.Itoa(pid), pid))
	if err != nil {
		memory.Close()
		return nil, err
	}
	return r, nil
}
