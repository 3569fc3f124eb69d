// Package origin tells a workload's own code from the code that it uses.
package origin

import (
	"regexp"
	"strings"

	"github.com/sandprof/sandprof/window"
)

var libraryPath = regexp.MustCompile(`^(<frozen |node:|/rustc/|(java|javax|jdk|sun)/|(/usr)?/(lib|lib64|bin|sbin)/)|\.(whl|egg)/|\.so(\.\d+)*$|` +
	`(^|/)((site|dist)-packages|lib(64)?/python\d[\d.]*(t|zip)?|node_modules|pkg/mod|go[\d.-]*/src|\.cargo/registry)/`)

// IsLibrary guesses whether a file came with a runtime, the system or a package manager.
func IsLibrary(path string) bool { return path == "" || libraryPath.MatchString(path) }

// IsUnknown reports whether a frame stands for code that was not seen. Some bracketed ones name a part of a runtime instead.
func IsUnknown(frame window.Frame) bool {
	return frame.File == "" && window.IsBracketed(frame.Function) && frame.Function != window.FrameCollector && frame.Function != window.FrameEventLoop
}

// WithoutImportPath drops the folders before a Go function's package. Those in its receiver or its type arguments stay.
func WithoutImportPath(function string) string {
	qualified := function[:strings.IndexAny(function+" ", "[(< ")]
	return function[strings.LastIndexByte(qualified, '/')+1:]
}
