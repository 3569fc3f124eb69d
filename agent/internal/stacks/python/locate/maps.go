package locate

import (
	"bytes"
	"hash/maphash"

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

// add takes a line such as "7f10-7f20 r-xp 00001000 fd:01 42   /lib/libc.so".
func (m *mapsReader) add(line []byte, visit func(*object)) {
	// In a library this small, several segments may begin in the file's first page.
	const smallSegment = 64 << 10

	m.lines++
	start, rest := cut(line, '-')
	end, rest := cut(rest, ' ')
	mode, rest := cut(rest, ' ')
	offset, file := cut(rest, ' ')
	_, rest = cut(file, ' ')
	inodeText, path := cut(rest, ' ')
	path = bytes.TrimLeft(path, " ")
	if string(path) == "[stack]" {
		m.stackEnd = number(end, 16)
	}
	inode := number(inodeText, 10)
	if inode == 0 || len(mode) != 4 || mode[3] != 'p' {
		return
	}
	o := &m.current
	if number(offset, 16) == 0 && (inode != o.inode || o.firstSize > smallSegment) {
		m.finish(visit)
		base := number(start, 16)
		*o = object{base: base, firstSize: number(end, 16) - base, inode: inode, path: append(o.path[:0], path...)}
		o.key = maphash.Bytes(m.seed, file) ^ o.firstSize
		if m.lines == 1 {
			m.firstKey = o.key
		}
	}
	if inode == o.inode {
		o.executable = o.executable || mode[2] == 'x'
		o.loaded = o.loaded || mode[1] == 'w'
	}
}

func (m *mapsReader) finish(visit func(*object)) {
	if m.current.loaded {
		visit(&m.current)
	}
}

func cut(text []byte, separator byte) (before, after []byte) {
	if i := bytes.IndexByte(text, separator); i >= 0 {
		return text[:i], text[i+1:]
	}
	return text, nil
}

func number(digits []byte, base uint64) (value uint64) {
	for _, c := range digits {
		if c >= 'a' {
			c -= 'a' - '9' - 1
		}
		value = value*base + uint64(c-'0')
	}
	return value
}
