package extension

import (
	"path"
	"slices"
	"strings"

	"github.com/sandprof/sandprof/window"
)

// interpreterLoop runs Python's frames. Even a stripped CPython exports it.
const interpreterLoop = "_PyEval_EvalFrameDefault"

// insideInterpreter gives the native frames that the innermost Python function has called, without the glue that led to them.
func (r *reader) insideInterpreter(frames []*window.Frame) []*window.Frame {
	if at := slices.IndexFunc(frames, func(f *window.Frame) bool { return strings.HasPrefix(f.Function, interpreterLoop) }); at >= 0 {
		r.interpreter, frames = fileOf(frames[at]), frames[:at]
	}
	end := len(frames)
	for end > 0 && r.isGlue(frames[end-1]) {
		end--
	}
	if end > 0 && end == len(frames)-1 && frames[end].Function == window.FrameTruncated {
		return frames // Frames of the extension may be missing, so the mark stays.
	}
	return frames[:end]
}

func (r *reader) isGlue(frame *window.Frame) bool {
	file := fileOf(frame)
	if file == "" {
		return frame.Function == window.FrameTruncated
	}
	name := path.Base(file)
	for _, prefix := range [...]string{"python", "libpython", "libc.so", "libc-", "libpthread", "ld-", "[vdso]"} {
		if strings.HasPrefix(name, prefix) && !isExtension(file) {
			return true
		}
	}
	return file == r.interpreter
}

// fileOf drops the build id from a frame that has no symbol.
func fileOf(frame *window.Frame) string {
	file, _, _ := strings.Cut(frame.File, "#")
	return file
}
