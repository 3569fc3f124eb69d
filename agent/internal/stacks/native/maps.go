package native

import (
	"bytes"
	"strconv"

	"github.com/sandprof/sandprof/internal/rawsys"
)

// maxMapsReads bounds the time spent on a process with a vast number of mappings. A read gives about a page.
const maxMapsReads = 2048

// readMappings calls found with each executable mapping in a maps file.
func (s *Store) readMappings(path string, found func(Mapping)) {
	maps, err := rawsys.Open(path)
	if err != nil {
		return
	}
	defer maps.Close()
	buffer, kept, afterClockData := s.buffer(), 0, false
	for range maxMapsReads {
		n, _ := maps.Read(buffer[kept:])
		if n == 0 {
			return
		}
		text := buffer[:kept+n]
		for end := bytes.IndexByte(text, '\n'); end >= 0; end = bytes.IndexByte(text, '\n') {
			if m, ok := parseMapping(text[:end]); ok {
				if afterClockData && m.Path == "" { // gVisor may give it no name.
					m.Path, m.Offset = vdsoPath, 0
				}
				found(m)
			}
			afterClockData = bytes.HasSuffix(text[:end], []byte(" [vvar]"))
			text = text[end+1:]
		}
		kept = copy(buffer, text)
	}
}

// parseMapping reads "start-end r-xp offset major:minor inode path", if it is executable.
func parseMapping(line []byte) (m Mapping, ok bool) {
	if at := bytes.IndexByte(line, ' '); at < 0 || at+3 >= len(line) || line[at+3] != 'x' {
		return m, false
	}
	ok = true
	number := func(end byte, base int) uint64 {
		var field []byte
		field, line, _ = bytes.Cut(line, []byte{end})
		value, err := strconv.ParseUint(string(field), base, 64)
		ok = ok && err == nil
		return value
	}
	m.Start, m.End = number('-', 16), number(' ', 16)
	_, line, _ = bytes.Cut(line, []byte(" "))
	m.Offset, m.Major, m.Minor, m.Inode = number(' ', 16), uint32(number(':', 16)), uint32(number(' ', 16)), number(' ', 10)
	m.Path = string(bytes.TrimLeft(line, " "))
	return m, ok
}
