package ingest

import (
	"maps"
	"net/http"
	"sync"
	"time"
)

// A sandbox may send shareRate bytes a second, and shareBurst at once: some fifty times what a busy agent does, and most of its ring.
const (
	shareRate, shareBurst = 256 << 10, 64 << 20
	// leastCost is charged for any record, however small.
	leastCost = 8 << 10
	// mostShares bounds the sandboxes that are remembered.
	mostShares = 1 << 16
)

// shares keeps one sandbox's flood from starving the others.
type shares struct {
	mu    sync.Mutex
	each  map[string]*share
	swept time.Time
}

type share struct {
	// paidAt is when all that it has sent will have been paid for.
	paidAt time.Time
	skew   time.Duration
}

func newShares() *shares { return &shares{each: map[string]*share{}} }

// spend refuses a sandbox that is in debt. A cost of 0 only asks. Midway through a request it may go as far into debt again,
// or a large one would be refused at the same record each time.
func (s *shares) spend(id string, cost int, now time.Time, midway bool) *Error {
	const credit, forgotten = shareBurst / shareRate * time.Second, 10 * time.Minute
	s.mu.Lock()
	defer s.mu.Unlock()
	if now.Sub(s.swept) > forgotten || len(s.each) >= mostShares {
		s.swept = now
		maps.DeleteFunc(s.each, func(_ string, own *share) bool {
			return now.Sub(own.paidAt) > forgotten || len(s.each) > mostShares/2 && own.paidAt.Sub(now) < credit/2
		})
	}
	own := s.each[id]
	if own == nil {
		own = &share{}
		s.each[id] = own
	}
	if own.paidAt.Before(now) {
		own.paidAt = now
	}
	if debt := own.paidAt.Sub(now) - credit; debt > credit || debt > 0 && !midway {
		return &Error{http.StatusTooManyRequests, "this sandbox sends more than its share of 256 KiB a second", debt + 4*time.Second}
	}
	own.paidAt = own.paidAt.Add(time.Duration(cost) * time.Second / shareRate)
	return nil
}

// changeSkew returns what next makes of a sandbox's skew.
func (s *shares) changeSkew(id string, next func(known time.Duration) time.Duration, keep bool) time.Duration {
	s.mu.Lock()
	defer s.mu.Unlock()
	own := s.each[id]
	if own == nil {
		return next(0)
	}
	skew := next(own.skew)
	if keep {
		own.skew = skew
	}
	return skew
}
