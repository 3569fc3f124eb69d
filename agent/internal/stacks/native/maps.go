package native

import (
	"bytes"

	"github.com/sandprof/sandprof/internal/proc"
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

// parseMapping reads a line of a maps file, if it is of executable memory.
func parseMapping(line []byte) (Mapping, bool) {
	h, ok := proc.ParseHeading(line)
	if !ok || !h.Executable() {
		return Mapping{}, false
	}
	major, minor := h.Device()
	return Mapping{Start: h.Start, End: h.End, Offset: h.Offset(), Inode: h.Inode(), Major: major, Minor: minor, Path: string(h.Name)}, true
}
