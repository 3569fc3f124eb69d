package report

import (
	"cmp"
	"fmt"
	"slices"

	"github.com/sandprof/sandprof/platforms/price"
	"github.com/sandprof/sandprof/report/internal/screen"
	"github.com/sandprof/sandprof/window"
)

// The kinds of advice.
const (
	AdviceHotCode      = "hot_code"
	AdviceBlocking     = "blocking"
	AdviceMemoryTier   = "memory_tier"
	AdviceBakeInstalls = "bake_installs"
	AdvicePause        = "pause"
)

// Advice is one change that would lower the bill.
type Advice struct {
	Kind string `json:"kind"`
	// Name is the function, program, tool, install or wait that it concerns.
	Name string `json:"name,omitempty"`
	// Saves is the bill less that of the same usage with the change made.
	Saves price.USD `json:"saves_usd"`
	// Summary says what to do, and Message also why.
	Summary string `json:"summary"`
	Message string `json:"message"`

	// Seconds and CPUSeconds are what the change would do away with, in so many Calls.
	Seconds    float64 `json:"seconds,omitempty"`
	CPUSeconds float64 `json:"cpu_seconds,omitempty"`
	Calls      int64   `json:"calls,omitempty"`
	Tier       *Tier   `json:"tier,omitempty"`
}

const (
	// leastSaving, a share of the bill, keeps out advice that is not worth reading.
	leastSaving = 0.01
	mostAdvice  = 8
	// shortestPause, in seconds, is a wait that outlasts a pause and a resume.
	shortestPause = 2
)

func (s *Sandbox) advice() []Advice {
	return ranked(slices.Concat(s.timeAdvice(), tierAdvice([]*Sandbox{s})), s.Cost.Total)
}

// adviceForAll adds up the same advice of many sandboxes, and chooses a tier for all that have the same card and size.
func adviceForAll(priced []*Sandbox) []Advice {
	type class struct {
		card   *price.Card
		memory int64
	}
	type subject struct{ kind, name string }
	classes, alike := map[class][]*Sandbox{}, map[subject]*Advice{}
	var total price.USD
	for _, s := range priced {
		key := class{s.Cost.Card, s.Cost.Size.MemoryBytes}
		classes[key], total = append(classes[key], s), total.Plus(s.Cost.Total)
		for _, a := range s.timeAdvice() {
			if sum := alike[subject{a.Kind, a.Name}]; sum != nil {
				sum.Saves, sum.Seconds, sum.CPUSeconds, sum.Calls = sum.Saves.Plus(a.Saves), sum.Seconds+a.Seconds, sum.CPUSeconds+a.CPUSeconds, plus(sum.Calls, a.Calls)
			} else {
				alike[subject{a.Kind, a.Name}] = &a
			}
		}
	}
	var all []Advice
	for _, a := range alike {
		all = append(all, a.worded())
	}
	for _, sandboxes := range classes {
		all = append(all, tierAdvice(sandboxes)...)
	}
	return ranked(all, total)
}

func ranked(all []Advice, total price.USD) []Advice {
	all = slices.DeleteFunc(all, func(a Advice) bool {
		return a.Saves <= total.Times(leastSaving) || a.Kind == AdviceBakeInstalls && a.Calls < 2
	})
	slices.SortFunc(all, func(a, b Advice) int { return cmp.Or(cmp.Compare(b.Saves, a.Saves), cmp.Compare(a.Message, b.Message)) })
	return first(all, mostAdvice)
}

// timeAdvice is all that would do away with time or CPU.
func (s *Sandbox) timeAdvice() (all []Advice) {
	waiting := s.Metering.Usage.WaitingSeconds
	add := func(a Advice) {
		a.Saves = s.savedWithout(a)
		all = append(all, a.worded())
	}
	if model := s.Cost.Model; model == price.ActiveCPU || model == price.PeakMemory || model == price.RequestOrUse {
		for _, a := range s.hotCode() {
			add(a)
		}
	}
	for _, a := range first(s.Installs, fewestRows) {
		if a.Name != window.OtherMarks {
			add(Advice{Kind: AdviceBakeInstalls, Name: a.Name, Calls: a.Calls, Seconds: a.WallSeconds, CPUSeconds: a.CPUSeconds})
		}
	}
	for _, a := range first(s.Waits, fewestRows) {
		if long := longCalls(a); long.Calls > 0 && a.Name != window.OtherMarks {
			long.Seconds = min(long.Seconds, waiting)
			add(long)
		}
	}
	// What is neither in a marked wait nor in a tool has no name to give.
	unnamed := waiting
	for _, a := range s.Waits {
		unnamed -= a.WallSeconds
	}
	// A tool that used much CPU may have lacked a processor for the rest of its time, so those that used least come first.
	busy := func(a Activity) float64 { return a.CPUSeconds / max(a.WallSeconds, 1e-9) }
	for _, a := range slices.SortedStableFunc(slices.Values(first(s.Tools, maxNamed)), func(a, b Activity) int { return cmp.Compare(busy(a), busy(b)) }) {
		if blocked := min(a.WallSeconds-a.CPUSeconds, unnamed); blocked > a.WallSeconds/10 && a.Name != window.OtherMarks {
			unnamed -= blocked
			add(Advice{Kind: AdviceBlocking, Name: a.Name, Calls: a.Calls, Seconds: blocked})
		}
	}
	if unnamed > 0 {
		add(Advice{Kind: AdviceBlocking, Name: s.longestBlock(), Seconds: unnamed})
	}
	return all
}

