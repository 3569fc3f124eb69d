package locate

import (
	"bytes"
	"hash/maphash"

	"github.com/sandprof/sandprof/internal/proc"
	"github.com/sandprof/sandprof/internal/rawsys"
)

// object is a file that a process has mapped as a loader would.
type object struct {
	// base is the address of the file's first byte, and firstSize the length of that mapping.
	base, firstSize uint64
	inode           uint64
	// key identifies the file. It includes the path and firstSize, because inodes are reused.
	key        uint64
	path       []byte
	executable bool
	// loaded is set by the writable segment, which loaders map last.
	loaded bool
}

// mapsReader turns /proc/PID/maps into objects, without allocating.
type mapsReader struct {
	seed    maphash.Seed
	buffer  [16 << 10]byte
	current object
	// These describe the last file that was read.
	lines              int
	stackEnd, firstKey uint64
}

// read calls visit for each loaded object, in order of address.
func (m *mapsReader) read(path string, visit func(*object)) error {
	file, err := rawsys.Open(path)
	if err != nil {
		return err
	}
	defer file.Close()
	m.lines, m.stackEnd, m.firstKey, m.current = 0, 0, 0, object{path: m.current.path}
	for held := 0; ; {
		n, err := file.Read(m.buffer[held:])
		if err != nil {
			return err
		}
		if n == 0 {
			m.finish(visit)
			return nil
		}
		text := m.buffer[:held+n]
		whole := bytes.LastIndexByte(text, '\n') + 1
		for line := range bytes.Lines(text[:whole]) {
			m.add(line[:len(line)-1], visit)
		}
		// A line that fills the buffer is dropped, and its rest does not parse.
		held = copy(m.buffer[:], text[whole:]) % len(m.buffer)
	}
}

// unchanged reads the map again, and reports whether it is still that of the same program.
func (m *mapsReader) unchanged(path string) bool {
	stackEnd, firstKey := m.stackEnd, m.firstKey
	return m.read(path, func(*object) {}) == nil && m.stackEnd == stackEnd && m.firstKey == firstKey
}

func (m *mapsReader) add(line []byte, visit func(*object)) {
	// In a library this small, several segments may begin in the file's first page.
	const smallSegment = 64 << 10

	m.lines++
	h, ok := proc.ParseHeading(line)
	if string(h.Name) == "[stack]" {
		m.stackEnd = h.End
	}
	if !ok || h.Shared() {
		return
	}
	inode := h.Inode()
	if inode == 0 {
		return
	}
	o := &m.current
	if h.Offset() == 0 && (inode != o.inode || o.firstSize > smallSegment) {
		m.finish(visit)
		*o = object{base: h.Start, firstSize: h.End - h.Start, inode: inode, path: append(o.path[:0], h.Name...)}
		major, minor := h.Device()
		o.key = maphash.Bytes(m.seed, h.Name) ^ maphash.Comparable(m.seed, [...]uint64{uint64(major), uint64(minor), inode, o.firstSize})
		if m.lines == 1 {
			m.firstKey = o.key
		}
	}
	if inode == o.inode {
		o.executable = o.executable || h.Executable()
		o.loaded = o.loaded || h.Writable()
	}
}

func (m *mapsReader) finish(visit func(*object)) {
	if m.current.loaded {
		visit(&m.current)
	}
}
