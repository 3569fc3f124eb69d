// Command gosplit spends 50, 30 and 20 percent of some CPU-seconds in three functions, and writes the true split.
package main

import (
	"fmt"
	"os"
	"strconv"
	"syscall"
	"time"
	_ "unsafe" // for linkname
)

var sink int

// procPin keeps the goroutine on its thread and the scheduler off it, so that the thread's clock is the truth.
//
//go:linkname procPin runtime.procPin
func procPin() int

//go:linkname procUnpin runtime.procUnpin
func procUnpin()

func used() float64 {
	var usage syscall.Rusage
	_ = syscall.Getrusage(syscall.RUSAGE_THREAD, &usage)
	return time.Duration(usage.Utime.Nano() + usage.Stime.Nano()).Seconds()
}

//go:noinline
func burn(seconds float64) float64 {
	start := used()
	for used()-start < seconds {
		for i := range 5000000 {
			sink += i
		}
	}
	return used() - start
}

//go:noinline
func first(seconds float64) float64 { return burn(0.5 * seconds) }

//go:noinline
func second(seconds float64) float64 { return burn(0.3 * seconds) }

//go:noinline
func third(seconds float64) float64 { return burn(0.2 * seconds) }

func main() {
	seconds, _ := strconv.ParseFloat(os.Args[1], 64)
	procPin()
	a, b, c := first(seconds), second(seconds), third(seconds)
	procUnpin()
	split := fmt.Appendf(nil, `{"main.first": %f, "main.second": %f, "main.third": %f}`, a, b, c)
	if err := os.WriteFile("split", split, 0o644); err != nil {
		panic(err)
	}
}
