package flamegraph

import (
	"fmt"
	"math"
	"strings"
	"time"

	"github.com/sandprof/sandprof/internal/units"
	"github.com/sandprof/sandprof/window"
)

// Bound is one end of a time range. Its zero value leaves that end open.
type Bound struct {
	anchor anchor
	offset time.Duration
}

// anchor is what a bound's offset counts from.
type anchor int

const (
	open anchor = iota
	fromStart
	fromEnd
	fromEpoch
)

// ParseBound reads an offset from the start of the recording ("30s"), an offset
// from its end ("-5m") or an RFC 3339 time. Empty text leaves the end open.
func ParseBound(text string) (Bound, error) {
	if text == "" {
		return Bound{}, nil
	}
	if at, err := time.Parse(time.RFC3339, text); err == nil {
		// Sub saturates, so a time too far off to be an Instant still lies outside any recording.
		return Bound{fromEpoch, at.Sub(time.Unix(0, 0))}, nil
	}
	magnitude, negative := strings.CutPrefix(text, "-")
	offset, err := units.ParseDuration(magnitude)
	switch {
	case err != nil || offset < 0:
		return Bound{}, fmt.Errorf("%q is not an offset like 30s or -5m, nor a time like 2026-01-31T09:30:00Z", text)
	case negative:
		return Bound{fromEnd, -offset}, nil
	}
	return Bound{fromStart, offset}, nil
}

// Within returns the bound as a fixed time, in a recording that runs from start to end, and that time. An open bound stays open, with the time 0.
func (b Bound) Within(start, end window.Instant) (Bound, window.Instant) {
	if b.anchor == open {
		return b, 0
	}
	at := max(b.in(span{start, end}, 0), 1)
	return Bound{fromEpoch, time.Duration(at)}, at
}

// Fixed returns the bound's time, or 0 if it is open or an offset.
func (b Bound) Fixed() window.Instant {
	if b.anchor != fromEpoch {
		return 0
	}
	return max(window.Instant(b.offset), 1)
}

// in places the bound in a recording, or returns fallback if it is open.
func (b Bound) in(recorded span, fallback window.Instant) window.Instant {
	length := recorded.to.Sub(recorded.from)
	switch b.anchor {
	case fromStart:
		return recorded.from.Add(min(b.offset, length+1))
	case fromEnd:
		return recorded.to.Add(max(b.offset, -length-1))
	case fromEpoch:
		return window.Instant(b.offset)
	default:
		return fallback
	}
}

// span is the time from one instant up to another.
type span struct{ from, to window.Instant }

// narrow returns the range that two bounds choose from a recording.
func (s span) narrow(from, to Bound) (span, error) {
	chosen := span{from.in(s, math.MinInt64), to.in(s, math.MaxInt64)}
	switch {
	case chosen.from >= s.to || chosen.to <= s.from:
		return chosen, fmt.Errorf("the time range is outside the recording, which starts at %s and lasts %s",
			s.from.Time().UTC().Format(time.RFC3339), units.Duration(s.to.Sub(s.from)))
	case chosen.from >= chosen.to:
		return chosen, fmt.Errorf("the time range ends before it starts; the recording lasts %s", units.Duration(s.to.Sub(s.from)))
	}
	return chosen, nil
}

// share returns the part of an amount, spread evenly over part, that falls in s.
// The shares of adjoining ranges sum to that of their union.
func (s span) share(amount time.Duration, part span) time.Duration {
	return part.before(s.to, amount) - part.before(s.from, amount)
}

// before returns the part of an amount, spread evenly over s, that precedes an instant.
func (s span) before(at window.Instant, amount time.Duration) time.Duration {
	switch {
	case at <= s.from:
		return 0
	case at >= s.to:
		return amount
	}
	return proportion(amount, at.Sub(s.from), s.to.Sub(s.from))
}
