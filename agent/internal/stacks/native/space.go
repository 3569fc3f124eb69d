package native

import (
	"slices"
	"sort"
	"strings"
	"time"
)

const (
	maxMappings = 2048
	// An unknown address has the mappings read again, but no sooner than this. The wait doubles while that does not help.
	minReadGap = 10 * time.Millisecond
	// maxReadGap is also the age at which they are read anyway, since a library may have taken another's place.
	maxReadGap = 5 * time.Second
)

// Mapping is a stretch of executable memory.
type Mapping struct {
	Start, End, Offset, Inode uint64
	Major, Minor              uint32
	Path                      string
}

// hasFile is false for code that was made at run time.
func (m *Mapping) hasFile() bool {
	return m.Path == vdsoPath || strings.HasPrefix(m.Path, "/") && m.Path != "//anon" &&
		!strings.HasPrefix(m.Path, "/dev/zero") && !strings.HasPrefix(m.Path, "/anon_hugepage")
}

type mapping struct {
	Mapping
	// image is found when an address first falls here.
	image *image
}

// Space is the code of one process.
type Space struct {
	store *Store
	pid   int
	// mappings are sorted and apart.
	mappings []mapping
	// reads means that they come from /proc, and told that they also come from Map.
	reads, told bool
	readAt      time.Time
	readGap     time.Duration
}

// Open gives the space of a running process. Its mappings are read when first needed, and again for an unknown address.
func (s *Store) Open(pid int) *Space {
	return &Space{store: s, pid: pid, reads: true, readGap: minReadGap}
}

// Empty gives the space of a process that has just replaced its program. Only Map fills it.
func (s *Store) Empty(pid int) *Space { return &Space{store: s, pid: pid} }

// Map adds a mapping, in place of whatever it covers.
func (s *Space) Map(m Mapping) {
	s.told = true
	s.insert(m)
}

func (s *Space) insert(m Mapping) {
	if m.End <= m.Start {
		return
	}
	if !m.hasFile() {
		m = Mapping{Start: m.Start, End: m.End}
	}
	first := sort.Search(len(s.mappings), func(i int) bool { return s.mappings[i].End >= m.Start })
	last := sort.Search(len(s.mappings), func(i int) bool { return s.mappings[i].Start > m.End })
	// These touch or overlap it. What sticks out is kept, or joined to it if both are generated code, which comes a page at a time.
	var room [3]mapping
	pieces, added := room[:0], mapping{Mapping: m}
	if first < last && s.mappings[first].Start < m.Start {
		if before := s.mappings[first]; before.Path == "" && m.Path == "" {
			added.Start = before.Start
		} else {
			before.End = m.Start
			pieces = append(pieces, before)
		}
	}
	pieces = append(pieces, added)
	if first < last && s.mappings[last-1].End > m.End {
		if after := s.mappings[last-1]; after.Path == "" && m.Path == "" {
			pieces[len(pieces)-1].End = after.End
		} else {
			after.Start, after.Offset = m.End, after.Offset+m.End-after.Start
			pieces = append(pieces, after)
		}
	}
	if len(s.mappings)+len(pieces)-(last-first) <= maxMappings {
		s.mappings = slices.Replace(s.mappings, first, last, pieces...)
	}
}

// Fork gives a copy for a child.
func (s *Space) Fork(pid int) *Space {
	s.refresh()
	child := *s
	child.pid, child.mappings = pid, slices.Clone(s.mappings)
	return &child
}

// Close ends its use.
func (s *Space) Close() {
	s.mappings, s.reads = nil, false
	s.store.closeFiles()
}

// IsGo reports whether the program is written in Go.
func (s *Space) IsGo() bool {
	defer s.store.settle()
	s.refresh()
	// A program lies below its libraries, unless it is static or the stack has no limit.
	for i := range s.mappings {
		m := &s.mappings[i]
		if m.Path != "" && m.Path != vdsoPath && !strings.HasSuffix(m.Path, ".so") && !strings.Contains(m.Path, ".so.") {
			return s.imageOf(m).golang != nil
		}
	}
	return false
}

// Has reports whether the path of any file with code in the process matches.
func (s *Space) Has(matches func(path string) bool) bool {
	s.refresh()
	return slices.ContainsFunc(s.mappings, func(m mapping) bool { return matches(m.Path) })
}

// PathAt names the file that is mapped at an address, or is empty.
func (s *Space) PathAt(pc uint64) string {
	if m := s.find(pc); m != nil {
		return strings.TrimSuffix(m.Path, deletedSuffix)
	}
	return ""
}

// refresh reads the mappings if they never were, or if they are old and nobody tells of changes.
func (s *Space) refresh() {
	if s.reads && (s.readAt.IsZero() || !s.told && s.store.now().Sub(s.readAt) >= maxReadGap) {
		s.read()
	}
}

func (s *Space) read() {
	old := *s
	s.mappings, s.readAt = make([]mapping, 0, len(s.mappings)), s.store.now()
	s.store.readMappings(s.store.pathOf(s.pid, "maps"), s.insert)
	if len(s.mappings) == 0 { // It has gone, and its last samples may be yet to come.
		s.mappings = old.mappings
	}
	for i := range s.mappings {
		if m, was := &s.mappings[i], old.known(s.mappings[i].Start); was != nil && was.Mapping == m.Mapping {
			m.image = was.image
		}
	}
}

func (s *Space) known(pc uint64) *mapping {
	i := sort.Search(len(s.mappings), func(i int) bool { return s.mappings[i].End > pc })
	if i < len(s.mappings) && s.mappings[i].Start <= pc {
		return &s.mappings[i]
	}
	return nil
}

// find gives the mapping of an address, or nil. It lasts until the next call.
func (s *Space) find(pc uint64) *mapping {
	m := s.known(pc)
	if m != nil || !s.reads || s.store.now().Sub(s.readAt) < s.readGap {
		return m
	}
	s.read()
	if m = s.known(pc); m == nil {
		s.readGap = min(2*s.readGap, maxReadGap)
	} else {
		s.readGap = minReadGap
	}
	return m
}

// imageOf gives the image of a mapping that has a file.
func (s *Space) imageOf(m *mapping) *image {
	if m.image == nil || m.image.evicted {
		m.image = s.store.imageOf(s.pid, &m.Mapping)
	}
	i := m.image
	if i.pid != s.pid {
		i.pid, i.mapping = s.pid, m.Mapping
	}
	s.store.clock++
	i.used = s.store.clock
	return i
}
