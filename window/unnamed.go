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
	// Offset is in the file: that of the function's start, if it is known.
	Offset uint64
}

// Frame is "libz.so.1+0x3a40" in "/usr/lib/libz.so.1#BUILDID".
func (u Unnamed) Frame() Frame {
	frame := Frame{Function: path.Base(u.File) + "+0x" + strconv.FormatUint(u.Offset, 16), File: u.File}
	if u.BuildID != "" {
		frame.File += "#" + u.BuildID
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
		u.File, u.BuildID = f.File[:at], f.File[at+1:]
	}
	return u, u.Frame() == f
}
