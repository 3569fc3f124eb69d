// Package meter measures one sandbox: its guest apart from each part of its machinery.
package meter

import (
	"slices"
	"time"

	"github.com/sandprof/sandprof/platforms"
	"github.com/sandprof/sandprof/platforms/host/internal/find"
	"github.com/sandprof/sandprof/platforms/host/internal/machine"
	"github.com/sandprof/sandprof/window"
)

// Usage is that of one part. Its memory is unknown without a source.
type Usage struct {
	CPU          time.Duration
	Memory       int64
	MemorySource string
}

// Meter holds a sandbox's latest figures. It is for one goroutine at a time.
type Meter struct {
	Guest          Usage
	Overhead       map[string]Usage
	Counts, Levels map[string]int64
	Hostname       string
	// Delay is how long the vCPUs have waited for a processor, and negative if that is unknown.
	Delay time.Duration

	view    *machine.View
	sandbox *find.Sandbox
	members []*member
	// departed is the CPU of the members that have ended, by part.
	departed map[string]time.Duration
	// reaped is the CPU of those that stubs have waited for, as of the reading reapedAt.
	reaped   time.Duration
	reapedAt int
	vcpus    vcpus
	memory   memory
	// readings counts those of memory; what a sandbox sets up as it starts is looked for in the first few.
	readings int
	notes    []string
}

type member struct {
	*find.Member
	cpu   time.Duration
	pages *pages
}

// earlyReadings is how many readings look for what is not there yet. Later only one in that many does.
const earlyReadings = 12

// New measures nothing yet.
func New(view *machine.View, sandbox *find.Sandbox) *Meter {
	return &Meter{
		view: view, sandbox: sandbox, Delay: -1, memory: memory{credit: firstCredit},
		Overhead: map[string]Usage{}, Counts: map[string]int64{}, Levels: map[string]int64{}, departed: map[string]time.Duration{},
	}
}

// Notes say what cannot be measured.
func (m *Meter) Notes() []string { return m.notes }

func (m *Meter) note(holds bool, text string) {
	if at := slices.Index(m.notes, text); holds && at < 0 {
		m.notes = append(m.notes, text)
	} else if !holds && at >= 0 {
		m.notes = slices.Delete(m.notes, at, at+1)
	}
}

func (m *Meter) looking() bool { return m.readings < earlyReadings || m.readings%earlyReadings == 0 }

func (m *Meter) enrol() {
	for _, joined := range m.sandbox.Joined {
		m.members = append(m.members, &member{Member: joined})
	}
	m.sandbox.Joined = nil
}

// ReadCPU brings the CPU figures up to date. It waits for nothing.
func (m *Meter) ReadCPU() {
	m.enrol()
	parts, lostStub := m.clocks()
	switch m.sandbox.Tier {
	case platforms.Container:
		m.containerCPU()
	case platforms.GVisor:
		m.gvisorCPU(parts, lostStub)
	case platforms.MicroVM:
		m.vmCPU(parts)
	default:
		m.Guest.CPU, parts[find.Runtime] = max(m.Guest.CPU, parts[find.Runtime]), 0
		m.note(true, "a WebAssembly runtime runs its modules on its own threads, so all its CPU counts as the guest's")
	}
	for name, spent := range parts {
		part := m.Overhead[name]
		part.CPU = max(part.CPU, spent)
		m.Overhead[name] = part
	}
}

// clocks returns the CPU of each part's processes, living or not.
func (m *Meter) clocks() (parts map[string]time.Duration, lostStub bool) {
	parts = make(map[string]time.Duration, 4)
	m.members = slices.DeleteFunc(m.members, func(p *member) bool {
		spent, ok := m.view.CPU(p.PID)
		if !ok || p.Gone || spent < p.cpu {
			m.departed[p.Part] += p.cpu
			lostStub = lostStub || p.Part == find.Stubs
			return true
		}
		p.cpu = spent
		parts[p.Part] += spent
		return false
	})
	for name, spent := range m.departed {
		parts[name] += spent
	}
	return parts, lostStub
}

// divide moves the guest's CPU towards an estimate, as far as it can go without it or the named part
// falling, and returns that part's: so the two always add up to total.
func (m *Meter) divide(total, guest time.Duration, part string) time.Duration {
	m.Guest.CPU = max(m.Guest.CPU, min(guest, total-m.Overhead[part].CPU))
	return total - m.Guest.CPU
}

func (m *Meter) containerCPU() {
	group := m.sandbox.Cgroup
	m.note(group == nil, "the container has no cgroup of its own, so its memory is unknown and its CPU is that of its first process and the children it has waited for")
	var spent time.Duration
	if group != nil {
		spent, _ = group.CPU()
	} else if first, err := m.view.Process(m.sandbox.Main.PID); err == nil && first.Started == m.sandbox.Main.Started {
		spent = first.CPU + first.ChildCPU
	}
	m.Guest.CPU = max(m.Guest.CPU, spent)
}

func (m *Meter) gvisorCPU(parts map[string]time.Duration, lostStub bool) {
	sentry, err := m.view.Process(m.sandbox.Main.PID)
	if err != nil || sentry.Started != m.sandbox.Main.Started {
		sentry = machine.Process{}
	}
	// A stub that was waited for is in its parent's books in full, even if it was never seen.
	if lostStub || m.looking() && m.readings != m.reapedAt || m.readings == 0 {
		m.reaped, m.reapedAt = 0, m.readings
		for _, p := range m.members {
			if p.Part == find.Stubs {
				stub, _ := m.view.Process(p.PID)
				m.reaped += stub.ChildCPU
			}
		}
	}
	stubs := parts[find.Stubs] + max(m.reaped+sentry.ChildCPU-m.departed[find.Stubs], 0)
	delete(parts, find.Stubs)
	// On the KVM platform there are no stubs, and the guest runs on the Sentry's threads.
	parts[find.Sentry] = m.divide(stubs+parts[find.Sentry], stubs+sentry.GuestCPU, find.Sentry)
}

// ReadRest brings memory, counts and levels up to date. It waits for nothing.
func (m *Meter) ReadRest() {
	m.readMemory()
	if group := m.sandbox.Cgroup; group != nil {
		group.Events(m.Count)
		if m.looking() {
			delete(m.Levels, window.LevelMemoryLimit)
			if limit, ok := group.MemoryLimit(); ok {
				m.Levels[window.LevelMemoryLimit] = limit
			}
		}
	}
	m.readings++
}

// Count raises a count.
func (m *Meter) Count(name string, value int64) { m.Counts[name] = max(m.Counts[name], value) }
