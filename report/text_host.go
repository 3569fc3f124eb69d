package report

import (
	"maps"
	"math"
	"slices"
	"strings"

	"github.com/sandprof/sandprof/internal/guestclock"
	"github.com/sandprof/sandprof/internal/screen"
	"github.com/sandprof/sandprof/internal/units"
)

func (s *Sandbox) hostSection() []string {
	h := s.Host
	if h == nil {
		return nil
	}
	if s.CPU.HostSeconds == nil {
		return labelled("Host", screen.Clip(h.Source, nameColumns)+" lists this sandbox, and gives no CPU for it", 1)
	}
	total := seconds(*s.CPU.HostSeconds) + " of CPU, measured by " + map[bool]string{true: "the host", false: screen.Clip(h.Source, nameColumns)}[h.Source == "host"]
	if h.DisagreementSeconds == nil {
		total += "; no agent reported from inside"
	} else {
		total += ": " + join(" + ", seconds(s.CPU.TotalSeconds)+" workload", seconds(s.CPU.AgentSeconds)+" agent", s.Overhead.term()) + s.disagreement()
	}
	start := ""
	if h.ColdStartSeconds != nil {
		start = seconds(*h.ColdStartSeconds) + " from the host's start to ready" + when(h.WarmPoolSeconds > 0, "; besides "+seconds(h.WarmPoolSeconds)+" in a warm pool")
	}
	return slices.Concat(labelled("Host", total, 3), labelled("Overhead", s.Overhead.text(), 2), labelled("Start", start, 1), labelled("Events", h.events(), 2))
}

func (o *Overhead) term() string {
	if o == nil {
		return ""
	}
	return seconds(o.CPUSeconds) + " overhead"
}

// disagreement gives the likely reason where the two sides differ by more than their clocks' steps.
func (s *Sandbox) disagreement() string {
	gap := *s.Host.DisagreementSeconds
	amount, reason := " + "+seconds(math.Abs(gap))+" that the guest did not count", "processes outside the profile"
	if gap < 0 {
		amount, reason = " - "+seconds(-gap)+" that the guest counted over", "the host's last reading came before the end"
	}
	switch {
	case math.Abs(gap) < max(0.05, 0.02**s.CPU.HostSeconds):
		return amount
	case s.Host.Running && s.Delivery.Unfinished > 0:
		reason = "it still runs, and one side may be a window behind"
	case gap < 0 && s.Tier == "gvisor":
		reason = "gVisor's clock includes the Sentry's work, and overstates on a busy host"
	case gap < 0 && s.Tier == "microvm":
		reason = "a guest's clock includes time in which its host ran something else"
	case gap > 0 && s.Tier == "microvm":
		reason = "its kernel and boot, and " + reason
	}
	return amount + " (" + reason + ")"
}

func (o *Overhead) text() string {
	if o == nil {
		return ""
	}
	var parts []string
	for _, part := range o.Parts {
		memory := ""
		if part.Memory != nil {
			memory = " and " + size(part.Memory.MeanBytes)
		}
		parts = append(parts, screen.Clip(part.Name, nameColumns)+" "+seconds(part.CPUSeconds)+memory)
	}
	return strings.Join(parts, "; ")
}

func (h *Host) events() string {
	var events []string
	for _, name := range slices.Sorted(maps.Keys(h.Counts)) {
		value := h.Counts[name]
		text := units.Count(value)
		if short, ok := strings.CutSuffix(name, "_nanoseconds"); ok {
			name, text = short, seconds(float64(value)/1e9)
		} else if short, ok := strings.CutSuffix(name, "_bytes"); ok {
			name, text = short, size(value)
		}
		events = append(events, when(value > 0, screen.Clip(strings.ReplaceAll(name, "_", " "), nameColumns)+" "+text))
	}
	return join(", ", events...)
}

func (s *Sandbox) clockDoubts() guestclock.Doubts {
	return guestclock.Judge(guestclock.Figures{
		Tier: s.Tier, Runs: s.Runs, Elapsed: s.WallSeconds + s.UnobservedSeconds,
		Workload: s.CPU.TotalSeconds, Agent: s.CPU.AgentSeconds, Host: s.CPU.HostSeconds,
	})
}

// clockDoubt warns of gVisor's clocks, which go on counting while the host runs something else.
func (s *Sandbox) clockDoubt() string {
	doubts := s.clockDoubts()
	if doubts.Belied > 0 {
		return "too high, as gVisor's clock is on a busy host: the host measured " + seconds(*s.CPU.HostSeconds) + " in all"
	}
	return when(doubts.Suspect > 0, "this and the agent's CPU may be too high, as gVisor's clock is on a busy host")
}
