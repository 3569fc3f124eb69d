// Package ptrace reads native stacks by stopping a thread for a moment, where the kernel has no sampler to offer.
// A thread is traced only while its registers and its stack are copied. They are unwound after it has gone on.
package ptrace

import (
	"errors"
	"time"

	"golang.org/x/sys/unix"

	"github.com/sandprof/sandprof/agent/internal/remote"
	"github.com/sandprof/sandprof/agent/internal/stacks"
	"github.com/sandprof/sandprof/agent/internal/stacks/native"
	"github.com/sandprof/sandprof/agent/internal/stacks/native/cfi"
	"github.com/sandprof/sandprof/window"
)

// Source names the method.
const Source = "native code, by ptrace stops"

const (
	stackBytes = 64 << 10
	// Go's runtime does some work on a stack of its own. The goroutine's is then read too, in so many pieces.
	pieceBytes, maxPieces = 8 << 10, 3
	// respite is how long a process is left alone after a thread was slow to stop.
	respite = 200 * time.Millisecond
)

var errFiltered = errors.New("this sandbox does not allow ptrace: permit it in the seccomp profile")

// Runtime implements stacks.Runtime for any process.
type Runtime struct {
	store    *native.Store
	procRoot string
	system   *remote.System
	tracer   tracer

	// These hold the latest sample.
	registers    unix.PtraceRegs
	snapshot     native.Snapshot
	parts        [1]remote.Part
	stack, piece []byte
	pcs          []uint64
}

// New returns the runtime for the processes under procRoot.
func New(procRoot string, store *native.Store) *Runtime {
	return &Runtime{store: store, procRoot: procRoot}
}

// Close ends its thread.
func (r *Runtime) Close() { r.tracer.close() }

// Attach implements stacks.Runtime. It does not touch the process.
func (r *Runtime) Attach(pid int) (stacks.Reader, error) {
	// Where the call is allowed at all, it says that the process is not being traced.
	if err := request(unix.PTRACE_INTERRUPT, pid, 0, 0); !errors.Is(err, unix.ESRCH) {
		return nil, errFiltered
	}
	if r.system == nil {
		r.system, r.stack, r.piece = remote.NewSystem(r.procRoot), make([]byte, stackBytes), make([]byte, pieceBytes)
	}
	// Reading memory takes the same permission as tracing, whatever the address.
	memory := r.system.Open(pid)
	if err := memory.Read([]remote.Part{{Data: r.piece[:1]}}); err != nil {
		memory.Close()
		return nil, err
	}
	space := r.store.Open(pid)
	return &reader{runtime: r, memory: memory, space: space, isGo: space.IsGo()}, nil
}

type reader struct {
	stacks.Direct
	runtime *Runtime
	memory  remote.Memory
	space   *native.Space
	isGo    bool
	slowAt  time.Time
}

func (r *reader) Source() string { return Source }

func (r *reader) Executing(int) bool { return false }

// Waiting gives nothing, because a stop would wake the thread.
func (r *reader) Waiting(_ int, _ time.Duration, buffer []*window.Frame) ([]*window.Frame, error) {
	return buffer, nil
}

func (r *reader) Close() {
	r.memory.Close()
	r.space.Close()
}

func (r *reader) Stack(tid int, buffer []*window.Frame) ([]*window.Frame, error) {
	if time.Since(r.slowAt) < respite {
		return buffer, stacks.ErrPending
	}
	shared := r.runtime
	var unread error
	switch err := shared.tracer.stop(tid, func() { unread = r.copyThread(tid) }); {
	case errors.Is(err, errSlow):
		r.slowAt = time.Now()
		return buffer, stacks.ErrPending
	case errors.Is(err, errEnded), errors.Is(err, unix.ESRCH):
		return buffer, stacks.ErrPending // The process may have other threads.
	case errors.Is(unread, stacks.ErrGone):
		return buffer, stacks.ErrGone
	case err == nil && unread == nil:
		var whole bool
		shared.pcs, whole = r.space.Unwind(&shared.snapshot, shared.pcs[:0])
		return r.space.Name(shared.pcs, whole, buffer), nil
	}
	return buffer, nil // A debugger has it, or it has changed its user, or its code is 32-bit.
}

func (r *reader) copyThread(tid int) (err error) {
	shared := r.runtime
	if err := readRegisters(tid, &shared.registers); err != nil {
		return err
	}
	undoInterruption(tid, &shared.registers, r.memory)
	snapshot := &shared.snapshot
	convert(&shared.registers, &snapshot.Registers)
	sp, _ := snapshot.Get(native.SP)
	if snapshot.Chain = snapshot.Chain[:0]; r.isGo {
		// The frame pointers lead on from a smaller copy.
		snapshot.Stack, err = r.read(sp, shared.stack[:stackBytes/4])
		r.walkFramePointers(snapshot, cfi.Stack{Base: sp, Bytes: snapshot.Stack})
		return err
	}
	snapshot.Stack, err = r.read(sp, shared.stack)
	return err
}

// walkFramePointers does what the kernel does for a perf event.
func (r *reader) walkFramePointers(snapshot *native.Snapshot, stack cfi.Stack) {
	snapshot.Chain = append(snapshot.Chain, snapshot.PC)
	fp, _ := snapshot.Get(native.FP)
	for pieces := 0; fp != 0 && len(snapshot.Chain) < stacks.MaxDepth; {
		next, copied := stack.Word(fp)
		if pc, ok := stack.Word(fp + 8); ok && copied {
			snapshot.Chain, fp = append(snapshot.Chain, pc), next
		} else if pieces++; pieces > maxPieces {
			return
		} else {
			stack.Base = fp
			stack.Bytes, _ = r.read(fp, r.runtime.piece)
		}
	}
}

func (r *reader) read(address uint64, buffer []byte) ([]byte, error) {
	parts := r.runtime.parts[:]
	parts[0] = remote.Part{Address: address, Data: buffer}
	if err := r.memory.Read(parts); err != nil {
		return nil, err
	}
	return parts[0].Data, nil
}
