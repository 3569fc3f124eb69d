// Package goprofile gives sandprof-agent the stacks of a Go program where the sandbox
// has no perf events, as in gVisor and Docker:
//
//	import _ "github.com/sandprof/sandprof/agent/goprofile"
//
// It does nothing unless an agent is there when the program starts, and it prints nothing.
// Go allows one CPU profile at a time. This package gives way to one that the program
// starts as it begins; a program that starts one later must first call Stop.
package goprofile

// Stop uploads what has not been sent, and ends profiling for good. Go has no hook at
// exit, so without it up to the last second has no stacks of its own. It waits two seconds at most.
func Stop() { stop() }
