package perf

import "github.com/sandprof/sandprof/agent/internal/stacks/native"

// linkOf is the ebpf.Stack.Link of a snapshot: its link register.
func linkOf(s *native.Snapshot) uint64 {
	link, _ := s.Get(native.LR)
	return link
}

// linkedSnapshot is enough to unwind a function that has no frame, and no other.
func linkedSnapshot(pc, link uint64) *native.Snapshot {
	s := &native.Snapshot{}
	s.PC = pc
	s.Set(native.SP, anyStackPointer)
	s.Set(native.LR, link)
	return s
}
