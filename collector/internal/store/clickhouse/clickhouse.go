// Package clickhouse is the store that a fleet's collectors share. Each syncs windows to a buffer of its own, and sends them on in batches.
//
// Nothing is ever added to a stored figure. A row is keyed by what it stands for, and queries take the best row of each key,
// so any insert may be repeated. docs/clickhouse.md describes the tables.
package clickhouse

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"sync"
	"sync/atomic"
	"time"

	"github.com/sandprof/sandprof/collector/internal/store"
	"github.com/sandprof/sandprof/collector/internal/store/buffer"
	"github.com/sandprof/sandprof/collector/internal/store/clickhouse/wire"
	"github.com/sandprof/sandprof/collector/internal/store/sqlite"
	"github.com/sandprof/sandprof/window"
)

const (
	// folder, in the collector's own, has its name, its buffer, and what it has lately measured of its host.
	folder = "clickhouse"
	// hostsRetention is how long a collector may be stopped, and still go on with its host's streams.
	hostsRetention = 24 * time.Hour
	exitWait       = 5 * time.Second
)

// Config says where a Store is.
type Config struct {
	Target
	Dir string
	// Limits.MaxBytes bounds Dir, and not the servers.
	Limits store.Limits
	Now    func() time.Time
	// Report is told of each attempt to send, and Say of what needs no cure.
	Report func(error)
	Say    func(format string, args ...any)
}

// Store implements store.Store and store.Summer.
type Store struct {
	Config
	// name is this collector's among the others.
	name   string
	lock   *os.File
	buffer *buffer.Buffer
	// hosts answers for the streams that this collector writes itself, also while the servers are down.
	hosts *sqlite.Store

	connecting sync.Mutex
	cluster    atomic.Pointer[cluster]
	known      knownTerms
	recent     recentIDs
	peers      peers
	sender
	follow store.Follow

	// turn guards tracked and unsent. Whoever holds it while unsent is nil finds all the windows of tracked in ClickHouse.
	turn    sync.Mutex
	tracked map[string]*tracked
	unsent  *batch
	// damagedSegment is the last that was said to be.
	damagedSegment uint64

	rolledUp, expired atomic.Int64
	expiredBefore     day
	sizes             sizes
}

// Open makes or upgrades the tables. Servers that cannot be reached are an error only if this folder has never reached them.
func Open(ctx context.Context, config Config) (_ *Store, err error) {
	s := &Store{Config: config, tracked: map[string]*tracked{}}
	dir := filepath.Join(config.Dir, folder)
	if s.lock, err = store.LockFolder(dir); err != nil {
		return nil, err
	}
	if err = s.open(ctx, dir); err != nil {
		return nil, errors.Join(err, s.lock.Close())
	}
	return s, nil
}

func (s *Store) open(ctx context.Context, dir string) error {
	namePath := filepath.Join(dir, "name")
	name, _ := os.ReadFile(namePath) // without one it is a new collector
	if s.name = string(name); s.name == "" {
		s.name = rand.Text()
	}
	_, err := s.connect(ctx)
	if failure, ok := errors.AsType[*wire.Error](err); ok && failure.Unreachable && len(name) > 0 {
		s.Report(err)
	} else if err != nil {
		return err
	}
	if len(name) == 0 {
		if err := os.WriteFile(namePath, []byte(s.name), 0o600); err != nil {
			return err
		}
	}
	hostsBytes := max(s.Limits.MaxBytes/8, 16<<20)
	if s.buffer, err = buffer.Open(filepath.Join(dir, "buffer"), s.Limits.MaxBytes-hostsBytes); err != nil {
		return err
	}
	s.hosts, err = sqlite.Open(filepath.Join(dir, "hosts"), store.Limits{Detail: time.Minute, Retention: hostsRetention, MaxBytes: hostsBytes})
	return err
}

// connect returns the cluster, which it sets up at the first call that reaches it.
func (s *Store) connect(ctx context.Context) (*cluster, error) {
	if c := s.cluster.Load(); c != nil {
		return c, nil
	}
	s.connecting.Lock()
	defer s.connecting.Unlock()
	if c := s.cluster.Load(); c != nil {
		return c, nil
	}
	c, err := s.Target.connect(ctx)
	if err == nil {
		s.cluster.Store(c)
	}
	return c, err
}

