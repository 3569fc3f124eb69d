package event

import (
	"bytes"
	"encoding/binary"
	"math/bits"
	"time"

	"golang.org/x/sys/unix"

	"github.com/sandprof/sandprof/agent/internal/stacks/native"
)

// programCounter stands among the DWARF numbers for the register that has none.
const programCounter = -1

// Kind is what a record tells.
type Kind int

// The kinds. A thread's change of name is Other, as is a malformed record.
const (
	Other Kind = iota
	Sampled
	Forked
	Executed
	Mapped
	Exited
	Lost
	Throttled
)

// Record is one message of the kernel. Its ids are of the reader's PID namespace.
type Record struct {
	Kind     Kind
	PID, TID int
	// Parent is the process that forked. It is PID itself for a new thread.
	Parent int
	// At is the kernel's CLOCK_MONOTONIC, outside any time namespace.
	At    time.Duration
	Event uint64
	// InKernel means that the thread was sampled there. Its snapshot is then of the code that called the kernel.
	InKernel bool
	body     fields
}

func (r *Record) decode(data []byte) {
	// A sample begins with the ids and the time, and every other record ends with them.
	const identityBytes = 24
	*r = Record{}
	if len(data) < headerBytes+identityBytes {
		return
	}
	kind, misc := binary.NativeEndian.Uint32(data), binary.NativeEndian.Uint16(data[4:])
	identity, body := fields(data[len(data)-identityBytes:]), fields(data[headerBytes:len(data)-identityBytes])
	if kind == unix.PERF_RECORD_SAMPLE {
		identity, body = data[headerBytes:], data[headerBytes+identityBytes:]
	}
	r.PID, r.TID = identity.pair()
	r.At, r.Event = time.Duration(identity.word()), identity.word()
	switch kind {
	case unix.PERF_RECORD_SAMPLE:
		r.Kind, r.InKernel = Sampled, misc&unix.PERF_RECORD_MISC_CPUMODE_MASK != unix.PERF_RECORD_MISC_USER
	case unix.PERF_RECORD_FORK, unix.PERF_RECORD_EXIT:
		if r.Kind = Forked; kind == unix.PERF_RECORD_EXIT {
			r.Kind = Exited
		}
		r.PID, r.Parent = body.pair()
		r.TID, _ = body.pair()
	case unix.PERF_RECORD_COMM:
		if body.word(); misc&unix.PERF_RECORD_MISC_COMM_EXEC != 0 {
			r.Kind = Executed
		}
	case unix.PERF_RECORD_MMAP2:
		body.word()
		r.Kind = Mapped
	case unix.PERF_RECORD_LOST:
		r.Kind = Lost
	case unix.PERF_RECORD_THROTTLE:
		r.Kind = Throttled
	}
	r.body = body
}

// Name is the kernel's name for the program that was Executed.
func (r *Record) Name() string { return r.body.text() }

// Mapping is what was Mapped. Memory that is no file's has no Path.
func (r *Record) Mapping() (m native.Mapping) {
	body := r.body
	m.Start = body.word()
	m.End, m.Offset = m.Start+body.word(), body.word()
	major, minor := body.pair()
	m.Major, m.Minor, m.Inode = uint32(major), uint32(minor), body.word()
	body.take(16) // the inode's generation, the protection and the flags
	if m.Path = body.text(); m.Path == "//anon" {
		m.Path = ""
	}
	return m
}

// Snapshot fills in what was Sampled, and uses the room of the last Chain again. The stack lasts as long as the record.
// It is false for a thread that has no user's code, such as one that has nearly exited, or whose code is 32-bit.
func (r *Record) Snapshot(s *native.Snapshot) bool {
	body := r.body
	*s = native.Snapshot{Chain: s.Chain[:0]}
	for chain := body.take(8 * min(body.word(), 1<<16)); len(chain) > 0; {
		const leastMarker = 1<<64 + unix.PERF_CONTEXT_MAX
		if pc := chain.word(); pc < leastMarker {
			s.Chain = append(s.Chain, pc)
		}
	}
	if body.word() != unix.PERF_SAMPLE_REGS_ABI_64 {
		return false
	}
	for n := range bits.OnesCount64(registerMask) {
		if number := dwarfNumber(n); number == programCounter {
			s.PC = body.word()
		} else {
			s.Set(number, body.word())
		}
	}
	stack := body.take(body.word())
	s.Stack = stack[:min(body.word(), uint64(len(stack)))]
	return s.PC != 0
}

// fields is the unread part of a record. Past its end all is zero.
type fields []byte

func (f *fields) take(n uint64) (taken fields) {
	n = min(n, uint64(len(*f)))
	taken, *f = (*f)[:n], (*f)[n:]
	return taken
}

func (f *fields) word() uint64 {
	if word := f.take(8); len(word) == 8 {
		return binary.NativeEndian.Uint64(word)
	}
	return 0
}

// pair reads two numbers of 32 bits. Both of our architectures are little-endian.
func (f *fields) pair() (first, second int) {
	word := f.word()
	return int(int32(word)), int(int32(word >> 32))
}

func (f fields) text() string {
	text, _, _ := bytes.Cut(f, []byte{0})
	return string(text)
}
