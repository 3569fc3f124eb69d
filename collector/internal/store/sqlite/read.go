package sqlite

import (
	"cmp"
	"context"
	"database/sql"
	"errors"
	"strings"

	"github.com/sandprof/sandprof/collector/internal/store"
	"github.com/sandprof/sandprof/window"
)

type querier interface {
	QueryContext(ctx context.Context, query string, arguments ...any) (*sql.Rows, error)
}

func each(ctx context.Context, db querier, query string, arguments []any, visit func(*sql.Rows) error) error {
	rows, err := db.QueryContext(ctx, query, arguments...)
	if err != nil {
		return err
	}
	defer rows.Close()
	for rows.Next() {
		if err := visit(rows); err != nil {
			return err
		}
	}
	return rows.Err()
}

// selected returns the end of a query on the sandboxes that a filter selects.
func selected(filter store.Filter) (clauses string, arguments []any) {
	clauses = " FROM sandboxes WHERE id >= ? AND id < ? AND id > ? AND finish >= ? AND start < ?"
	if filter.ByReceipt {
		clauses = " FROM sandboxes WHERE id >= ? AND id < ? AND id > ? AND last_received >= ? AND first_received < ?"
	}
	if filter.Measured {
		clauses += " AND outside != '{}'"
	}
	from, to := filter.Ends()
	// No UTF-8 has this byte.
	arguments = []any{filter.Prefix, filter.Prefix + "\xff", filter.After, from, to}
	for name, value := range filter.Labels {
		arguments = append(arguments, name, value)
	}
	return clauses + strings.Repeat(" AND key IN (SELECT sandbox FROM labels WHERE name = ? AND value = ?)", len(filter.Labels)), arguments
}

// Extent implements store.Store.
func (s *Store) Extent(ctx context.Context, filter store.Filter) (start, end window.Instant, err error) {
	columns := "SELECT coalesce(min(start), 0), coalesce(max(min(finish, last_received)), 0)"
	if filter.ByReceipt {
		columns = "SELECT coalesce(min(first_received), 0), coalesce(max(last_received), 0)"
	}
	clauses, arguments := selected(filter)
	err = s.reads.QueryRowContext(ctx, columns+clauses, arguments...).Scan(&start, &end)
	return start, end, err
}

// Sandboxes implements store.Store.
func (s *Store) Sandboxes(ctx context.Context, filter store.Filter) (all []store.Sandbox, err error) {
	clauses, arguments := selected(filter)
	query := "SELECT id, inside, outside, start, finish, first_received, last_received, bytes" + clauses + " ORDER BY id LIMIT ?"
	err = each(ctx, s.reads, query, append(arguments, cmp.Or(filter.Limit, -1)), func(rows *sql.Rows) error {
		var one store.Sandbox
		var inside, outside string
		err := rows.Scan(&one.ID, &inside, &outside, &one.Start, &one.End, &one.FirstReceived, &one.LastReceived, &one.Bytes)
		one.Sandbox = description(one.ID, inside, outside)
		all = append(all, one)
		return err
	})
	return all, err
}

// Windows implements store.Store.
func (s *Store) Windows(ctx context.Context, sandbox string, within store.Range) ([]window.Stored, error) {
	touches := "w.finish >= ? AND w.start < ?"
	if within.ByReceipt {
		touches = "w.received >= ? AND w.received < ?"
	}
	from, to := within.Ends()
	return s.windows(ctx, sandbox, touches, from, to)
}

func (s *Store) windows(ctx context.Context, sandbox, condition string, arguments ...any) (all []window.Stored, err error) {
	size := 0
	err = s.eachWindow(ctx, sandbox, condition, arguments, func(one window.Stored) error {
		if all, size = append(all, one), size+len(one.Record); size > store.MostBytes || len(all) > store.MostRecords {
			return window.ErrTooMuch
		}
		return nil
	})
	return all, err
}

// Export visits all of a sandbox's windows, a few at a time.
func (s *Store) Export(ctx context.Context, sandbox string, visit func([]window.Stored) error) error {
	const enough = 1 << 20
	var some []window.Stored
	size := 0
	err := s.eachWindow(ctx, sandbox, "true", nil, func(one window.Stored) (err error) {
		if some, size = append(some, one), size+len(one.Record); size > enough {
			err, some, size = visit(some), nil, 0
		}
		return err
	})
	if err != nil {
		return err
	}
	return visit(some)
}

func (s *Store) eachWindow(ctx context.Context, sandbox, condition string, arguments []any, visit func(window.Stored) error) error {
	conn, err := s.reads.Conn(ctx)
	if err != nil {
		return err
	}
	defer conn.Close()
	previous := int64(-1)
	return each(ctx, conn, `SELECT s.key, w.seq, w.received, w.skew, w.record
		FROM sandboxes b JOIN streams s ON s.sandbox = b.key JOIN windows w ON w.stream = s.key
		WHERE b.id = ? AND `+condition+" ORDER BY s.name, w.seq", append([]any{sandbox}, arguments...), func(rows *sql.Rows) error {
		var stream, seq int64
		one := window.Stored{Arrival: window.Arrival{Sandbox: sandbox}}
		err := rows.Scan(&stream, &seq, &one.Received, &one.Skew, &one.Record)
		if err == nil && stream != previous && seq > 0 {
			// A stream of the same name in another sandbox is the one that this was cloned from.
			err = conn.QueryRowContext(ctx, `SELECT EXISTS (SELECT 1 FROM streams s WHERE s.name = (SELECT name FROM streams WHERE key = ?)
				AND (s.clipped OR EXISTS (SELECT 1 FROM windows WHERE stream = s.key AND seq < ?)))`, stream, seq).Scan(&one.Opens)
		}
		if previous = stream; err != nil {
			return err
		}
		return visit(one)
	})
}

// Latest implements store.Store.
func (s *Store) Latest(ctx context.Context, sandbox, stream string) (record []byte, err error) {
	err = s.reads.QueryRowContext(ctx, `SELECT record FROM windows WHERE stream =
		(SELECT s.key FROM sandboxes b JOIN streams s ON s.sandbox = b.key WHERE b.id = ? AND s.name = ?) ORDER BY seq DESC LIMIT 1`, sandbox, stream).Scan(&record)
	if errors.Is(err, sql.ErrNoRows) {
		return nil, nil
	}
	return record, err
}