// Describe names the servers.
func (s *Store) Describe() string {
	if c := s.cluster.Load(); c != nil && len(c.shards) > 1 {
		return fmt.Sprintf("%d shards of ClickHouse at %s", len(c.shards), &s.Target)
	}
	return "ClickHouse at " + s.String()
}

// Close sends what it can in a few seconds. The rest waits in the buffer.
func (s *Store) Close() error {
	ctx, cancel := context.WithTimeout(context.Background(), exitWait)
	defer cancel()
	s.stopSending(ctx)
	s.buffer.Close()
	if waiting := s.buffer.State(); waiting.First <= waiting.Last {
		s.Say("some windows are not in ClickHouse yet; they wait in %s for the next start", s.Dir)
	}
	if c := s.cluster.Load(); c != nil {
		for _, server := range c.shards {
			server.Close()
		}
	}
	return errors.Join(s.hosts.Close(), s.lock.Close())
}

// sizes is what the servers said last, since every open dashboard asks each second.
type sizes struct {
	sync.Mutex
	at              time.Time
	bytes, revision int64
}

// Status implements store.Store. With an error it still has this collector's own figures.
func (s *Store) Status(ctx context.Context) (store.Status, error) {
	const fresh, patience = 500 * time.Millisecond, 3 * time.Second
	status := store.Status{Buffered: s.buffer.State().Bytes, RolledUp: s.rolledUp.Load(), Expired: s.expired.Load()}
	ctx, cancel := context.WithTimeout(ctx, patience)
	defer cancel()
	c, err := s.connect(ctx)
	if err != nil {
		return status, err
	}
	s.sizes.Lock()
	defer s.sizes.Unlock()
	if time.Since(s.sizes.at) > fresh {
		var bytes, revision int64
		// A table's blocks are numbered as they are inserted.
		err := c.queryAll(ctx, `SELECT toInt64(sum(size)), toInt64(sum(if(table IN ('sandboxes', 'digests'), newest, 0))) FROM (
			SELECT table, sum(bytes_on_disk) AS size, max(max_block_number) AS newest FROM system.parts
			WHERE database = currentDatabase() AND active GROUP BY table, partition_id)`, func(a *wire.Answer) error {
			bytes, revision = bytes+a.Int(), revision+a.Int()
			return nil
		})
		if err != nil {
			return status, err
		}
		s.sizes.at, s.sizes.bytes, s.sizes.revision = time.Now(), bytes, revision
	}
	status.Bytes, status.Revision = s.sizes.bytes, s.sizes.revision
	return status, nil
}

// Maintain implements store.Store. Calls must not overlap.
func (s *Store) Maintain(ctx context.Context, now time.Time) error {
	err := s.hosts.Maintain(ctx, now)
	c := s.cluster.Load()
	if c == nil || s.failure() != nil {
		return err // the sender reports it
	}
	s.forgetIdle(window.InstantOf(now))
	return errors.Join(err, s.adoptOrphans(ctx, c, now), s.rollUp(ctx, c, now), s.expire(ctx, c, now))
}

// day counts from 1970 in UTC, as ClickHouse's Date does.
type day uint16

func dayOf(at window.Instant) day {
	return day(min(max(int64(at), 0)/int64(24*time.Hour), 1<<16-1))
}

func (s *Store) today() day { return dayOf(window.InstantOf(s.Now())) }

// sql is a Date.
func (d day) sql() wire.SQL { return wire.Format("toDate(?)", d.format(time.DateOnly)) }

func (d day) format(layout string) string { return time.Unix(int64(d)*24*3600, 0).UTC().Format(layout) }

// earlier takes 0 for never.
func earlier(a, b window.Instant) window.Instant {
	if a == 0 || b != 0 && b < a {
		return b
	}
	return a
}

func (s *Store) full(err error) error {
	if cause := s.failure(); cause != nil {
		return fmt.Errorf("%w, which --max-data bounds, and %w", err, cause)
	}
	return fmt.Errorf("%w, which --max-data bounds: ClickHouse takes windows more slowly than they come", err)
}
