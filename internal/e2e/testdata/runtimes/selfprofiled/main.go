// Selfprofiled divides its CPU between two functions, and writes the true split to the file "split".
// Its argument says how it is profiled. SANDPROF_AGENT=none turns the import off.
package main

import (
	"bytes"
	"fmt"
	"io"
	"net"
	"net/http"
	_ "net/http/pprof"
	"os"
	"runtime"
	"runtime/pprof"
	"syscall"
	"time"
	"unsafe"

	"github.com/grafana/pyroscope-go"
	"golang.org/x/sys/unix"

	"github.com/sandprof/sandprof/agent/goprofile"
)

var (
	sink uint64
	kept [][]byte
)

func threadCPU() time.Duration {
	var now unix.Timespec
	// An ordinary call would wake other threads, which is dear in gVisor.
	syscall.RawSyscall(unix.SYS_CLOCK_GETTIME, unix.CLOCK_THREAD_CPUTIME_ID, uintptr(unsafe.Pointer(&now)), 0)
	return time.Duration(now.Nano())
}

//go:noinline
func spin(length time.Duration) (used time.Duration) {
	for start := threadCPU(); used < length; used = threadCPU() - start {
		for i := range uint64(4_000_000) {
			sink = sink*6364136223846793005 + i
		}
	}
	return used
}

//go:noinline
func heavy() time.Duration { return spin(140 * time.Millisecond) }

//go:noinline
func light() time.Duration { return spin(60 * time.Millisecond) }

//go:noinline
func hoard() {
	for range 32 {
		kept = append(kept, make([]byte, 1<<20))
		for at := 0; at < 1<<20; at += 4096 {
			kept[len(kept)-1][at] = 1
		}
	}
	// A heap profile is as of the last collection.
	runtime.GC()
	runtime.GC()
}

func work(length time.Duration) {
	runtime.LockOSThread()
	var inHeavy, inLight time.Duration
	for inHeavy+inLight < length {
		inHeavy, inLight = inHeavy+heavy(), inLight+light()
	}
	must(os.WriteFile("split", fmt.Appendf(nil, `{"heavy": %f, "light": %f}`, inHeavy.Seconds(), inLight.Seconds()), 0o644))
}

func main() {
	const length = 3 * time.Second
	switch os.Args[1] {
	case "import":
		hoard()
		work(length)
		awaitFlush()
	case "scrape":
		listener, err := net.Listen("tcp", os.Args[2])
		must(err)
		hoard()
		go http.Serve(listener, nil)
		work(length)
		awaitFlush()
	case "sdk":
		profiler, err := pyroscope.Start(pyroscope.Config{ApplicationName: "app", ServerAddress: "http://" + os.Args[2], UploadRate: time.Second})
		must(err)
		hoard()
		work(length * 2 / 3)
		profiler.Flush(true)
	case "exec":
		awaitImport()
		must(syscall.Exec("/bin/sh", []string{"sh", "-c", `i=0; while [ $((i += 1)) -lt 50000 ]; do :; done; echo survived`}, nil))
	case "own":
		awaitImport()
		goprofile.Stop()
		must(pprof.StartCPUProfile(io.Discard))
		fmt.Println("survived")
	}
}

func awaitFlush() {
	fmt.Println("done")
	_, err := os.Stdin.Read(make([]byte, 1))
	must(err)
}

// awaitImport waits until the import holds Go's profiler.
func awaitImport() {
	for stacks := make([]byte, 1<<20); !bytes.Contains(stacks[:runtime.Stack(stacks, true)], []byte("pprof.profileWriter")); {
		time.Sleep(10 * time.Millisecond)
	}
	time.Sleep(10 * time.Millisecond)
}

func must(err error) {
	if err != nil {
		panic(err)
	}
}
