package clickhouse

import (
	"context"
	"encoding/json"
	"errors"
	"slices"
	"time"

	"github.com/sandprof/sandprof/collector/internal/store"
	"github.com/sandprof/sandprof/collector/internal/store/clickhouse/wire"
	"github.com/sandprof/sandprof/collector/internal/store/levels"
	"github.com/sandprof/sandprof/window"
)

// Each window's row has its own sums. A full pass, by a collector that has sent some of them, writes a digest that stands for those received up to a time.

// pass is a sandbox as a full pass found it.
type pass struct {
	listed
	// changed is the tracked sandbox's, which a pass that is not saved gives back.
	changed, through window.Instant
}

// Fresh implements store.Digests. Windows are followed as they are sent.
func (*Store) Fresh(context.Context) ([]store.Work, bool, error) { return nil, false, nil }

// Unsettled implements store.Digests. It gives way to sending, and visits all that it has read at once, since reading is much of the cost.
func (s *Store) Unsettled(ctx context.Context, urgent bool, now time.Time, visit func(*store.Work) bool) error {
	const atOnce = 32
	c := s.cluster.Load()
	if c == nil || !s.turn.TryLock() {
		return nil
	}
	defer s.turn.Unlock()
	var due []*tracked
	for _, t := range s.tracked {
		if t.changed != 0 && t.urgent == urgent && !t.due.After(now) {
			due = append(due, t)
		}
	}
	if len(due) == 0 || s.unsent != nil || s.failure() != nil {
		return nil
	}
	slices.SortFunc(due, func(a, b *tracked) int { return a.due.Compare(b.due) })
	ids := make([]string, min(len(due), atOnce))
	for i := range ids {
		ids[i] = due[i].id
	}
	return s.passOver(ctx, c, ids, visit)
}

// Unpassed reports whether a sandbox that this collector has sent awaits a full pass.
func (s *Store) Unpassed() bool {
	s.turn.Lock()
	defer s.turn.Unlock()
	for _, t := range s.tracked {
		if t.changed != 0 {
			return true
		}
	}
	return false
}

func (s *Store) passOver(ctx context.Context, c *cluster, ids []string, visit func(*store.Work) bool) error {
	// These come first, so that a digest never claims more than it has seen.
	sandboxes := map[string]listed{}
	err := queryFor(ctx, c, ids, c.shardOf, func(own []string) wire.SQL {
		return listedColumns("''") + wire.Format(" WHERE sandbox IN (?) GROUP BY sandbox", own)
	}, func(a *wire.Answer) error {
		l := readListed(a)
		sandboxes[l.ID] = l
		return nil
	})
	if err != nil {
		return err
	}
	own, err := s.readForPass(ctx, c, ids, withFields)
	if errors.Is(err, window.ErrTooMuch) && len(ids) > 1 {
		return s.passOver(ctx, c, ids[:len(ids)/2], visit)
	}
	for _, id := range ids {
		rows, err := own[id], err
		if err == nil && needStacks(rows) {
			var whole map[string][]row
			whole, err = s.readForPass(ctx, c, []string{id}, withStacks)
			rows = whole[id]
		}
		t, p := s.tracked[id], &pass{listed: sandboxes[id]}
		work := store.Work{Sandbox: p.Sandbox.Sandbox, Summary: t.summary, Due: t.due, Urgent: t.urgent, Place: p}
		// One that was taken over has no carry.
		work.TooLarge, work.Shared = errors.Is(err, window.ErrTooMuch), p.writers > 1 || t.revision == 0
		if err == nil {
			work.Windows, err = c.join(ctx, rows)
		}
		if err != nil && !work.TooLarge {
			return err
		}
		for i := range work.Windows {
			p.through = max(p.through, work.Windows[i].Received)
		}
		// It may only roll up what a digest has. A repeat that lost to another row is in none.
		p.changed, t.changed, t.rolls = t.changed, 0, min(t.rolls, p.through)
		if p.ID == "" {
			continue // it has expired
		}
		visit(&work)
		t.summary, t.due, t.urgent = work.Summary, work.Due, work.Urgent
	}
	return nil
}

func (s *Store) readForPass(ctx context.Context, c *cluster, ids []string, d detail) (map[string][]row, error) {
	rows, err := c.read(ctx, ids, "1", d)
	if err == nil {
		rows, err = c.yield(ctx, rows, s.cutoff(s.Now()))
	}
	if err == nil {
		err = c.markOpenings(ctx, rows)
	}
	return bySandbox(rows), err
}

// needStacks is true unless each stream is one plain chain, whose figures do not depend on them.
func needStacks(rows []row) bool {
	for i, r := range rows {
		if r.kind == kindOdd || !beginsStream(rows, i) && r.parent != linkNumber(rows[i-1].tip) {
			return true
		}
	}
	return false
}

// Save implements store.Digests.
func (s *Store) Save(ctx context.Context, work []store.Work) error {
	c := s.cluster.Load()
	digests, sandboxes := c.into(digestsTable), c.into(sandboxesTable)
	var u levels.Unpacker
	for i := range work {
		if w := &work[i]; w.Whole {
			appendDigest(&digests.rows[c.shardOf(w.Sandbox.ID)], w, &u)
		}
	}
	err := c.send(ctx, digests)

	s.turn.Lock()
	for i := range work {
		t, p := s.track(work[i].Sandbox.ID), work[i].Place.(*pass)
		switch {
		case err != nil:
			t.changed = earlier(t.changed, p.changed)
		case work[i].Whole:
			t.through = p.through
		case t.revision > 0 && s.unsent == nil:
			t.appendRow(&sandboxes.rows[c.shardOf(t.id)], s.name) // to say that it is too large
		}
	}
	s.turn.Unlock()
	return errors.Join(err, c.send(ctx, sandboxes))
}

func appendDigest(rows *wire.Rows, work *store.Work, u *levels.Unpacker) {
	p := work.Place.(*pass)
	rows.Short(uint16(dayOf(p.LastReceived)))
	rows.Text(work.Sandbox.ID)
	rows.Uint(p.version)
	rows.Int(int64(p.through))
	summary, _ := json.Marshal(&work.Summary) // it has only numbers and text
	rows.Bytes(summary)
	packed := levels.Pack(nil, work.Stretches)
	small := len(packed) <= levels.RecentBytes
	rows.Bytes(packed[:len(packed)*int(bit(small))])
	for level := range levels.Lengths {
		var folded []byte
		var since window.Instant
		if !small {
			folded, since = u.Fold(level, nil, packed, 0)
		}
		rows.Int(int64(since))
		rows.Bytes(folded)
	}
}
