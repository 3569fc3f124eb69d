// Package levels packs a digest's stretches, and keeps them at several resolutions.
package levels

import (
	"cmp"
	"encoding/binary"
	"math"
	"slices"
	"time"

	"github.com/sandprof/sandprof/collector/internal/store"
	"github.com/sandprof/sandprof/window"
)

// Lengths are the levels. A digest is kept once for each of these lengths of a stretch: in full at the last, and only its latest stretches at the others.
var Lengths = [...]time.Duration{10 * time.Second, 2 * time.Minute, 10 * time.Minute, time.Hour}

const (
	latestStretches, mostStretches = 128, 1024
	headerBytes, sumBytes          = 18, 10
	// RecentBytes of packed stretches are kept as they are, in no level.
	RecentBytes = 6 << 10
)

// For returns the coarsest level whose stretches are no longer than step.
func For(step time.Duration) (level int) {
	for level+1 < len(Lengths) && Lengths[level+1] <= step {
		level++
	}
	return level
}

// Pack appends stretches in their stored form.
func Pack(packed []byte, stretches []store.Stretch) []byte {
	order := binary.LittleEndian
	for _, s := range stretches {
		packed = order.AppendUint16(order.AppendUint64(order.AppendUint64(packed, uint64(s.Start)), uint64(s.End)), uint16(len(s.Sums)))
		for _, sum := range s.Sums {
			packed = order.AppendUint64(order.AppendUint16(packed, sum.Key), math.Float64bits(sum.Value))
		}
	}
	return packed
}

// Unpacker reuses its memory, so what it has given is valid until its next call.
type Unpacker struct {
	stretches []store.Stretch
	sums      []store.Sum
}

func (u *Unpacker) reset() { u.stretches, u.sums = u.stretches[:0], u.sums[:0] }

// Fold adds recent stretches to a level's, and drops those that end before start. It also returns the time from which they are complete, if any had to go.
func (u *Unpacker) Fold(level int, packed, recent []byte, start window.Instant) (_ []byte, since window.Instant) {
	u.reset()
	u.sums = slices.Grow(u.sums, (len(packed)+2*len(recent))/sumBytes)
	u.add(packed, start, math.MaxInt64)
	u.add(recent, start, math.MaxInt64)
	since = u.fit(level)
	return Pack(packed[:0], u.stretches), since
}

// Within returns those of a level's stretches, and of recent ones, that touch a range.
func (u *Unpacker) Within(level int, packed, recent []byte, from, to window.Instant) []store.Stretch {
	u.reset()
	u.add(packed, from, to)
	if u.add(recent, from, to); len(packed) > 0 {
		u.coarsen(Lengths[level])
	}
	return u.stretches
}

// add takes those that touch a range.
func (u *Unpacker) add(packed []byte, from, to window.Instant) {
	order := binary.LittleEndian
	for len(packed) >= headerBytes {
		s := store.Stretch{Start: window.Instant(order.Uint64(packed)), End: window.Instant(order.Uint64(packed[8:]))}
		size := min(headerBytes+sumBytes*int(order.Uint16(packed[16:])), len(packed))
		if first := len(u.sums); s.End >= from && s.Start < to {
			for rest := packed[headerBytes:size]; len(rest) >= sumBytes; rest = rest[sumBytes:] {
				u.sums = append(u.sums, store.Sum{Key: order.Uint16(rest), Value: math.Float64frombits(order.Uint64(rest[2:]))})
			}
			s.Sums = slices.Clip(u.sums[first:])
			u.stretches = append(u.stretches, s)
		}
		packed = packed[size:]
	}
}

// coarsen joins, in place, the stretches that start within one multiple of length.
func (u *Unpacker) coarsen(length time.Duration) {
	slices.SortStableFunc(u.stretches, func(a, b store.Stretch) int { return cmp.Compare(a.Start, b.Start) })
	joined := u.stretches[:0]
	for _, s := range u.stretches {
		if last := len(joined) - 1; last >= 0 && joined[last].Start/window.Instant(length) == s.Start/window.Instant(length) {
			joined[last].End, joined[last].Sums = max(joined[last].End, s.End), u.plus(joined[last].Sums, s.Sums)
		} else {
			joined = append(joined, s)
		}
	}
	u.stretches = joined
}

// plus changes a only if that is the sum which it made last.
func (u *Unpacker) plus(a, b []store.Sum) []store.Sum {
	first := len(u.sums)
	reuse := len(a) > 0 && first >= len(a) && &a[0] == &u.sums[first-len(a)]
	home := first
	if reuse {
		home -= len(a)
	}
	for len(a) > 0 && len(b) > 0 {
		switch {
		case a[0].Key < b[0].Key:
			u.sums, a = append(u.sums, a[0]), a[1:]
		case a[0].Key > b[0].Key:
			u.sums, b = append(u.sums, b[0]), b[1:]
		default:
			u.sums, a, b = append(u.sums, store.Sum{Key: a[0].Key, Value: a[0].Value + b[0].Value}), a[1:], b[1:]
		}
	}
	u.sums = append(append(u.sums, a...), b...)
	u.sums = append(u.sums[:home], u.sums[first:]...)
	return slices.Clip(u.sums[home:])
}

// fit brings the stretches to a level's length and number.
func (u *Unpacker) fit(level int) (since window.Instant) {
	length := Lengths[level]
	for u.coarsen(length); level == len(Lengths)-1 && len(u.stretches) > mostStretches; u.coarsen(length) {
		length *= 2
	}
	if extra := len(u.stretches) - latestStretches; level < len(Lengths)-1 && extra > 0 {
		for _, s := range u.stretches[:extra] {
			since = max(since, s.End+1)
		}
		u.stretches = u.stretches[extra:]
	}
	return since
}
