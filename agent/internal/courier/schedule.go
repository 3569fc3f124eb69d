package courier

import (
	"errors"
	"time"

	"github.com/sandprof/sandprof/internal/transport"
)

const (
	// The pause after a failure doubles from firstPause to longestPause, and is then spread by half either way.
	firstPause, longestPause = time.Second, 40 * time.Second
	// longestAsked bounds what a server can ask for.
	longestAsked = time.Hour
	// At the exit there are lastTries, lastPause apart. More would hold up every command during an outage.
	lastTries, lastPause = 3, 100 * time.Millisecond
	// For lastStretch before a deadline, the pause is firstPause.
	lastStretch = 6 * time.Second
)

// schedule says when the next round is.
type schedule struct {
	// at is zero while there is nothing to send. Nothing is sent before notBefore, which the server set.
	at, notBefore time.Time
	failure       error
	failures      int
	// giveUp is set once the courier is closing.
	giveUp    time.Time
	deadlines []time.Time
}

func (c *Courier) run() {
	defer close(c.done)
	defer c.books.leave()
	defer c.settleHeld()
	s := schedule{deadlines: c.Deadlines}
	for c.await(&s) {
		closing := !s.giveUp.IsZero()
		c.busy.Store(true)
		err := c.round()
		c.sender.HangUp()
		c.Rested()
		c.failing.Store(err != nil)
		c.busy.Store(false)
		if s.plan(err, c.Random()); closing && (err == nil || s.failures >= lastTries) || c.ctx.Err() != nil {
			return
		}
	}
}

// await reports whether to make a round, once it is time for one.
func (c *Courier) await(s *schedule) bool {
	for {
		now := time.Now()
		urgent, closing := c.state()
		switch waiting, _ := c.books.waiting(); {
		case closing && s.giveUp.IsZero():
			s.giveUp, s.at, s.failures = now.Add(c.ExitWait), now, 0
		case urgent && now.Before(s.notBefore):
			c.takeWatchers()(s.failure)
		case urgent:
			s.at = now
		case waiting > 0 && s.at.IsZero():
			s.at = now.Add(time.Duration(c.Random() * float64(c.Spread)))
		}
		var ring <-chan time.Time
		if !s.at.IsZero() {
			left := max(s.at.Sub(now), s.notBefore.Sub(now))
			if left <= 0 || closing && now.Add(left).After(s.giveUp) {
				return left <= 0
			}
			ring = time.After(left)
		}
		select {
		case <-ring:
		case <-c.nudge:
		case <-c.ctx.Done():
			return false
		}
	}
}

func (s *schedule) plan(err error, random float64) {
	failure, _ := errors.AsType[*transport.Error](err)
	if s.failure = err; failure == nil {
		s.at, s.failures = time.Time{}, 0
		return
	}
	pause := min(firstPause<<min(s.failures, 10), longestPause)
	if s.failures++; !s.giveUp.IsZero() {
		pause = lastPause
	}
	now, asked := time.Now(), min(failure.RetryAfter, longestAsked)
	s.at, s.notBefore = now.Add(time.Duration((0.5+random)*float64(pause))), now.Add(asked)
	for _, deadline := range s.deadlines {
		if latest := now.Add(max(deadline.Sub(now)-lastStretch, firstPause)); deadline.After(now) && latest.Before(s.at) {
			s.at = latest
		}
	}
	if asked > 0 {
		// All who were told the same must not come back together.
		s.at = s.notBefore.Add(time.Duration(random * float64(asked) / 4))
	}
}
