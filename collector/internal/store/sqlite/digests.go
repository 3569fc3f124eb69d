package sqlite

import (
	"context"
	"database/sql"
	"encoding/json"
	"errors"
	"time"

	"github.com/sandprof/sandprof/collector/internal/store"
	"github.com/sandprof/sandprof/collector/internal/store/levels"
	"github.com/sandprof/sandprof/window"
)

// One call of Fresh gives about so many records or bytes.
const freshRecords, freshBytes = 256, 2 << 20

// place is a sandbox as it was when its work was handed out. Its key alone may since have gone to another.
type place struct {
	key, firstReceived int64
	// followed is set by Fresh, and revision by Unsettled.
	followed, revision int64
}

// scanWork reads a row of workOf.
func scanWork(row interface{ Scan(...any) error }) (*store.Work, error) {
	var w store.Work
	var at place
	var id, inside, outside, summary string
	var due int64
	if err := row.Scan(&at.key, &at.firstReceived, &at.revision, &id, &inside, &outside, &due, &w.Urgent, &summary, &w.Summary.Carry); err != nil {
		return nil, err
	}
	w.Sandbox, w.Place, w.Due = description(id, inside, outside), &at, time.Unix(0, due)
	return &w, json.Unmarshal([]byte(summary), &w.Summary)
}

const workOf = `SELECT key, first_received, revision, id, inside, outside, due, urgent, coalesce(summary, '{}'), carry
	FROM sandboxes LEFT JOIN digests ON sandbox = key WHERE `

// Fresh implements store.Digests.
func (s *Store) Fresh(ctx context.Context) (work []store.Work, more bool, err error) {
	var keys []int64
	var followed int64
	windows, size, count := map[int64][]window.Stored{}, 0, 0
	enough := errors.New("enough")
	err = each(ctx, s.reads, `SELECT w.key, s.sandbox, w.received, w.skew, w.record FROM windows w CROSS JOIN streams s ON s.key = w.stream
		WHERE w.key > (SELECT followed FROM progress) ORDER BY w.key`, nil, func(rows *sql.Rows) error {
		if size >= freshBytes || count == freshRecords {
			return enough
		}
		var sandbox int64
		var one window.Stored
		err := rows.Scan(&followed, &sandbox, &one.Received, &one.Skew, &one.Record)
		if windows[sandbox] == nil {
			keys = append(keys, sandbox)
		}
		windows[sandbox], size, count = append(windows[sandbox], one), size+len(one.Record), count+1
		return err
	})
	if more = errors.Is(err, enough); err != nil && !more || count == 0 {
		return nil, false, err
	}
	statement, err := s.reads.PrepareContext(ctx, workOf+"key = ?")
	if err != nil {
		return nil, false, err
	}
	defer statement.Close()
	for _, key := range keys {
		// Each query with a context that can end costs a goroutine.
		w, err := scanWork(statement.QueryRowContext(context.WithoutCancel(ctx), key))
		if errors.Is(err, sql.ErrNoRows) {
			continue
		} else if err != nil {
			return nil, false, err
		}
		w.Windows, w.Place.(*place).followed = windows[key], followed
		for i := range w.Windows {
			w.Windows[i].Sandbox = w.Sandbox.ID
		}
		work = append(work, *w)
	}
	return work, more, nil
}

// Unsettled implements store.Digests.
func (s *Store) Unsettled(ctx context.Context, urgent bool, now time.Time, visit func(*store.Work) bool) error {
	const atOnce = 64
	var due []*store.Work
	err := each(ctx, s.reads, workOf+"settled < revision AND urgent = ? AND due <= ? AND latest <= (SELECT followed FROM progress) ORDER BY due LIMIT ?",
		[]any{urgent, now.UnixNano(), atOnce}, func(rows *sql.Rows) error {
			w, err := scanWork(rows)
			due = append(due, w)
			return err
		})
	for i := 0; i < len(due) && err == nil; i++ {
		w := *due[i]
		w.Windows, err = s.windows(ctx, w.Sandbox.ID, "w.key <= (SELECT followed FROM progress)")
		if w.TooLarge = errors.Is(err, window.ErrTooMuch); w.TooLarge {
			w.Windows, err = nil, nil
		}
		if err == nil && !visit(&w) {
			break
		}
	}
	return err
}

// Save implements store.Digests.
func (s *Store) Save(_ context.Context, work []store.Work) error {
	s.writing.Lock()
	defer s.writing.Unlock()
	return s.writer.transact(func() error {
		var followed int64
		for i := range work {
			at := work[i].Place.(*place)
			followed = max(followed, at.followed)
			s.writer.save(&work[i], at)
		}
		s.writer.exec("UPDATE progress SET followed = max(followed, ?)", followed)
		return nil
	})
}

func (w *writer) save(work *store.Work, at *place) {
	var recent []byte
	var start window.Instant
	var due, settled int64
	var urgent bool
	if !w.row("SELECT start, due, urgent, settled, recent FROM sandboxes LEFT JOIN digests ON sandbox = key WHERE key = ? AND id = ? AND first_received = ?",
		[]any{at.key, work.Sandbox.ID, at.firstReceived}, &start, &due, &urgent, &settled, &recent) {
		return
	}
	passed := at.followed == 0
	if passed {
		settled = at.revision
	}
	if passed || due != work.Due.UnixNano() || urgent != work.Urgent {
		w.exec("UPDATE sandboxes SET due = ?, urgent = ?, settled = ? WHERE key = ?", work.Due.UnixNano(), work.Urgent, settled, at.key)
	}
	if work.Whole {
		w.exec("DELETE FROM levels WHERE sandbox = ?", at.key)
		recent = nil
	}
	// New stretches wait in the digest's own row, so that a window rewrites a page or two.
	if recent = levels.Pack(recent, work.Stretches); len(recent) > levels.RecentBytes {
		if !work.Summary.TooLarge {
			start = 0 // a full pass takes out what has expired
		}
		w.fold(at.key, recent, start)
		recent = nil
	}
	summary, err := json.Marshal(&work.Summary)
	w.fail(err)
	w.exec("REPLACE INTO digests (sandbox, summary, carry, recent) VALUES (?, ?, ?, ?)", at.key, string(summary), work.Summary.Carry, recent)
}

// fold adds stretches to each level, and drops those that end before start.
func (w *writer) fold(sandbox int64, recent []byte, start window.Instant) {
	var u levels.Unpacker
	for level := range levels.Lengths {
		var packed []byte
		var since window.Instant
		w.row("SELECT since, stretches FROM levels WHERE sandbox = ? AND level = ?", []any{sandbox, level}, &since, &packed)
		packed, cut := u.Fold(level, packed, recent, start)
		w.exec("REPLACE INTO levels (sandbox, level, since, stretches) VALUES (?, ?, ?, ?)", sandbox, level, int64(max(since, cut)), packed)
	}
}
