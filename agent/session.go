package agent

import (
	"cmp"
	"io"
	"math/rand/v2"
	"os"
	"runtime"
	"slices"
	"strconv"
	"syscall"
	"time"

	"golang.org/x/sys/unix"

	"github.com/sandprof/sandprof/adaptive"
	"github.com/sandprof/sandprof/agent/internal/heap"
	"github.com/sandprof/sandprof/agent/internal/marks"
	"github.com/sandprof/sandprof/agent/internal/monitor"
	"github.com/sandprof/sandprof/agent/internal/profiler"
	"github.com/sandprof/sandprof/agent/internal/recorder"
	"github.com/sandprof/sandprof/agent/internal/transfers"
	"github.com/sandprof/sandprof/agent/internal/tree"
	"github.com/sandprof/sandprof/agent/internal/wake"
	"github.com/sandprof/sandprof/internal/cgroup"
	"github.com/sandprof/sandprof/internal/proc"
	"github.com/sandprof/sandprof/platforms"
	"github.com/sandprof/sandprof/window"
)

// target is what a session profiles, and where it speaks.
type target struct {
	scope tree.Scope
	// helpers are the agent's other processes.
	helpers []int
	// inputs are what the caller's own goroutines wait on.
	inputs         []syscall.Conn
	address        string
	stdout, stderr io.Writer
	// wrapping means that the agent set the workload's environment.
	wrapping bool
	// whyNoHook is empty if the workload's Python processes get the hook.
	whyNoHook string
}

// session is one stream, from the agent's start to its end.
type session struct {
	serverTags string
	started    time.Time
	gVisor     bool
	monitor    *monitor.Monitor
	ground     *ground
	output     *output

	timer  *wake.Timer
	napper *wake.Napper
	// napFrom is when other goroutines will have dealt with what ended the last nap.
	napFrom   time.Duration
	tripwires tripwires
	execs     execListener
	tracer    tracer
	inbox     inbox
	// tasks lets other goroutines act on the loop's.
	tasks chan func()
}

// newSession connects the monitor's parts to the real system.
func newSession(config Config, target target) (*session, error) {
	tuneRuntime()
	place, fs, self := here(&config), proc.New("/proc"), os.Getpid()
	gVisor := place.Tier == platforms.GVisor
	servers, err := config.servers(&place)
	if err != nil {
		return nil, err
	}
	budget := cmp.Or(config.CPUBudget, DefaultCPUBudget)

	scope := target.scope
	scope.Self, scope.CPUs = self, runtime.NumCPU()
	kernel, err := tree.NewLive(fs)
	if err != nil {
		return nil, err
	}
	processes, err := tree.New(kernel, scope)
	if err != nil {
		return nil, err
	}
	// The sandbox is the one around the workload, which need not be a sidecar's own.
	resident := cmp.Or(scope.Keeper, scope.Root, self)
	s := &session{gVisor: gVisor, serverTags: config.serverTags(), tasks: make(chan func())}
	s.tripwires = newTripwires(config.NoCPUTimers, gVisor && pollsCPUTimers())
	stream := randomName()
	s.output = newOutput(config, stream, target.stdout, target.stderr)
	if s.output.connect(servers, &place); servers.serve != nil {
		target.inputs = append(target.inputs, s.serve(servers.serve, config.Token)...)
	}
	s.tracer = s.newTracer(config, fs, target.whyNoHook)
	notes, err := s.openInputs(target, resident, budget)
	if err != nil {
		return nil, err
	}

	threads := profiler.NewProcThreads(fs)
	s.ground = newGround(config, fs, gVisor, target)
	runtimes, err := s.ground.runtimes(s.tracer.Hooks)
	if err != nil {
		notes = append(notes, window.Note{Topic: window.TopicStacks, Reason: err.Error()})
	}
	stacks := profiler.New(threads, runtimes...)
	meter := newMemoryMeter(fs, place.Tier, resident, budget, stacks)
	parts := monitor.Parts{
		Tree: processes, Profiler: stacks, Output: s.output, Notes: notes, Sources: []monitor.Source{s.tracer},
		Memory: meter, DearLooks: gVisor, Caches: s.ground.store,
		Transfers: transfers.NewMeter(fs, gVisor, processes.Members(), resident),
		Pacer:     adaptive.NewPacer(adaptive.Config{Rate: config.Rate, Budget: (1 - censusShare) * budget, MarksPeaks: !gVisor, Seed: rand.Uint64()}), //nolint:gosec // for jitter
		Flusher:   place.flusher(len(servers.each) > 0),
		Self:      newSelf(fs, gVisor, target.helpers),
	}
	if place.sandbox.CPUs = scope.CPUs; place.Tier == platforms.Container {
		place.sandbox.CPULimit = cgroup.CPULimit("/proc/" + strconv.Itoa(resident) + "/root/sys/fs/cgroup")
	}
	var epoch unix.Timespec
	s.started, _ = time.Now(), unix.ClockGettime(unix.CLOCK_MONOTONIC, &epoch)
	parts.Marks = marks.New(markedSystem{meter, fs, threads}, scope.Root, processes.Members(), time.Duration(epoch.Nano()))
	stacks.Use(profiler.Sources{
		Feed: s.ground.feed(), LastResort: s.ground.ptrace(), Epoch: time.Duration(epoch.Nano()),
		OnHeap: func(p *tree.Process, allocator string, held, live int64) {
			meter.Report(p, allocator, heap.Share{Held: held, Live: live})
		},
	})
	stacks.Label(parts.Marks, config.Checkpoints == window.CheckpointsFull)
	parts.Waits = s.ground.waits(stacks, budget, time.Duration(epoch.Nano()))
	parts.Recorder = recorder.New(place.sandbox, stream, window.InstantOf(s.started), randomName)
	s.monitor = monitor.New(parts, window.InstantOf(s.started))
	s.followIdentity(&place, stream, servers.traces)
	return s, nil
}

