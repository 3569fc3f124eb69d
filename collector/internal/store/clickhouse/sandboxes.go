package clickhouse

import (
	"cmp"
	"context"
	"errors"
	"maps"
	"slices"

	"github.com/sandprof/sandprof/collector/internal/store"
	"github.com/sandprof/sandprof/collector/internal/store/clickhouse/wire"
	"github.com/sandprof/sandprof/window"
)

// selected is the end of a query that groups the rows of the sandboxes that a filter selects.
func selected(filter store.Filter) wire.SQL {
	// No UTF-8 has this byte.
	byID := wire.Format("sandbox >= ? AND sandbox < ? AND sandbox > ?", filter.Prefix, filter.Prefix+"\xff", filter.After)
	first, last := wire.SQL("start"), wire.SQL("finish")
	if filter.ByReceipt {
		first, last = "first_received", "last_received"
	}
	from, to := filter.Ends()
	tests := []wire.SQL{wire.Format("? >= ?", last, from), wire.Format("? < ?", first, to)}
	for _, name := range slices.Sorted(maps.Keys(filter.Labels)) {
		tests = append(tests, wire.Format("has(labels, ?)", labelOf(name, filter.Labels[name])))
	}
	// Any of a sandbox's rows may pass each test. One narrow look first spares reading the others' rows.
	where := byID
	if len(filter.Labels) > 0 {
		where += " AND sandbox IN (SELECT sandbox FROM sandboxes WHERE " + byID + " AND " + tests[2] + ")"
	} else if from > 0 {
		where += " AND sandbox IN (SELECT sandbox FROM sandboxes WHERE " + byID + " AND " + tests[0] + ")"
	}
	return " WHERE " + where + " GROUP BY sandbox HAVING max(" + wire.Join(tests, ") AND max(") + ")"
}

// Extent implements store.Store.
func (s *Store) Extent(ctx context.Context, filter store.Filter) (start, end window.Instant, err error) {
	c, err := s.connect(ctx)
	if err != nil {
		return 0, 0, err
	}
	columns := wire.SQL("min(start) AS began, least(max(finish), max(last_received)) AS ended")
	if filter.ByReceipt {
		columns = "min(first_received) AS began, max(last_received) AS ended"
	}
	return c.extent(ctx, columns, filter)
}

func (c *cluster) extent(ctx context.Context, columns wire.SQL, filter store.Filter) (start, end window.Instant, err error) {
	found := false
	err = c.queryAll(ctx, "SELECT count(), min(began), max(ended) FROM (SELECT "+columns+" FROM sandboxes"+selected(filter)+")", func(a *wire.Answer) error {
		count, began, ended := a.Uint(), window.Instant(a.Int()), window.Instant(a.Int())
		if count > 0 && (!found || began < start) {
			start, found = began, true
		}
		end = max(end, ended)
		return nil
	})
	return start, end, err
}

// revisionBits are the low ones of a version. Those above are the sandbox's first day, so that it still rises when that expires.
const revisionBits = 40

// listed is all the rows of a sandbox.
type listed struct {
	store.Sandbox
	group string
	// version rises with each window that anyone sends.
	version uint64
	writers uint64
	summary []byte
}

func listedColumns(group wire.SQL) wire.SQL {
	return wire.Format(`SELECT sandbox, concat(argMax(outside, outside_at), argMax(inside, inside_at)) AS description, ? AS name,
		min(start), max(finish), min(first_received), max(last_received), bitShiftLeft(toUInt64(toUInt16(min(day))), ?) + sum(revision),
		uniqExact(bitShiftRight(writer, ?)), argMax(summary, last_received) FROM sandboxes FINAL`, group, revisionBits, partBits)
}

func readListed(a *wire.Answer) (l listed) {
	l.Sandbox.Sandbox, l.group = described(a.Text(), a.Text()), a.Text()
	l.Start, l.End, l.FirstReceived, l.LastReceived = window.Instant(a.Int()), window.Instant(a.Int()), window.Instant(a.Int()), window.Instant(a.Int())
	l.version, l.writers, l.summary = a.Uint(), a.Uint(), a.Bytes()
	return l
}

const listedAtOnce = 2000

// list visits the selected sandboxes, so many at a time, in the order of their groups and ids. It merges the shards' answers as they come.
func (c *cluster) list(ctx context.Context, filter store.Filter, group wire.SQL, visit func([]listed) error) (err error) {
	sql := listedColumns(group) + selected(filter) + " ORDER BY name, sandbox"
	if filter.Limit > 0 {
		sql += wire.Format(" LIMIT ?", filter.Limit)
	}
	answers, heads := make([]*wire.Answer, len(c.shards)), make([]*listed, len(c.shards))
	advance := func(i int) error {
		if heads[i] = nil; answers[i].Next() {
			heads[i] = new(readListed(answers[i]))
		}
		return answers[i].Err()
	}
	defer func() {
		for _, a := range answers {
			if a != nil {
				a.Close()
			}
		}
	}()
	err = together(len(c.shards), func(i int) (err error) {
		if answers[i], err = c.shards[i].Open(ctx, sql); err != nil {
			return err
		}
		return advance(i)
	})
	var some []listed
	for count := 0; err == nil && (filter.Limit == 0 || count < filter.Limit); count++ {
		least := -1
		for i, l := range heads {
			if l != nil && (least < 0 || cmp.Or(cmp.Compare(l.group, heads[least].group), cmp.Compare(l.ID, heads[least].ID)) < 0) {
				least = i
			}
		}
		if least < 0 {
			break
		} else if some, err = append(some, *heads[least]), advance(least); len(some) == listedAtOnce {
			some, err = some[:0], errors.Join(err, visit(some))
		}
	}
	if err == nil && len(some) > 0 {
		err = visit(some)
	}
	return err
}

func idsOf(some []listed) []string {
	ids := make([]string, len(some))
	for i := range some {
		ids[i] = some[i].ID
	}
	return ids
}

// Sandboxes implements store.Store.
func (s *Store) Sandboxes(ctx context.Context, filter store.Filter) (all []store.Sandbox, err error) {
	if filter.Measured {
		return s.hosts.Sandboxes(ctx, filter)
	}
	c, err := s.connect(ctx)
	if err != nil {
		return nil, err
	}
	err = c.list(ctx, filter, "''", func(some []listed) error {
		bytes := map[string]int64{}
		err := queryFor(ctx, c, idsOf(some), c.shardOf, func(own []string) wire.SQL {
			return wire.Format("SELECT sandbox, sum(bytes) FROM windows FINAL WHERE sandbox IN (?) GROUP BY sandbox", own)
		}, func(a *wire.Answer) error {
			id := a.Text()
			bytes[id] = a.Int()
			return nil
		})
		for _, l := range some {
			l.Bytes = bytes[l.ID]
			all = append(all, l.Sandbox)
		}
		return err
	})
	return all, err
}
