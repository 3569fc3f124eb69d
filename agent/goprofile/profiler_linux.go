package goprofile

import (
	"bytes"
	"os"
	"runtime/metrics"
	"runtime/pprof"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"syscall"
	"time"
	"unsafe"

	"github.com/grafana/pyroscope-go/godeltaprof"
)

const (
	// The program has grace to start a profile of its own. Ours then double in length, so that a brief program loses little.
	grace, longestProfile = 50 * time.Millisecond, time.Second
	// A profile goes on until it has busyCPU, which is far more than an upload costs.
	// Up to idleCPU between two looks is taken for their own cost.
	busyCPU, idleCPU = 50 * time.Millisecond, 5 * time.Millisecond
	// A heap profile costs in proportion to its size, so a large one is made less often.
	heapInterval, heapIntervalPerByte = time.Second, 300 * time.Microsecond
	stopPatience                      = 2 * time.Second
)

// running is nil unless there is an agent.
var running *profiler

func init() {
	// Such a program starts its profile at a time that is not known, and dies if it cannot.
	wantsOwn := slices.ContainsFunc(os.Args, func(arg string) bool { return strings.Contains(arg, "cpuprofile") })
	if wantsOwn {
		return
	} else if link := findAgent(); link != nil {
		running = &profiler{link: link, stopping: make(chan struct{}), done: make(chan struct{})}
		go running.run()
	}
}

func stop() {
	if running == nil {
		return
	}
	running.stopOnce.Do(func() { close(running.stopping) })
	select {
	case <-running.done:
	case <-time.After(stopPatience):
	}
}

// profiler does not use a pyroscope.Session, which stops whatever CPU profile is running, and uploads while idle.
type profiler struct {
	link           *link
	stopOnce       sync.Once
	stopping, done chan struct{}

	cpu      *cpuProfile
	heap     *godeltaprof.HeapProfiler
	heapNext time.Time
}

type cpuProfile struct {
	data    bytes.Buffer
	started time.Time
	used    time.Duration
	// ended is set by the first write, which comes once anybody has stopped the profile.
	ended atomic.Bool
}

func (c *cpuProfile) Write(data []byte) (int, error) {
	c.ended.Store(true)
	return c.data.Write(data)
}

func (c *cpuProfile) isWorthSending(used time.Duration) bool {
	c.used = min(c.used+idleCPU, used)
	return used-c.used >= busyCPU
}

func (p *profiler) run() {
	defer close(p.done)
	timer := time.NewTimer(grace)
	for length := grace; !p.link.gone.Load(); timer.Reset(length) {
		select {
		case <-p.stopping:
			p.upload(p.endCPU(), true)
			p.link.close()
			return
		case <-timer.C:
		}
		length = min(2*length, longestProfile)
		if p.cpu == nil {
			p.startCPU()
		} else if p.cpu.isWorthSending(usedCPU()) || p.cpu.ended.Load() {
			ended := p.endCPU()
			if ended != nil {
				p.startCPU()
			}
			p.upload(ended, false)
		}
	}
	p.endCPU()
	p.link.close()
}

// startCPU does nothing while the program's own profile runs.
func (p *profiler) startCPU() {
	next := &cpuProfile{started: time.Now(), used: usedCPU()}
	if pprof.StartCPUProfile(next) != nil {
		return
	}
	p.cpu = next
	// Go also samples by a timer on each thread. This one would outlive an exec, and its signal kill the new program.
	const itimerProf = 2
	var off [2]syscall.Timeval
	_, _, _ = syscall.RawSyscall(syscall.SYS_SETITIMER, itimerProf, uintptr(unsafe.Pointer(&off)), 0)
}

// endCPU returns nil if the program has stopped the profile, and so may be running its own.
func (p *profiler) endCPU() *cpuProfile {
	ended := p.cpu
	if p.cpu = nil; ended == nil || ended.ended.Load() {
		return nil
	}
	pprof.StopCPUProfile()
	return ended
}

func (p *profiler) upload(cpu *cpuProfile, last bool) {
	if cpu == nil {
		return
	}
	held, live := heapSize()
	p.link.send(cpu.data.Bytes(), cpu.started, held, live)
	if p.heap == nil {
		p.heap, p.heapNext = godeltaprof.NewHeapProfiler(), time.Now().Add(heapInterval)
	}
	if last || time.Now().After(p.heapNext) {
		var data bytes.Buffer
		if p.heap.Profile(&data) == nil {
			p.link.send(data.Bytes(), cpu.started, held, live)
		}
		p.heapNext = time.Now().Add(max(heapInterval, time.Duration(data.Len())*heapIntervalPerByte))
	}
}

func usedCPU() time.Duration {
	var usage syscall.Rusage
	_ = syscall.Getrusage(syscall.RUSAGE_SELF, &usage)
	return time.Duration(usage.Utime.Nano() + usage.Stime.Nano())
}

// heapSize counts the runtime's own memory as in use. Unlike runtime.ReadMemStats, it does not stop the program.
func heapSize() (held, live uint64) {
	const total, released, free, unused = 0, 1, 2, 3
	samples := []metrics.Sample{total: {Name: "total"}, released: {Name: "heap/released"}, free: {Name: "heap/free"}, unused: {Name: "heap/unused"}}
	for i := range samples {
		samples[i].Name = "/memory/classes/" + samples[i].Name + ":bytes"
	}
	metrics.Read(samples)
	if slices.ContainsFunc(samples, func(s metrics.Sample) bool { return s.Value.Kind() != metrics.KindUint64 }) {
		return 0, 0
	}
	held = samples[total].Value.Uint64() - samples[released].Value.Uint64()
	return held, held - samples[free].Value.Uint64() - samples[unused].Value.Uint64()
}
