// Package extension adds native frames to the stacks of Python programs that use extension modules.
//
// The Python stack is read from memory, and at the same time a perf event is armed that
// samples the thread once, a moment later. The two are joined when that sample has come.
package extension

import (
	"errors"
	"path"
	"strings"
	"time"

	"golang.org/x/sys/unix"

	"github.com/sandprof/sandprof/agent/internal/stacks"
	"github.com/sandprof/sandprof/agent/internal/stacks/native"
	"github.com/sandprof/sandprof/agent/internal/stacks/perf/event"
	"github.com/sandprof/sandprof/internal/rawsys"
	"github.com/sandprof/sandprof/window"
)

const (
	// delay is the CPU time from the arming to the sample. Reading the Python stack takes about as long.
	delay = 100 * time.Microsecond
	// minCPU spares the many brief processes a reading of their mappings.
	minCPU = 30 * time.Millisecond
	// maxShots bounds the threads that have a ring, of 36 KiB, in all processes.
	maxShots = 32
)

type runtime struct {
	python  stacks.Runtime
	store   *native.Store
	sampler event.Sampler
	// missing means that the sandbox has no perf events.
	missing bool
	shots   int

	snapshot native.Snapshot
	pcs      []uint64
	frames   []*window.Frame
}

// New wraps the Python runtime. It takes only processes that have an extension module and can be sampled.
func New(python stacks.Runtime, store *native.Store) stacks.Runtime {
	return &runtime{python: python, store: store, sampler: event.Sampler{Period: delay, Stack: event.StackBytes}}
}

func (r *runtime) Attach(pid int) (stacks.Reader, error) {
	if r.missing {
		return nil, stacks.ErrOtherRuntime
	}
	if used, _ := rawsys.ProcessCPU(pid); used < minCPU {
		return nil, stacks.ErrOtherRuntime
	}
	space := r.store.Open(pid)
	if !space.Has(isExtension) {
		return nil, stacks.ErrOtherRuntime
	}
	trial, err := r.sampler.Shot(pid)
	if err != nil {
		r.missing = errors.Is(err, unix.ENOSYS) || errors.Is(err, unix.ENODEV)
		return nil, stacks.ErrOtherRuntime
	}
	trial.Close()
	python, err := r.python.Attach(pid)
	if err != nil {
		return nil, stacks.ErrOtherRuntime // The plain runtime is asked next, and gives the reason.
	}
	return &reader{runtime: r, python: python, space: space, threads: map[int]*thread{}}, nil
}

// isExtension goes by the names that CPython imports, and by where packages keep the libraries that they load with ctypes.
func isExtension(file string) bool {
	name := path.Base(file)
	if strings.Contains(file, "/lib-dynload/") || !strings.Contains(name, ".so") {
		return false
	}
	return strings.Contains(name, ".cpython-") || strings.Contains(name, ".abi3") ||
		strings.Contains(file, "/site-packages/") || strings.Contains(file, "/dist-packages/")
}

// openShot gives nil if there is no room, or the thread cannot be sampled.
func (r *runtime) openShot(tid int) *event.Shot {
	if r.shots >= maxShots {
		return nil
	}
	s, err := r.sampler.Shot(tid)
	if err != nil {
		return nil
	}
	r.shots++
	r.store.AddHeld(s.Held())
	return s
}

func (r *runtime) closeShot(s *event.Shot) {
	if s != nil {
		r.shots--
		r.store.AddHeld(-s.Held())
		s.Close()
	}
}
