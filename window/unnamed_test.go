package window_test

import (
	"testing"

	"github.com/sandprof/sandprof/window"
)

func TestUnnamedCodeSurvivesAsAFrame(t *testing.T) {
	for _, code := range []window.Unnamed{
		{File: "/usr/lib/libz.so.1", BuildID: "0a1b", Segment: 0x3000, Offset: 0x3a40},
		{File: "/usr/lib/libz.so.1", BuildID: "0a1b", Offset: 1<<64 - 1},
		{File: "/opt/c#/a+0x1@2", Segment: 0x1000},
		{File: "/opt/c#/a.out"},
	} {
		frame := code.Frame()
		if got, ok := frame.Unnamed(); !ok || got != code || frame.Plain().File != code.File {
			t.Errorf("%+v is %+v, and comes back as %+v", code, frame, got)
		}
		if at := code.Address(); at < window.MappingStart || at >= window.MappingLimit {
			t.Errorf("%+v lies at %#x, outside its mapping", code, at)
		}
	}
	for _, frame := range []window.Frame{{Function: "main", File: "/a#b"}, {Function: "b+0x10", File: "/a#c"}, {Function: "a+0xzz", File: "/a"}, {Function: "a+0x10"}} {
		if _, ok := frame.Unnamed(); ok || frame.Plain() != frame {
			t.Errorf("%+v is taken for unnamed code", frame)
		}
	}
}
