package node

import (
	"net/url"
	"strings"

	"github.com/sandprof/sandprof/agent/internal/stacks"
	"github.com/sandprof/sandprof/window"
)

const (
	frameEventLoop = window.FrameEventLoop
	frameCollector = window.FrameCollector
)

// report is a line of JSON from the hook. It stands alone, so the hook may drop any. Its numbers are not to be trusted.
type report struct {
	// Asleep means that the helper thread waits to be told of more CPU, and Lost that it has dropped reports.
	Asleep, Lost bool

	// TID is the thread that the rest is about, as the process's own /proc has it.
	TID             int
	Ended, Sampling bool
	// Nodes is a call tree. Each has four numbers: its parent, which comes earlier or is -1; the
	// indexes in Strings of its function and its URL; and its line.
	Strings []string
	Nodes   []int32
	// Seen has pairs of microseconds and a node, and Allocated pairs of bytes and a node.
	Seen, Allocated []int64
	// Resting is the node of all the latest samples, and Blocked that of a call which waits until the next report.
	Resting, Blocked *int64
	// RestingAt is the time of the last sample, in microseconds.
	RestingAt int64
	// Held is 0 if the heap was not read.
	Held, Live int64
	// Unread means that the thread ends with allocations unreported, and Shared that they are not sampled.
	Unread, Shared bool

	frames []*window.Frame
}

const nodeWidth = 4

// stack appends the frames from a node outwards, as far as they are sound.
func (r *report) stack(node int64, table *frameTable, buffer []*window.Frame) []*window.Frame {
	if r.frames == nil {
		r.frames = make([]*window.Frame, len(r.Nodes)/nodeWidth)
	}
	for child, depth := int64(len(r.frames)), 0; node >= 0 && node < child; depth++ {
		if depth == stacks.MaxDepth-1 {
			return append(buffer, table.intern(window.Frame{Function: window.FrameTruncated}))
		}
		numbers := r.Nodes[node*nodeWidth:]
		if r.frames[node] == nil {
			r.frames[node] = table.intern(window.Frame{Function: r.text(numbers[1]), File: r.text(numbers[2]), Line: int(max(numbers[3], 0))})
		}
		buffer = append(buffer, r.frames[node])
		child, node = node, int64(numbers[0])
	}
	return buffer
}

func (r *report) text(index int32) string {
	const longest = 2048
	if index < 0 || int(index) >= len(r.Strings) || len(r.Strings[index]) > longest {
		return ""
	}
	return r.Strings[index]
}

// frameTable gives the same pointer for the same place in the code, for as long as it has room.
type frameTable struct {
	frames map[window.Frame]*window.Frame
	bytes  int
}

// intern takes a frame as V8 names it.
func (t *frameTable) intern(raw window.Frame) *window.Frame {
	const mostBytes, entryBytes = 1 << 20, 128
	if frame := t.frames[raw]; frame != nil {
		return frame
	}
	if t.bytes += entryBytes + len(raw.Function) + len(raw.File); t.frames == nil || t.bytes > mostBytes {
		*t = frameTable{frames: map[window.Frame]*window.Frame{}}
	}
	frame := translate(raw)
	t.frames[raw] = &frame
	return &frame
}

func translate(frame window.Frame) window.Frame {
	switch frame.Function {
	case "(idle)", "(IDLE)":
		return window.Frame{Function: frameEventLoop}
	case "(garbage collector)", "(GC)":
		return window.Frame{Function: frameCollector}
	case "(program)", "(V8 API)", "(EXTERNAL)", "(PARSER)", "(COMPILER)", "(BYTECODE_COMPILER)", "(JS)":
		return window.Frame{Function: window.FrameNative}
	case "":
		frame.Function = "(anonymous)"
	}
	if escaped, ok := strings.CutPrefix(frame.File, "file://"); ok {
		frame.File, _, _ = strings.Cut(escaped, "?")
		if path, err := url.PathUnescape(frame.File); err == nil {
			frame.File = path
		}
	} else if strings.HasPrefix(frame.File, "data:") {
		frame.File = "data:" // the rest is source code
	}
	return frame
}
