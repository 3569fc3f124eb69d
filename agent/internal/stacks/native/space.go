package native

import "github.com/sandprof/sandprof/window"

// Mapping is a stretch of executable memory.
type Mapping struct {
	Start, End, Offset, Inode uint64
	Major, Minor              uint32
	Path                      string
}

// Space is the code of one process.
type Space struct{}

// Open gives the space of a running process. Its mappings are read when first needed, and again for an unknown address.
func (s *Store) Open(pid int) *Space { return &Space{} }

// Empty gives the space of a process that has just replaced its program. Only Map fills it.
func (s *Store) Empty(pid int) *Space { return &Space{} }

// Map adds a mapping, in place of whatever it covers.
func (s *Space) Map(Mapping) {}

// Fork gives a copy for a child.
func (s *Space) Fork(pid int) *Space { return &Space{} }

// Close ends its use.
func (s *Space) Close() {}

// IsGo reports whether the program is written in Go.
func (s *Space) IsGo() bool { return false }

// PathAt names the file that is mapped at an address, or is empty.
func (s *Space) PathAt(pc uint64) string { return "" }

// Unwind appends the program counter and the return addresses to pcs. Whole means that it reached the thread's first frame.
func (s *Space) Unwind(snapshot *Snapshot, pcs []uint64) (_ []uint64, whole bool) {
	return append(pcs, snapshot.PC), false
}

// Name appends the frames of a program counter and its return addresses to buffer, innermost first.
func (s *Space) Name(pcs []uint64, whole bool, buffer []*window.Frame) []*window.Frame { return buffer }
