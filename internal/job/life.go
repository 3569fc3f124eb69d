package job

import (
	"cmp"
	"slices"

	"github.com/sandprof/sandprof/internal/overlay"
	"github.com/sandprof/sandprof/internal/record"
	"github.com/sandprof/sandprof/window"
)

// Life is all that the questions need of one sandbox. It is stored, and takes 2 to 3 KiB at most.
type Life struct {
	// Start and End are the first and last instants at which it is known to have existed.
	Start window.Instant `json:"start,omitempty"`
	End   window.Instant `json:"end,omitempty"`
	// Guest is what agents measured, and Host what was measured from outside.
	Guest side `json:"guest,omitzero"`
	Host  side `json:"host,omitzero"`
	// RSSPeak is always an agent's.
	RSSPeak int64 `json:"rss_peak,omitempty"`
	// OverheadByteSeconds is for OverheadSeconds, in which a host measured that memory.
	OverheadByteSeconds float64 `json:"overhead_byte_seconds,omitempty"`
	OverheadSeconds     float64 `json:"overhead_seconds,omitempty"`
	// Track is a track, packed.
	Track []byte `json:"track,omitempty"`
}

type side struct {
	Seen bool `json:"seen,omitempty"`
	// Open means that it has recorded no end.
	Open    bool    `json:"open,omitempty"`
	Seconds float64 `json:"seconds,omitempty"`
	// CPU is the workload's, and Machinery the agent's or the overhead's.
	CPU       float64 `json:"cpu,omitempty"`
	Machinery float64 `json:"machinery,omitempty"`
	HasCPU    bool    `json:"has_cpu,omitempty"`
	// Peak is of the whole sandbox's memory.
	Peak int64 `json:"peak,omitempty"`
}

// UnmarshalJSON keeps nothing of what was there, since a store may read a newer life over an older one.
func (l *Life) UnmarshalJSON(text []byte) error {
	type plain Life
	*l = Life{}
	return record.ParseJSON(text, (*plain)(l))
}

// Add adds streams of the sandbox, none of whose windows it has had. Given one window at a time, it
// lacks only the CPU of those that are lost, and the sums and unions of runs that overlap.
func (l *Life) Add(streams ...*window.Stream) {
	guests, hosts := window.Sides(streams)
	var runs []*window.Stream
	var memory track
	memory.unpack(l.Track)
	for _, s := range guests {
		if !s.StandsIn {
			l.addTotals(s)
			// Another tool's profile and a ring's ledger do not say when the sandbox ran.
			if first := s.Windows[0]; first.Foreign == "" && first.Evicted == nil {
				runs = append(runs, s)
			}
		}
	}
	if len(runs) > 0 {
		l.addRuns(runs, &memory)
	}
	var latest window.Instant
	for _, s := range hosts {
		for _, w := range s.Windows {
			if w.Host == nil {
				continue
			}
			if l.addOutside(w, &memory); w.End() >= latest {
				latest, l.Host.Open = w.End(), !w.Last
			}
		}
	}
	l.Track = memory.pack()
}

// AddWindow adds one that follows those of its stream which have been added.
func (l *Life) AddWindow(w *window.Window) {
	s := &window.Stream{Sandbox: w.Sandbox, ID: w.Stream, Windows: []*window.Window{w}, Branches: 1}
	if !w.Last {
		s.Unfinished = 1
	}
	l.Add(s)
}

func peakOf(g *window.Gauge) int64 {
	if g == nil {
		return 0
	}
	return g.Peak
}

// own leaves out the "sandbox" memory of a workload that is not isolated, since that is its whole machine's.
func own(w *window.Window, sandboxBytes int64) int64 {
	if w.Sandbox.Tier == "none" {
		return 0
	}
	return sandboxBytes
}

func (l *Life) addTotals(s *window.Stream) {
	g := &l.Guest
	g.CPU, g.Machinery = g.CPU+s.Lost.CPU.Seconds(), g.Machinery+s.Lost.AgentCPU.Seconds()
	for _, w := range s.Windows {
		g.CPU, g.Machinery = g.CPU+w.CPU().Seconds(), g.Machinery+w.Agent.CPU.Seconds()
		g.HasCPU = g.HasCPU || w.Foreign == "" || w.CPU() > 0
		g.Peak, l.RSSPeak = max(g.Peak, own(w, peakOf(w.Memory.Sandbox))), max(l.RSSPeak, peakOf(w.Memory.RSS))
	}
	if s.Windows[0].Evicted != nil {
		g.Seconds += s.Lost.Wall.Seconds()
	}
}

