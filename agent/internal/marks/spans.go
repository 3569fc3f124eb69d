package marks

import (
	"encoding/binary"

	"github.com/sandprof/sandprof/window"
)

// maxLinked bounds the calls that begin in one window and have stacks of their own, since each repeats them.
const maxLinked = 32

// Tracing makes the book keep each call as a span.
type Tracing struct {
	// Caller is where the run was started from, if that is known, and Run the run's own span.
	Caller, Run window.TraceContext
	Random      func() uint64

	begun uint64
}

// Trace turns tracing on, or changes the run.
func (b *Book) Trace(tracing Tracing) {
	if b.tracing != nil {
		tracing.begun = b.tracing.begun
	}
	b.tracing = &tracing
}

// span is a call's place in a trace.
type span struct {
	own, parent window.TraceContext
	order       uint64
	// link is the scope that ties stacks to it, if it has one.
	link Scope
}

// placeInTrace comes before the call is among the open ones.
func (b *Book) placeInTrace(c *call) {
	t, s := b.tracing, &c.span
	if t == nil {
		return
	}
	// A command repeats the variable that it inherited, which says less than the calls around it.
	if s.parent.IsZero() || s.parent == t.Caller {
		s.parent = t.Caller
		if around := b.around(c); around != nil {
			s.parent = around.span.own
		}
	}
	if s.own = s.parent; s.own.IsZero() {
		s.own = t.Run
	}
	// Clones of a snapshot draw the same numbers, but hardly at the same time.
	binary.BigEndian.PutUint64(s.own.Span[:], t.Random()^uint64(b.lookAt)|1) //nolint:gosec // any bits will do
	t.begun++
	if s.order = t.begun; s.own.Sampled && s.own.Trace != t.ownTrace() && !c.over && b.sums.linked < maxLinked {
		b.sums.linked++
		s.link = Scope(string(window.KindSpan) + scopeSeparator + s.own.String() + scopeSeparator)
	}
}

// ownTrace is the trace that the run makes up for want of a caller's. Nobody follows links from that.
func (t *Tracing) ownTrace() (trace [16]byte) {
	if t.Caller.IsZero() {
		return t.Run.Trace
	}
	return trace
}

// around returns the latest call that is sure to enclose a new one.
func (b *Book) around(c *call) *call {
	around := c.outer
	for kind, leaves := range b.coverOf(c.holder).leaves {
		if len(leaves) == 1 && (kind != c.kind || c.over) && !leaves[0].over && (around == nil || leaves[0].span.order > around.span.order) {
			around = leaves[0]
		}
	}
	return around
}

func (s *sums) trace(c *call) {
	switch {
	case !c.span.own.Sampled:
	case len(s.marks.Calls) == window.MaxCalls:
		s.marks.Untraced++
	default:
		s.marks.Calls = append(s.marks.Calls, window.Call{
			Mark: c.mark, Span: c.span.own, Parent: c.span.parent, End: c.since - s.start,
			Wall: c.wall, CPU: c.cpu, PeakRSS: c.peak, Kept: c.kept, Unclosed: c.unclosed,
		})
	}
}
