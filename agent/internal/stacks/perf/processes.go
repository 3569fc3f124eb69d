package perf

import (
	"path"
	"strings"
	"time"

	"github.com/sandprof/sandprof/agent/internal/stacks/native"
	"github.com/sandprof/sandprof/agent/internal/stacks/perf/event"
	"github.com/sandprof/sandprof/agent/internal/tree"
	"github.com/sandprof/sandprof/internal/proc"
)

const mostThreads = 16384

// process is what the records have told of one. Its times are the kernel's unless they say otherwise.
type process struct {
	pid, parent int
	program     string
	// cutName is the kernel's name for it, while that waits for the executable's to complete it.
	cutName string
	// space is nil until it is needed, for a process whose mappings have to be read.
	space *native.Space
	// threads gives the origin whose records count for each. A thread may have inherited another's too.
	threads map[int]*origin

	// bornAt is 0 for a process that is older than its events.
	bornAt time.Duration
	// begun counts all its threads so far, and samples all of theirs.
	begun, samples int

	// knownAt is when it was last a member, and relistAt when its threads may be listed again, by the agent's clock.
	knownAt, relistAt time.Duration
	// unsure means that it may have threads that are not known, and partial that it has.
	unsure, partial bool
	// followed means that eBPF has been told of it.
	followed bool
	trust
}

func (f *Feed) follow(ring *ring, from *origin, record *event.Record) {
	if record.Kind == event.Forked {
		f.forked(from, record)
		return
	}
	p := f.processes[record.PID]
	if p == nil {
		return
	}
	// A thread that calls exec takes the id of the first, which has exited.
	if own := p.threads[record.TID]; own != from && (own != nil || record.Kind != event.Executed) {
		return
	}
	switch record.Kind {
	case event.Sampled:
		f.sampled(ring, p, record)
	case event.Executed:
		f.executed(p, from, record)
	case event.Mapped:
		p.mapped(record.Mapping())
	case event.Exited:
		if f.dropThread(p, record.TID); len(p.threads) == 0 {
			f.exited(p, record.At)
		}
	}
}

func (f *Feed) forked(from *origin, record *event.Record) {
	p, parent := f.processes[record.PID], f.processes[record.Parent]
	if parent == nil || p != nil && p.threads[record.TID] != nil {
		return
	}
	if f.threads >= mostThreads {
		parent.partial = parent.partial || p == parent
		return
	}
	if p != parent {
		if p != nil {
			f.forget(p)
		}
		p = &process{
			pid: record.PID, parent: parent.pid, program: parent.program, space: f.spaceOf(parent).Fork(record.PID),
			threads: map[int]*origin{}, bornAt: record.At, knownAt: f.moment.Now,
		}
		f.processes[p.pid] = p
	}
	f.addThread(p, record.TID, from)
}

func (f *Feed) executed(p *process, from *origin, record *event.Record) {
	p.replacedAt = record.At
	f.endTrust(p)
	p.trust = trust{}
	if p.threads[p.pid] == nil {
		f.addThread(p, p.pid, from)
		p.begun--
	}
	for tid := range p.threads {
		if tid != p.pid {
			f.dropThread(p, tid)
		}
	}
	if p.space != nil {
		p.space.Close()
	}
	name := record.Name()
	p.space, p.program, p.cutName, p.partial = f.Store.Empty(p.pid), proc.ProgramName(name), "", false
	if len(name) == tree.KernelNameLength {
		p.cutName = name
	}
}

func (p *process) mapped(mapping native.Mapping) {
	if p.space != nil {
		p.space.Map(mapping)
	}
	// The first file to be mapped is the executable. A script's name stays cut.
	if p.cutName != "" && strings.HasPrefix(mapping.Path, "/") {
		if name := path.Base(mapping.Path); strings.HasPrefix(name, p.cutName) && len(name) <= tree.LongestName {
			p.program = proc.ProgramName(name)
		}
		p.cutName = ""
	}
}

func (f *Feed) spaceOf(p *process) *native.Space {
	if p.space == nil {
		p.space = f.Store.Open(p.pid)
	}
	return p.space
}

func (f *Feed) addThread(p *process, tid int, from *origin) {
	p.threads[tid] = from
	p.begun++
	from.threads++
	f.threads++
}

func (f *Feed) dropThread(p *process, tid int) {
	from := p.threads[tid]
	delete(p.threads, tid)
	f.threads--
	if from.threads--; from.threads == 0 {
		f.closeOrigin(from)
	}
}

func (f *Feed) forget(p *process) {
	f.endTrust(p)
	if p.followed {
		f.probes.Unfollow(p.pid)
	}
	for tid := range p.threads {
		f.dropThread(p, tid)
	}
	if p.space != nil {
		p.space.Close()
	}
	delete(f.processes, p.pid)
}
