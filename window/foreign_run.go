package window

import (
	"cmp"
	"crypto/sha256"
	"encoding/hex"
	"fmt"
	"maps"
	"slices"

	"github.com/google/pprof/profile"
)

const ownRunPrefix = "foreign-"

// ownRun returns one finished stream for foreign windows that touch no agent's time. They
// may overlap and a stream's windows may not, so their time is divided anew.
func ownRun(foreign []*Window, agents *stock) []*Window {
	if len(foreign) == 0 {
		return nil
	}
	sandbox, notes := describe(foreign), append(slices.Clone(notesAlone), noteNoOOM)
	if count := len(agents.branches); count > 0 {
		sandbox, notes = agents.branches[count-1].Sandbox, notesAlone
	}
	name := sha256.Sum256([]byte(sandbox.ID))
	link, run := Link{Stream: ownRunPrefix + hex.EncodeToString(name[:8])}, &stock{}
	for _, t := range tiles(foreign) {
		w := &Window{Sandbox: sandbox, Link: link, Start: t.from, Wall: t.length(), Foreign: foreign[0].Foreign, Notes: slices.Clone(notes)}
		t.fill(w)
		sum := sha256.Sum256(fmt.Append(nil, w.Stream, w.Seq))
		w.ID, w.Totals = ID(sum[:len(ID{})]), Totals{Wall: plus(link.Totals.Wall, w.Wall), CPU: plus(link.Totals.CPU, w.CPU())}
		link = Link{Stream: w.Stream, Seq: w.Seq + 1, Parent: w.ID, Totals: w.Totals}
		run.branches = append(run.branches, &branch{Window: w, copied: true})
	}
	run.branches[len(run.branches)-1].Last = true
	run.index()
	run.addCalls(callsOf(foreign))
	return run.windows()
}

// describe joins what senders say of a sandbox. The later of two stands.
func describe(foreign []*Window) (s Sandbox) {
	for _, w := range foreign {
		said := &w.Sandbox
		s.ID, s.Tier, s.Runtime, s.Provider = said.ID, cmp.Or(said.Tier, s.Tier), cmp.Or(said.Runtime, s.Runtime), cmp.Or(said.Provider, s.Provider)
		if s.Labels == nil {
			s.Labels = maps.Clone(said.Labels)
		} else {
			maps.Copy(s.Labels, said.Labels)
		}
	}
	new(cleaner).sandbox(&s)
	return s
}

// tile is the time of one window of a run, with the profiles whose middles lie in it.
type tile struct {
	interval
	profiles []*Window
}

// tiles cuts the time that windows cover at the edges of profiles. No profile is divided,
// and the one that sets a tile's edges gives it at least half of its length.
func tiles(foreign []*Window) (all []tile) {
	var covered []interval
	var profiles []*Window
	for _, w := range foreign {
		if covered = append(covered, w.interval()); len(w.Programs)+len(w.Allocations) > 0 || w.Stacks != nil {
			profiles = append(profiles, w)
		}
	}
	middle := func(w *Window) Instant { return w.Start.Add(w.Wall / 2) }
	slices.SortStableFunc(profiles, func(a, b *Window) int { return cmp.Compare(middle(a), middle(b)) })
	for _, left := range union(covered) {
		for left.from < left.to {
			t := tile{interval: left}
			if len(profiles) > 0 && profiles[0].Start > left.from {
				t.to = min(profiles[0].Start, left.to)
			} else if len(profiles) > 0 {
				t.to = profiles[0].interval().to
			}
			for ; len(profiles) > 0 && middle(profiles[0]) < t.to; profiles = profiles[1:] {
				t.profiles = append(t.profiles, profiles[0])
			}
			all, left.from = append(all, t), t.to
		}
	}
	return all
}

func (t tile) fill(w *Window) {
	if len(t.profiles) == 0 {
		return
	}
	w.Programs, w.Agent.StackSources = map[string]Program{}, map[string]string{}
	var stacks []*profile.Profile
	for _, p := range t.profiles {
		for name, program := range p.Programs {
			w.Programs[name] = w.Programs[name].plus(Program{CPU: program.CPU})
			w.Agent.StackSources[name] = p.Foreign
		}
		for _, sample := range samplesOf(p) {
			w.Agent.Samples = plus(w.Agent.Samples, sample.Value[ValueSamples])
		}
		w.Foreign, stacks = p.Foreign, append(stacks, p.Stacks)
		w.adopt(p)
	}
	if renamed := new(cleaner).programs(w); len(stacks) > 1 || len(renamed) > 0 {
		w.Stacks = foldStacks(storedStacks, renamed, stacks...)
	} else {
		w.Stacks = stacks[0]
	}
}

// adopt takes over what a foreign window has besides stacks and calls.
func (w *Window) adopt(foreign *Window) {
	w.Allocations = append(slices.Clip(w.Allocations), foreign.Allocations...)
	for _, note := range foreign.Notes {
		if len(w.Notes) < MaxNotes && !slices.Contains(w.Notes, note) {
			w.Notes = append(w.Notes, note)
		}
	}
}
