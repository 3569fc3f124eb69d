package remote

import (
	"cmp"
	"encoding/binary"
	"slices"
)

const (
	// MaxRead is the most that Bytes returns at once.
	MaxRead = 64 << 10

	pageSize   = 4 << 10
	bufferSize = 3 * MaxRead
	// The kernel copies whole cache lines faster, so a running thread moves less meanwhile.
	cacheLine = 64
	// maxAddress is above all of user space, and low enough that no sum overflows.
	maxAddress = 1 << 57

	// Ranges this close are read as one, since copying the gap costs less than
	// another vector, or than another system call.
	batchedGap   = 1 << 10
	unbatchedGap = 16 << 10
)

// Range is the addresses from Start up to End.
type Range struct{ Start, End uint64 }

// Span returns the range of size bytes at address.
func Span(address, size uint64) Range { return Range{address, address + size} }

func (r Range) holds(other Range) bool { return r.Start <= other.Start && other.End <= r.End }

// Snapshot is a short-lived copy of some of a process's memory. Following
// pointers would cost a system call each, but a stack mostly lies where it lay
// last time. So a snapshot notes what is asked of it, and that becomes the plan
// that the next one fetches in advance. The zero value is ready for Take.
type Snapshot struct {
	memory Memory
	err    error
	buffer []byte
	plan   []Range
	// parts holds what has been read: first the sorted ones from the plan, then the rest.
	parts  []Part
	sorted int
	recent Part
	asked  []Range
}

// Take forgets what was read and starts on memory. The plan, which comes from
// Plan, is read now if that takes one system call, and otherwise as it is needed.
func (s *Snapshot) Take(memory Memory, plan []Range) {
	if s.buffer == nil {
		s.buffer = make([]byte, 0, bufferSize)
	}
	s.memory, s.err, s.plan, s.asked = memory, nil, plan, s.asked[:0]
	s.forget()
	if !memory.Batches() {
		return
	}
	for _, r := range plan {
		if uint64(len(s.buffer))+r.End-r.Start <= bufferSize-MaxRead {
			s.reserve(r)
		}
	}
	s.plan, s.sorted = nil, len(s.parts)
	if s.err = memory.Read(s.parts); s.err != nil {
		s.forget()
	}
}

// Err returns the error that stopped all reading, if any has.
func (s *Snapshot) Err() error { return s.err }

// Bytes returns size bytes at address, or nil if they cannot be read. They are
// valid until the next call.
func (s *Snapshot) Bytes(address, size uint64) []byte {
	if !plausible(address, size) {
		return nil
	}
	data := s.Peek(address, size)
	if data == nil {
		data = s.fetch(Span(address, size))
	}
	if data != nil {
		s.Expect(Span(address, size))
	}
	return data
}

// Word returns the pointer at address, and whether it could be read.
func (s *Snapshot) Word(address uint64) (uint64, bool) {
	data := s.Bytes(address, 8)
	if data == nil {
		return 0, false
	}
	return binary.LittleEndian.Uint64(data), true
}

// Peek is Bytes for what has already been read. It makes no system call.
func (s *Snapshot) Peek(address, size uint64) []byte {
	if data := s.recent.slice(address, size); data != nil {
		return data
	}
	after, _ := slices.BinarySearchFunc(s.parts[:s.sorted], address+1, func(p Part, address uint64) int {
		return cmp.Compare(p.Address, address)
	})
	if after > 0 {
		if data := s.parts[after-1].slice(address, size); data != nil {
			s.recent = s.parts[after-1]
			return data
		}
	}
	for _, part := range s.parts[s.sorted:] {
		if data := part.slice(address, size); data != nil {
			s.recent = part
			return data
		}
	}
	return nil
}

// Expect adds a range to the next plan without reading it.
func (s *Snapshot) Expect(r Range) {
	if !plausible(r.Start, r.End-r.Start) {
		return
	}
	// Frames come in runs, so joining neighbours here leaves little to sort.
	if n := len(s.asked); n > 0 && s.asked[n-1].absorb(r, batchedGap) {
		return
	}
	if len(s.asked) < 8*maxBatch {
		s.asked = append(s.asked, r)
	}
}

// Plan overwrites plan with the ranges asked for since Take or the last Plan.
func (s *Snapshot) Plan(plan []Range) []Range {
	gap := uint64(unbatchedGap)
	if s.memory.Batches() {
		gap = batchedGap
	}
	slices.SortFunc(s.asked, func(a, b Range) int { return cmp.Compare(a.Start, b.Start) })
	plan = plan[:0]
	for _, r := range s.asked {
		r = Range{r.Start &^ (cacheLine - 1), (r.End + cacheLine - 1) &^ (cacheLine - 1)}
		if n := len(plan); n == 0 || !plan[n-1].absorb(r, gap) && n < maxBatch {
			plan = append(plan, r)
		}
	}
	s.plan, s.asked = nil, s.asked[:0]
	return plan
}

// absorb widens r to hold other, if they are within gap and the result can be read at once.
func (r *Range) absorb(other Range, gap uint64) bool {
	union := Range{min(r.Start, other.Start), max(r.End, other.End)}
	if other.Start > r.End+gap || r.Start > other.End+gap || union.End-union.Start > MaxRead {
		return false
	}
	*r = union
	return true
}

// fetch reads the planned range around want or, failing that, its pages.
func (s *Snapshot) fetch(want Range) []byte {
	for _, r := range s.plan {
		if r.holds(want) && !s.tried(r) {
			if data := s.read(r, want); data != nil {
				return data
			}
		}
	}
	return s.read(Range{want.Start &^ (pageSize - 1), (want.End + pageSize - 1) &^ (pageSize - 1)}, want)
}

// tried reports whether r was read before, in which case a hole cut it short.
func (s *Snapshot) tried(r Range) bool {
	return slices.ContainsFunc(s.parts, func(p Part) bool { return p.Address == r.Start })
}

func (s *Snapshot) read(r, want Range) []byte {
	if s.err != nil {
		return nil
	}
	if uint64(len(s.buffer))+r.End-r.Start > bufferSize {
		s.forget()
	}
	s.reserve(r)
	last := s.parts[len(s.parts)-1:]
	if s.err = s.memory.Read(last); s.err != nil {
		s.forget()
		return nil
	}
	s.recent = last[0]
	return s.recent.slice(want.Start, want.End-want.Start)
}

func (s *Snapshot) reserve(r Range) {
	start := len(s.buffer)
	s.buffer = s.buffer[:start+int(r.End-r.Start)]
	s.parts = append(s.parts, Part{r.Start, s.buffer[start:]})
}

func (s *Snapshot) forget() {
	s.buffer, s.parts, s.sorted, s.recent = s.buffer[:0], s.parts[:0], 0, Part{}
}

func (p Part) slice(address, size uint64) []byte {
	offset, length := address-p.Address, uint64(len(p.Data))
	if offset >= length || size > length-offset {
		return nil
	}
	return p.Data[offset : offset+size]
}

func plausible(address, size uint64) bool {
	return address >= pageSize && address < maxAddress && size > 0 && size <= MaxRead
}
