// As split.c, in a file named after itself. A second argument has it sleep afterwards, that many seconds in all, and adds the true waits.
package main

import (
	"fmt"
	"os"
	"path/filepath"
	"runtime"
	"strconv"
	"syscall"
	"time"
	"unsafe"
)

func used() float64 {
	const threadCPU = 3
	var now syscall.Timespec
	syscall.RawSyscall(syscall.SYS_CLOCK_GETTIME, threadCPU, uintptr(unsafe.Pointer(&now)), 0)
	return float64(now.Nano()) / 1e9
}

// churn has no frame, so the frame pointers skip its caller.
//
//go:noinline
func churn() (state int) {
	for i := range 500_000 {
		state = state*31 + i
	}
	return state
}

//go:noinline
func heavy(seconds float64) float64 {
	start := used()
	for used()-start < seconds {
		churn()
	}
	return used() - start
}

//go:noinline
func light(seconds float64) float64 {
	start := used()
	for used()-start < seconds {
		churn()
	}
	return used() - start
}

// sleep blocks the thread itself, and returns the time that it was off the processor.
//
//go:noinline
func sleep(seconds float64) float64 {
	start, cpu := time.Now(), used()
	left := syscall.NsecToTimespec(int64(seconds * 1e9))
	for syscall.Nanosleep(&left, &left) == syscall.EINTR {
	}
	return time.Since(start).Seconds() - (used() - cpu)
}

// naps are too short for any sampling to see.
//
//go:noinline
func naps(seconds float64) (waited float64) {
	for range 50 {
		waited += sleep(seconds / 50)
	}
	return waited
}

//go:noinline
func slumber(seconds float64) float64 { return sleep(seconds) }

func main() {
	runtime.LockOSThread()
	seconds, _ := strconv.ParseFloat(os.Args[1], 64)
	split := fmt.Sprintf(`"heavy": %f, "light": %f`, heavy(0.6*seconds), light(0.4*seconds))
	if len(os.Args) > 2 {
		seconds, _ = strconv.ParseFloat(os.Args[2], 64)
		split += fmt.Sprintf(`, "naps": %f, "slumber": %f`, naps(0.3*seconds), slumber(0.7*seconds))
	}
	if err := os.WriteFile(filepath.Base(os.Args[0])+".json", []byte("{"+split+"}\n"), 0o644); err != nil {
		panic(err)
	}
}
