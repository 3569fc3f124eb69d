package sqlite

import (
	"context"
	"database/sql"
	"encoding/json"
	"math"
	"slices"

	"github.com/sandprof/sandprof/collector/internal/store"
	"github.com/sandprof/sandprof/collector/internal/store/levels"
	"github.com/sandprof/sandprof/window"
)

// groupOf believes the host over the guest, as description does.
func groupOf(by store.Grouping) (expression string, arguments []any) {
	switch {
	case by.Label != "":
		return `coalesce((SELECT value FROM json_each(outside, '$.labels') WHERE key = ?), (SELECT value FROM json_each(inside, '$.labels') WHERE key = ?), '')`, []any{by.Label, by.Label}
	case by.Provider:
		return `coalesce(outside ->> 'provider', inside ->> 'provider', '')`, nil
	default:
		return `coalesce(outside ->> 'tier', inside ->> 'tier', '')`, nil
	}
}

// Survey implements store.Digests. It sorts only keys, and holds one digest at a time.
func (s *Store) Survey(ctx context.Context, query store.Survey, visit func(*store.Digest)) error {
	level := levels.For(query.Step)
	group, byArguments := groupOf(query.By)
	clauses, arguments := selected(query.Filter)
	from, to := query.Ends()
	var u levels.Unpacker
	stretches, levelArguments := `recent, (SELECT stretches FROM levels l WHERE l.sandbox = b.key AND level >= ? AND since <= ? ORDER BY level LIMIT 1)`, []any{level, from}
	if query.NoStretches {
		stretches, levelArguments = `NULL, NULL`, nil
	}
	// Without a limit SQLite may drop the inner order, and CROSS JOIN keeps it.
	return each(ctx, s.reads, `SELECT name, id, inside, outside, start, finish, latest > (SELECT followed FROM progress), settled < revision, coalesce(summary, '{}'), `+stretches+`
		FROM (SELECT key AS chosen, `+group+` AS name`+clauses+` ORDER BY name, id LIMIT -1) CROSS JOIN sandboxes b ON b.key = chosen LEFT JOIN digests d ON d.sandbox = b.key`,
		slices.Concat(levelArguments, byArguments, arguments), func(rows *sql.Rows) error {
			var d store.Digest
			var inside, outside string
			var summary, recent, packed sql.RawBytes
			if err := rows.Scan(&d.Group, &d.ID, &inside, &outside, &d.Start, &d.End, &d.Behind, &d.Unsettled, &summary, &recent, &packed); err != nil {
				return err
			} else if err := json.Unmarshal(summary, &d.Summary); err != nil {
				return err
			}
			d.Sandbox.Sandbox = description(d.ID, inside, outside)
			// What was lost before a sandbox's first window belongs to it.
			first := window.Instant(from)
			if first <= d.Start {
				first = math.MinInt64
			}
			d.Stretches = u.Within(level, packed, recent, first, window.Instant(to))
			visit(&d)
			return nil
		})
}
