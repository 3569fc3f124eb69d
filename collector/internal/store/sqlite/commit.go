package sqlite

import (
	"context"
	"errors"
	"slices"
	"time"

	"github.com/sandprof/sandprof/collector/internal/store"
)

const (
	// commitBytes ends a commit that others could join, which keeps the log within logBytes.
	commitBytes = 2 << 20
	// A sync costs as much as several windows, so a fleet's are committed every commitGap, or once there are enoughPuts.
	commitGap, enoughPuts = 80 * time.Millisecond, 8
)

type put struct {
	entries []store.Entry
	fresh   []bool
	done    chan error
}

// Put implements store.Store.
func (s *Store) Put(ctx context.Context, entries []store.Entry) ([]bool, error) {
	p := &put{entries, make([]bool, len(entries)), make(chan error, 1)}
	select {
	case s.puts <- p:
		err := <-p.done
		return p.fresh, err
	case <-s.closing:
		return nil, errors.New("the store is closed")
	case <-ctx.Done():
		return nil, ctx.Err()
	}
}

// commitAll lets all who wait share one sync of the disk.
func (s *Store) commitAll() {
	defer close(s.closed)
	var lastAt time.Time
	var lastSandbox string
	for {
		var first *put
		select {
		case first = <-s.puts:
		case <-s.closing:
			return
		}
		// One sender who is catching up has nobody to wait for.
		patience := commitGap - time.Since(lastAt)
		if first.sandbox() == lastSandbox {
			patience = 0
		}
		group := s.gather(first, patience)
		s.writing.Lock()
		err := s.writer.transact(func() error {
			for _, p := range group {
				for i := range p.entries {
					p.fresh[i] = s.writer.put(&p.entries[i])
				}
			}
			return nil
		})
		s.writing.Unlock()
		for _, p := range group {
			p.done <- err
		}
		lastAt, lastSandbox = time.Now(), first.sandbox()
	}
}

// gather takes all who wait, and for a while those who come, until there are enough.
func (s *Store) gather(first *put, patience time.Duration) []*put {
	group, size := []*put{first}, first.size()
	var late <-chan time.Time
	if patience > 0 {
		late = time.After(patience)
	}
	for size < commitBytes {
		var p *put
		select {
		case p = <-s.puts:
		default:
			if late == nil || len(group) >= enoughPuts || slices.ContainsFunc(group, (*put).hurries) {
				return group
			}
			select {
			case p = <-s.puts:
			case <-late:
				return group
			}
		}
		group, size = append(group, p), size+p.size()
	}
	return group
}

func (p *put) sandbox() string {
	if len(p.entries) == 0 {
		return ""
	}
	return p.entries[0].Sandbox
}

func (p *put) hurries() bool { return len(p.entries) == 0 || !p.entries[0].Patient }

func (p *put) size() (bytes int) {
	for i := range p.entries {
		bytes += len(p.entries[i].Record) + pageBytes
	}
	return bytes
}
