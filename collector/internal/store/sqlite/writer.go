package sqlite

import (
	"database/sql"
	"errors"
	"fmt"
)

// writer is the one connection that writes. Within a transaction it keeps the first error, and does nothing after it.
type writer struct {
	db       *sql.DB
	prepared map[string]*sql.Stmt
	err      error
	// streams remembers keys, and is cleared whenever one may have gone.
	streams map[streamName]*knownStream
}

func openWriter(path string, mostPages int64) (*writer, error) {
	// With synchronous at FULL a commit outlasts a power cut, and not only a crash.
	db, err := open(path, "synchronous(FULL)", "cache_size(-16000)", fmt.Sprintf("journal_size_limit(%d)", logBytes))
	if err != nil {
		return nil, err
	}
	db.SetMaxOpenConns(1)
	w := &writer{db: db, prepared: map[string]*sql.Stmt{}, streams: map[streamName]*knownStream{}}
	// These two take effect only in a new file. In another the second still writes, which fails on a full disk.
	var pages int
	if err = db.QueryRow("PRAGMA page_count").Scan(&pages); err == nil && pages == 0 {
		_, err = db.Exec(fmt.Sprintf("PRAGMA page_size = %d; PRAGMA auto_vacuum = INCREMENTAL", pageBytes))
	}
	if err == nil {
		err = w.migrate(migrations)
	}
	if err == nil {
		_, err = db.Exec(fmt.Sprintf("PRAGMA journal_mode = WAL; PRAGMA max_page_count = %d", mostPages))
	}
	if err != nil {
		return nil, errors.Join(err, w.close())
	}
	return w, nil
}

func (w *writer) close() error {
	for _, statement := range w.prepared {
		_ = statement.Close() // closing the connection reports what matters
	}
	return w.db.Close()
}

func (w *writer) transact(do func() error) error {
	w.err = nil
	w.exec("BEGIN IMMEDIATE")
	if w.err == nil {
		w.fail(do())
	}
	if w.exec("COMMIT"); w.err != nil {
		clear(w.streams)
		_, _ = w.db.Exec("ROLLBACK") // a full disk has done so already
	}
	return w.err
}

func (w *writer) fail(err error) {
	if w.err == nil {
		w.err = err
	}
}

func (w *writer) statement(query string) *sql.Stmt {
	if w.prepared[query] == nil && w.err == nil {
		statement, err := w.db.Prepare(query)
		if w.fail(err); err == nil {
			w.prepared[query] = statement
		}
	}
	return w.prepared[query]
}

func (w *writer) exec(query string, arguments ...any) {
	if statement := w.statement(query); w.err == nil {
		_, err := statement.Exec(arguments...)
		w.fail(err)
	}
}

// row reports whether the query gave one.
func (w *writer) row(query string, arguments []any, into ...any) bool {
	statement := w.statement(query)
	if w.err != nil {
		return false
	}
	err := statement.QueryRow(arguments...).Scan(into...)
	if !errors.Is(err, sql.ErrNoRows) {
		w.fail(err)
	}
	return err == nil
}
