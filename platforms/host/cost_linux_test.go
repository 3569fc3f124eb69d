package host

import (
	"fmt"
	"os"
	"runtime"
	"strconv"
	"testing"
	"time"

	"golang.org/x/sys/unix"

	"github.com/sandprof/sandprof/internal/rig"
)

func ownCPU() time.Duration {
	var spent unix.Timespec
	_ = unix.ClockGettime(unix.CLOCK_PROCESS_CPUTIME_ID, &spent) // It cannot fail.
	return time.Duration(spent.Nano())
}

func liveHeap() int64 {
	var stats runtime.MemStats
	runtime.GC()
	runtime.ReadMemStats(&stats)
	return int64(stats.HeapAlloc)
}

// measure counts each poll as a second. With paced it is one, so that the caches are as cold as in use.
func measure(b *testing.B, config Config, count int, paced bool) {
	var ahead time.Duration
	if !paced {
		start := time.Now()
		config.Now = func() time.Time { return start.Add(ahead) }
	}
	empty := liveHeap()
	p := open(b, config)
	found := map[string]bool{}
	poll := func() {
		if ahead += time.Second; paced {
			time.Sleep(time.Second)
		}
		for _, r := range p.Poll() {
			found[r.Sandbox.ID] = true
		}
	}
	before := ownCPU()
	for range youth/time.Second + 5 {
		poll()
	}
	settle(p)
	if len(found) != count {
		b.Fatalf("found %d of %d sandboxes", len(found), count)
	}
	first, held := ownCPU()-before, liveHeap()-empty
	before = ownCPU()
	for b.Loop() {
		poll()
	}
	settle(p)
	b.ReportMetric(float64((ownCPU()-before).Microseconds())/float64(b.N*count), "µs/sandbox/s")
	b.ReportMetric(float64(first.Microseconds())/float64(count), "first-µs/sandbox")
	b.ReportMetric(float64(held)/float64(count), "heap-B/sandbox")
}

// BenchmarkReal probes real sandboxes, as many as PROBED says, in real time. One in five wakes 20 times a second.
func BenchmarkReal(b *testing.B) {
	count, err := strconv.Atoi(os.Getenv("PROBED"))
	if err != nil {
		count = 40
	}
	for _, place := range []rig.Place{rig.Runsc, rig.Runc, "qemu"} {
		b.Run(string(place), func(b *testing.B) {
			for i := range count {
				sandbox := &rig.Sandbox{Place: place, Dir: rig.Dir(b)}
				argv := []string{"sh", "-c", "echo ready; read x"}
				switch {
				case place == "qemu":
					// Its firmware finds nothing to boot.
					sandbox.Place, argv = rig.Native, []string{
						"sh", "-c", `echo ready; exec "$@"`, "sh", rig.Need(b, "qemu-system-x86_64"), "-m", "128", "-nodefaults", "-display", "none",
						"-name", fmt.Sprint(i, ",debug-threads=on"), "-device", "virtio-balloon", "-qmp", "unix:qmp,server=on,wait=off",
					}
				case i%5 == 0:
					argv = []string{"python3", "-uc", "import time\nprint('ready')\nwhile True: time.sleep(0.05)"}
				}
				sandbox.Start(b, argv...).Await(b, "ready")
			}
			measure(b, Config{Under: os.Getpid()}, count, true)
		})
	}
}

// BenchmarkNode shows how the costs grow on a full node, made of files. Those are read differently from a
// kernel's: it has no CPU clocks to ask and no newest pid, and its smaps cost no walk.
func BenchmarkNode(b *testing.B) {
	const count = 2400
	m := newFixture(b)
	for i := range count {
		pid := 10 * (i + 1)
		m.run(
			task{pid: pid, parent: 1, memory: []region{heap(4)}, argv: fmt.Sprint("containerd-shim-runsc-v1 -id s", i)},
			task{pid: pid + 1, parent: pid, inner: 1, memory: []region{heap(4)}, argv: "runsc-gofer gofer"},
			task{pid: pid + 2, parent: pid, memory: sentryMemory(9), argv: fmt.Sprint("runsc-sandbox --root=/r boot s", i)},
			task{pid: pid + 3, parent: pid + 2},
			task{pid: pid + 4, parent: pid + 3},
		)
		m.memfd(pid+2, 8, "runsc-memory", 0)
	}
	measure(b, m.config(), count, false)
}
