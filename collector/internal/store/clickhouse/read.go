package clickhouse

import (
	"bytes"
	"cmp"
	"context"
	"runtime"
	"slices"

	"github.com/sandprof/sandprof/collector/internal/store"
	"github.com/sandprof/sandprof/collector/internal/store/clickhouse/wire"
	"github.com/sandprof/sandprof/window"
)

func touching(within store.Range) wire.SQL {
	from, to := within.Ends()
	if within.ByReceipt {
		return wire.Format("(received >= ? AND received < ?)", from, to)
	}
	return wire.Format("(finish >= ? AND start < ?)", from, to)
}

// Windows implements store.Store.
func (s *Store) Windows(ctx context.Context, sandbox string, within store.Range) ([]window.Stored, error) {
	c, err := s.connect(ctx)
	if err != nil {
		return nil, err
	}
	rows, err := c.read(ctx, []string{sandbox}, touching(within), withStacks)
	if err == nil {
		err = c.markOpenings(ctx, rows)
	}
	if err != nil {
		return nil, err
	}
	return c.join(ctx, rows)
}

// read returns rows in the order of their sandboxes, streams and numbers, or window.ErrTooMuch.
func (c *cluster) read(ctx context.Context, sandboxes []string, condition wire.SQL, d detail) (rows []row, err error) {
	var size int64
	err = queryFor(ctx, c, sandboxes, c.shardOf, func(own []string) wire.SQL {
		return wire.Format("SELECT ? FROM windows FINAL WHERE sandbox IN (?) AND kind != ? AND ? LIMIT ?", d.columns(), own, kindGone, condition, store.MostRecords+1)
	}, func(a *wire.Answer) error {
		r := readRow(a, d)
		// A record may be far smaller than what it holds.
		weight := int64(len(r.Fields)/2 + 16*len(r.Samples))
		if d == withStacks {
			weight = max(weight, r.bytes)
		}
		if rows, size = append(rows, r), size+weight; size > store.MostBytes || len(rows) > store.MostRecords {
			return window.ErrTooMuch
		}
		return nil
	})
	slices.SortFunc(rows, func(a, b row) int {
		return cmp.Or(cmp.Compare(a.Sandbox, b.Sandbox), cmp.Compare(a.stream, b.stream), cmp.Compare(a.seq, b.seq), bytes.Compare(a.tip[:], b.tip[:]))
	})
	return rows, err
}

func beginsStream(rows []row, i int) bool {
	return i == 0 || rows[i].stream != rows[i-1].stream || rows[i].Sandbox != rows[i-1].Sandbox
}

func (c *cluster) markOpenings(ctx context.Context, rows []row) error {
	var streams []string
	for i := range rows {
		if beginsStream(rows, i) && rows[i].seq > 0 {
			streams = append(streams, rows[i].stream)
		}
	}
	origins, err := c.origins(ctx, streams)
	for i := range rows {
		rows[i].Opens = beginsStream(rows, i) && opens(origins, rows[i].stream, rows[i].seq)
	}
	return err
}

// join makes records of rows. One that cannot be made is empty, and so counts as corrupt.
func (c *cluster) join(ctx context.Context, rows []row) ([]window.Stored, error) {
	keys := map[uint64]bool{}
	for i := range rows {
		for _, sample := range rows[i].Samples {
			if keys[sample.Stack] = true; sample.Marks != 0 {
				keys[sample.Marks] = true
			}
		}
	}
	terms, err := c.terms(ctx, keys)
	if err != nil {
		return nil, err
	}
	stored, workers := make([]window.Stored, len(rows)), min(runtime.GOMAXPROCS(0), 4, len(keys)/1000+1)
	return stored, together(workers, func(worker int) error {
		for i := worker; i < len(rows); i += workers {
			var id window.ID
			if rows[i].original {
				id = rows[i].tip
			}
			stored[i].Arrival = rows[i].Arrival
			stored[i].Record, _ = rows[i].Join(id, terms)
		}
		return nil
	})
}

// runs divides rows wherever one is apart from the one before it.
func runs(rows []row, apart func(before, r *row) bool) (all [][]row) {
	first := 0
	for i := 1; i <= len(rows); i++ {
		if i == len(rows) || apart(&rows[i-1], &rows[i]) {
			all, first = append(all, rows[first:i]), i
		}
	}
	return all
}

func bySandbox(rows []row) map[string][]row {
	own := map[string][]row{}
	for _, run := range runs(rows, func(before, r *row) bool { return before.Sandbox != r.Sandbox }) {
		own[run[0].Sandbox] = run
	}
	return own
}
