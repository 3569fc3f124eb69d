// Package memory measures the workload's resident memory, its heap and the
// sandbox's memory, and tells an out-of-memory kill from other deaths.
package memory

import "github.com/sandprof/sandprof/window"

// Level is one figure at one look, in bytes.
type Level struct {
	// Source names where it was read, and is empty if the figure is unknown.
	Source string
	Value  int64
	// Peak is the highest since the last look, and Program what caused it, if that is known.
	Peak    int64
	Program string
}

func (l *Level) set(source string, value int64) {
	*l = Level{Source: source, Value: value, Peak: value}
}

// Reading holds the figures of window.Memory at one look.
type Reading struct {
	RSS, PSS, Heap                    Level
	Sandbox, WorkingSet, Cache, Tmpfs Level
	// Live is the part of Heap that is in use.
	Live Level
	// Classes is nil before the first survey. It is replaced, never changed.
	Classes *window.Classes
	// Standing is the heap as it last was while the workload worked, and not as it was taken down.
	Standing Standing
}

// Standing is one reading of the heap. Its Classes are nil before the first.
type Standing struct {
	Heap    int64
	Classes *window.Classes
	// Live counts only if LiveKnown. Allocators is replaced, never changed.
	Live       int64
	LiveKnown  bool
	Allocators []window.Allocator
}
