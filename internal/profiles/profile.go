// Package profiles reads the profiles of other tools, for the agent, the collector and the
// command line. Input is untrusted, so each Decoder works within a budget. There are no tables
// at package level: a program links only the decoders that it names.
package profiles

import (
	"errors"
	"fmt"
	"math"
	"slices"
	"strings"
	"time"

	"github.com/sandprof/sandprof/window"
)

// ErrTooLarge is the cause of the error for a profile that is over its budget.
var ErrTooLarge = errors.New("too large")

// ErrOtherKind is the cause of the error for a sound profile of something that windows do not hold, such as goroutines.
var ErrOtherKind = errors.New("another kind of profile")

// Decoder reads one format. The result does not refer to data.
type Decoder func(data []byte, options Options) (*Profile, error)

// Options bound a Decoder, and tell it what a format may leave out.
type Options struct {
	// Memory is about the most that decoding may take, in bytes.
	Memory int
	// Count is what 1 stands for in a profile of bare counts. If it is zero it is guessed, with a note.
	Count Value
}

// Value is what a stack stands for.
type Value struct {
	Samples   int64
	CPU, Wait time.Duration
	// Allocated includes what was freed again. Held is what was not, and may be negative in a delta.
	Allocated, Held int64
}

// Stack is one distinct stack.
type Stack struct {
	// Program is empty if the profile does not name one.
	Program string
	// Frames are innermost first.
	Frames []*window.Frame
	Value
}

// Profile is a tree of calls under programs.
type Profile struct {
	Format string
	// Start and Wall are 0 where they are unknown.
	Start window.Instant
	Wall  time.Duration
	Total Value
	// Notes say what was assumed, and what the figures are.
	Notes []window.Note

	top    call
	calls  map[edge]*call
	leaves []*call
	frames map[window.Frame]*window.Frame
	// After err is set, every loop over the input ends.
	err          error
	memory, used int
	steps        int
}

type edge struct {
	caller *call
	frame  *window.Frame
}

type call struct {
	edge
	depth  int32
	listed bool
	Value
}

const (
	// maxDepth is that of a window, less one frame for the cut.
	maxDepth = 1023
	maxText  = 1024
	// maxFigure keeps every sum far from overflow. It is 9 years, or 256 PiB.
	maxFigure = 1 << 58
	maxWall   = 366 * 24 * time.Hour

	callCost, frameCost = 128, 160
	// Tables let a short input stand for much work.
	stepsPerByte, leastSteps = 16, 1 << 16

	usualPeriod = 10 * time.Millisecond
)

func newProfile(format string, data []byte, options Options) *Profile {
	return &Profile{
		Format: format, calls: map[edge]*call{}, frames: map[window.Frame]*window.Frame{},
		memory: options.Memory, steps: leastSteps + stepsPerByte*len(data),
	}
}

func (p *Profile) finish() (*Profile, error) {
	if p.err != nil {
		return nil, p.err
	}
	p.calls, p.frames = nil, nil
	return p, nil
}

// Size is about the memory that the profile holds, in bytes.
func (p *Profile) Size() int { return p.used }

// Stacks yields each distinct stack. It uses the slice of frames again.
func (p *Profile) Stacks(yield func(Stack) bool) {
	var frames []*window.Frame
	for _, leaf := range p.leaves {
		stack := leaf.stack(frames[:0])
		if frames = stack.Frames; !yield(stack) {
			return
		}
	}
}

func (c *call) stack(frames []*window.Frame) Stack {
	at := c
	for ; at.depth > 1; at = at.caller {
		frames = append(frames, at.frame)
	}
	return Stack{at.frame.Function, frames, c.Value}
}

func (p *Profile) failf(format string, args ...any) {
	if p.err == nil {
		p.err = fmt.Errorf("%s: %w", p.Format, fmt.Errorf(format, args...))
	}
}

func (p *Profile) note(topic window.Topic, reason string) {
	if note := (window.Note{Topic: topic, Reason: reason}); !slices.Contains(p.Notes, note) {
		p.Notes = append(p.Notes, note)
	}
}

// spend and step charge the budget, and report whether decoding may go on.
func (p *Profile) spend(bytes int) bool {
	if p.used += bytes; p.used > p.memory && p.err == nil {
		p.failf("%w: it would take more than %d MiB to read", ErrTooLarge, p.memory>>20)
	}
	return p.err == nil
}

