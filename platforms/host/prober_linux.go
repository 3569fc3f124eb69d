package host

import (
	"fmt"
	"slices"
	"sync"
	"time"

	"github.com/sandprof/sandprof/platforms/host/internal/find"
	"github.com/sandprof/sandprof/platforms/host/internal/machine"
)

// Prober finds a machine's sandboxes and measures them. It is safe for concurrent use.
type Prober struct {
	config Config
	view   *machine.View
	// Whatever can wait is done by these, without the lock.
	surveyors, askers *crew

	mu     sync.Mutex
	finder *find.Finder
	// probes are in the order of finding, so that a sandbox's end is told before its successor's start.
	probes    []*probe
	bySandbox map[*find.Sandbox]*probe
	tracing   tracing
	// scanned is the time up to which Read has used its allowance of scans.
	scanned time.Time
	closed  bool
}

// New starts no probing yet: the first Poll finds the sandboxes that already run.
func New(config Config) (*Prober, error) {
	if config.Now == nil {
		config.Now = time.Now
	}
	view, err := machine.Open(config.Root)
	if err != nil {
		return nil, fmt.Errorf("host probes: %w", err)
	}
	finder, err := find.New(view, config.Under)
	if err != nil {
		return nil, fmt.Errorf("host probes: %w", err)
	}
	for _, pid := range config.Wasm {
		if err := finder.AddWasm(pid); err != nil {
			return nil, fmt.Errorf("host probes: %w", err)
		}
	}
	return &Prober{
		config: config, view: view, finder: finder, bySandbox: map[*find.Sandbox]*probe{},
		// Another root's pids would name other processes to this kernel.
		tracing:   tracing{off: config.NoEBPF || !view.Live},
		surveyors: newCrew(2), askers: newCrew(8),
	}, nil
}

// Poll is to be called about once a second. It returns the readings that are due, and a last one for each sandbox that is gone.
func (p *Prober) Poll() []Reading {
	var due []*probe
	var firstJobs []chan struct{}
	probes, now := p.scan()
	for _, probe := range probes {
		if isDue, jobs := p.check(probe, now); isDue {
			due, firstJobs = append(due, probe), append(firstJobs, jobs...)
		}
	}
	await(firstJobs)
	readings := make([]Reading, 0, len(due))
	for _, probe := range due {
		if reading, ok := p.take(probe); ok {
			readings = append(readings, reading)
		}
	}
	return readings
}

func (p *Prober) scan() ([]*probe, time.Time) {
	p.mu.Lock()
	defer p.mu.Unlock()
	now := p.config.Now()
	if p.closed {
		return nil, now
	}
	p.finder.Scan(now)
	p.takeNews(now)
	p.probes = slices.DeleteFunc(p.probes, func(probe *probe) bool { return probe.ended })
	return slices.Clone(p.probes), now
}

// check reports whether a reading is due, and starts the jobs for it. It returns those of a first reading.
// Like take, it locks for one sandbox at a time, so that Read and SandboxOf get their turns.
func (p *Prober) check(probe *probe, now time.Time) (due bool, firstJobs []chan struct{}) {
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.closed {
		return false, nil
	}
	s := probe.sandbox
	spent, exists := p.view.CPU(s.Main.PID)
	if !exists || s.Main.Gone || p.finder.Named(s.ID) != s {
		return true, nil
	}
	if !probe.isDue(now) {
		probe.keepUp(spent, now)
		return false, nil
	}
	for _, done := range [...]chan struct{}{p.ask(probe, now), p.survey(probe, now)} {
		if done != nil && probe.polled.IsZero() {
			firstJobs = append(firstJobs, done)
		}
	}
	return true, firstJobs
}

func (p *Prober) takeNews(now time.Time) {
	news := p.finder.News()
	for _, sandbox := range news.Sandboxes {
		probe := newProbe(p.view, sandbox, now)
		p.probes, p.bySandbox[sandbox] = append(p.probes, probe), probe
	}
	for _, arrival := range news.Arrivals {
		if probe := p.bySandbox[arrival.Sandbox]; probe != nil {
			p.tracing.watch(probe, arrival.PID)
		}
	}
}

func (p *Prober) take(probe *probe) (Reading, bool) {
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.closed || probe.ended {
		return Reading{}, false
	}
	now := p.config.Now()
	if probe.ended = !p.finder.Alive(probe.sandbox); probe.ended {
		// Its cgroup or its zombie may hold the last of its CPU, unless the first is a successor's by now.
		if p.finder.Named(probe.sandbox.ID) == probe.sandbox {
			probe.meter.ReadCPU()
		}
		p.tracing.read(probe)
		p.tracing.forget(probe)
		p.finder.End(probe.sandbox)
		delete(p.bySandbox, probe.sandbox)
		return probe.reading(now), true
	}
	probe.meter.ReadCPU()
	probe.meter.ReadRest()
	p.tracing.read(probe)
	probe.schedule(now)
	return probe.reading(now), true
}

// Read returns a sandbox's CPU as it is now, with its other figures as they last were.
// It never says that a sandbox has ended: Poll does, once.
func (p *Prober) Read(id string) (Reading, bool) {
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.closed {
		return Reading{}, false
	}
	now := p.config.Now()
	// A known sandbox may have new processes too.
	if p.mayScan() {
		p.finder.Scan(now)
		p.takeNews(now)
	}
	probe := p.bySandbox[p.finder.Named(id)]
	if probe == nil {
		return Reading{}, false
	}
	if probe.meter.ReadCPU(); probe.polled.IsZero() {
		probe.meter.ReadRest()
	}
	return probe.reading(now), true
}

// mayScan limits the scans that guests can cause.
func (p *Prober) mayScan() bool {
	const gap, burst = 20 * time.Millisecond, 50
	now := time.Now()
	if earliest := now.Add(-burst * gap); p.scanned.Before(earliest) {
		p.scanned = earliest
	}
	if p.scanned.After(now) {
		return false
	}
	p.scanned = p.scanned.Add(gap)
	return true
}

// SandboxOf names the sandbox of a host's process, such as the peer of a unix socket.
func (p *Prober) SandboxOf(pid int) (id string, ok bool) {
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.closed || pid <= 0 {
		return "", false
	}
	now := p.config.Now()
	sandbox := p.finder.Owner(pid, now)
	p.takeNews(now)
	if sandbox == nil {
		return "", false
	}
	return sandbox.ID, true
}

// Close releases what the Prober holds. It does not wait for a socket that is slow to answer.
func (p *Prober) Close() error {
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.closed {
		return nil
	}
	p.closed = true
	p.surveyors.stop()
	p.askers.stop()
	return p.tracing.close()
}