// followIdentity places the stream in its trace, and begins another whenever the sandbox gets another id.
func (s *session) followIdentity(p *place, stream string, traces bool) {
	caller, id := window.ParseTraceparent(os.Getenv(TraceparentVariable)), p.sandbox.ID
	trace := func() {
		if link := (window.Link{Stream: stream}); traces {
			s.monitor.Marks.Trace(marks.Tracing{Caller: caller, Run: link.RunSpan(caller), Random: rand.Uint64})
		}
	}
	if trace(); p.currentID == nil {
		return
	}
	s.monitor.Renamed = func() (string, string) {
		if current := p.currentID(); current != "" && current != id {
			id, stream = current, randomName()
			trace()
			return id, stream
		}
		return "", ""
	}
}

// openInputs opens all that can wake the loop, and says what is lost for want of any.
func (s *session) openInputs(target target, resident int, budget float64) (notes []window.Note, err error) {
	inputs := slices.Clone(target.inputs)
	if s.execs, err = newExecListener(resident); err == nil {
		inputs = append(inputs, s.execs.watch)
	} else {
		notes = []window.Note{{Topic: window.TopicProcesses, Reason: err.Error() + ", so brief processes go unnamed"}}
	}
	if s.inbox, err = newInbox(target.address, budget, s.gVisor); err == nil {
		inputs = append(inputs, s.inbox.server)
	} else {
		notes = append(notes, window.Note{Topic: window.TopicMarks, Reason: err.Error() + ", so no marks arrive"})
	}
	if s.timer, err = wake.NewTimer(); err != nil {
		return nil, err
	}
	s.napper, err = wake.NewNapper(inputs...)
	return notes, err
}

func (s *session) now() monitor.Time {
	now := time.Now()
	return monitor.Time{Run: now.Sub(s.started), Wall: window.InstantOf(now)}
}

func (s *session) hasEnded(p *tree.Process) bool {
	return p.Zombie || s.monitor.Tree.Member(p.PID) != p
}

// finish closes the stream. end is nil if the workload's status is unknown.
func (s *session) finish(end *monitor.End) {
	for rounds := 0; rounds < lastRounds && s.collect(); rounds++ {
		s.look(monitor.Marked)
	}
	s.monitor.Finish(s.now(), end)
}

func (s *session) close() {
	go s.execs.close() // the kernel's wait for it passes while the last window is written
	s.monitor.Profiler.Close()
	s.ground.close()
	s.output.close()
}