func (p *Profile) step(count int) bool {
	if p.steps -= count; p.steps < 0 && p.err == nil {
		p.failf("%w: its stacks have far more frames than its size accounts for", ErrTooLarge)
	}
	return p.err == nil
}

func (p *Profile) frame(f window.Frame) *window.Frame {
	f.Function, f.File, f.Line = clip(f.Function), clip(f.File), min(max(f.Line, 0), math.MaxInt32)
	if known := p.frames[f]; known != nil {
		return known
	}
	kept := &window.Frame{Function: strings.Clone(f.Function), File: strings.Clone(f.File), Line: f.Line}
	if p.spend(frameCost + len(f.Function) + len(f.File)) {
		p.frames[*kept] = kept
	}
	return kept
}

func clip(text string) string {
	return strings.ToValidUTF8(text[:min(len(text), maxText)], "?")
}

func (p *Profile) program(name string) *call {
	return p.callee(&p.top, p.frame(window.Frame{Function: name}))
}

// callee gives one call for all that lie deeper than maxDepth.
func (p *Profile) callee(caller *call, frame *window.Frame) *call {
	if !p.step(1) && caller.depth > 0 || caller.depth > maxDepth {
		return caller
	} else if caller.depth == maxDepth {
		frame = p.frame(window.Frame{Function: window.FrameTruncated})
	}
	found := p.calls[edge{caller, frame}]
	if found == nil {
		p.spend(callCost)
		found = &call{edge: edge{caller, frame}, depth: caller.depth + 1}
		p.calls[found.edge] = found
	}
	return found
}

// under returns the call at the end of frames, which are innermost first.
func (p *Profile) under(at *call, frames []*window.Frame) *call {
	for _, frame := range slices.Backward(frames) {
		at = p.callee(at, frame)
	}
	return at
}

func (p *Profile) add(at *call, v Value) {
	if min(v.Samples, int64(v.CPU), int64(v.Wait), v.Allocated) < 0 {
		p.failf("a stack has a negative value; if this is the difference of two profiles, give both, with --diff")
	} else if !v.isSane() || !p.Total.plus(v).isSane() || !at.plus(v).isSane() {
		p.failf("its values are too great to be true")
	}
	if p.err != nil || v == (Value{Samples: v.Samples}) {
		return
	}
	if !at.listed {
		const levelCost = 8
		p.spend(levelCost * int(at.depth))
		at.listed, p.leaves = true, append(p.leaves, at)
	}
	at.Value, p.Total = at.plus(v), p.Total.plus(v)
}

func (v Value) isSane() bool {
	return max(v.Samples, int64(v.CPU), int64(v.Wait), v.Allocated, v.Held) < maxFigure && v.Held > -maxFigure
}

func (v Value) plus(w Value) Value {
	return Value{v.Samples + w.Samples, v.CPU + w.CPU, v.Wait + w.Wait, v.Allocated + w.Allocated, v.Held + w.Held}
}

func (v Value) times(n float64) Value {
	return Value{scale(v.Samples, n), scale(v.CPU, n), scale(v.Wait, n), scale(v.Allocated, n), scale(v.Held, n)}
}

// scale stops at maxFigure, which add refuses.
func scale[T ~int64](unit T, n float64) T {
	return T(math.Round(min(max(float64(unit)*n, -maxFigure), maxFigure)))
}

// setTime leaves out what cannot be true.
func (p *Profile) setTime(start window.Instant, wall time.Duration) {
	const year2000, year2200 = 946_684_800e9, 7_258_118_400e9
	if start > year2000 && start < year2200 {
		p.Start = start
	}
	if wall > 0 && wall <= maxWall {
		p.Wall = wall
	}
}

// count is what a bare count stands for.
func (p *Profile) count(options Options) Value {
	if options.Count != (Value{}) {
		return options.Count
	}
	p.note(window.TopicStacks, "the profile has only counts, which were taken for samples of CPU at 100 Hz; --unit says otherwise")
	return Value{Samples: 1, CPU: usualPeriod}
}

func timeUnit(name string) time.Duration {
	switch name {
	case "nanoseconds", "ns":
		return time.Nanosecond
	case "microseconds", "us":
		return time.Microsecond
	case "milliseconds", "ms":
		return time.Millisecond
	case "seconds", "s":
		return time.Second
	}
	return 0
}
