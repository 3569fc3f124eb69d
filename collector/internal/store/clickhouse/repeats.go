package clickhouse

import (
	"context"
	"math"
	"slices"
	"time"

	"github.com/sandprof/sandprof/collector/internal/store"
	"github.com/sandprof/sandprof/collector/internal/store/clickhouse/wire"
	"github.com/sandprof/sandprof/window"
)

// The table of ids knows each window by its stream, under whichever sandbox. Within a sandbox, repeats replace each other anyway.

// link names a window by its last original.
type link struct {
	stream  string
	lastSeq uint64
	tip     window.ID
}

func linkOf(w *window.Window) link { return link{w.Stream, w.NextSeq() - 1, w.LastID()} }

func (l *link) append(rows *wire.Rows) {
	rows.Text(l.stream)
	rows.Uint(l.lastSeq)
	rows.Fixed(l.tip[:])
}

func readLink(a *wire.Answer) link {
	l := link{stream: a.Text(), lastSeq: a.Uint()}
	a.Fixed(l.tip[:])
	return l
}

// versionOf prefers the row that stands for more windows, and then the one that came first.
func versionOf(originals uint64, received window.Instant) uint64 {
	const timeBits = 44
	return min(originals, 1<<19)<<timeBits | (1<<timeBits - 1 - uint64(max(received, 0))/uint64(time.Millisecond))
}

type idRow struct {
	link
	sandbox        string
	day            day
	originals, seq uint64
}

func appendIDs(ids []idRow, e *store.Entry) []idRow {
	if ids = append(ids, idRow{linkOf(e.Head), e.Sandbox, dayOf(e.Received), e.Head.Originals(), e.Head.Seq}); e.Opens {
		ids = append(ids, idRow{link{stream: e.Head.Stream}, e.Sandbox, dayOf(e.Received), 1, 0}) // it stands for those that are not lost
	}
	return ids
}

// sendIDs ranks them by the time of this attempt, and not of receipt. Of two sandboxes that have one window, the later to be
// stored must yield: it has a full pass ahead, and the other may have had its last.
func (c *cluster) sendIDs(ctx context.Context, ids []idRow, now window.Instant) error {
	all := c.into(idsTable)
	for i := range ids {
		id := &ids[i]
		rows := &all.rows[c.shardOf(id.stream)]
		rows.Short(uint16(id.day))
		id.append(rows)
		rows.Text(id.sandbox)
		rows.Uint(versionOf(id.originals, now))
		rows.Uint(id.seq)
	}
	return c.send(ctx, all)
}

// withoutRepeats leaves out what any collector has stored. It does not ask about a window that is the next of a stream that this one is sending.
func (s *Store) withoutRepeats(ctx context.Context, c *cluster, arrivals []arrival) ([]arrival, error) {
	type own struct{ sandbox, stream string }
	next, since := map[own]uint64{}, day(math.MaxUint16)
	var streams []string
	for i := range arrivals {
		a := &arrivals[i]
		key := own{a.Sandbox, a.Head.Stream}
		if _, seen := next[key]; !seen && s.tracked[a.Sandbox] != nil {
			next[key] = s.tracked[a.Sandbox].next[key.stream]
		}
		if a.Head.Seq == 0 || a.Head.Seq != next[key] {
			streams, since = append(streams, key.stream), min(since, dayOf(min(a.Start(), a.Received)))
		}
		next[key] = max(next[key], a.Head.NextSeq())
	}
	// A window does not arrive days before its time. Ids outlast their windows, which may then be imported again.
	since = max(max(since, 1)-1, s.cutoff(s.Now()))
	h := held{first: map[link]uint64{}, spans: map[string][][2]uint64{}}
	err := queryFor(ctx, c, streams, c.shardOf, func(streams []string) wire.SQL {
		tips, withBlocks := []string{""}, []string{""}
		for i := range arrivals {
			w := arrivals[i].Head
			if _, asked := slices.BinarySearch(streams, w.Stream); asked && w.Originals() > 1 {
				withBlocks = append(withBlocks, w.Stream)
			} else if tip := w.LastID(); asked {
				tips = append(tips, string(tip[:]))
			}
		}
		tips[0] = string(make([]byte, len(window.ID{})))
		return wire.Format("SELECT DISTINCT stream, last_seq, tip, seq FROM ids WHERE stream IN (?) AND day >= ? AND (tip IN (?) OR stream IN (?))",
			streams, since.sql(), tips, withBlocks)
	}, func(a *wire.Answer) error {
		h.add(readLink(a), a.Uint())
		return nil
	})
	return slices.DeleteFunc(arrivals, func(a arrival) bool {
		repeated := h.has(a.Head)
		h.add(linkOf(a.Head), a.Head.Seq)
		return repeated
	}), err
}

