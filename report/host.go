package report

import (
	"cmp"
	"maps"
	"slices"
	"time"

	"github.com/sandprof/sandprof/window"
)

// Overhead is what the sandbox's machinery used, as its host measured it.
type Overhead struct {
	CPUSeconds float64 `json:"cpu_seconds"`
	// MemoryBytes is the mean over the sandbox's life.
	MemoryBytes int64 `json:"memory_bytes,omitempty"`
	// Parts has the one that used most CPU first.
	Parts []OverheadPart `json:"parts"`
}

// OverheadPart is one piece of the machinery, such as a Sentry or a VMM.
type OverheadPart struct {
	Name       string  `json:"name"`
	CPUSeconds float64 `json:"cpu_seconds"`
	Memory     *Gauge  `json:"memory,omitempty"`
}

// Host is the rest of what was measured from outside.
type Host struct {
	// Source is "host", or the provider that was asked.
	Source      string    `json:"source"`
	Started     time.Time `json:"started,omitzero"`
	WallSeconds float64   `json:"wall_seconds"`
	Running     bool      `json:"running"`
	// GuestCPUSeconds and GuestMemory are what ran inside, as the host saw it.
	GuestCPUSeconds float64 `json:"guest_cpu_seconds"`
	GuestMemory     *Gauge  `json:"guest_memory,omitempty"`
	// DisagreementSeconds is CPU.HostSeconds less the workload's, the agent's and the overhead's CPU. It is nil if either side is unknown.
	DisagreementSeconds *float64 `json:"disagreement_seconds,omitempty"`
	// ColdStartSeconds runs from Started to the guest's "ready", less any of WarmPoolSeconds.
	ColdStartSeconds *float64         `json:"cold_start_seconds,omitempty"`
	WarmPoolSeconds  float64          `json:"warm_pool_seconds,omitempty"`
	Counts           map[string]int64 `json:"counts,omitempty"`
	Levels           map[string]int64 `json:"levels,omitempty"`
}

// partSum adds up one part's windows.
type partSum struct {
	cpu                time.Duration
	memory             *Gauge
	byteSeconds, known float64
}

func (s *partSum) add(part window.Part, wall time.Duration) {
	s.cpu = plus(s.cpu, part.CPU)
	if g := part.Memory; g != nil {
		s.memory = cmp.Or(s.memory, &Gauge{})
		s.byteSeconds, s.known = s.byteSeconds+float64(g.ByteSeconds), s.known+wall.Seconds()
		*s.memory = Gauge{Source: g.Source, PeakBytes: max(s.memory.PeakBytes, g.Peak), MeanBytes: g.Last, LastBytes: g.Last}
		if s.known > 0 {
			s.memory.MeanBytes = int64(min(s.byteSeconds/s.known, float64(s.memory.PeakBytes)))
		}
	}
}

// join adds what the host measured to what the guest did.
func (h *history) join(s *Sandbox, hosts []*window.Stream) {
	var outside []*window.Window
	for _, stream := range hosts {
		outside = append(outside, stream.Windows...)
	}
	outside = slices.DeleteFunc(outside, func(w *window.Window) bool { return w.Host == nil })
	slices.SortStableFunc(outside, func(a, b *window.Window) int { return cmp.Compare(a.Start, b.Start) })
	latest := outside[len(outside)-1]
	host := &Host{Source: latest.Host.Source, Running: !latest.Last, Counts: map[string]int64{}, Levels: map[string]int64{}}
	var guest partSum
	var wall, overhead time.Duration
	parts := map[string]*partSum{}
	for _, w := range outside {
		guest.add(w.Host.Guest, w.Wall)
		for name, part := range w.Host.Overhead {
			parts[name] = cmp.Or(parts[name], &partSum{})
			parts[name].add(part, w.Wall)
		}
		for name, count := range w.Host.Counts {
			host.Counts[name] = plus(host.Counts[name], count)
		}
		maps.Copy(host.Levels, w.Host.Levels)
		wall, overhead = plus(wall, w.Wall), plus(overhead, w.Host.OverheadCPU())
	}
	host.WallSeconds, host.GuestCPUSeconds, host.GuestMemory = wall.Seconds(), guest.cpu.Seconds(), guest.memory
	if started := outside[0].Host.Started; started > 0 {
		host.Started = started.Time().UTC()
		h.timeStart(host, outside)
	}
	s.Host, s.CPU.HostSeconds, s.Overhead = host, new(plus(guest.cpu, overhead).Seconds()), overheadOf(parts, overhead)
	if slices.ContainsFunc(h.runs, func(r run) bool { return r.StandsIn }) {
		s.Runs, s.OOMKilled, s.Waiting, s.Delivery.Windows, s.Delivery.Unfinished = 0, nil, nil, 0, 0
	} else {
		host.DisagreementSeconds = new(host.GuestCPUSeconds - s.CPU.TotalSeconds - s.CPU.AgentSeconds)
	}
	if unmeasured := host.Counts[window.CountUnmeasured]; unmeasured > 0 && guest.cpu == 0 {
		s.CPU.HostSeconds, host.DisagreementSeconds = nil, nil
	}
	s.describeFromOutside(latest)
}

func overheadOf(parts map[string]*partSum, cpu time.Duration) *Overhead {
	if len(parts) == 0 {
		return nil
	}
	o := &Overhead{CPUSeconds: cpu.Seconds()}
	for _, name := range largestFirst(parts, func(p *partSum) time.Duration { return p.cpu }) {
		part := parts[name]
		if o.Parts = append(o.Parts, OverheadPart{name, part.cpu.Seconds(), part.memory}); part.memory != nil {
			o.MemoryBytes = plus(o.MemoryBytes, part.memory.MeanBytes)
		}
	}
	return o
}

// describeFromOutside believes the host over the guest.
func (s *Sandbox) describeFromOutside(w *window.Window) {
	if w.Sandbox.Tier != "" {
		s.Tier, s.Runtime = w.Sandbox.Tier, cmp.Or(w.Sandbox.Runtime, s.Runtime)
	}
	s.Provider, s.CPUs = cmp.Or(w.Sandbox.Provider, s.Provider), cmp.Or(w.Sandbox.CPUs, s.CPUs)
	if s.Labels == nil {
		s.Labels = maps.Clone(w.Sandbox.Labels)
	}
	maps.Copy(s.Labels, w.Sandbox.Labels)
	for _, note := range w.Notes {
		s.Notes = append(s.Notes, Note{Topic: string(note.Topic), Reason: note.Reason})
	}
}
