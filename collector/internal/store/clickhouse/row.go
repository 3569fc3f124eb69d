package clickhouse

import (
	"encoding/binary"
	"slices"
	"time"

	"github.com/sandprof/sandprof/collector/internal/store"
	"github.com/sandprof/sandprof/collector/internal/store/clickhouse/wire"
	"github.com/sandprof/sandprof/window"
)

// The kinds of a row of windows. They are stored.
const (
	// kindGone has taken the place of a window that is in a block, or is another sandbox's.
	kindGone uint8 = iota
	kindGuest
	kindProbe
	kindProvider
	// kindOdd is a guest's whose stacks cannot simply be added.
	kindOdd
)

// programBit marks, among a row's stacks, the sums of its programs. They let a graph keep each program's total when it drops light stacks.
const programBit = 1

func kindOf(a *arrival) uint8 {
	switch w := a.Head; {
	case w.Host != nil && w.Host.Source == window.SourceHost:
		return kindProbe
	case w.Host != nil:
		return kindProvider
	case w.Foreign != "" || !a.Balanced:
		return kindOdd
	}
	return kindGuest
}

func bit(is bool) uint8 {
	if is {
		return 1
	}
	return 0
}

func linkNumber(id window.ID) uint64 { return binary.LittleEndian.Uint64(id[:]) }

// appendWindow writes all of a row but its sums.
func appendWindow(rows *wire.Rows, a *arrival, terms *newTerms) {
	w, l := a.Head, linkOf(a.Head)
	rows.Short(uint16(dayOf(a.Received)))
	rows.Text(a.Sandbox)
	l.append(rows)
	rows.Uint(versionOf(w.Originals(), a.Received))
	rows.Byte(kindOf(a))
	rows.Uint(w.Seq)
	rows.Uint(linkNumber(w.Parent))
	rows.Byte(bit(w.Merged == 0))
	rows.Byte(bit(a.Rolls()))
	for _, value := range []int64{int64(a.Start()), int64(a.Start().Add(w.Wall)), int64(a.Skew), int64(a.Received), int64(a.recordBytes)} {
		rows.Int(value)
	}
	rows.Bytes(a.Fields)

	samples, programs, cpu := a.Samples, a.Programs, w.CPU()
	if terms.add(a.Terms); w.Host != nil {
		samples, programs = overheadOf(w.Host, terms)
		cpu = w.Host.Guest.CPU
	}
	var waits int64
	for _, p := range programs {
		p.Stack |= programBit
		samples, waits = append(samples, p), waits+p.Values[window.ValueWait]
	}
	wire.Put(rows, samples, func(s window.Sample) { rows.Uint(s.Stack) })
	wire.Put(rows, samples, func(s window.Sample) { rows.Uint(s.Marks) })
	for _, value := range [...]int{window.ValueSamples, window.ValueCPU, window.ValueWait} {
		rows.Length(len(samples))
		for i := range samples {
			rows.Int(samples[i].Values[value])
		}
	}
	rows.Int(int64(cpu))
	rows.Int(waits)
	appendSlices(rows, w)
}

// overheadOf gives a host's window the stacks that a graph shows for it.
func overheadOf(host *window.Host, terms *newTerms) (samples, programs []window.Sample) {
	root := terms.frame(window.OverheadProgram)
	for name, part := range host.Overhead {
		samples = append(samples, window.Sample{Stack: terms.stack(root, terms.frame(name)), Values: [3]int64{window.ValueCPU: int64(part.CPU)}})
	}
	return samples, []window.Sample{{Stack: root, Values: [3]int64{window.ValueCPU: int64(host.OverheadCPU())}}}
}

// appendSlices says when the window's CPU was used, from its start.
func appendSlices(rows *wire.Rows, w *window.Window) {
	type busy struct{ from, to, cpu time.Duration }
	var all []busy
	var at, total time.Duration
	for _, slice := range w.Timeline {
		if slice.CPU > 0 {
			all = append(all, busy{at, at + slice.Wall, slice.CPU})
		}
		at, total = at+slice.Wall, total+slice.CPU
	}
	if total == 0 {
		all, total = []busy{{0, w.Wall, 1}}, 1
	}
	wire.Put(rows, all, func(b busy) { rows.Int(int64(b.from)) })
	wire.Put(rows, all, func(b busy) { rows.Int(int64(b.to)) })
	wire.Put(rows, all, func(b busy) { rows.Float(float64(b.cpu) / float64(total)) })
}

// appendSums takes a window's stretch, if it has one.
func appendSums(rows *wire.Rows, stretches []store.Stretch) {
	var own store.Stretch
	if len(stretches) > 0 {
		own = stretches[0]
	}
	rows.Int(int64(own.Start))
	wire.Put(rows, own.Sums, func(s store.Sum) { rows.Short(s.Key) })
	wire.Put(rows, own.Sums, func(s store.Sum) { rows.Float(s.Value) })
}

// row is a window as it is read.
type row struct {
	window.Arrival
	link
	seq, parent     uint64
	kind            uint8
	original, rolls bool
	bytes           int64
	window.Parts
}

// detail is how much of a row is read.
type detail int

const (
	linksOnly detail = iota
	withFields
	withStacks
)

func (d detail) columns() wire.SQL {
	return "sandbox, stream, last_seq, tip, seq, parent, kind, original, rolls, received, skew, bytes" +
		[...]wire.SQL{withFields: ", fields", withStacks: ", fields, stacks, marks, samples, cpu, waits"}[d]
}

func readRow(a *wire.Answer, d detail) row {
	r := row{Arrival: window.Arrival{Sandbox: a.Text()}, link: readLink(a), seq: a.Uint(), parent: a.Uint(), kind: a.Byte(), original: a.Byte() == 1, rolls: a.Byte() == 1}
	r.Received, r.Skew, r.bytes = window.Instant(a.Int()), time.Duration(a.Int()), a.Int()
	if d >= withFields {
		r.Fields = a.Bytes()
	}
	if d < withStacks {
		return r
	}
	r.Samples = wire.Get(a, func() window.Sample { return window.Sample{Stack: a.Uint()} })
	each := func(read func(*window.Sample)) {
		for i := range min(a.Length(), len(r.Samples)) {
			read(&r.Samples[i])
		}
	}
	each(func(s *window.Sample) { s.Marks = a.Uint() })
	for _, value := range [...]int{window.ValueSamples, window.ValueCPU, window.ValueWait} {
		each(func(s *window.Sample) { s.Values[value] = a.Int() })
	}
	r.Samples = slices.DeleteFunc(r.Samples, func(s window.Sample) bool {
		return s.Stack&programBit != 0 || r.kind == kindProbe || r.kind == kindProvider
	})
	return r
}

func (r *row) appendGone(rows *wire.Rows, version uint64) {
	rows.Short(uint16(dayOf(r.Received)))
	rows.Text(r.Sandbox)
	r.append(rows)
	rows.Uint(version)
	// The other columns are all zeros: 3 of one byte, 10 of eight, and the lengths of 11.
	rows.Fixed(make([]byte, 3+10*8+11))
}
