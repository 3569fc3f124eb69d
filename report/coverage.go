package report

import (
	"cmp"
	"maps"
	"slices"
	"time"

	"github.com/sandprof/sandprof/internal/overlay"
	"github.com/sandprof/sandprof/window"
)

const maxNotes = 2 * window.MaxNotes

// notes gives each reason once, with the programs that it concerns.
func (h *history) notes() []Note {
	programs := map[window.Note]map[string]bool{}
	for _, p := range h.windows {
		for _, note := range p.Notes {
			key := window.Note{Topic: note.Topic, Reason: note.Reason}
			if programs[key] == nil {
				programs[key] = map[string]bool{}
			}
			if note.Program != "" {
				programs[key][note.Program] = true
			}
		}
	}
	var notes []Note
	for key, names := range programs {
		notes = append(notes, Note{string(key.Topic), first(slices.Sorted(maps.Keys(names)), maxNamed), key.Reason})
	}
	slices.SortFunc(notes, func(a, b Note) int {
		return cmp.Or(cmp.Compare(a.Topic, b.Topic), cmp.Compare(a.Reason, b.Reason))
	})
	return first(notes, maxNotes)
}

func (h *history) agent() (agent Agent) {
	var throttled time.Duration
	for _, p := range h.windows {
		agent.PeakAnonymousBytes = max(agent.PeakAnonymousBytes, p.Agent.PeakAnonymous)
		agent.PeakBuffersBytes = max(agent.PeakBuffersBytes, p.Agent.PeakBuffers)
		agent.Samples = plus(agent.Samples, p.Agent.Samples)
		agent.TornSamples = plus(agent.TornSamples, p.Agent.Torn)
		throttled = plus(throttled, p.Agent.Throttled)
	}
	agent.ThrottledSeconds = throttled.Seconds()
	return agent
}

// counted adds to a count in a map that may be nil.
func counted(counts map[string]uint64, key string, count uint64) map[string]uint64 {
	if count > 0 && counts == nil {
		counts = map[string]uint64{}
	}
	if count > 0 {
		counts[key] += count
	}
	return counts
}

func (h *history) delivery(corrupt int) Delivery {
	d := Delivery{Corrupt: corrupt, Branches: 1, MissingSeconds: (overlay.Union(h.gaps) + h.evictedWall()).Seconds()}
	for _, stream := range h.streams() {
		d.Missing += stream.Missing
		d.Branches += stream.Branches - 1
		for export, count := range stream.Lost.Dropped {
			d.Dropped = counted(d.Dropped, export, count)
		}
	}
	for _, r := range h.runs {
		if !r.finished() {
			d.Unfinished++
		}
		for _, w := range r.Windows {
			d.Windows += w.Originals()
		}
		d.Windows -= uint64(r.Splits)
	}
	return d
}
