package clickhouse

import (
	"context"
	"maps"
	"math"
	"slices"

	"github.com/sandprof/sandprof/collector/internal/store/clickhouse/wire"
	"github.com/sandprof/sandprof/window"
)

// classify finds the sandboxes whose windows simply add up: each stream is one chain without a gap. The others are read one by one.
func (m *summing) classify(ctx context.Context) error {
	// No sandbox can fill a graph by itself, and no sum overflows.
	const mostOfOne, mostOfAll = 1 << 56, math.MaxInt64 / 2
	type opening struct {
		sandbox, stream string
		seq             uint64
	}
	type plain struct {
		start, end window.Instant
		unprofiled int64
	}
	var openings []opening
	var streams []string
	var load float64
	plains, marked := map[string]plain{}, wire.SQL("1")
	if m.Admits != nil {
		marked = wire.Format("arrayExists(key -> key IN (?), marks)", m.marks)
	}
	// In a chain each window's parent is the tip of the one before it, so all but the two ends cancel out.
	err := m.queryAll(ctx, wire.Format(`SELECT sandbox, min(began), max(ended), toUInt8(max(broken OR sort = ?) OR max(sort = ?) AND max(sort = ?)), toUInt8(max(has_marks)),
			if(max(sort = ?), 0, toInt64(round(sum(guest_cpu)))), sum(weight), groupArrayIf(stream, headless), groupArrayIf(low, headless) FROM (
		SELECT sandbox, stream, minIf(start, counted) AS began, maxIf(finish, counted) AS ended, maxIf(kind, counted) AS sort, maxIf(marked, counted) AS has_marks,
			groupBitXorIf(bitXor(own, parent), counted) != bitXor(argMaxIf(own, seq, counted), argMinIf(parent, seq, counted)) AS broken,
			minIf(seq, counted) AS low, low > 0 AND low = min(seq) AS headless, sumIf(part_cpu, counted) AS guest_cpu, sumIf(all_time, counted) AS weight
		FROM (SELECT sandbox, stream, start, finish, kind, seq, parent, reinterpretAsUInt64(tip) AS own, ? AS counted, ? AS marked,
			toFloat64(all_cpu) * ? AS part_cpu, toFloat64(all_cpu) + all_waits AS all_time FROM windows FINAL WHERE ?)
		GROUP BY sandbox, stream HAVING max(counted)) GROUP BY sandbox`,
		kindOdd, kindProbe, kindProvider, kindGuest, m.counted(), marked, m.share("start", "finish"), m.rows), func(a *wire.Answer) error {
		id, p := a.Text(), plain{start: window.Instant(a.Int()), end: window.Instant(a.Int())}
		irregular, hasMarks := a.Byte() == 1, a.Byte() == 1
		p.unprofiled = a.Int()
		weight, headless, lows := a.Float(), wire.Get(a, a.Text), wire.Get(a, a.Uint)
		if irregular || weight > mostOfOne {
			m.Others = append(m.Others, id)
		} else if hasMarks && (!m.clips() || p.end > m.From) {
			plains[id], load, streams = p, load+weight, append(streams, headless...)
			for i := range min(len(headless), len(lows)) {
				openings = append(openings, opening{id, headless[i], lows[i]})
			}
		}
		return nil
	})
	if err != nil {
		return err
	} else if load >= mostOfAll {
		return window.ErrTooMuch
	}
	origins, err := m.origins(ctx, streams)
	for _, o := range openings {
		if _, isPlain := plains[o.sandbox]; isPlain && !opens(origins, o.stream, o.seq) {
			delete(plains, o.sandbox)
			m.Others = append(m.Others, o.sandbox)
		}
	}
	m.Start = math.MaxInt64
	for _, p := range plains {
		m.Start, m.End, m.unprofiled = min(m.Start, p.start), max(m.End, p.end), m.unprofiled+p.unprofiled
	}
	if from, to := m.Ends(); m.clips() {
		m.Start, m.End = max(m.Start, window.Instant(from)), min(m.End, window.Instant(to))
	}
	m.Sandboxes = slices.Sorted(maps.Keys(plains))
	slices.Sort(m.Others)
	return err
}
