package window

import (
	"cmp"
	"slices"
)

// The bounds of Window.Allocations. The smallest sites are folded into one of
// their program's, whose stack is FrameTruncated.
const (
	MaxAllocations     = 128
	MaxAllocationDepth = 32

	maxAllocationText = 128 << 10
	maxTracedPrograms = 16
)

// Allocation is what one call stack allocated while allocations were traced, as
// readings of its live bytes showed. Gained less Lost is what it still held.
// A runtime that is sampled and not traced has only Sampled.
type Allocation struct {
	Program string `json:"program"`
	// Stack has its root first, and does not include the program.
	Stack []Frame `json:"stack,omitempty"`
	// Gained and Lost sum its rises and falls from one reading to the next, in
	// bytes. Rises and Falls count them.
	Gained int64 `json:"gained,omitempty"`
	Lost   int64 `json:"lost,omitempty"`
	Rises  int64 `json:"rises,omitempty"`
	Falls  int64 `json:"falls,omitempty"`
	// Sampled is what it allocated by a sampler's estimate, which does not see what is freed.
	Sampled int64 `json:"sampled,omitempty"`
}

// compareSite orders allocations by program and stack. It is 0 for two of one site.
func (a *Allocation) compareSite(other *Allocation) int {
	return cmp.Or(cmp.Compare(a.Program, other.Program), slices.CompareFunc(a.Stack, other.Stack, func(f, g Frame) int {
		return cmp.Or(cmp.Compare(f.File, g.File), cmp.Compare(f.Function, g.Function), cmp.Compare(f.Line, g.Line))
	}))
}

// SumAllocations adds up the entries of each site, in place, and puts first the sites that hold or were sampled most.
func SumAllocations(all []Allocation) []Allocation {
	slices.SortFunc(all, func(a, b Allocation) int { return a.compareSite(&b) })
	sums := all[:0]
	for _, a := range all {
		if len(sums) == 0 || sums[len(sums)-1].compareSite(&a) != 0 {
			sums = append(sums, a)
			continue
		}
		sum := &sums[len(sums)-1]
		sum.Gained, sum.Lost = plus(sum.Gained, a.Gained), plus(sum.Lost, a.Lost)
		sum.Rises, sum.Falls = plus(sum.Rises, a.Rises), plus(sum.Falls, a.Falls)
		sum.Sampled = plus(sum.Sampled, a.Sampled)
	}
	// A large fall matters as much as a large rise, since it cancels one in another window.
	size := func(a Allocation) int64 { return max(a.Gained-a.Lost, a.Lost-a.Gained) }
	slices.SortStableFunc(sums, func(a, b Allocation) int {
		return cmp.Or(cmp.Compare(size(b), size(a)), cmp.Compare(b.Sampled, a.Sampled))
	})
	// Bytes that were sampled dwarf those that are held, so the two kinds take turns.
	sampled := slices.IndexFunc(sums, func(a Allocation) bool { return size(a) == 0 })
	if sampled <= 0 || sums[sampled].Sampled == 0 {
		return sums
	}
	held, others := slices.Clone(sums[:sampled]), sums[sampled:]
	sums = sums[:0]
	for _, a := range held {
		if sums = append(sums, a); len(others) > 0 && others[0].Sampled > 0 {
			sums, others = append(sums, others[0]), others[1:]
		}
	}
	return append(sums, others...)
}

func (c *cleaner) allocations(w *Window) {
	for i := range w.Allocations {
		a := &w.Allocations[i]
		c.text("an allocating program", &a.Program, maxNameBytes)
		c.figures("an allocation's figure", &a.Gained, &a.Lost, &a.Rises, &a.Falls, &a.Sampled)
		c.stack("an allocation's stack", &a.Stack, MaxAllocationDepth)
	}
	w.Allocations = SumAllocations(w.Allocations)
	sites, text, programs := 0, 0, map[string]bool{}
	for i := range w.Allocations {
		a := &w.Allocations[i]
		if a.Program != OtherPrograms && !programs[a.Program] {
			if c.tooMany("allocating programs", len(programs)+1, maxTracedPrograms) {
				a.Program, a.Stack = OtherPrograms, []Frame{{Function: FrameTruncated}}
			} else {
				programs[a.Program] = true
			}
		}
		if len(a.Stack) == 1 && a.Stack[0] == (Frame{Function: FrameTruncated}) {
			continue
		}
		sites++
		for _, frame := range a.Stack {
			text += len(frame.Function) + len(frame.File)
		}
		if c.tooMany("allocation sites", sites, MaxAllocations) || c.tooMany("bytes in allocations' stacks", text, maxAllocationText) {
			a.Stack = []Frame{{Function: FrameTruncated}}
		}
	}
	w.Allocations = SumAllocations(w.Allocations)
}