// longestBlock names the function in which threads were blocked longest, unless marked waits could account for it.
func (s *Sandbox) longestBlock() string {
	if s.Blocked != nil && len(s.Waits) == 0 {
		for _, place := range first(s.Blocked.Places, fewestRows) {
			if place.Frame != nil {
				return place.Function + when(place.File != "", " ("+place.File+")")
			}
		}
	}
	return ""
}

// hotCode proposes to halve the hottest functions, or the hottest program if that has no stacks.
func (s *Sandbox) hotCode() (hot []Advice) {
	for _, f := range first(s.Functions, fewestRows) {
		hot = append(hot, Advice{Kind: AdviceHotCode, Name: f.Name + when(f.File != "", " ("+f.File+")"), CPUSeconds: f.SelfSeconds / 2})
	}
	if at := slices.IndexFunc(s.Programs, func(p Program) bool { return p.StackSource == "" && !window.IsBracketed(p.Name) }); at >= 0 {
		p := s.Programs[at]
		if slices.ContainsFunc(s.CPU.WithoutFunction, func(u Unresolved) bool { return u.Frame == window.FrameNoStacks && slices.Contains(u.Programs, p.Name) }) {
			hot = append(hot, Advice{Kind: AdviceHotCode, Name: p.Name, CPUSeconds: p.CPUSeconds / 2})
		}
	}
	return hot
}

// longCalls proposes a pause for the calls of a wait that are long enough.
func longCalls(wait Activity) Advice {
	a := Advice{Kind: AdvicePause, Name: wait.Name, Calls: wait.Calls, Seconds: wait.WallSeconds}
	if h := wait.Histograms.WallSeconds; h != nil {
		for _, b := range h.Buckets {
			if b.UpTo < shortestPause {
				a.Calls, a.Seconds = a.Calls-b.Count, a.Seconds-float64(b.Count)*b.UpTo
			}
		}
	} else if a.Seconds < shortestPause*float64(a.Calls) {
		a.Calls = 0
	}
	return a
}

// savedWithout prices the sandbox's usage again, without the time and the CPU of some advice.
func (s *Sandbox) savedWithout(a Advice) price.USD {
	var u price.Usage
	u.Add(&s.Metering.Usage)
	if cpu := s.workloadCPU(); cpu > 0 {
		kept := 1 - min(a.CPUSeconds/cpu, 1)
		u.CPU.WorkloadSeconds *= kept
		for i, b := range u.CPU.PerSecond {
			u.CPU.PerSecond[i] = price.Bucket{Low: b.Low * kept, High: b.High * kept, Count: b.Count, Sum: b.Sum * kept}
		}
	}
	if gone := min(a.Seconds, u.Seconds); gone > 0 {
		// Time on standby was free already.
		if a.Kind != AdviceBakeInstalls && u.WaitingSeconds > 0 {
			counting(u.IdleGaps, countOf(u.IdleGaps)*max(1-gone/u.WaitingSeconds, 0))
			u.WaitingSeconds = max(u.WaitingSeconds-gone, 0)
		}
		u.Seconds -= gone
		counting(u.Memory.PerSecond, u.Seconds)
		counting(u.Memory.PeakSoFar, u.Seconds)
	}
	bill, err := s.Cost.Card.Bill(s.Cost.Size, &u)
	if err != nil {
		return 0
	}
	return max(s.Cost.Total-bill.Total, 0)
}

func (a Advice) worded() Advice {
	name, calls := screen.Clip(a.Name, 2*nameColumns), count(a.Calls, "call")
	var why string
	switch {
	case a.Kind == AdviceHotCode:
		a.Summary, why = "halve the CPU of "+name, fmt.Sprintf("it used %s, and CPU is billed as it is used", seconds(2*a.CPUSeconds))
	case a.Kind == AdviceBakeInstalls:
		a.Summary, why = "bake "+name+" into the image", fmt.Sprintf("it ran %s, for %s and %s of CPU", count(a.Calls, "time"), seconds(a.Seconds), seconds(a.CPUSeconds))
	case a.Kind == AdvicePause:
		a.Summary, why = "pause the sandbox during "+name, fmt.Sprintf("it ran on through %s of waiting in %s, and paused time is not billed", seconds(a.Seconds), calls)
	case a.Calls == 0:
		a.Summary = "cut the idle time" + when(a.Name != "", " in "+name) + ", or pause in it"
		why = fmt.Sprintf("%s passed with next to no CPU, and time is billed; flamegraph --type wall shows where", seconds(a.Seconds))
	default:
		a.Summary, why = "unblock "+name, fmt.Sprintf("it was blocked for %s in %s, and time is billed; flamegraph --type wall shows where", seconds(a.Seconds), calls)
	}
	a.Message = capital(a.Summary) + ": " + why + "."
	return a
}
