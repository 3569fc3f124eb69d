package clickhouse

import (
	"context"
	"time"

	"github.com/sandprof/sandprof/collector/internal/store/clickhouse/wire"
	"github.com/sandprof/sandprof/window"
)

// cutoff is the first day that is kept.
func (s *Store) cutoff(now time.Time) day {
	return dayOf(window.InstantOf(now.Add(-s.Limits.Retention)))
}

// expire drops the days that are wholly beyond the retention. One collector does it for all.
func (s *Store) expire(ctx context.Context, c *cluster, now time.Time) error {
	// Ids stay longer, so that a stream that goes on after a long pause is not taken to have lost its start.
	// Terms are written as of the day of sending, give or take the collectors' clocks.
	const idsLonger, termsLonger = 7, 2
	cutoff := s.cutoff(now)
	if cutoff == s.expiredBefore || cutoff < idsLonger || !s.peers.leads(s.name, window.InstantOf(now)) {
		return nil
	}
	err := together(len(c.shards), func(i int) error {
		for _, t := range []*table{sandboxesTable, digestsTable, windowsTable} {
			if err := s.dropBefore(ctx, c, c.shards[i], t, cutoff); err != nil {
				return err
			}
		}
		if err := s.dropBefore(ctx, c, c.shards[i], idsTable, cutoff-idsLonger); err != nil {
			return err
		}
		return deleteUnused(ctx, c.shards[i], cutoff-termsLonger)
	})
	if err == nil {
		s.expiredBefore = cutoff
	}
	return err
}

func (s *Store) dropBefore(ctx context.Context, c *cluster, server *wire.Server, t *table, cutoff day) error {
	rows := map[string]int64{}
	err := server.Query(ctx, wire.Format(`SELECT partition_id, toInt64(sum(rows)) FROM system.parts
		WHERE database = currentDatabase() AND table = ? AND active AND partition_id < ? GROUP BY partition_id`, string(t.name), cutoff.format("20060102")),
		func(a *wire.Answer) error {
			partition := a.Text()
			rows[partition] = a.Int()
			return nil
		})
	if err != nil {
		return err
	}
	for partition, count := range rows {
		drop := wire.Format("ALTER TABLE ? DROP PARTITION ID ?", t.name, partition)
		if c.current {
			drop += " SETTINGS max_partition_size_to_drop = 0" // a fleet's day is above the usual 50 GB
		}
		if err := server.Exec(ctx, drop); err != nil {
			return err
		} else if t == windowsTable {
			s.expired.Add(count)
		}
	}
	return nil
}

// deleteUnused looks first, since a deletion rewrites the table.
func deleteUnused(ctx context.Context, server *wire.Server, cutoff day) error {
	found := false
	err := server.Query(ctx, "SELECT key FROM terms WHERE day < "+cutoff.sql()+" LIMIT 1", func(a *wire.Answer) error {
		_, found = a.Uint(), true
		return nil
	})
	if err != nil || !found {
		return err
	}
	return server.Exec(ctx, "ALTER TABLE terms DELETE WHERE day < "+cutoff.sql())
}
