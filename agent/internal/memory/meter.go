package memory

import (
	"cmp"
	"math"
	"time"

	"github.com/sandprof/sandprof/agent/internal/tree"
	"github.com/sandprof/sandprof/internal/proc"
	"github.com/sandprof/sandprof/window"
)

const (
	// A process's status is read when its RSS has moved by statusStep, and after
	// statusGap if it has only taken page faults, which may hide a spike.
	statusStep, statusGap = 1 << 20, 100 * time.Millisecond
	// The kernel counts RSS in batches, so its high-water mark can be a little off.
	spikeFloor = 4 << 20
	// What a process gained stops counting as growth by a floorFade-th each sweep.
	floorFade = 4
	// A process's highest RSS includes the program that it was forked from. For the
	// workload that is the agent, which gVisor counts in whole chunks of 2 MiB.
	gVisorLauncherRSS = 32 << 20
)

// Processes reads the memory files of a process.
type Processes interface {
	// Status returns the anonymous part of RSS and RSS's high-water mark, where the kernel tells them.
	Status(pid int) (anonymous, highest int64, ok bool)
	Smaps(pid int) (proc.Smaps, error)
}

// ProcFiles reads Processes from /proc.
type ProcFiles struct{ *proc.FS }

// Status implements Processes.
func (f ProcFiles) Status(pid int) (anonymous, highest int64, ok bool) {
	text, _ := f.Read(f.Path(pid, "status"))
	anonymous, ok = proc.Field(text, "RssAnon")
	return anonymous, proc.FieldOrZero(text, "VmHWM"), ok
}

// Config sets up a Meter.
type Config struct {
	Processes Processes
	// Sandbox is nil where nothing describes it.
	Sandbox Sandbox
	// Machine is the kernel's total memory.
	Machine int64
	// GVisor has no real PSS, and no status worth reading.
	GVisor bool
	// SurveyShare is the share of a core that reading smaps may take.
	SurveyShare float64
	// Heaps is nil if live bytes are not wanted. CensusShare is the share of a core that reading them may take.
	Heaps       Heaps
	CensusShare float64
	// OnPeak is told each time that a process holds more than it has in this window.
	OnPeak func(program string, rss int64)
	// LastStack gives the last stack of a process that has just ended.
	LastStack func(*tree.Process) []window.Frame
}

// resident is the meter's view of one program in one process.
type resident struct {
	// rss and peak are its present and its highest since the last look; before is its rss at that look.
	rss, peak, before int64
	// floor is its recent low, from which growth is measured.
	floor int64
	// highest is the most that it is known ever to have held, and reported the most in this window.
	highest, reported int64

	anonymous                   int64
	rssAtStatus, faultsAtStatus int64
	statusAt                    time.Duration
	survey                      surveyed
	// heap is its share of the tree's heap.
	heap   int64
	census counted
}

// Meter follows the memory of a tree.
type Meter struct {
	config    Config
	residents map[*tree.Process]*resident
	reading   Reading
	sandbox   sandboxMeter
	surveyor  surveyor
	census    censusTaker
	standing  standingWatch
	oom       oomWatch
	// highest is the tree's highest RSS so far, and suspect the program that last grew most.
	highest int64
	suspect string
	refresh bool
}

// NewMeter takes the sandbox's first readings, at time 0.
func NewMeter(config Config) *Meter {
	return &Meter{
		config:    config,
		residents: map[*tree.Process]*resident{},
		sandbox:   newSandboxMeter(config.Sandbox),
		surveyor:  newSurveyor(config.SurveyShare),
		census:    newCensusTaker(config.CensusShare),
		oom:       newOOMWatch(config.Sandbox),
	}
}

// Update takes a reading after a look at the tree. It lasts until the next.
func (m *Meter) Update(now time.Duration, members []*tree.Process, changes *tree.Changes, sweep bool) *Reading {
	for _, p := range changes.Started {
		m.forget(p)
	}
	for _, p := range changes.Ended {
		if r := m.residents[p]; r != nil && r.survey.done {
			m.surveyor.departed += r.survey.rss
		}
		m.forget(p)
	}
	growth := m.sumRSS(now, members, sweep)
	m.sandbox.refresh, m.refresh = m.refresh, false
	m.sandbox.update(now, changes.CPU > 0, sweep, &m.reading)
	m.survey(now, members, sweep)
	m.estimate()
	m.takeCensus(now, members)
	m.estimateLive(now, members)
	m.updateStanding(now, members)
	m.blame(growth, sweep)
	return &m.reading
}

func (m *Meter) forget(p *tree.Process) {
	if r := m.residents[p]; r != nil && r.census.reader != nil {
		r.census.reader.Close()
		m.census.readers--
	}
	delete(m.residents, p)
}

// ReadLimit reads the sandbox's limit again, since a platform can resize it.
func (m *Meter) ReadLimit() {
	if m.config.Sandbox != nil {
		m.sandbox.limit = m.config.Sandbox.Limit()
	}
}

// Room is how much more the sandbox can hold, as far as is known.
func (m *Meter) Room() int64 {
	return cmp.Or(m.sandbox.limit, m.config.Machine, math.MaxInt64) - cmp.Or(m.reading.WorkingSet.Value, m.reading.RSS.Value)
}

// Drain adds to w what is not in the readings, and starts the next window.
func (m *Meter) Drain(w *window.Window) {
	for _, r := range m.residents {
		r.reported = 0
	}
	w.Memory.Limit, w.Memory.Machine = m.sandbox.limit, m.config.Machine
	w.Notes = append(w.Notes, m.notes()...)
}

func (m *Meter) notes() []window.Note {
	var notes []window.Note
	note := func(topic window.Topic, program, reason string) {
		notes = append(notes, window.Note{Topic: topic, Program: program, Reason: reason})
	}
	if m.config.GVisor {
		note(window.TopicPSS, "", "gVisor does not tell which pages are shared; use sandbox memory")
	}
	if !m.sandbox.known {
		note(window.TopicSandboxMemory, "", "no memory cgroup is visible, and meminfo is the host's; mount /sys/fs/cgroup")
	}
	if !m.oom.known {
		note(window.TopicOOM, "", "this sandbox shows no count of out-of-memory kills")
	}
	for _, program := range m.surveyor.unreadable {
		note(window.TopicHeap, program, "its smaps may not be read, so PSS and heap leave it out; run the agent as its user")
	}
	for _, a := range m.reading.Standing.Allocators {
		if !m.reading.Standing.LiveKnown && a.Name == "" && m.config.Heaps != nil {
			note(window.TopicLiveHeap, a.Program, m.census.whyUnknown(a.Program))
		}
	}
	if m.reading.Classes == nil && len(m.surveyor.unreadable) == 0 {
		note(window.TopicHeap, "", "the workload was gone before its smaps could be read")
	}
	return notes
}