func (l *Life) addRuns(runs []*window.Stream, memory *track) {
	var spans []overlay.Span
	l.Guest.Open = slices.ContainsFunc(runs, func(s *window.Stream) bool { return s.Unfinished >= s.Branches })
	for _, s := range runs {
		// The running totals show when a run began, though its first windows are lost.
		l.extend(s.Windows[0].End().Add(-s.Windows[0].Totals.Wall), s.Windows[0].End())
		l.Guest.Seconds += s.Lost.Wall.Seconds()
		for _, w := range s.Windows {
			l.extend(w.Start, w.End())
			l.Guest.Seen, spans = true, append(spans, overlay.Span{Start: w.Start, Wall: w.Wall, Slices: w.Slices()})
			memory.addSlices(w, func(s window.Slice) level { return levelOf(own(w, s.Sandbox), s.RSS) | profiled }, guestAwake)
		}
	}
	overlay.Sweep(spans, func(m overlay.Moment) {
		// Each run has its own processes.
		if l.Guest.Seconds += m.Wall.Seconds(); m.Live > 1 && len(runs) > 1 {
			l.RSSPeak = max(l.RSSPeak, m.RSS)
			memory.raise(m.Start, m.Wall, levelOf(0, m.RSS))
			memory.fit()
		}
	})
}

func (l *Life) addOutside(w *window.Window, memory *track) {
	h, peak := &l.Host, peakOf(w.Host.Guest.Memory)
	l.extend(min(cmp.Or(w.Host.Started, w.Start), w.Start), w.End())
	h.Seen, h.Seconds, h.Peak = true, h.Seconds+w.Wall.Seconds(), max(h.Peak, peak)
	h.CPU, h.Machinery = h.CPU+w.Host.Guest.CPU.Seconds(), h.Machinery+w.Host.OverheadCPU().Seconds()
	h.HasCPU = h.HasCPU || w.Host.Guest.CPU > 0 || w.Wall > 0 && w.Host.Counts[window.CountUnmeasured] == 0
	measured := false
	for _, part := range w.Host.Overhead {
		if part.Memory != nil {
			l.OverheadByteSeconds, measured = l.OverheadByteSeconds+float64(part.Memory.ByteSeconds), true
		}
	}
	if measured {
		l.OverheadSeconds += w.Wall.Seconds()
	}
	memory.addSlices(w, func(window.Slice) level { return levelOf(peak, 0) }, hostAwake)
}

func (l *Life) timed() bool { return l.Guest.Seen || l.Host.Seen }

func (l *Life) extend(start, end window.Instant) {
	if start = max(start, 0); l.End == 0 {
		l.Start = start
	}
	l.Start, l.End = min(l.Start, start), max(l.End, end)
}

// open believes the host, which sees a sandbox end even if its agent is killed.
func (l *Life) open() bool {
	if l.Host.Seen {
		return l.Host.Open
	}
	return l.Guest.Open
}

// figure takes an agent's figure, as a report does, or else the host's.
func (l *Life) figure(f Figure) (value float64, known bool) {
	switch f {
	case CPU:
		if l.Guest.HasCPU {
			return l.Guest.CPU, true
		}
		return l.Host.CPU, l.Host.HasCPU
	case Lifetime:
		return l.End.Sub(l.Start).Seconds(), l.timed()
	case SandboxPeak:
		value = float64(cmp.Or(l.Guest.Peak, l.Host.Peak))
	case RSSPeak:
		value = float64(l.RSSPeak)
	}
	return value, value > 0
}

// cores is the mean of all that it cost its node. It believes a host that saw nearly all of its time, since gVisor's clocks can overstate severalfold.
func (l *Life) cores() (mean float64, known bool) {
	seconds := max(l.Guest.Seconds, l.Host.Seconds)
	if seconds == 0 || !l.Guest.HasCPU && !l.Host.HasCPU {
		return 0, false
	}
	inside := l.Host.CPU
	if !l.Host.HasCPU || l.Host.Seconds < 0.9*seconds {
		inside = max(inside, l.Guest.CPU+l.Guest.Machinery)
	}
	return (inside + l.Host.Machinery) / seconds, true
}

// IsZero reports whether nothing has been measured.
func (l *Life) IsZero() bool { return l.Guest == side{} && l.Host == side{} && l.RSSPeak == 0 }
