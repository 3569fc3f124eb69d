package clickhouse

import (
	"context"

	"github.com/sandprof/sandprof/collector/internal/store"
	"github.com/sandprof/sandprof/collector/internal/store/clickhouse/wire"
	"github.com/sandprof/sandprof/window"
)

type values = [3]int64

// summing is one query of stacks.
type summing struct {
	*cluster
	store.StackQuery
	store.StackSum
	// most stacks are drawn by name. The lighter ones count under their programs.
	most int
	// rows selects those of the sandboxes, and marks is the keys that Admits takes.
	rows  wire.SQL
	marks []uint64
	// unprofiled is the CPU of the guests that have no agent.
	unprofiled int64
}

// SumStacks implements store.Summer.
func (s *Store) SumStacks(ctx context.Context, query store.StackQuery) (*store.StackSum, error) {
	return s.sumStacks(ctx, query, 50_000)
}

func (s *Store) sumStacks(ctx context.Context, query store.StackQuery, most int) (*store.StackSum, error) {
	c, err := s.connect(ctx)
	if err != nil {
		return nil, err
	}
	first, last, err := c.extent(ctx, "min(first_received) AS began, max(last_received) AS ended", query.Filter)
	if err != nil {
		return nil, err
	}
	m := &summing{cluster: c, StackQuery: query, most: most}
	m.rows = wire.Format("sandbox IN (SELECT sandbox FROM sandboxes?) AND day BETWEEN ? AND ? AND kind != ?", selected(query.Filter), dayOf(first).sql(), dayOf(last).sql(), kindGone)
	if query.Admits != nil {
		if err := m.findMarks(ctx); err != nil {
			return nil, err
		}
	}
	if err := m.classify(ctx); err != nil {
		return nil, err
	}
	sums, cut, err := m.sum(ctx)
	if err != nil {
		return nil, err
	}
	return &m.StackSum, m.name(ctx, sums, cut)
}

func (m *summing) findMarks(ctx context.Context) error {
	keys := map[uint64]bool{}
	err := m.queryAll(ctx, "SELECT arrayJoin(groupUniqArrayArray(marks)) FROM windows WHERE "+m.rows, func(a *wire.Answer) error {
		keys[a.Uint()] = true
		return nil
	})
	if err != nil {
		return err
	}
	terms, err := m.terms(ctx, keys)
	m.marks = []uint64{programBit} // a list cannot be empty, and no key of marks is odd
	for key := range keys {
		var marks []window.Mark
		for _, frame := range (&speller{terms: terms}).spell(terms[key]) {
			marks = append(marks, window.Mark{Kind: window.Kind(frame.File), Name: frame.Function})
		}
		if m.Admits(marks) {
			m.marks = append(m.marks, key)
		}
	}
	return err
}

// clips reports whether a window may lie only partly in the range.
func (m *summing) clips() bool { return !m.ByReceipt && m.From|m.To != 0 }

// share is the part of the time between two instants that lies in the range.
func (m *summing) share(start, finish wire.SQL) wire.SQL {
	if !m.clips() {
		return "1"
	}
	before := func(at int64) wire.SQL {
		return wire.Format("if(? <= ?, 0., if(? >= ?, 1., (? - (?)) / ((?) - (?))))", at, start, at, finish, at, start, finish, start)
	}
	from, to := m.Ends()
	if m.From == 0 {
		return before(to)
	}
	return "(" + before(to) + " - " + before(from) + ")"
}

// counted selects the windows that the graph is made of. A host does not know which call its work was for.
func (m *summing) counted() wire.SQL {
	if m.Admits != nil {
		return touching(m.Range) + wire.Format(" AND kind IN (?, ?)", kindGuest, kindOdd)
	}
	return touching(m.Range)
}

// sum returns the heaviest stacks of each shard, and reports whether there were more. The key programBit has the programs that are not among them.
func (m *summing) sum(ctx context.Context) (sums map[uint64]values, cut bool, err error) {
	sums = map[uint64]values{}
	if len(m.Sandboxes) == 0 {
		return sums, false, nil
	}
	rows := wire.Format("? AND ? AND sandbox NOT IN (?)", m.rows, m.counted(), append([]string{""}, m.Others...))
	columns, arrays, waits, marked := wire.SQL("stacks, samples, cpu"), wire.SQL("stacks AS stack, samples AS taken, cpu AS ran"), wire.SQL("toInt64(0)"), wire.SQL("")
	edgeWaits := waits
	if m.Waits {
		rows += wire.Format(" AND kind = ?", kindGuest)
		columns, arrays, waits, edgeWaits = columns+", waits", arrays+", waits AS waited", "sum(waited)", "toInt64(round(sum(waited * wait_share)))"
	}
	if m.Admits != nil {
		columns, arrays, marked = columns+", marks", arrays+", marks AS under", wire.Format(" WHERE under IN (?)", m.marks)
	}
	// Rows are chosen before their arrays are unfolded, which would copy each row's other columns for every stack.
	part := func(sums, shares, which wire.SQL) wire.SQL {
		return wire.Format("SELECT stack, ? FROM (SELECT ? FROM windows FINAL WHERE ?) ARRAY JOIN ? GROUP BY stack", sums, columns+shares, rows+which, arrays+marked)
	}
	whole := "sum(taken) AS part_samples, sum(ran) AS part_cpu, " + waits + " AS part_waits"
	parts := part(whole, "", "")
	if from, to := m.Ends(); m.clips() {
		inside := wire.Format("(start >= ? AND finish < ?)", from, to)
		// As in a single window's graph: CPU goes by the timeline, and threads wait when they do not run.
		shares := wire.Format(`, arraySum(arrayMap((a, b, share) -> share * ?, slice_from, slice_to, slice_share)) AS cpu_share,
			least(greatest((all_waits + all_cpu) * ? - all_cpu * cpu_share, 0.) / greatest(all_waits, 1), 1.) AS wait_share`,
			m.share("start + a", "start + b"), m.share("start", "finish"))
		parts = part(whole, "", " AND "+inside) + " UNION ALL " + part("toInt64(round(sum(taken * cpu_share))) AS part_samples, toInt64(round(sum(ran * cpu_share))) AS part_cpu, "+
			edgeWaits+" AS part_waits", shares, " AND NOT "+inside)
	}
	err = m.queryAll(ctx, wire.Format(`SELECT if(rowNumberInAllBlocks() < ?, stack, bitAnd(stack, ?)) AS kept, sum(stack_samples), sum(stack_cpu), sum(stack_waits) FROM (
		SELECT stack, sum(part_samples) AS stack_samples, sum(part_cpu) AS stack_cpu, sum(part_waits) AS stack_waits FROM (?)
		GROUP BY stack HAVING stack_samples > 0 OR stack_cpu + stack_waits > 0 ORDER BY stack_cpu + stack_waits DESC, bitAnd(stack, ?) DESC, stack) GROUP BY kept`,
		m.most, programBit, parts, programBit), func(a *wire.Answer) error {
		key := a.Uint()
		sums[key] = plus(sums[key], values{a.Int(), a.Int(), a.Int()}, 1)
		return nil
	})
	_, cut = sums[0]
	delete(sums, 0)
	return sums, cut, err
}

func plus(a, b values, times int64) values {
	for i := range a {
		a[i] += times * b[i]
	}
	return a
}
