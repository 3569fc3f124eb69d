// Package jvm takes stacks and heap figures from HotSpot.
//
// The heap comes from the counters that the JVM keeps in a file. For stacks the agent
// starts a flight recording through the attach socket, as jcmd would, and follows its
// file. Options in the environment would be simpler, but the JVM announces them on stderr.
package jvm

import (
	"bytes"
	"errors"
	"syscall"

	"github.com/sandprof/sandprof/agent/internal/stacks"
	"github.com/sandprof/sandprof/internal/proc"
	"github.com/sandprof/sandprof/internal/rawsys"
)

const (
	// fewestThreads is what a JVM has once it has started, whatever its options.
	fewestThreads = 8
	maxMapsBytes  = 4 << 20
)

var errOpenJ9 = errors.New("OpenJ9 gives no Java stacks; run the program on a HotSpot JVM, such as OpenJDK's")

// Runtime implements stacks.Runtime.
type Runtime struct {
	fs *proc.FS
	// gVisor makes each sample dear.
	gVisor bool
	// processors and asyncProfiler are asked only once there is a JVM.
	processors    func() float64
	asyncProfiler func() string
}

// New returns the runtime. It makes no system call.
func New(fs *proc.FS, gVisor bool) *Runtime {
	return &Runtime{fs: fs, gVisor: gVisor, processors: processors, asyncProfiler: findAsyncProfiler}
}

// Attach implements stacks.Runtime. It does nothing to the JVM, and costs most other processes one system call.
func (r *Runtime) Attach(pid int) (stacks.Reader, error) {
	var tasks syscall.Stat_t
	if err := syscall.Stat(r.fs.Path(pid, "task"), &tasks); err != nil {
		return nil, stacks.ErrGone
	}
	const dotAndDotDot = 2
	if tasks.Nlink < fewestThreads+dotAndDotDot {
		return nil, stacks.ErrOtherRuntime
	}
	if err := r.recognise(pid); err != nil {
		return nil, err
	}
	t, err := openTarget(r.fs, pid)
	if err != nil {
		return nil, err
	}
	return newReader(r, t), nil
}

func (r *Runtime) recognise(pid int) error {
	maps, err := rawsys.Open(r.fs.Path(pid, "maps"))
	if err != nil {
		// Docker's root may not read another user's mappings, but it may attach.
		if name, _ := r.fs.Read(r.fs.Path(pid, "comm")); string(name) == "java\n" {
			return nil
		}
		return stacks.ErrOtherRuntime
	}
	defer maps.Close()
	const overlap = 16 // A name may lie across two reads.
	var buffer [8 << 10]byte
	found := stacks.ErrOtherRuntime
	for total := 0; total < maxMapsBytes; {
		n, _ := maps.Read(buffer[overlap:])
		if n <= 0 {
			break
		}
		text := buffer[:overlap+n]
		if bytes.Contains(text, []byte("/libj9vm")) {
			return errOpenJ9 // It has a libjvm.so too.
		}
		if bytes.Contains(text, []byte("/libjvm.so")) {
			found = nil
		}
		copy(buffer[:], text[n:])
		total += n
	}
	return found
}
