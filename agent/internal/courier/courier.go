// Package courier delivers windows to a server that may be away. What it has not
// sent waits in the ring on disk, for itself or for a later agent on that folder.
package courier

import (
	"context"
	"maps"
	"sync"
	"sync/atomic"
	"time"

	"github.com/sandprof/sandprof/window"
)

// Sender is one way to a server. It is called from one goroutine.
type Sender interface {
	// Send returns a temporary *transport.Error to be called again with the record. Any other error
	// loses the window. The parts of a window that are refused although it arrives go to refused.
	Send(ctx context.Context, record []byte, refused func(part string, err error)) error
	// Reached reports whether a server has ever accepted a request. Some windows need none.
	Reached() bool
	HangUp()
}

// Config sets a Courier up.
type Config struct {
	// Name is the export's, and Folder the ring's.
	Name, Folder string
	// Owner names this agent among those that share the folder, and Lives tells whether another is known to run.
	Owner string
	Lives func(owner string) bool
	// Spread is the longest that a window is held back, so that a fleet does not send all at once.
	Spread time.Duration
	// ExitWait is the longest that Close takes.
	ExitWait time.Duration
	// Deadlines are when the sandbox may be ended. No pause runs past one.
	Deadlines []time.Time
	// Random gives numbers from 0 to 1.
	Random func() float64
	// Failed is told of the export's first error that makes windows wait, of the first that drops one, and of each part's first.
	Failed func(name string, err error)
	// Rested follows each round of sending.
	Rested func()
}

// Courier implements outbox.Exporter. Only Close waits for the network.
type Courier struct {
	Config
	sender Sender
	books  *books
	ctx    context.Context
	cancel context.CancelFunc
	nudge  chan struct{}
	done   chan struct{}
	busy   atomic.Bool
	// failing means that the last round ended with windows waiting.
	failing atomic.Bool

	// These belong to run.
	held   *parcel
	warned map[warning]bool

	mu sync.Mutex
	// urgent means that somebody waits for the next round, and closing that it is the last.
	urgent, closing bool
	watchers        []chan<- error
	dropped         map[string]uint64
}

type warning struct {
	name  string
	waits bool
}

// New starts a courier.
func New(config Config, sender Sender) *Courier {
	c := &Courier{
		Config: config, sender: sender, nudge: make(chan struct{}, 1), done: make(chan struct{}),
		books: &books{export: config.Name, folder: config.Folder, owner: config.Owner}, warned: map[warning]bool{}, dropped: map[string]uint64{},
	}
	c.ctx, c.cancel = context.WithCancel(context.Background())
	go c.run()
	return c
}

// Export takes a window.
func (c *Courier) Export(w *window.Window, record []byte) error {
	fresh := c.books.add(w, record)
	c.change(func() {
		if fresh {
			clear(c.dropped)
		}
	})
	return nil
}

// Hurry makes a round now, unless the server has asked for a pause. The channel gets its result.
func (c *Courier) Hurry() <-chan error {
	result := make(chan error, 1)
	c.change(func() {
		// Those who wait for a round that is stuck have long given up.
		const mostWatchers = 64
		c.urgent, c.watchers = true, append(c.watchers[max(len(c.watchers)-mostWatchers, 0):], result)
	})
	return result
}

// Close sends what it can, and leaves the rest for a later agent.
func (c *Courier) Close() error {
	c.change(func() { c.closing = true })
	limit := time.AfterFunc(c.ExitWait, c.cancel)
	defer limit.Stop()
	<-c.done
	return nil
}

// Done is closed once the last round is over.
func (c *Courier) Done() <-chan struct{} { return c.done }

// Busy reports whether a round is under way.
func (c *Courier) Busy() bool { return c.busy.Load() }

// Failing reports whether the server was away when it was last tried.
func (c *Courier) Failing() bool { return c.failing.Load() }

// Dropped counts a stream's windows given up so far under the export's name, and their refused parts under "NAME PART".
// It never waits for the disk.
func (c *Courier) Dropped(stream string) map[string]uint64 {
	if own := c.books.stream.Load(); own == nil || *own != stream {
		return nil
	}
	c.mu.Lock()
	counts := maps.Clone(c.dropped)
	c.mu.Unlock()
	if own := c.books.dropped.Load(); own > 0 {
		counts[c.Name] = own
	}
	return counts
}

// Waiting counts this agent's windows that have not been sent, and reports whether the folder says so.
func (c *Courier) Waiting() (count uint64, noted bool) { return c.books.waiting() }

func (c *Courier) change(do func()) {
	c.mu.Lock()
	do()
	c.mu.Unlock()
	select {
	case c.nudge <- struct{}{}:
	default:
	}
}

func (c *Courier) state() (urgent, closing bool) {
	c.mu.Lock()
	defer c.mu.Unlock()
	return c.urgent, c.closing
}

// takeWatchers returns those who wait for the round that begins.
func (c *Courier) takeWatchers() (tell func(error)) {
	c.mu.Lock()
	watchers := c.watchers
	c.urgent, c.watchers = false, nil
	c.mu.Unlock()
	return func(err error) {
		for _, watcher := range watchers {
			watcher <- err
		}
		watchers = nil
	}
}

func (c *Courier) warn(name string, err error) {
	if kind := (warning{name, isTemporary(err)}); !c.warned[kind] {
		c.warned[kind] = true
		c.Failed(name, err)
	}
}

func (c *Courier) refused(part string, err error) {
	c.mu.Lock()
	c.dropped[c.Name+" "+part]++
	c.mu.Unlock()
	c.warn(c.Name+" "+part, err)
}
