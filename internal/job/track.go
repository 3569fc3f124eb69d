package job

import (
	"encoding/binary"
	"slices"
	"time"

	"github.com/sandprof/sandprof/window"
)

const mostSteps = 256

// track is a sandbox's highest memory over time. Its steps begin and end at multiples of 2^shift seconds, which rises as it must to keep them few.
type track struct {
	shift uint8
	// steps are in order, and leave out the time of which nothing is known.
	steps []step
}

// step is from one second since 1970 up to another.
type step struct {
	start, end int64
	level
}

func secondOf(at window.Instant) int64 { return int64(max(at, 0)) / int64(time.Second) }

// addSlices marks those in which there was work as awake.
func (t *track) addSlices(w *window.Window, of func(window.Slice) level, awake level) {
	at := w.Start
	for _, s := range w.Slices() {
		l := of(s)
		if s.Wall-s.Idle-s.BusyWait > min(s.Wall/100, 10*time.Millisecond) {
			l |= awake
		}
		t.raise(at, s.Wall, l)
		at = at.Add(s.Wall)
	}
	t.fit()
}

// raise joins a level to all that a stretch of time touches.
func (t *track) raise(start window.Instant, wall time.Duration, l level) {
	if first := secondOf(start); wall > 0 {
		t.join(step{first, max(secondOf(start.Add(wall-1)), first) + 1, l})
	}
}

func (t *track) join(s step) {
	s.start, s.end = s.start>>t.shift<<t.shift, ((s.end-1)>>t.shift+1)<<t.shift
	from := len(t.steps)
	for from > 0 && t.steps[from-1].end >= s.start {
		from--
	}
	var room [8]step
	made, to := room[:0], from
	add := func(start, end int64, l level) {
		if last := len(made) - 1; start < end && last >= 0 && made[last].end == start && made[last].level == l {
			made[last].end = end
		} else if start < end {
			made = append(made, step{start, end, l})
		}
	}
	done := s.start
	for ; to < len(t.steps) && t.steps[to].start <= s.end; to++ {
		old := t.steps[to]
		add(old.start, s.start, old.level)
		add(done, old.start, s.level)
		done = min(old.end, s.end)
		add(max(old.start, s.start), done, old.join(s.level))
		add(s.end, old.end, old.level)
	}
	add(done, s.end, s.level)
	t.steps = slices.Replace(t.steps, from, to, made...)
}

// fit coarsens the track until it is short enough.
func (t *track) fit() {
	for len(t.steps) > mostSteps {
		fine := t.steps
		t.shift, t.steps = t.shift+1, make([]step, 0, len(fine))
		for _, s := range fine {
			t.join(s)
		}
	}
}

// pack writes the shift, and for each step its length and its level. A step after a gap has a length of 0, and then that gap, before it.
func (t *track) pack() []byte {
	if len(t.steps) == 0 {
		return nil
	}
	packed := append(make([]byte, 0, 16+4*len(t.steps)), t.shift)
	var at int64
	for _, s := range t.steps {
		if s.start > at {
			packed = binary.AppendUvarint(append(packed, 0), uint64((s.start-at)>>t.shift))
		}
		packed, at = append(binary.AppendUvarint(packed, uint64((s.end-s.start)>>t.shift)), byte(s.level), byte(s.level>>8), byte(s.level>>16)), s.end
	}
	return packed
}

// unpack reuses the track's memory.
func (t *track) unpack(packed []byte) {
	if t.shift, t.steps = 0, t.steps[:0]; len(packed) == 0 {
		return
	}
	t.shift, packed = packed[0], packed[1:]
	length := func() int64 {
		value, size := binary.Uvarint(packed)
		packed = packed[max(size, 1):]
		return int64(value) << t.shift
	}
	for at := int64(0); len(packed) >= 4; {
		if packed[0] == 0 {
			packed = packed[1:]
			at += length()
		} else if end := at + length(); len(packed) >= 3 {
			t.steps, at, packed = append(t.steps, step{at, end, level(packed[0]) | level(packed[1])<<8 | level(packed[2])<<16}), end, packed[3:]
		}
	}
}
