package sqlite

import (
	"context"
	"database/sql"
	"errors"
	"fmt"
	"time"

	"github.com/sandprof/sandprof/window"
)

const (
	// One transaction deletes about so many records or bytes, so that senders wait little.
	deletedRecords, deletedBytes = 256, 1 << 20
	// rollUpsAtOnce bounds a call of Maintain, so that making room never waits long.
	rollUpsAtOnce = 64
)

// Maintain implements store.Store. Calls must not overlap.
func (s *Store) Maintain(ctx context.Context, now time.Time) error {
	err := s.makeRoom(ctx, window.InstantOf(now.Add(-s.limits.Retention)))
	for more, count := err == nil, 0; more && count < rollUpsAtOnce; count++ {
		more, err = s.rollUp(ctx, window.InstantOf(now.Add(-s.limits.Detail)))
	}
	return err
}

type doomed struct{ key, stream, received, bytes int64 }

func (s *Store) makeRoom(ctx context.Context, cutoff window.Instant) error {
	for {
		pages, err := usedPages(ctx, s.reads)
		if err != nil {
			return err
		}
		// The last tenth is for what arrives between two calls.
		crowded := pages > s.mostPages()*9/10
		rows, err := s.oldest(ctx, cutoff, crowded)
		if err == nil && len(rows) == 0 {
			return s.shrink(ctx)
		}
		if err == nil {
			err = s.remove(rows)
		}
		if err != nil {
			return err
		}
		for _, row := range rows {
			if row.received < int64(cutoff) {
				s.expired.Add(1)
			} else {
				s.evicted.Add(1)
			}
		}
	}
}

// oldest returns the next records to go. For room, a sandbox that holds over a quarter of the store gives up its own first.
func (s *Store) oldest(ctx context.Context, cutoff window.Instant, crowded bool) (rows []doomed, err error) {
	query, arguments := "SELECT key, stream, received, length(record) FROM windows ORDER BY key LIMIT ?", []any{deletedRecords}
	if crowded {
		var hog int64
		switch err := s.reads.QueryRowContext(ctx, "SELECT key FROM sandboxes WHERE bytes > ? ORDER BY bytes DESC LIMIT 1", s.mostPages()*pageBytes/4).Scan(&hog); {
		case err == nil:
			query, arguments = `SELECT key, stream, received, length(record) FROM windows WHERE key IN
				(SELECT w.key FROM streams s JOIN windows w ON w.stream = s.key WHERE s.sandbox = ? ORDER BY w.key LIMIT ?) ORDER BY key`, []any{hog, deletedRecords}
		case !errors.Is(err, sql.ErrNoRows):
			return nil, err
		}
	}
	var size int64
	enough := errors.New("enough")
	err = each(ctx, s.reads, query, arguments, func(found *sql.Rows) error {
		var row doomed
		if err := found.Scan(&row.key, &row.stream, &row.received, &row.bytes); err != nil {
			return err
		}
		if size >= deletedBytes || !crowded && row.received >= int64(cutoff) {
			return enough
		}
		rows, size = append(rows, row), size+row.bytes
		return nil
	})
	if errors.Is(err, enough) {
		err = nil
	}
	return rows, err
}

func (s *Store) remove(rows []doomed) error {
	s.writing.Lock()
	defer s.writing.Unlock()
	w := s.writer
	return w.transact(func() error {
		freed := map[int64]int64{}
		for _, row := range rows {
			w.exec("DELETE FROM windows WHERE key = ?", row.key)
			freed[row.stream] += row.bytes
		}
		bySandbox := map[int64]int64{}
		for stream, bytes := range freed {
			bySandbox[w.clip(stream)] += bytes
		}
		for sandbox, bytes := range bySandbox {
			w.shorten(sandbox, bytes)
		}
		return nil
	})
}

// clip follows the deletion of a stream's windows, and forgets one that has none left.
func (w *writer) clip(stream int64) (sandbox int64) {
	var name streamName
	w.row("UPDATE streams SET clipped = 1 WHERE key = ? RETURNING sandbox, name, (SELECT id FROM sandboxes b WHERE b.key = sandbox)", []any{stream}, &sandbox, &name.stream, &name.sandbox)
	if !w.row("SELECT 1 FROM windows WHERE stream = ? LIMIT 1", []any{stream}, new(int)) {
		delete(w.streams, name)
		w.exec("DELETE FROM streams WHERE key = ?", stream)
	}
	return sandbox
}

// shorten does the same for a sandbox. One with very many streams keeps its start, which is then too early, since all writers wait meanwhile.
func (w *writer) shorten(sandbox, bytes int64) {
	const mostStreams = 256
	var streams int
	var start, received sql.NullInt64
	w.row(`SELECT count(*), min(start), min(received) FROM (SELECT key FROM streams WHERE sandbox = ? LIMIT ?) s
		JOIN windows w ON w.key = (SELECT key FROM windows WHERE stream = s.key ORDER BY seq LIMIT 1)`, []any{sandbox, mostStreams}, &streams, &start, &received)
	if start.Valid, received.Valid = streams < mostStreams, streams < mostStreams; streams > 0 {
		w.exec("UPDATE sandboxes SET bytes = bytes - ?, start = coalesce(?, start), first_received = coalesce(?, first_received), revision = revision + 1 WHERE key = ?",
			bytes, start, received, sandbox)
		return
	}
	for _, table := range []string{"labels", "digests", "levels"} {
		w.exec("DELETE FROM "+table+" WHERE sandbox = ?", sandbox)
	}
	w.exec("DELETE FROM sandboxes WHERE key = ?", sandbox)
}

// shrink gives back the room of a file that is larger than the limit, which was then lowered.
func (s *Store) shrink(ctx context.Context) error {
	var pages int64
	if err := s.reads.QueryRowContext(ctx, "PRAGMA page_count").Scan(&pages); err != nil || pages <= s.mostPages() {
		return err
	}
	s.writing.Lock()
	defer s.writing.Unlock()
	// It frees a page for each row that is read.
	vacuum := fmt.Sprintf("PRAGMA incremental_vacuum(%d)", min(pages-s.mostPages(), 8*logBytes/pageBytes))
	if err := each(context.WithoutCancel(ctx), s.writer.db, vacuum, nil, func(*sql.Rows) error { return nil }); err != nil {
		return err
	}
	_, err := s.writer.db.Exec(fmt.Sprintf("PRAGMA max_page_count = %d; PRAGMA wal_checkpoint(TRUNCATE)", s.mostPages()))
	return err
}
