// Package layout says where CPython keeps what a stack walk needs, on 64-bit Linux.
//
// Through 3.12 the offsets are in table.go, which is generated from real
// interpreters' headers. From 3.13 the interpreter publishes them in its
// _Py_DebugOffsets, and table.go says only where in that structure each one is.
package layout

//go:generate go test -run ^TestTableMatchesHeaders$ -update

import (
	"bytes"
	"encoding/binary"
	"fmt"

	"github.com/sandprof/sandprof/agent/internal/stacks/python/decode"
)

// The supported minor versions of Python 3.
const oldest, newest = 8, 15

// PublishedSize is how much of the start of _PyRuntime to give to New.
const PublishedSize = 1024

// Offsets are byte offsets into CPython's structures. testdata/probe.c names
// the C member behind each. One that a version lacks is 0.
type Offsets struct {
	// RuntimeCurrentThread points, before 3.12, at the thread state that holds the GIL.
	RuntimeInterpreters, RuntimeCurrentThread uint64

	InterpreterNext, InterpreterThreads uint64

	ThreadNext, ThreadInterpreter, ThreadPthread, ThreadNativeID, ThreadChunk uint64
	// From 3.12, ThreadStatus has ThreadActiveBit set while the thread runs the interpreter.
	ThreadStatus, ThreadActiveBit uint64
	// ThreadFrame points at the current frame or, in 3.11 and 3.12, at a
	// _PyCFrame that has it at CFrameCurrent.
	ThreadFrame, CFrameCurrent uint64

	FramePrevious, FrameCode, FrameInstruction, FrameOwner, FrameIsEntry, FrameStackTop uint64
	// FrameContext is two words, the globals and the function or the builtins.
	FrameContext uint64
	// FrameSize is where the locals begin or, before 3.11, the last member that is read ends.
	FrameSize uint64
	// FrameCopy indexes CodeCopies, the per-thread bytecode of free-threaded builds.
	FrameCopy, CodeCopies uint64

	CodeName, CodeFile, CodeLines, CodeFirstLine, CodeFlags, CodeStackSize, CodeLocals, CodeBytecode uint64

	ObjectType, ObjectLength, TypeName, TypeFlags, BytesData uint64

	StringLength, StringState uint64
	// StringKindBit is where the state has three bits of kind, then the compact and ASCII bits.
	StringKindBit uint64
	// StringASCII and StringCompact are the sizes of the two headers.
	StringASCII, StringCompact uint64
}

// Layout describes one build of CPython.
type Layout struct {
	Offsets
	Version      Version
	FreeThreaded bool
}

// PublishedVersion returns the version at the start of _PyRuntime, or 0 before 3.13.
func PublishedVersion(runtime []byte) Version {
	if len(runtime) < PublishedSize || !bytes.HasPrefix(runtime, []byte("xdebugpy")) {
		return 0
	}
	return Version(binary.LittleEndian.Uint64(runtime[8:]))
}

// New returns the layout of an interpreter, given the start of its _PyRuntime.
// The error is a reason to show to the user.
func New(version Version, runtime []byte) (*Layout, error) {
	if version.Major() != 3 || version.Minor() < oldest || version.Minor() > newest {
		return nil, fmt.Errorf("stacks of CPython %d.%d cannot be read: use a version from 3.%d to 3.%d",
			version.Major(), version.Minor(), oldest, newest)
	}
	if version.level() < candidate {
		return nil, fmt.Errorf("stacks of CPython %s cannot be read, since a prerelease's layout is unknown: use a final release", version)
	}
	l := &Layout{Version: version}
	if offsets, ok := fixed[version.Minor()]; ok {
		l.Offsets = offsets
	} else if PublishedVersion(runtime) != version || !l.readPublished(runtime) {
		return nil, fmt.Errorf("this build of CPython %s describes itself in an unknown way: use an unmodified release", version)
	}
	return l, nil
}

// Build names the build, such as "CPython 3.14 free-threaded".
func (l *Layout) Build() string {
	name := fmt.Sprintf("CPython 3.%d", l.Version.Minor())
	if l.FreeThreaded {
		name += " free-threaded"
	}
	return name
}

