package window

import (
	"path"
	"strconv"
	"strings"
)

// Unnamed is native code whose file has no symbol for it. With these, pprof can name it from a copy that has.
type Unnamed struct {
	File string
	// BuildID is in hexadecimal, and may be empty.
	BuildID string
	// Segment is the offset in the file at which the mapping of its code begins. go tool pprof relies on it.
	Segment uint64
	// Offset is in the file: that of the function's start, if it is known.
	Offset uint64
}

// Frame is "libz.so.1+0x3a40" in "/usr/lib/libz.so.1#BUILDID@3000", where the last part is the Segment.
func (u Unnamed) Frame() Frame {
	frame := Frame{Function: path.Base(u.File) + "+0x" + strconv.FormatUint(u.Offset, 16), File: u.File}
	if u.BuildID != "" || u.Segment != 0 {
		frame.File += "#" + u.BuildID
	}
	if u.Segment != 0 {
		frame.File += "@" + strconv.FormatUint(u.Segment, 16)
	}
	return frame
}

// Unnamed returns what the frame was made from, if Unnamed.Frame made it.
func (f Frame) Unnamed() (u Unnamed, ok bool) {
	at := strings.LastIndex(f.Function, "+0x")
	if at < 0 {
		return Unnamed{}, false
	}
	u.Offset, _ = strconv.ParseUint(f.Function[at+len("+0x"):], 16, 64)
	if u.File = f.File; u.Frame() == f {
		return u, true
	}
	if at = strings.LastIndexByte(f.File, '#'); at >= 0 {
		id, segment, _ := strings.Cut(f.File[at+1:], "@")
		u.File, u.BuildID = f.File[:at], id
		u.Segment, _ = strconv.ParseUint(segment, 16, 64)
	}
	return u, u.Frame() == f
}

// Plain returns the frame for people to read: an Unnamed one has only its path for a File.
func (f Frame) Plain() Frame {
	if u, ok := f.Unnamed(); ok {
		f.File = u.File
	}
	return f
}

// The bounds of every file's mapping in an exported profile. Where a process had it is not kept.
const (
	MappingStart = 1 << 32
	MappingLimit = 2 << 32
)

// Address is where the code lies if its segment is mapped at MappingStart.
func (u Unnamed) Address() uint64 {
	return MappingStart + min(u.Offset-min(u.Segment, u.Offset), MappingLimit-MappingStart-1)
}
