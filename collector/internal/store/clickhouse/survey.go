package clickhouse

import (
	"context"
	"math"
	"slices"

	"github.com/sandprof/sandprof/collector/internal/store"
	"github.com/sandprof/sandprof/collector/internal/store/clickhouse/wire"
	"github.com/sandprof/sandprof/collector/internal/store/levels"
	"github.com/sandprof/sandprof/internal/record"
	"github.com/sandprof/sandprof/window"
)

// digest is what is stored of one at a level, and the sums of the windows that came after it.
type digest struct {
	version                 uint64
	through                 int64
	summary, recent, packed []byte
}

func (d *digest) settles(l *listed) bool {
	const revision = 1<<revisionBits - 1
	return d.version&revision >= l.version&revision
}

// surveyed is some sandboxes, with a digest for each.
type surveyed struct {
	sandboxes []listed
	digests   map[string]*digest
}

// Survey implements store.Digests. It visits a few thousand sandboxes while the servers work on the next.
func (s *Store) Survey(ctx context.Context, query store.Survey, visit func(*store.Digest)) error {
	c, err := s.connect(ctx)
	if err != nil {
		return err
	}
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	fetched := make(chan surveyed)
	var failure error
	go func() {
		defer close(fetched)
		failure = c.survey(ctx, query, fetched)
	}()
	var u levels.Unpacker
	for some := range fetched {
		for i := range some.sandboxes {
			l := &some.sandboxes[i]
			d, err := some.digests[l.ID].open(l, query, &u)
			if err != nil {
				return err
			}
			visit(&d)
		}
	}
	return failure
}

func (c *cluster) survey(ctx context.Context, query store.Survey, fetched chan<- surveyed) error {
	level := levels.For(query.Step)
	from, _ := query.Ends()
	stretches := stretchColumns(level, from)
	if query.NoStretches {
		stretches = "'' AS no_recent, '' AS no_level"
	}
	return c.list(ctx, query.Filter, groupIn("description", query.By), func(some []listed) error {
		digests, err := c.digests(ctx, idsOf(some), stretches)
		if err == nil && !query.NoStretches {
			err = c.addLater(ctx, some, digests, level, query.Range)
		}
		if err != nil {
			return err
		}
		select {
		case fetched <- surveyed{slices.Clone(some), digests}:
			return nil
		case <-ctx.Done():
			return ctx.Err()
		}
	})
}

func (d *digest) open(l *listed, query store.Survey, u *levels.Unpacker) (whole store.Digest, err error) {
	whole = store.Digest{Sandbox: l.Sandbox, Group: l.group, Unsettled: !d.settles(l)}
	if d.summary != nil {
		err = record.ParseJSON(d.summary, &whole.Summary)
	}
	// What has been followed since is newer, and may lack the findings.
	if whole.Unsettled && err == nil {
		err = record.ParseJSON(l.summary, &whole.Summary)
	}
	// What was lost before a sandbox's first window belongs to it, unless that window's day has expired since.
	from, to := query.Ends()
	first := window.Instant(from)
	if d.version > 0 && d.version>>revisionBits < l.version>>revisionBits {
		first = max(first, whole.Start+1)
	} else if first <= whole.Start {
		first = math.MinInt64
	}
	whole.Stretches = u.Within(levels.For(query.Step), d.packed, d.recent, first, window.Instant(to))
	return whole, err
}

// stretchColumns takes the finest level, from the one that is wanted, that reaches back far enough.
func stretchColumns(level int, from int64) wire.SQL {
	last := len(levels.Lengths) - 1
	packed := wire.Format("level?", last)
	for finer := last - 1; finer >= level; finer-- {
		packed = wire.Format("if(since? <= ?, level?, ?)", finer, from, finer, packed)
	}
	return "recent, " + packed
}

// digests has an entry for each id.
func (c *cluster) digests(ctx context.Context, ids []string, stretches wire.SQL) (map[string]*digest, error) {
	all := make(map[string]*digest, len(ids))
	for _, id := range ids {
		all[id] = &digest{}
	}
	return all, queryFor(ctx, c, ids, c.shardOf, func(own []string) wire.SQL {
		return wire.Format("SELECT sandbox, version, through, summary, ? FROM digests FINAL WHERE sandbox IN (?)", stretches, own)
	}, func(a *wire.Answer) error {
		id := a.Text()
		all[id] = &digest{a.Uint(), a.Int(), a.Bytes(), a.Bytes(), a.Bytes()}
		return nil
	})
}

// addLater has ClickHouse add up the windows that are in no digest yet. One at an edge of the range stays apart, to be taken in proportion.
func (c *cluster) addLater(ctx context.Context, some []listed, digests map[string]*digest, level int, within store.Range) error {
	var unsettled []string
	for i := range some {
		if !digests[some[i].ID].settles(&some[i]) {
			unsettled = append(unsettled, some[i].ID)
		}
	}
	from, to := within.Ends()
	return queryFor(ctx, c, unsettled, c.shardOf, func(own []string) wire.SQL {
		throughs := make([]uint64, len(own))
		for i, id := range own {
			throughs[i] = uint64(digests[id].through)
		}
		return wire.Format(`SELECT sandbox, min(sums_from), max(finish), sumMap(sum_keys, sum_values) FROM windows FINAL
			WHERE sandbox IN (?) AND notEmpty(sum_keys) AND finish >= ? AND sums_from < ? AND toUInt64(received) > transform(sandbox, [?], [?], toUInt64(0))
			GROUP BY sandbox, if(sums_from < ? OR finish > ?, -1 - abs(sums_from), intDiv(sums_from, ?))`,
			own, from, to, own, throughs, from, to, int64(levels.Lengths[level]))
	}, func(a *wire.Answer) error {
		d := digests[a.Text()]
		stretch := store.Stretch{Start: window.Instant(a.Int()), End: window.Instant(a.Int()), Sums: wire.Get(a, func() store.Sum { return store.Sum{Key: a.Short()} })}
		for i := range min(a.Length(), len(stretch.Sums)) {
			stretch.Sums[i].Value = a.Float()
		}
		if d != nil {
			d.recent = levels.Pack(d.recent, []store.Stretch{stretch})
		}
		return nil
	})
}
