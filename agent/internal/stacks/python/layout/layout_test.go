package layout

import (
	"encoding/binary"
	"strings"
	"testing"

	"github.com/sandprof/sandprof/internal/rig"
)

func TestFindVersion(t *testing.T) {
	for text, want := range map[string]string{
		"\x003.9.18 (main, Jan  1 2024) \n[GCC 12.2.0]":         "3.9.18",
		"\x013.8.20 | packaged by conda-forge | (default, Sep)": "3.8.20",
		"3.10.0rc2+ (heads/3.10:abc, Sep":                       "3.10.0rc2",
		"2.7.18 (default":                                       "2.7.18",
		"[GCC 13.2.0 (x)] lib/python3.9 3.9.1\x00 1.3.9.1 (":    "0.0.0",
		"3.9": "0.0.0",
	} {
		if got := FindVersion([]byte(text)).String(); got != want {
			t.Errorf("%q: got %s, want %s", text, got, want)
		}
	}
}

func header(version Version) []byte {
	runtime := append([]byte("xdebugpy"), make([]byte, PublishedSize-8)...)
	binary.LittleEndian.PutUint64(runtime[8:], uint64(version))
	return runtime
}

func TestUnknownBuildsGetAReason(t *testing.T) {
	for version, want := range map[Version]string{
		0x020712F0: "stacks of CPython 2.7 cannot be read: use a version from 3.8 to 3.15",
		0x031000F0: "stacks of CPython 3.16 cannot be read: use a version from 3.8 to 3.15",
		0x030F00B2: "stacks of CPython 3.15.0b2 cannot be read, since a prerelease's layout is unknown: use a final release",
		0x030E00F0: "this build of CPython 3.14.0 describes itself in an unknown way: use an unmodified release",
	} {
		if _, err := New(version, header(version)); err == nil || err.Error() != want {
			t.Errorf("%s: got %v", version, err)
		}
	}
}

// The walk slices its copies of structures at these offsets, which the process can overwrite.
func TestPublishedOffsetsStayInsideTheirStructures(t *testing.T) {
	for _, python := range rig.Pythons(t) {
		runtime := liveRuntime(t, python)
		for position := 16; position < len(runtime); position += 8 {
			original := binary.LittleEndian.Uint64(runtime[position:])
			for value := range uint64(300) {
				binary.LittleEndian.PutUint64(runtime[position:], value-20)
				if l, err := New(PublishedVersion(runtime), runtime); err == nil && !staysInside(l) {
					t.Fatalf("%s accepted %+v", python, l.Offsets)
				} else if err != nil && !strings.Contains(err.Error(), "unknown way") {
					t.Fatal(err)
				}
			}
			binary.LittleEndian.PutUint64(runtime[position:], original)
		}
	}
}

func staysInside(l *Layout) bool {
	inside := func(size, width uint64, offsets ...uint64) bool {
		for _, offset := range offsets {
			if offset > size || offset+width > size {
				return false
			}
		}
		return true
	}
	return inside(l.FrameSize, 8, l.FramePrevious, l.FrameCode, l.FrameInstruction, l.FrameContext+8) &&
		inside(l.FrameSize, 4, l.FrameStackTop, l.FrameCopy) && inside(l.FrameSize, 1, l.FrameOwner) &&
		inside(l.CodeBytecode, 8, l.CodeName, l.CodeFile, l.CodeLines, l.ObjectType, l.ObjectLength) &&
		inside(l.CodeBytecode, 4, l.CodeFirstLine, l.CodeLocals, l.CodeStackSize) && l.CodeFirstLine < l.CodeLines &&
		inside(l.StringASCII, 8, l.StringLength, l.ObjectType) && inside(l.StringASCII, 4, l.StringState)
}
