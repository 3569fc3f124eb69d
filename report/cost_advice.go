package report

import (
	"cmp"
	"fmt"
	"slices"

	"github.com/sandprof/sandprof/internal/screen"
	"github.com/sandprof/sandprof/platforms/price"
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
	// StandbySeconds is the part of Seconds that was free already.
	StandbySeconds float64 `json:"standby_seconds,omitempty"`
	Tier           *Tier   `json:"tier,omitempty"`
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
				sum.StandbySeconds += a.StandbySeconds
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
	for _, a := range s.idleAdvice() {
		add(a)
	}
	return all
}

// idleTime is waiting, of which some is free because it is on standby.
type idleTime struct{ seconds, free float64 }

// part returns so many seconds of it, with as near to free of them on standby as it allows.
func (t idleTime) part(seconds, free float64) idleTime {
	seconds = min(seconds, t.seconds)
	return idleTime{seconds, max(min(free, t.free, seconds), seconds-(t.seconds-t.free))}
}

func (t idleTime) less(part idleTime) idleTime {
	return idleTime{t.seconds - part.seconds, t.free - part.free}
}

// idleAdvice puts the waiting down to marked waits, and then to tools. The rest has no name to give.
func (s *Sandbox) idleAdvice() (all []Advice) {
	marked, awake := &s.Metering.Marked, s.Metering.Usage
	s.Cost.StandBy(&awake)
	left := idleTime{s.Metering.Usage.WaitingSeconds, s.Metering.Usage.WaitingSeconds - awake.WaitingSeconds}
	var freeInWaits float64
	for _, a := range first(s.Waits, fewestRows) {
		// Calls that overlap count for as much less each as they do together.
		once := marked.Waits[a.Name] / max(a.WallSeconds, 1e-9)
		free := once * beyond(a, s.Cost.StandbyAfter())
		freeInWaits += free
		long, short := longCalls(a)
		if t := left.part(marked.IdleWaits[a.Name]-once*short, free); long > 0 && t.seconds > 0 && a.Name != window.OtherMarks {
			all = append(all, Advice{Kind: AdvicePause, Name: a.Name, Calls: long, Seconds: t.seconds, StandbySeconds: t.free})
		}
	}
	left = left.less(left.part(marked.WaitsSeconds, freeInWaits))
	// A tool that used much CPU may have lacked a processor for the rest of its time, so those that used least come first.
	busy := func(a Activity) float64 { return a.CPUSeconds / max(a.WallSeconds, 1e-9) }
	for _, a := range slices.SortedStableFunc(slices.Values(first(s.Tools, maxNamed)), func(a, b Activity) int { return cmp.Compare(busy(a), busy(b)) }) {
		open := marked.Tools[a.Name]
		t := left.part(min(a.WallSeconds-a.CPUSeconds, open), open/max(a.WallSeconds, 1e-9)*beyond(a, s.Cost.StandbyAfter()))
		if t.seconds > open/10 && a.Name != window.OtherMarks {
			left = left.less(t)
			all = append(all, Advice{Kind: AdviceBlocking, Name: a.Name, Calls: a.Calls, Seconds: t.seconds, StandbySeconds: t.free})
		}
	}
	if left.seconds > 0 {
		all = append(all, Advice{Kind: AdviceBlocking, Name: s.longestBlock(), Seconds: left.seconds, StandbySeconds: left.free})
	}
	return all
}

// beyond sums what each call lasted beyond so many seconds. The buckets are scaled to the calls' known sum.
func beyond(a Activity, length float64) (excess float64) {
	h := a.Histograms.WallSeconds
	if h == nil {
		return max(a.WallSeconds-length*float64(max(a.Calls, 1)), 0)
	}
	var most float64
	for _, b := range h.Buckets {
		most += float64(b.Count) * b.UpTo
	}
	for _, b := range h.Buckets {
		excess += float64(b.Count) * max(b.UpTo*a.WallSeconds/max(most, 1e-9)-length, 0)
	}
	return excess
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

// longCalls counts the calls of a wait that are long enough for a pause, and sums the seconds of the others.
func longCalls(wait Activity) (long int64, short float64) {
	long = wait.Calls
	if h := wait.Histograms.WallSeconds; h != nil {
		for _, b := range h.Buckets {
			if b.UpTo < shortestPause {
				long, short = long-b.Count, short+float64(b.Count)*b.UpTo
			}
		}
	} else if wait.WallSeconds < shortestPause*float64(long) {
		return 0, wait.WallSeconds
	}
	return long, short
}

// savedWithout prices the sandbox's usage again, without the time and the CPU of some advice.
func (s *Sandbox) savedWithout(a Advice) price.USD {
	var u price.Usage
	u.Add(&s.Metering.Usage)
	s.Cost.StandBy(&u)
	if cpu := s.workloadCPU(); cpu > 0 {
		kept := 1 - min(a.CPUSeconds/cpu, 1)
		u.CPU.WorkloadSeconds *= kept
		for i, b := range u.CPU.PerSecond {
			u.CPU.PerSecond[i] = price.Bucket{Low: b.Low * kept, High: b.High * kept, Count: b.Count, Sum: b.Sum * kept}
		}
	}
	if gone := min(a.Seconds-a.StandbySeconds, u.Seconds); gone > 0 {
		if a.Kind != AdviceBakeInstalls {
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
	standby := when(a.StandbySeconds >= 1, " ("+seconds(a.StandbySeconds)+" of it on standby)")
	var why string
	switch {
	case a.Kind == AdviceHotCode:
		a.Summary, why = "halve the CPU of "+name, fmt.Sprintf("it used %s, and CPU is billed as it is used", seconds(2*a.CPUSeconds))
	case a.Kind == AdviceBakeInstalls:
		a.Summary, why = "bake "+name+" into the image", fmt.Sprintf("it ran %s, for %s and %s of CPU", count(a.Calls, "time"), seconds(a.Seconds), seconds(a.CPUSeconds))
	case a.Kind == AdvicePause:
		a.Summary, why = "pause the sandbox during "+name, fmt.Sprintf("it ran on through %s of waiting in %s, and paused time is not billed", seconds(a.Seconds), calls+standby)
	case a.Calls == 0:
		a.Summary = "cut the idle time" + when(a.Name != "", " in "+name) + ", or pause in it"
		why = fmt.Sprintf("%s passed with next to no CPU, and time is billed; flamegraph --type wall shows where", seconds(a.Seconds)+standby)
	default:
		a.Summary, why = "unblock "+name, fmt.Sprintf("it was blocked for %s in %s, and time is billed; flamegraph --type wall shows where", seconds(a.Seconds), calls+standby)
	}
	a.Message = capital(a.Summary) + ": " + why + "."
	return a
}
