// Package sqlite is the embedded store: one file, with one writer that commits many requests at once.
package sqlite

import (
	"context"
	"database/sql"
	"errors"
	"fmt"
	"net/url"
	"os"
	"path/filepath"
	"sync"
	"sync/atomic"

	_ "modernc.org/sqlite" // the driver

	"github.com/sandprof/sandprof/collector/internal/store"
	"github.com/sandprof/sandprof/window"
)

// FileName is that of the database in its folder.
const FileName = "sandprof.db"

const (
	pageBytes = 4 << 10
	// logBytes is the room that is left for the write-ahead log.
	logBytes = 8 << 20
	readers  = 6
)

// Store implements store.Store.
type Store struct {
	limits store.Limits
	lock   *os.File
	reads  *sql.DB

	// writing guards writer.
	writing sync.Mutex
	writer  *writer
	puts    chan *put
	closing chan struct{}
	closed  chan struct{}

	rolledUp, expired, evicted atomic.Int64
}

// Open opens the store in a folder, and makes or upgrades it if need be.
func Open(dir string, limits store.Limits) (_ *Store, err error) {
	s := &Store{limits: limits, puts: make(chan *put), closing: make(chan struct{}), closed: make(chan struct{})}
	if s.lock, err = store.LockFolder(dir); err != nil {
		return nil, err
	}
	path, err := filepath.Abs(filepath.Join(dir, FileName))
	if err == nil {
		s.writer, err = openWriter(path, s.mostPages())
	}
	if err == nil {
		s.reads, err = open(path, "query_only(1)", "cache_size(-2000)")
	}
	if err != nil {
		return nil, errors.Join(fmt.Errorf("%s: %w", path, err), s.lock.Close())
	}
	s.reads.SetMaxOpenConns(readers)
	go s.commitAll()
	return s, nil
}

func (s *Store) mostPages() int64 { return (s.limits.MaxBytes - logBytes) / pageBytes }

func open(path string, pragmas ...string) (*sql.DB, error) {
	query := url.Values{"_pragma": append([]string{"busy_timeout(10000)"}, pragmas...)}
	return sql.Open("sqlite", (&url.URL{Scheme: "file", Path: path, RawQuery: query.Encode()}).String())
}

// Examine implements store.Store.
func (*Store) Examine(record []byte) (*window.Window, store.Prepared, error) {
	head, err := window.Check(record)
	return head, nil, err
}

// CatchUp implements store.Store.
func (*Store) CatchUp(context.Context) (string, error) { return "", nil }

// Status implements store.Store.
func (s *Store) Status(ctx context.Context) (store.Status, error) {
	pages, err := usedPages(ctx, s.reads)
	return store.Status{Bytes: pages * pageBytes, RolledUp: s.rolledUp.Load(), Expired: s.expired.Load(), Evicted: s.evicted.Load()}, err
}

func usedPages(ctx context.Context, db *sql.DB) (pages int64, err error) {
	err = db.QueryRowContext(ctx, "SELECT page_count - freelist_count FROM pragma_page_count, pragma_freelist_count").Scan(&pages)
	return pages, err
}

// Close implements store.Store.
func (s *Store) Close() error {
	close(s.closing)
	<-s.closed
	s.writing.Lock()
	defer s.writing.Unlock()
	return errors.Join(s.reads.Close(), s.writer.close(), s.lock.Close())
}
