package profiler

import (
	"cmp"
	"maps"
	"slices"
	"time"

	"github.com/sandprof/sandprof/agent/internal/marks"
	"github.com/sandprof/sandprof/agent/internal/stacks"
	"github.com/sandprof/sandprof/agent/internal/tree"
	"github.com/sandprof/sandprof/window"
)

const (
	// The feed starts once processes without a reader have used worthFeed in a second, and stops when they have not for feedLinger.
	worthFeed, feedLinger = 10 * time.Millisecond, 10 * time.Second
	// The agent takes its own samples until no process has started for settledTime, and no reader's has run for a second.
	settledTime = 100 * time.Millisecond
)

// feeder follows the kernel's sampler.
type feeder struct {
	stacks.Feed
	running bool
	failure error
	// bare is the CPU since bareSince that no reader covers. The feed was last worth having at wantedAt.
	bare, bareSince, wantedAt time.Duration
	notBefore                 time.Duration

	members []*tree.Process
	exits   []tree.Exit
	// held are the samples of this look, whose frames lie in frames.
	held   []heldSample
	frames []*window.Frame
	pools  map[string]*pool
}

type heldSample struct {
	stacks.Sample
	waited bool
	// scope is known if the process was, and is that from before this look's marks.
	scope  marks.Scope
	scoped bool
}

// pool is a program's CPU that no reader covers, and the feed's samples of it.
type pool struct {
	bare, sampled estimates
}

// Witness implements tree.Witness. The samples wait for Account.
func (p *Profiler) Witness(members []*tree.Process) (exits []tree.Exit, all bool) {
	f := &p.feed
	if f.members, f.exits = members, f.exits[:0]; f.running {
		f.Collect(p.treeMoment(), members, feedSink{p})
	}
	return f.exits, f.running
}

func (p *Profiler) treeMoment() stacks.Moment {
	moment := p.moment
	moment.Used, moment.Quiet = p.used, p.now-p.active
	return moment
}

// CountsWaits reports whether the kernel tells of a process's waits.
func (p *Profiler) CountsWaits(pid int) bool {
	return p.feed.running && p.feed.CountsWaits(pid) && (p.byPID[pid] == nil || p.byPID[pid].reader == nil)
}

type feedSink struct{ *Profiler }

func (s feedSink) Wants(pid int) bool {
	t := s.byPID[pid]
	return t == nil || t.reader == nil || t.program != t.process.Program || t.method == stacks.Sighted && t.reports.wantsSpares()
}

func (s feedSink) Ran(sample *stacks.Sample)    { s.hold(sample, false) }
func (s feedSink) Waited(sample *stacks.Sample) { s.hold(sample, true) }
func (s feedSink) Exited(exit tree.Exit)        { s.feed.exits = append(s.feed.exits, exit) }

func (s feedSink) Note(topic window.Topic, reason string) {
	s.note(window.Note{Topic: topic, Reason: reason})
}

func (s feedSink) hold(sample *stacks.Sample, waited bool) {
	f, held := &s.feed, heldSample{Sample: *sample, waited: waited}
	f.frames = append(f.frames, sample.Frames...)
	held.Frames = f.frames[len(f.frames)-len(sample.Frames):]
	if t := s.byPID[sample.PID]; t != nil && t.process.Runs(sample.Program) && t.program == t.process.Program {
		held.scope, held.scoped = s.scopes.ScopeOf(t.process, sample.TID), true
	}
	f.held = append(f.held, held)
}

// takeHeld enters this look's samples. Every process of the look has its target by then.
func (p *Profiler) takeHeld() {
	f := &p.feed
	for i := range f.held {
		p.takeSample(&f.held[i])
	}
	clear(f.held)
	clear(f.frames)
	f.held, f.frames = f.held[:0], f.frames[:0]
}

func (p *Profiler) takeSample(s *heldSample) {
	t := p.byPID[s.PID]
	near := cmp.Or(t, p.byPID[s.Parent])
	var process *tree.Process
	if near != nil {
		if process = near.process; process.Runs(s.Program) {
			s.Program = near.program
		} else {
			t = nil
		}
	}
	covered := t != nil && t.reader != nil
	if s.Program == "" || covered && (s.waited || t.method != stacks.Sighted) {
		return
	}
	share := marks.Share{Program: p.admitted(s.Program), Scope: s.scope}
	if !s.scoped {
		share.Scope = p.scopes.ScopeOf(process, s.TID)
	}
	if s.waited {
		p.addWait(share, s.Frames, s.Time)
		return
	}
	id := p.tally.stackOr(share, s.Frames, window.FrameNative)
	if covered {
		t.reports.spare(s.TID, cmp.Or(s.At, p.moment.Now), id)
		return
	}
	if t != nil {
		t.fed, t.lastStack = t.fed+s.Time, append(t.lastStack[:0], s.Frames...)
	}
	if p.poolOf(share.Program).sampled.add(id, s.Count, s.Time); p.agent.StackSources[share.Program] == "" || s.At == 0 {
		p.nameSource(share.Program, s.Source)
	}
}

