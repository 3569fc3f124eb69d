package sqlite

import (
	"context"
	"database/sql"
	"errors"
	"slices"

	"github.com/sandprof/sandprof/window"
)

type original struct {
	key, seq, nextSeq, start, finish, skew, received int64
	ids, record                                      []byte
}

// rollUp merges the oldest range of windows that ended before cutoff, and reports whether there was one.
// Others go on writing while it merges; only Maintain deletes.
func (s *Store) rollUp(ctx context.Context, cutoff window.Instant) (bool, error) {
	var key, stream, seq, received int64
	err := s.reads.QueryRowContext(ctx, "SELECT key, stream, seq, received FROM windows WHERE rolls ORDER BY key LIMIT 1").Scan(&key, &stream, &seq, &received)
	if errors.Is(err, sql.ErrNoRows) || err == nil && received >= int64(cutoff) {
		return false, nil
	}
	var parts []original
	if err == nil {
		parts, err = s.readRange(ctx, stream, seq-seq%blockLength)
	}
	if err != nil {
		return false, err
	}
	var blocks []window.Block
	if mayMerge(parts) {
		records := make([][]byte, len(parts))
		for i := range parts {
			records[i] = parts[i].record
		}
		// What cannot be read stays as it is, for a report to count.
		blocks, _ = window.RollUp(records)
	}

	s.writing.Lock()
	defer s.writing.Unlock()
	merged := 0
	err = s.writer.transact(func() error {
		s.writer.exec("UPDATE windows SET rolls = 0 WHERE key = ?", key)
		for _, block := range blocks {
			s.writer.replace(stream, parts[block.First:block.End], block.Record)
			merged += block.End - block.First
		}
		return nil
	})
	if err == nil {
		s.rolledUp.Add(int64(merged))
	}
	return err == nil, err
}

// readRange returns nothing if the range is too large to merge.
func (s *Store) readRange(ctx context.Context, stream, first int64) (parts []original, err error) {
	const mostBytes = 16 << 20
	size := 0
	err = each(ctx, s.reads, `SELECT key, seq, next_seq, start, finish, skew, received, ids, record FROM windows
		WHERE stream = ? AND seq >= ? AND seq < ? ORDER BY seq LIMIT ?`, []any{stream, first, first + blockLength, blockLength + 1}, func(rows *sql.Rows) error {
		var o original
		if size > mostBytes {
			return nil
		}
		err := rows.Scan(&o.key, &o.seq, &o.nextSeq, &o.start, &o.finish, &o.skew, &o.received, &o.ids, &o.record)
		parts, size = append(parts, o), size+len(o.record)
		return err
	})
	if size > mostBytes {
		return nil, err
	}
	return parts, err
}

// mayMerge leaves alone a range with a fork, a block from a ring, or a change of the guest's clock.
func mayMerge(parts []original) bool {
	for i, o := range parts {
		if o.nextSeq != o.seq+1 || i > 0 && (o.seq == parts[i-1].seq || o.skew != parts[0].skew) {
			return false
		}
	}
	return true
}

// replace gives a block the row of its latest part, so that it expires no sooner than that would have.
func (w *writer) replace(stream int64, parts []original, block []byte) {
	var ids []byte
	saved := -len(block)
	for _, o := range parts {
		ids, saved = append(ids, o.ids...), saved+len(o.record)
		w.exec("DELETE FROM windows WHERE key = ?", o.key)
	}
	first, last := parts[0], parts[len(parts)-1]
	latest := slices.MaxFunc(parts, func(a, b original) int { return int(a.key - b.key) })
	w.exec("INSERT INTO windows (key, stream, seq, next_seq, start, finish, skew, received, rolls, ids, record) VALUES (?, ?, ?, ?, ?, ?, ?, ?, 0, ?, ?)",
		latest.key, stream, first.seq, last.nextSeq, first.start, last.finish, first.skew, latest.received, ids, block)
	w.exec("UPDATE sandboxes SET bytes = bytes - ?, revision = revision + 1 WHERE key = (SELECT sandbox FROM streams WHERE key = ?)", saved, stream)
}
