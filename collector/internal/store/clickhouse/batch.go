package clickhouse

import (
	"context"

	"github.com/sandprof/sandprof/collector/internal/store"
	"github.com/sandprof/sandprof/collector/internal/store/buffer"
	"github.com/sandprof/sandprof/collector/internal/store/clickhouse/wire"
	"github.com/sandprof/sandprof/window"
)

// batch is a segment as rows.
type batch struct {
	terms              *newTerms
	windows, sandboxes *inserts
	ids                []idRow
	stored             []func()
}

// arrival is a window on its way into a batch.
type arrival struct {
	store.Entry
	*prepared
}

func (s *Store) sendSegment(ctx context.Context, c *cluster, segment *buffer.Segment) (err error) {
	s.turn.Lock()
	defer s.turn.Unlock()
	if s.unsent == nil {
		terms := s.newTerms(c)
		arrivals, err := s.load(c, segment, terms)
		if err == nil {
			arrivals, err = s.withoutRepeats(ctx, c, arrivals)
		}
		if err != nil {
			return err
		}
		s.unsent = s.build(c, arrivals, terms)
	}
	// A window needs its stacks, a full pass trusts the sandbox's row, and one whose id is there is never sent again.
	b := s.unsent
	if err = c.send(ctx, b.terms.inserts, b.windows, b.sandboxes); err == nil {
		err = c.sendIDs(ctx, b.ids, window.InstantOf(s.Now()))
	}
	if err != nil {
		clear(b.terms.keys) // they may be lost with the server, and so are not learnt
		return err
	}
	s.unsent = nil
	s.known.learn(b.terms)
	for _, stored := range b.stored {
		stored()
	}
	return nil
}

// load gives terms those of the windows that it reads back, which would otherwise each hold a copy.
func (s *Store) load(c *cluster, segment *buffer.Segment, terms *newTerms) (arrivals []arrival, err error) {
	entries, damaged, err := segment.Entries()
	for _, e := range entries {
		p, _ := e.Prepared.(*prepared)
		if p == nil {
			var invalid error
			if p, invalid = s.prepare(c, e.Record, terms.has); invalid != nil {
				damaged += len(e.Record)
				continue
			}
			terms.add(p.Terms)
			p.Terms = nil
		}
		e.Head = p.head
		arrivals = append(arrivals, arrival{e, p})
	}
	if damaged > 0 && segment.Number != s.damagedSegment {
		s.damagedSegment = segment.Number
		s.Say("%d bytes of the buffer were unreadable: a request that a crash cut short, or damage to the disk", damaged)
	}
	return arrivals, err
}

func (s *Store) build(c *cluster, arrivals []arrival, terms *newTerms) *batch {
	b := &batch{terms: terms, windows: c.into(windowsTable), sandboxes: c.into(sandboxesTable), ids: make([]idRow, 0, len(arrivals))}
	// Growing megabytes step by step would cost more than writing them.
	sizes := make([]int, len(c.shards))
	for i := range arrivals {
		const rest, sampleBytes = 1536, 40
		a := &arrivals[i]
		sizes[c.shardOf(a.Sandbox)] += rest + len(a.Fields) + sampleBytes*(len(a.Samples)+len(a.Programs))
	}
	for shard, size := range sizes {
		b.windows.rows[shard] = make(wire.Rows, 0, size)
	}
	touched := map[*tracked]bool{}
	for i := range arrivals {
		a := &arrivals[i]
		t, shard := s.track(a.Sandbox), c.shardOf(a.Sandbox)
		if touched[t] && t.day != dayOf(a.Received) {
			t.appendRow(&b.sandboxes.rows[shard], s.name)
		}
		touched[t] = true
		t.add(&a.Entry)
		b.ids = appendIDs(b.ids, &a.Entry)

		// Following changes the head.
		appendWindow(&b.windows.rows[shard], a, b.terms)
		work := store.Work{Sandbox: t.description(), Summary: t.summary, Due: t.due, Urgent: t.urgent}
		a.Head.Arrival = a.Arrival
		b.stored = append(b.stored, s.follow(&work, a.Head))
		t.summary, t.due, t.urgent = work.Summary, work.Due, work.Urgent
		appendSums(&b.windows.rows[shard], work.Stretches)
	}
	for t := range touched {
		t.appendRow(&b.sandboxes.rows[c.shardOf(t.id)], s.name)
	}
	return b
}
