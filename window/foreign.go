package window

import (
	"cmp"
	"slices"
	"strings"
)

// In a foreign window, Agent.StackSources says what each program's name is.
const (
	// SourceExecutable is an executable's name.
	SourceExecutable = "executable"
	// SourceService is only what the sender calls itself.
	SourceService = "service"
	// SourceAgent is a program in a profile that an agent itself sent to Pyroscope's /ingest.
	SourceAgent = "sandprof"
)

// The notes that grafting leaves.
var (
	noteCalls   = Note{Topic: TopicMarks, Reason: "calls that came as another sender's spans have no CPU or memory; mark them inside the sandbox to get those"}
	noteGuessed = Note{Topic: TopicStacks, Reason: "another sender's profile named no program that ran, so it went to the one with the nearest CPU time; name it after its executable"}
	noteOutside = Note{Topic: TopicStacks, Reason: "another sender's profile ran on outside the agent's time, and that part of its CPU is not counted"}
	noteFlood   = Note{Topic: TopicStacks, Reason: "other senders' profiles overlap too many windows, so some were left out; send shorter ones"}
	notesAlone  = []Note{
		{Topic: TopicProcesses, Reason: "where no agent ran, CPU is only what other senders sampled, and idle time is unknown; run sandprof-agent in the sandbox"},
		{Topic: TopicSandboxMemory, Reason: "other senders' profiles and spans tell nothing of memory; run sandprof-agent in the sandbox"},
	}
	noteNoOOM = Note{Topic: TopicOOM, Reason: "only an agent sees OOM kills"}
)

// isForeign is false for what graft made, so that its result can be resolved again.
func (w *Window) isForeign() bool {
	return w.Foreign != "" && w.isGuests() && !strings.HasPrefix(w.Stream, ownRunPrefix)
}

func (w *Window) isGuests() bool { return w.Host == nil && w.Evicted == nil }

// graft gives the windows of other senders their place among the agents'. Those that touch
// an agent's time go into copies of its windows, which keep their ids, time and CPU.
// The others of a sandbox become one stream. It changes none of its arguments.
func graft(windows []*Window) []*Window {
	if !slices.ContainsFunc(windows, (*Window).isForeign) {
		return windows
	}
	foreign, native := map[string][]*Window{}, map[string][]*Window{}
	for _, w := range windows {
		if w.isForeign() {
			foreign[w.Sandbox.ID] = append(foreign[w.Sandbox.ID], w)
		}
	}
	grafted := make([]*Window, 0, len(windows))
	for _, w := range windows {
		switch id := w.Sandbox.ID; {
		case w.isForeign():
		case foreign[id] != nil && w.isGuests():
			native[id] = append(native[id], w)
		default:
			grafted = append(grafted, w)
		}
	}
	for id, theirs := range foreign {
		grafted = append(grafted, graftSandbox(native[id], distinct(theirs))...)
	}
	return grafted
}

func graftSandbox(native, foreign []*Window) []*Window {
	agents, superseded := newStock(native)
	var covered, alone []*Window
	for _, w := range foreign {
		if agents.covers(w) {
			covered = append(covered, w)
		} else {
			alone = append(alone, w)
		}
	}
	agents.refine(covered)
	for _, w := range covered {
		if len(w.Allocations)+len(w.Notes) > 0 {
			agents.next(w.Start).edit().adopt(w)
		}
	}
	agents.addCalls(agents.unmarked(callsOf(covered)))
	return slices.Concat(superseded, agents.windows(), ownRun(alone, agents))
}

// distinct keeps one version of each window, in the order of their starts. A
// decoder names the stream after what was sent, so a retry has the same one.
func distinct(foreign []*Window) []*Window {
	slices.SortFunc(foreign, func(a, b *Window) int {
		if a.Start != b.Start {
			return cmp.Compare(a.Start, b.Start)
		}
		return cmp.Or(cmp.Compare(b.Totals.CPU, a.Totals.CPU), cmp.Compare(a.Stream, b.Stream), chainOrder(a, b))
	})
	type key struct {
		stream string
		seq    uint64
	}
	seen := make(map[key]bool, len(foreign))
	return slices.DeleteFunc(foreign, func(w *Window) bool {
		repeat := seen[key{w.Stream, w.Seq}]
		seen[key{w.Stream, w.Seq}] = true
		return repeat
	})
}
