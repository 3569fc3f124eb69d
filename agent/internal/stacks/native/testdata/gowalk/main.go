// Command gowalk passes through each kind of frame between two breakpoints.
package main

import (
	"runtime"
	"time"
	_ "unsafe" // for linkname
)

var (
	kept    []byte
	foreign = func() {}
)

func init() { runtime.LockOSThread() }

//go:noinline
func leaf(n int) int { return n + 1 }

func inlined(n int) int { return leaf(n) * 2 }

//go:noinline
func outer(n int) int {
	return inlined(n) + 1 // the line of the call
}

//go:noinline
func onSystemStack() { kept = make([]byte, 64<<10) }

//go:noinline
func timed() int { return time.Now().Nanosecond() }

//go:noinline
func grow(depth int) byte {
	var room [4096]byte
	if room[depth] = 1; depth > 0 {
		return grow(depth-1) + room[depth/2]
	}
	return 0
}

// procPin keeps the scheduler from taking the thread, however slowly it is stepped.
//
//go:linkname procPin runtime.procPin
func procPin() int

func main() {
	grow(4) // so that the stack does not move later
	procPin()
	runtime.Breakpoint()
	outer(1)
	onSystemStack()
	timed()
	foreign()
	runtime.Breakpoint()
}
