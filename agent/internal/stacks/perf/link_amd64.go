package perf

import (
	"encoding/binary"

	"github.com/sandprof/sandprof/agent/internal/stacks/native"
)

// linkOf is the ebpf.Stack.Link of a snapshot: the top of its stack.
func linkOf(s *native.Snapshot) uint64 {
	if len(s.Stack) < 8 {
		return 0
	}
	return binary.LittleEndian.Uint64(s.Stack)
}

// linkedSnapshot is enough to unwind a function that has no frame, and no other.
func linkedSnapshot(pc, link uint64) *native.Snapshot {
	s := &native.Snapshot{Stack: binary.LittleEndian.AppendUint64(nil, link)}
	s.PC = pc
	s.Set(native.SP, anyStackPointer)
	return s
}
