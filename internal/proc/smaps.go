package proc

import (
	"bufio"
	"bytes"
	"io"
)

// Class is a kind of mapping.
type Class int

// The classes of mappings.
const (
	// ClassHeap is the brk heap and glibc's thread arenas.
	ClassHeap Class = iota
	// ClassAnonymous is other private anonymous memory.
	ClassAnonymous
	ClassFile
	ClassShared
	ClassStack
	classCount
)

// Usage is a process's proportional share of memory by class, in bytes. Under
// gVisor, whose PSS is RSS by another name, shared pages count in full.
type Usage [classCount]int64

// Total sums the classes.
func (u Usage) Total() (total int64) {
	for _, size := range u {
		total += size
	}
	return total
}

// Smaps is what a process's mappings hold.
type Smaps struct {
	Usage Usage
	// Patched is the pages of files that the process has written its own copy of. The kernel counts them as anonymous.
	Patched int64
}

const (
	// glibc aligns each heap of a thread arena to its greatest size.
	arenaSize = 64 << 20
	// A thread's stack lies right above a small guard that allows no access.
	largestGuard, smallestStack = 64 << 10, 64 << 10
)

type mapping struct {
	start, end     uint64
	writable       bool
	forbidden      bool
	shared, backed bool
	named          Class // ClassAnonymous unless the name says otherwise
	pss, anonymous int64
}

// ParseSmaps classes the mappings of an smaps file, in constant memory.
func ParseSmaps(file io.Reader, buffer []byte) (Smaps, error) {
	var smaps Smaps
	var below, current mapping
	lines := bufio.NewScanner(file)
	lines.Buffer(buffer, max(len(buffer), 16<<10))
	for lines.Scan() {
		line := lines.Bytes()
		if pss, ok := bytes.CutPrefix(line, []byte("Pss:")); ok {
			current.pss, _ = quantity(pss)
		} else if anonymous, ok := bytes.CutPrefix(line, []byte("Anonymous:")); ok {
			current.anonymous, _ = quantity(anonymous)
		} else if heading, ok := ParseHeading(line); ok {
			next := mappingOf(&heading)
			if !heading.Supersedes(current.start, current.end) {
				smaps.add(below, current, next)
				below = current
			}
			current = next
		}
	}
	smaps.add(below, current, mapping{})
	return smaps, lines.Err()
}

func (s *Smaps) add(below, m, above mapping) {
	// One that has been joined to those below it is counted in part already.
	if m.start < below.end && below.end < m.end {
		m.pss = int64(float64(m.pss) * float64(m.end-below.end) / float64(m.end-m.start))
	}
	class := classify(below, m, above)
	if s.Usage[class] += m.pss; class == ClassFile {
		s.Patched += m.anonymous
	}
}

func mappingOf(h *Heading) mapping {
	name := h.Name
	m := mapping{
		start: h.Start, end: h.End, named: ClassAnonymous, writable: h.Writable(), shared: h.Shared(),
		forbidden: string(h.Access[:3]) == "---",
		backed:    len(name) > 0 && !bytes.HasPrefix(name, []byte("[anon")),
	}
	switch {
	case string(name) == "[heap]", bytes.HasPrefix(name, []byte("[anon: glibc: malloc arena")):
		m.named = ClassHeap
	case bytes.HasPrefix(name, []byte("[stack")), bytes.HasPrefix(name, []byte("[anon: glibc: pthread stack")):
		m.named = ClassStack
	}
	return m
}

func classify(below, m, above mapping) Class {
	switch {
	case m.named != ClassAnonymous:
		return m.named
	case m.shared:
		return ClassShared
	case m.backed:
		return ClassFile
	case isArena(m, above):
		return ClassHeap
	case isThreadStack(below, m):
		return ClassStack
	default:
		return ClassAnonymous
	}
}

func isArena(m, above mapping) bool {
	reserved := above.start == m.end && above.forbidden && !above.backed && above.end-m.start == arenaSize
	return m.writable && m.start%arenaSize == 0 && reserved
}

func isThreadStack(below, m mapping) bool {
	// The kernel joins a stack to a block mapped right above it, and the block is
	// then the likelier owner. Stacks come in powers of two, less their guard in older glibc.
	guard, size := below.end-below.start, m.end-m.start
	guarded := below.end == m.start && below.forbidden && !below.backed && guard <= largestGuard
	// A full heap of malloc's can have that size too, above the last page of the one before it.
	return m.writable && guarded && m.start%arenaSize != 0 && size >= smallestStack && (isPowerOfTwo(size) || isPowerOfTwo(size+guard))
}

func isPowerOfTwo(n uint64) bool { return n&(n-1) == 0 }
