package clickhouse

import (
	"context"
	"errors"
	"slices"
	"sync"
	"time"
	"unsafe"

	"github.com/sandprof/sandprof/collector/internal/store"
	"github.com/sandprof/sandprof/collector/internal/store/buffer"
	"github.com/sandprof/sandprof/window"
)

// prepared is a record taken apart. Its head is the store's own.
type prepared struct {
	head *window.Window
	*window.Parts
	recordBytes int
}

// Weight implements store.Prepared. Terms that are new can be most of it.
func (p *prepared) Weight() int {
	const headBytes, bytesPerField = 2 << 10, 3
	weight := headBytes + bytesPerField*len(p.Fields) + int(unsafe.Sizeof(window.Sample{}))*(len(p.Samples)+len(p.Programs))
	for i := range p.Terms {
		weight += termWeight(&p.Terms[i])
	}
	return weight
}

// Examine implements store.Store.
func (s *Store) Examine(record []byte) (*window.Window, store.Prepared, error) {
	c := s.cluster.Load()
	if c == nil || s.failure() != nil {
		head, err := window.Check(record)
		return head, nil, err
	}
	p, err := s.prepare(c, record, s.known.has)
	if err != nil {
		return nil, nil, err
	}
	head := *p.head
	head.OOMKills = slices.Clone(head.OOMKills)
	return &head, p, nil
}

func (s *Store) prepare(c *cluster, record []byte, known func(key uint64) bool) (*prepared, error) {
	s.known.begin(s.today()) // what was known on an earlier day would expire before this window does
	head, parts, err := window.Split(record, c.seed, known)
	return &prepared{head, parts, len(record)}, err
}

// Put implements store.Store. An entry is fresh unless this collector has lately taken it; what others have is found out later.
func (s *Store) Put(ctx context.Context, entries []store.Entry) ([]bool, error) {
	if len(entries) == 0 {
		return nil, nil
	}
	// A sender that is ahead of the servers is slowed a little, which is cheaper than reading its windows back.
	const mostDelay = 2 * time.Second
	s.await(ctx, mostDelay, func() bool { return !s.buffer.State().Crowded() || s.failure() != nil })
	// These go first: after a crash between the two, a stream must not be taken up at a window that was already sent.
	if slices.ContainsFunc(entries, isHosts) {
		if _, err := s.hosts.Put(ctx, slices.DeleteFunc(slices.Clone(entries), func(e store.Entry) bool { return !isHosts(e) })); err != nil {
			return nil, err
		}
	}
	if err := s.buffer.Append(entries); errors.Is(err, buffer.ErrFull) {
		return nil, s.full(err)
	} else if err != nil {
		return nil, err
	}
	return s.recent.add(entries), nil
}

func isHosts(e store.Entry) bool { return e.Head.Host != nil }

// Latest implements store.Store.
func (s *Store) Latest(ctx context.Context, sandbox, stream string) ([]byte, error) {
	return s.hosts.Latest(ctx, sandbox, stream)
}

type recentIDs struct {
	sync.Mutex
	generations[window.ID, struct{}]
}

func (r *recentIDs) add(entries []store.Entry) []bool {
	const most = 50_000
	fresh := make([]bool, len(entries))
	r.Lock()
	defer r.Unlock()
	for i := range entries {
		_, known := r.get(entries[i].Head.ID)
		fresh[i] = !known
		r.put(entries[i].Head.ID, struct{}{}, 1, most)
	}
	return fresh
}