// held is the windows that are stored: where the longest that ends in each link begins, and each stream's ranges of numbers.
type held struct {
	first map[link]uint64
	spans map[string][][2]uint64
}

func (h *held) add(l link, seq uint64) {
	if first, known := h.first[l]; l.tip != (window.ID{}) && (!known || seq < first) {
		h.first[l], h.spans[l.stream] = seq, append(h.spans[l.stream], [2]uint64{seq, l.lastSeq})
	}
}

// has is also true of a block whose parts are all there.
func (h *held) has(w *window.Window) bool {
	first, known := h.first[linkOf(w)]
	if !known || first <= w.Seq {
		return known
	}
	spans, next := h.spans[w.Stream], w.Seq
	slices.SortFunc(spans, func(a, b [2]uint64) int { return slices.Compare(a[:], b[:]) })
	for _, span := range spans {
		if span[0] <= next {
			next = max(next, span[1]+1)
		}
	}
	return next >= w.NextSeq()
}

// origins returns, of some streams, the lowest number that is or was stored under any sandbox.
func (c *cluster) origins(ctx context.Context, streams []string) (map[string]uint64, error) {
	lowest := map[string]uint64{}
	return lowest, queryFor(ctx, c, streams, c.shardOf, func(own []string) wire.SQL {
		return wire.Format("SELECT stream, min(seq) FROM ids WHERE stream IN (?) GROUP BY stream", own)
	}, func(a *wire.Answer) error {
		stream := a.Text()
		lowest[stream] = a.Uint()
		return nil
	})
}

// opens reports whether the windows before one are left out, and not lost.
func opens(origins map[string]uint64, stream string, seq uint64) bool {
	lowest, known := origins[stream]
	return known && lowest < seq
}

// yield takes out the windows that another sandbox had first. Two collectors can each store one at the same moment, as the past that clones share.
func (c *cluster) yield(ctx context.Context, rows []row, since day) ([]row, error) {
	streams, owners := make([]string, len(rows)), map[link]string{}
	for i := range rows {
		streams[i] = rows[i].stream
	}
	err := queryFor(ctx, c, streams, c.shardOf, func(own []string) wire.SQL {
		return wire.Format(`SELECT stream, last_seq, tip, argMax(sandbox, (version, sandbox)) FROM ids WHERE stream IN (?) AND day >= ?
			GROUP BY stream, last_seq, tip HAVING min(sandbox) != max(sandbox)`, own, since.sql())
	}, func(a *wire.Answer) error {
		l := readLink(a)
		owners[l] = a.Text()
		return nil
	})
	if err != nil {
		return nil, err
	}
	gone := c.into(windowsTable)
	rows = slices.DeleteFunc(rows, func(r row) bool {
		owner, shared := owners[r.link]
		if shared = shared && owner != r.Sandbox && r.original; shared {
			r.appendGone(&gone.rows[c.shardOf(r.Sandbox)], versionOf(1, 0))
		}
		return shared
	})
	return rows, c.send(ctx, gone)
}
