package window

import (
	"encoding/hex"
	"slices"
	"strings"
	"time"

	"github.com/google/pprof/profile"
)

// KindSpan is the kind of the label that links a stack to a Call. Its name is a
// TraceContext's text. Only an original has such labels.
const KindSpan Kind = "span"

// MaxCalls bounds Marks.Calls.
const MaxCalls = 256

// TraceContext is a place in a distributed trace. The zero value is none.
type TraceContext struct {
	Trace   [16]byte
	Span    [8]byte
	Sampled bool
}

// ParseTraceparent reads a W3C traceparent. What is not one gives the zero value, as the standard asks.
func ParseTraceparent(text string) (c TraceContext) {
	fields := strings.Split(strings.TrimSpace(text), "-")
	if len(fields) < 4 || fields[0] == "00" && len(fields) > 4 || fields[0] == "ff" {
		return c
	}
	var version, flags [1]byte
	for i, into := range [...][]byte{version[:], c.Trace[:], c.Span[:], flags[:]} {
		if len(fields[i]) != 2*len(into) || fields[i] != strings.ToLower(fields[i]) {
			return TraceContext{}
		}
		if _, err := hex.Decode(into, []byte(fields[i])); err != nil {
			return TraceContext{}
		}
	}
	if c.Sampled = flags[0]&1 != 0; c.Trace == [16]byte{} || c.Span == [8]byte{} {
		return TraceContext{}
	}
	return c
}

// IsZero reports whether c is no place.
func (c TraceContext) IsZero() bool { return c == TraceContext{} }

// String returns c as a traceparent.
func (c TraceContext) String() string {
	flags := "-00"
	if c.Sampled {
		flags = "-01"
	}
	return "00-" + hex.EncodeToString(c.Trace[:]) + "-" + hex.EncodeToString(c.Span[:]) + flags
}

// MarshalText implements encoding.TextMarshaler.
func (c TraceContext) MarshalText() ([]byte, error) { return []byte(c.String()), nil }

// UnmarshalText implements encoding.TextUnmarshaler.
func (c *TraceContext) UnmarshalText(text []byte) error {
	*c = ParseTraceparent(string(text))
	return nil
}

// Call is one call that ended in a window, or an event, as a span of a trace.
type Call struct {
	Mark
	// Span is the call's own place. Parent is zero for the calls at the top of a run that has no Caller.
	Span   TraceContext `json:"span"`
	Parent TraceContext `json:"parent,omitzero"`
	// End is from the window's start. The call may have begun before that.
	End      time.Duration `json:"end,omitempty"`
	Wall     time.Duration `json:"wall,omitempty"`
	CPU      time.Duration `json:"cpu,omitempty"`
	PeakRSS  int64         `json:"peak_rss,omitempty"`
	Kept     int64         `json:"kept,omitempty"`
	Unclosed bool          `json:"unclosed,omitempty"`
}

// SpanOf returns the call that a sample is linked to, if any.
func SpanOf(sample *profile.Sample) TraceContext {
	if spans := sample.Label[string(KindSpan)]; len(spans) > 0 {
		return ParseTraceparent(spans[0])
	}
	return TraceContext{}
}

// withoutLinks returns stacks that can add up across calls. It changes nothing in p, and shares most of it.
func withoutLinks(p *profile.Profile) *profile.Profile {
	isLinked := func(sample *profile.Sample) bool { return sample.Label[string(KindSpan)] != nil }
	if p == nil || !slices.ContainsFunc(p.Sample, isLinked) {
		return p
	}
	unlinked := &profile.Profile{Location: p.Location}
	for _, sample := range p.Sample {
		marks := slices.DeleteFunc(AppendMarks(nil, sample), func(m Mark) bool { return m.Kind == KindSpan })
		unlinked.Sample = append(unlinked.Sample, &profile.Sample{Location: sample.Location, Value: sample.Value, Label: labelsOf(marks)})
	}
	return unlinked
}

func (c *cleaner) calls(w *Window) {
	m := &w.Marks
	if c.tooMany("calls", len(m.Calls), MaxCalls) {
		m.Calls, m.Untraced = m.Calls[:MaxCalls], plus(max(m.Untraced, 0), int64(len(m.Calls)-MaxCalls))
	}
	c.figures("the count of untraced calls", &m.Untraced)
	for i := range m.Calls {
		call := &m.Calls[i]
		c.mark(&call.Mark)
		c.figures("a call's memory", &call.PeakRSS, &call.Kept)
		within(c, "a call's end", &call.End, w.Wall)
		within(c, "a call's length", &call.Wall, maxWall)
		within(c, "a call's CPU", &call.CPU, maxValue)
	}
}
