package clickhouse

import (
	"context"
	"errors"
	"slices"
	"time"

	"github.com/sandprof/sandprof/collector/internal/store"
	"github.com/sandprof/sandprof/collector/internal/store/clickhouse/wire"
	"github.com/sandprof/sandprof/window"
)

// A block takes the row of its last window, and empty rows take those of the others. They go in one insert into one partition, and so all at once.
// Each has a higher version than any row of a smaller block, so collectors that roll up the same windows, and late repeats, change nothing.

// chore is a sandbox that has ranges to roll up, from the one that ended at rolls.
type chore struct {
	id             string
	rolls, through window.Instant
}

func (s *Store) rollUp(ctx context.Context, c *cluster, now time.Time) error {
	cutoff := window.InstantOf(now.Add(-s.Limits.Detail))
	chores := s.takeChores(cutoff)
	if len(chores) == 0 {
		return nil
	}
	r := &roller{Store: s, cluster: c, terms: s.newTerms(c), windows: c.into(windowsTable)}
	left := slices.Clone(chores)
	var err error
	for i := 0; i < len(chores) && err == nil; i++ {
		left[i].rolls, err = r.roll(ctx, chores[i], cutoff)
	}
	if err == nil {
		err = r.flush(ctx)
	}
	if err != nil {
		left = chores
	}
	s.turn.Lock()
	defer s.turn.Unlock()
	for _, chore := range left {
		t := s.track(chore.id)
		t.rolls = earlier(t.rolls, chore.rolls)
	}
	return err
}

// takeChores waits for a full pass, since a block has no sums of its own.
func (s *Store) takeChores(cutoff window.Instant) (chores []chore) {
	const atOnce = 32
	s.turn.Lock()
	defer s.turn.Unlock()
	for _, t := range s.tracked {
		if t.rolls != 0 && t.rolls < cutoff && t.rolls <= t.through && (t.changed == 0 || t.changed > t.rolls) && s.unsent == nil && len(chores) < atOnce {
			chores, t.rolls = append(chores, chore{t.id, t.rolls, t.through}), 0
		}
	}
	return chores
}

type roller struct {
	*Store
	cluster *cluster
	terms   *newTerms
	windows *inserts
	merged  int64
}

// roll returns when the sandbox's next range ended.
func (r *roller) roll(ctx context.Context, own chore, cutoff window.Instant) (next window.Instant, err error) {
	const atOnce, mostHeld = 4, 2048
	ends, err := r.cluster.read(ctx, []string{own.id}, wire.Format("rolls AND received >= ?", int64(own.rolls)), linksOnly)
	var ranges []wire.SQL
	for _, end := range ends {
		if end.Received >= cutoff || end.Received > own.through {
			next = earlier(next, end.Received)
		} else {
			ranges = append(ranges, wire.Format("stream = ? AND intDiv(seq, ?) = ?", end.stream, store.BlockLength, end.seq/store.BlockLength))
		}
	}
	for some := range slices.Chunk(slices.Compact(ranges), atOnce) {
		if err == nil {
			err = r.rollRanges(ctx, own.id, wire.Format("received <= ? AND (?)", int64(own.through), wire.Join(some, " OR ")))
		}
		if err == nil && r.merged > mostHeld {
			err = r.flush(ctx)
		}
	}
	if errors.Is(err, window.ErrTooMuch) {
		err = nil // they stay as they are
	}
	return next, err
}

func (r *roller) rollRanges(ctx context.Context, sandbox string, condition wire.SQL) error {
	rows, err := r.cluster.read(ctx, []string{sandbox}, condition, withStacks)
	if err != nil {
		return err
	}
	stored, err := r.cluster.join(ctx, rows)
	if err != nil {
		return err
	}
	for _, parts := range runs(rows, func(before, r *row) bool {
		return before.stream != r.stream || before.seq/store.BlockLength != r.seq/store.BlockLength
	}) {
		own := stored[:len(parts)]
		if stored = stored[len(parts):]; !mayMerge(parts) {
			continue
		}
		for _, parts := range runs(parts, func(before, r *row) bool { return dayOf(before.Received) != dayOf(r.Received) }) {
			records := make([][]byte, len(parts))
			for i := range parts {
				records[i], own = own[0].Record, own[1:]
			}
			// What cannot be read stays as it is, for a report to count.
			blocks, _ := window.RollUp(records)
			for _, block := range blocks {
				r.replace(parts[block.First:block.End], block.Record)
			}
		}
	}
	return nil
}

// mayMerge leaves alone a range with a fork, a block, or a change of the guest's clock.
func mayMerge(parts []row) bool {
	for i, r := range parts {
		if r.lastSeq != r.seq || i > 0 && (r.seq == parts[i-1].seq || r.Skew != parts[0].Skew) {
			return false
		}
	}
	return true
}

func (r *roller) replace(parts []row, block []byte) {
	p, err := r.prepare(r.cluster, block, r.terms.has)
	if err != nil {
		return
	}
	whole := arrival{store.Entry{Head: p.head, Stored: window.Stored{Arrival: parts[0].Arrival}}, p}
	for _, part := range parts {
		whole.Received = max(whole.Received, part.Received)
	}
	rows := &r.windows.rows[r.cluster.shardOf(whole.Sandbox)]
	// The block goes first, since an old server keeps the rows of a request that is cut short between two.
	appendWindow(rows, &whole, r.terms)
	appendSums(rows, nil)
	for _, part := range parts[:len(parts)-1] {
		part.appendGone(rows, versionOf(uint64(len(parts)), whole.Received))
	}
	r.merged += int64(len(parts))
}

func (r *roller) flush(ctx context.Context) error {
	if err := r.cluster.send(ctx, r.terms.inserts, r.windows); err != nil {
		return err
	}
	r.known.learn(r.terms)
	r.rolledUp.Add(r.merged)
	r.terms, r.merged = r.newTerms(r.cluster), 0
	return nil
}
