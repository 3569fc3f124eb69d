package proc

import (
	"bufio"
	"bytes"
	"io"
	"strconv"
)

// Heading is a line of a maps file, and the first line of a mapping in smaps:
//
//	7f10-7f20 r-xp 00001000 fd:01 42    /lib/libc.so
//
// It points into the text that was parsed.
type Heading struct {
	Start, End uint64
	// Access is as in "rw-p".
	Access [4]byte
	// Name is a path or a word in brackets, or is empty.
	Name []byte

	// Few readers want these, so they are parsed on request.
	offset, device, inode []byte
}

// ParseHeading takes a line without its end. It is false for one of any other form.
func ParseHeading(line []byte) (Heading, bool) {
	if len(line) == 0 || line[0] >= 'A' && line[0] <= 'Z' { // a figure of smaps
		return Heading{}, false
	}
	var fields [5][]byte
	for i := range fields {
		fields[i], line, _ = bytes.Cut(line, []byte(" "))
	}
	from, to, _ := bytes.Cut(fields[0], []byte("-"))
	start, startErr := strconv.ParseUint(string(from), 16, 64)
	end, endErr := strconv.ParseUint(string(to), 16, 64)
	if startErr != nil || endErr != nil || end < start || len(fields[1]) != 4 {
		return Heading{}, false
	}
	return Heading{start, end, [4]byte(fields[1]), bytes.TrimLeft(line, " "), fields[2], fields[3], fields[4]}, true
}

// Writable reports whether the memory may be written.
func (h *Heading) Writable() bool { return h.Access[1] == 'w' }

// Executable reports whether it may hold code.
func (h *Heading) Executable() bool { return h.Access[2] == 'x' }

// Shared reports whether it was mapped with MAP_SHARED.
func (h *Heading) Shared() bool { return h.Access[3] == 's' }

// Offset is where in its file the mapping starts.
func (h *Heading) Offset() uint64 { return unsigned(h.offset, 16) }

// Inode is 0 for memory without a file.
func (h *Heading) Inode() uint64 { return unsigned(h.inode, 10) }

// Device is the one that holds the file.
func (h *Heading) Device() (major, minor uint32) {
	before, after, _ := bytes.Cut(h.device, []byte(":"))
	return uint32(unsigned(before, 16)), uint32(unsigned(after, 16))
}

func unsigned(digits []byte, base int) uint64 {
	value, _ := strconv.ParseUint(string(digits), base, 64) // what is no number is 0
	return value
}

// Mapping is what a reader of heaps needs of a Heading. Writable leaves out shared memory.
type Mapping struct {
	Start, End uint64
	Writable   bool
	// Name is a path or a word in brackets, or is empty. It lasts for the visit only.
	Name []byte
}

// ParseMaps visits the mappings of a maps file, in constant memory.
func ParseMaps(file io.Reader, buffer []byte, visit func(Mapping)) error {
	lines := bufio.NewScanner(file)
	lines.Buffer(buffer, max(len(buffer), 16<<10))
	for lines.Scan() {
		if h, ok := ParseHeading(lines.Bytes()); ok {
			visit(Mapping{Start: h.Start, End: h.End, Writable: h.Writable() && !h.Shared(), Name: h.Name})
		}
	}
	return lines.Err()
}

// Supersedes reports whether it takes the place of a mapping that was listed before it.
// The kernel lists one again if it has grown since the last read.
func (h *Heading) Supersedes(start, end uint64) bool { return h.Start <= start && end < h.End }
