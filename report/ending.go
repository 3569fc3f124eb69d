package report

import (
	"cmp"
	"slices"
	"time"

	"github.com/sandprof/sandprof/window"
)

const (
	// killedStatus is how a shell shows death by SIGKILL.
	killedStatus = 128 + 9
	// sameKillWithin is how far apart two agents may notice one OOM kill; an idle one looks about once a second.
	sameKillWithin = 2 * time.Second
)

// describeEnd fills in how the last run ended, and any OOM kills.
func (h *history) describeEnd(s *Sandbox) {
	if exit := h.lastExit(); exit != nil {
		s.Program, s.ExitCode, s.ExitSignal = exit.Program, new(exit.Code), exit.Signal
	}
	kills := h.oomKills()
	for _, kill := range kills {
		s.OOMKillCount += kill.Count
	}
	for _, kill := range last(kills, window.MaxOOMKills) {
		s.OOMKills = append(s.OOMKills, OOMKill{kill.At.Time().UTC(), kill.Count, kill.Program, kill.RSS, kill.Age.Seconds(), kill.Sandbox, framesOf(kill.Stack)})
	}

	blind := slices.ContainsFunc(s.Notes, func(note Note) bool { return note.Topic == string(window.TopicOOM) })
	survived := s.ExitCode != nil && *s.ExitCode != killedStatus
	// An OOM kill may take the agent with it, and then nothing records it.
	unrecorded := s.ExitCode == nil && s.Delivery.Unfinished > 0
	if len(kills) > 0 || survived || !blind && !unrecorded {
		s.OOMKilled = new(len(kills) > 0)
	}
}

// lastExit returns nil if no run has exited, or if a later one never finished.
// A stream that began earlier does not count as that: it may be a watch.
func (h *history) lastExit() *window.Exit {
	exited := h.latest(func(w *window.Window) bool { return w.Exit != nil })
	if exited.Window == nil {
		return nil
	}
	began := exited.end().Add(-exited.Totals.Wall)
	for _, r := range h.runs {
		if !r.finished() && r.ID != exited.Stream && r.start > began && r.end > exited.end() {
			return nil
		}
	}
	return exited.Exit
}

type sighting struct {
	window.OOMKill
	stream string
}

// oomKills returns the kills in order. Every live agent sees the sandbox's
// counter move, but only the victim's can name it, so the others are echoes.
func (h *history) oomKills() (kills []sighting) {
	var sightings []sighting
	for _, p := range h.windows {
		for _, kill := range p.OOMKills {
			sightings = append(sightings, sighting{kill, p.Stream})
		}
	}
	slices.SortStableFunc(sightings, func(a, b sighting) int { return cmp.Compare(a.At, b.At) })
	for _, next := range sightings {
		previous := len(kills) - 1
		together := previous >= 0 && kills[previous].stream != next.stream && next.At.Sub(kills[previous].At) <= sameKillWithin
		switch {
		case together && next.Program == "":
		case together && kills[previous].Program == "":
			kills[previous] = next
		default:
			kills = append(kills, next)
		}
	}
	return kills
}