func (p *Profiler) poolOf(program string) *pool {
	if p.feed.pools[program] == nil {
		if p.feed.pools == nil {
			p.feed.pools = map[string]*pool{}
		}
		p.feed.pools[program] = &pool{}
	}
	return p.feed.pools[program]
}

// placeBare puts CPU under a bracketed frame, from which the feed's samples of its program may take it.
func (p *Profiler) placeBare(share marks.Share, reason string, cpu time.Duration) {
	id := p.tally.bracketed(share, reason)
	if p.add(share.Program, id, cpu); p.feed.Feed != nil {
		p.poolOf(share.Program).bare.add(id, 1, cpu)
	}
}

// payFed sets aside the CPU that the feed has sampled, as a reader takes over.
func (p *Profiler) payFed(t *target) {
	p.feed.bare = max(p.feed.bare-t.unplaced, 0)
	if cpu := min(t.fed, t.unplaced); cpu > 0 {
		t.unplaced -= cpu
		p.placeBare(p.shareOf(p.admitted(t.program), t.process, 0), window.FrameNotSampled, cpu)
	}
	t.fed = 0
}

// noteFailure says why there is no feed, if a program wanted it that has no reason of its own.
func (p *Profiler) noteFailure() {
	if p.feed.failure == nil || p.sources.LastResort != nil {
		return
	}
	for program, pool := range p.feed.pools {
		explained := slices.ContainsFunc(p.notes, func(n window.Note) bool { return n.Topic == window.TopicStacks && n.Program == program })
		if !explained && pool.bare.total.cpu >= worthFeed && p.whyNoStack(program) == window.FrameNoStacks {
			p.note(window.Note{Topic: window.TopicStacks, Reason: "native code has none, since " + p.feed.failure.Error()})
			return
		}
	}
}

// fitPools moves each program's bare CPU onto its samples. They are stretched only as far as
// chance explains, since the rest was used where the kernel does not sample, or before it did.
func (p *Profiler) fitPools() {
	for _, program := range slices.Sorted(maps.Keys(p.feed.pools)) {
		pool := p.feed.pools[program]
		cpu, sampled := pool.bare.total.cpu, pool.sampled.total
		if sampled.samples == 0 || cpu == 0 {
			continue
		}
		if period := sampled.cpu / time.Duration(sampled.samples); cpu > sampled.cpu+sampled.cpu/4+2*period {
			cpu = sampled.cpu
		}
		var moved time.Duration
		pool.bare.divide(cpu, func(id nodeID, _ int, part time.Duration) {
			part = min(part, p.tally.nodes[id].cpu)
			p.tally.nodes[id].cpu, moved = p.tally.nodes[id].cpu-part, moved+part
		})
		pool.sampled.divide(moved, func(id nodeID, samples int, part time.Duration) {
			p.tally.nodes[id].cpu += part
			p.countSamples(id, samples)
		})
	}
	p.feed.pools = nil
}

// SteerFeed ends each look. It keeps the feed running only while it has work.
func (p *Profiler) SteerFeed() {
	f := &p.feed
	if f.bare >= worthFeed {
		f.wantedAt = p.now
	}
	switch {
	case f.running && p.now-f.wantedAt >= feedLinger:
		p.stopFeed()
	case !f.running && f.bare >= worthFeed && f.failure == nil && p.now >= f.notBefore && !p.moment.Last:
		p.startFeed()
	}
	if p.now-f.bareSince >= time.Second {
		f.bare, f.bareSince = 0, p.now
	}
}

func (p *Profiler) startFeed() {
	f := &p.feed
	if f.Feed == nil {
		return
	}
	f.failure = f.Start(p.treeMoment(), f.members)
	if f.running = f.failure == nil; !f.running && p.sources.LastResort != nil {
		p.runtimes = append(p.runtimes, p.sources.LastResort)
		for _, t := range p.targets {
			t.attachAt = min(t.attachAt, max(t.used, firstAttach))
		}
	}
}

func (p *Profiler) stopFeed() {
	if p.feed.running {
		p.feed.Stop()
		p.feed.running, p.feed.held, p.feed.frames = false, nil, nil
	}
}

// Withdraw gives up what cannot be saved in a snapshot of the agent, until a time.
func (p *Profiler) Withdraw(until time.Duration) {
	p.stopFeed()
	p.feed.notBefore = until
}

// Delegated is how long the kernel's samples can stand in for the agent's own.
func (p *Profiler) Delegated() time.Duration {
	if !p.feed.running || p.now-p.startedAt < settledTime || p.now < p.readingUntil {
		return 0
	}
	return p.feed.Patience()
}

// Buffers is what the feed holds in the kernel.
func (p *Profiler) Buffers() int64 {
	if !p.feed.running {
		return 0
	}
	return p.feed.Held()
}