// HasDataStack reports whether frames lie together in chunks, rather than each being an object.
func (l *Layout) HasDataStack() bool { return l.Version.Minor() >= 11 }

// HasCFrame reports whether the current frame is reached through the C stack.
func (l *Layout) HasCFrame() bool { return l.Version.Minor() == 11 || l.Version.Minor() == 12 }

// HasEntryFrames reports whether each call from C into Python leaves a frame of its own in the chain.
func (l *Layout) HasEntryFrames() bool { return l.Version.Minor() >= 12 }

// HasCodeVersion reports whether each code object has a serial number between CodeFirstLine and CodeLines.
func (l *Layout) HasCodeVersion() bool { return l.Version.Minor() >= 12 }

// HasNativeID reports whether ThreadNativeID can be believed. Before 3.11.2 a
// forked child kept its parent's (CPython gh-100649).
func (l *Layout) HasNativeID() bool { return l.Version >= 0x030B0200 }

// LineFormat returns the encoding of the table at CodeLines.
func (l *Layout) LineFormat() decode.LineFormat {
	switch minor := l.Version.Minor(); {
	case minor < 10:
		return decode.Lnotab
	case minor == 10:
		return decode.Linetable
	}
	return decode.Locations
}

// readPublished fills in the offsets, and reports whether they can be used
// without reading outside the structures that the walk copies.
func (l *Layout) readPublished(runtime []byte) bool {
	const (
		maxStructure   = 1 << 10
		maxInterpreter = 1 << 20
	)
	l.FreeThreaded = binary.LittleEndian.Uint64(runtime[16:]) != 0
	l.Offsets = published[l.Version.Minor()]
	valid := true
	read := func(limit uint64, fields ...*uint64) {
		for _, field := range fields {
			if *field != 0 {
				*field = binary.LittleEndian.Uint64(runtime[*field:])
			}
			valid = valid && *field < limit
		}
	}
	read(maxInterpreter, &l.RuntimeInterpreters, &l.InterpreterNext, &l.InterpreterThreads)
	read(maxStructure, &l.ThreadNext, &l.ThreadInterpreter, &l.ThreadPthread, &l.ThreadNativeID, &l.ThreadChunk,
		&l.ThreadStatus, &l.ThreadFrame, &l.FrameSize, &l.CodeBytecode, &l.TypeName, &l.TypeFlags, &l.BytesData, &l.StringASCII)
	if !valid || min(l.FrameSize, l.CodeBytecode, l.BytesData, l.StringASCII) < 32 {
		return false
	}
	read(l.FrameSize-23, &l.FramePrevious)
	read(l.FrameSize-11, &l.FrameInstruction)
	read(l.FrameSize-7, &l.FrameCode, &l.FrameCopy)
	read(l.FrameSize, &l.FrameOwner)
	read(l.CodeBytecode-7, &l.CodeName, &l.CodeFile, &l.CodeLines, &l.CodeFirstLine, &l.CodeCopies)
	read(min(l.CodeBytecode, l.BytesData, l.StringASCII)-7, &l.ObjectType, &l.ObjectLength)
	read(l.StringASCII-7, &l.StringLength, &l.StringState)
	l.deriveUnpublished()
	return valid && l.CodeFirstLine >= 4 && l.CodeFirstLine < l.CodeLines
}

// deriveUnpublished places the members that CPython leaves out, beside their neighbours.
func (l *Layout) deriveUnpublished() {
	l.FrameContext = l.FramePrevious + 8
	l.CodeStackSize, l.CodeLocals = l.CodeFirstLine-4, l.CodeFirstLine+4
	l.StringCompact = l.StringASCII + 16
	l.StringKindBit, l.ThreadActiveBit = 2, 4
	if l.Version.Minor() == 13 {
		l.FrameStackTop = l.FrameInstruction + 8
	} else if l.FreeThreaded {
		l.StringKindBit = 8
	}
}
