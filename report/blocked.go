package report

import (
	"cmp"
	"maps"
	"slices"
	"time"

	"github.com/sandprof/sandprof/internal/origin"
	"github.com/sandprof/sandprof/internal/screen"
	"github.com/sandprof/sandprof/window"
)

const maxBlockedPlaces, blockedRows = 20, 4

// Blocked is the time in which threads neither ran nor were ready to. It adds up over threads, so it can exceed the wall time.
type Blocked struct {
	TotalSeconds float64 `json:"total_seconds"`
	// Places has the longest first.
	Places []BlockedPlace `json:"places"`
}

// BlockedPlace is where some of a program's waits were. It has only the program if their stacks are unknown.
type BlockedPlace struct {
	Program string `json:"program"`
	// Frame is the innermost that is not a runtime's or a library's, if there is any.
	*Frame
	// In names the innermost function of all, if that is another.
	In      string  `json:"in,omitempty"`
	Seconds float64 `json:"seconds"`
}

func (h *history) blocked() *Blocked {
	type place struct {
		program, in string
		frame       window.Frame
	}
	waits, isLibrary := map[place]time.Duration{}, map[string]bool{}
	var total time.Duration
	var stack []window.Frame
	for _, p := range h.profiles() {
		for _, sample := range p.Sample {
			wait := min(time.Duration(sample.Value[window.ValueWait]), maxFigure-total)
			if wait == 0 || len(sample.Location) == 0 {
				continue
			}
			stack = window.AppendFrames(stack[:0], sample)
			at := place{program: stack[0].Function}
			if calls := slices.DeleteFunc(stack[1:], origin.IsUnknown); len(calls) > 0 {
				own := innermostOwn(calls, isLibrary)
				if at.frame = calls[own].Plain(); own < len(calls)-1 {
					at.in = calls[len(calls)-1].Function
				}
			}
			waits[at], total = waits[at]+wait, total+wait
		}
	}
	if total == 0 {
		return nil
	}
	b := &Blocked{TotalSeconds: total.Seconds()}
	for _, at := range first(slices.SortedFunc(maps.Keys(waits), func(a, b place) int {
		return cmp.Or(cmp.Compare(waits[b], waits[a]), cmp.Compare(a.program, b.program), cmp.Compare(a.frame.Function, b.frame.Function),
			cmp.Compare(a.frame.File, b.frame.File), cmp.Compare(a.frame.Line, b.frame.Line), cmp.Compare(a.in, b.in))
	}), maxBlockedPlaces) {
		place := BlockedPlace{Program: at.program, In: at.in, Seconds: waits[at].Seconds()}
		if at.frame != (window.Frame{}) {
			place.Frame = new(Frame(at.frame))
		}
		b.Places = append(b.Places, place)
	}
	return b
}

// innermostOwn passes over libraries, since every wait ends in the same few of their functions.
func innermostOwn(calls []window.Frame, isLibrary map[string]bool) int {
	for i, frame := range slices.Backward(calls) {
		library, known := isLibrary[frame.File]
		if !known {
			library = origin.IsLibrary(frame.Plain().File)
			isLibrary[frame.File] = library
		}
		if !library {
			return i
		}
	}
	return len(calls) - 1
}

func (s *Sandbox) blockedSection(rows int) []string {
	if s.Blocked == nil || !matters(s.Blocked.TotalSeconds, 5*s.WallSeconds) {
		return nil
	}
	short := s.shortPaths()
	var table [][]string
	for _, p := range first(s.Blocked.Places, min(rows-1, blockedRows)) {
		if p.Seconds < s.Blocked.Places[0].Seconds/50 {
			break
		}
		name, where := p.Program, "stack unknown"
		if p.Frame != nil {
			name, where = functionName(p.Program+": ", p.Function), join(", ", position(short[p.File], p.Line), when(p.In != "", "in "+p.In))
		}
		table = append(table, []string{name, seconds(p.Seconds), share(p.Seconds, s.Blocked.TotalSeconds), screen.Clip(where, placeColumns)})
	}
	return screen.Table(append(cpuColumns("Where it waits, over all threads", "Time"), screen.Column{Title: "Place"}), table)
}
