package clickhouse

import (
	"context"
	"sync"
	"time"

	"github.com/sandprof/sandprof/collector/internal/store"
)

// sender is the state of the loop that empties the buffer.
type sender struct {
	hurry   chan struct{}
	stop    context.CancelFunc
	stopped chan struct{}

	mu sync.Mutex
	// progress is closed and replaced whenever a segment has gone, or an attempt has ended.
	progress chan struct{}
	failed   error
	attempts int
}

// Start begins to send. It must come before any call but Close.
func (s *Store) Start(follow store.Follow) {
	ctx, stop := context.WithCancel(context.Background())
	s.follow, s.stop, s.hurry, s.stopped, s.progress = follow, stop, make(chan struct{}, 1), make(chan struct{}), make(chan struct{})
	go s.sendAll(ctx)
}

func (s *Store) sendAll(ctx context.Context) {
	const longestRest = 15 * time.Second
	defer close(s.stopped)
	rest := time.Duration(0)
	for timer := time.NewTimer(rest); ; {
		sealed, upTo, timed := s.buffer.Sealed, uint64(0), false
		if s.failure() != nil {
			sealed = nil
		}
		select {
		case <-sealed:
		case <-s.hurry:
			upTo = s.buffer.State().Last
		case <-timer.C:
			upTo, timed = s.buffer.State().Last, true
		case <-ctx.Done():
			return
		}
		err := s.drain(ctx, upTo)
		if ctx.Err() != nil {
			return
		} else if err != nil {
			s.known.forget()
		}
		s.beat(ctx, err)
		s.Report(err)
		s.announce(func() { s.failed, s.attempts = err, s.attempts+1 })
		if pace := s.peers.pace(); err != nil {
			rest = min(max(2*rest, pace), max(longestRest, pace))
			timer.Reset(rest)
		} else if timed || rest > 0 {
			rest = 0
			timer.Reset(pace)
		}
	}
}

// drain sends the segments that are sealed, and those up to a number.
func (s *Store) drain(ctx context.Context, upTo uint64) error {
	c, err := s.connect(ctx)
	for err == nil {
		segment := s.buffer.Oldest(upTo)
		if segment == nil {
			break
		} else if err = s.sendSegment(ctx, c, segment); err == nil {
			err = s.buffer.Remove(segment)
			s.announce(func() { s.failed = err })
			s.beat(ctx, err)
		}
	}
	return err
}

func (s *Store) announce(change func()) {
	s.mu.Lock()
	defer s.mu.Unlock()
	change()
	close(s.progress)
	s.progress = make(chan struct{})
}

func (s *Store) failure() error {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.failed
}

func (s *Store) attempted() int {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.attempts
}

// await looks again after each step of the sender's.
func (s *Store) await(ctx context.Context, patience time.Duration, done func() bool) {
	if done() {
		return
	}
	ctx, cancel := context.WithTimeout(ctx, patience)
	defer cancel()
	for ctx.Err() == nil {
		s.mu.Lock()
		progress := s.progress
		s.mu.Unlock()
		if done() {
			return
		}
		select {
		case <-progress:
		case <-ctx.Done():
		}
	}
}

// Flush sends what has been put so far, and reports whether that has all gone. It gives up when sending fails.
func (s *Store) Flush(ctx context.Context, patience time.Duration) (bool, error) {
	last, before := s.buffer.State().Last, s.attempted()
	sent := func() bool { return s.buffer.State().First > last }
	s.await(ctx, patience, func() bool {
		// An attempt that was under way may have failed for a cause that is past.
		if sent() || s.attempted() > before+1 && s.failure() != nil {
			return true
		}
		select {
		case s.hurry <- struct{}{}:
		default:
		}
		return false
	})
	if sent() {
		return true, nil
	}
	return false, s.failure()
}

func (s *Store) stopSending(ctx context.Context) {
	if s.stop == nil {
		return
	}
	_, _ = s.Flush(ctx, exitWait) // Close says what is left
	s.stop()
	<-s.stopped
	ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), time.Second)
	defer cancel()
	state := stopped
	if waiting := s.buffer.State(); waiting.First <= waiting.Last {
		state = behind
	}
	s.tellPeers(ctx, state)
}
