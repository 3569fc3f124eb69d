// Package outbox hands windows to the exporters, so that a slow or broken one
// delays neither the sampler nor another, and counts what each had to drop.
package outbox

import (
	"time"

	"github.com/sandprof/sandprof/window"
)

// Exporter is one way out. It is called from one goroutine.
type Exporter interface {
	Export(w *window.Window, record []byte) error
	Close() error
}

// Outbox holds a queue for each exporter.
type Outbox struct {
	queues []*queue
	// failed is told of an exporter's first error.
	failed func(name string, err error)
}

// New returns an outbox with no exporters.
func New(failed func(name string, err error)) *Outbox { return &Outbox{failed: failed} }

// Add starts an exporter's queue. If open fails, it is tried again with each window.
func (o *Outbox) Add(name string, open func() (Exporter, error)) {
	q := &queue{name: name, open: open, failed: o.failed, nudge: make(chan struct{}, 1), done: make(chan struct{})}
	o.queues = append(o.queues, q)
	go q.run()
}

// Send queues a window for every exporter, and never waits.
func (o *Outbox) Send(w *window.Window, record []byte) {
	// The stacks are in the record, where they take a tenth of the room.
	light := *w
	light.Stacks = nil
	for _, q := range o.queues {
		q.add(parcel{&light, record})
	}
}

// Dropped counts, by exporter, the windows given up so far. It is nil if there are none.
func (o *Outbox) Dropped() map[string]uint64 {
	var counts map[string]uint64
	for _, q := range o.queues {
		q.mu.Lock()
		if q.dropped > 0 {
			if counts == nil {
				counts = map[string]uint64{}
			}
			counts[q.name] = q.dropped
		}
		q.mu.Unlock()
	}
	return counts
}

// History reports whether an exporter has ever given an error, and whether it has ever taken a window.
func (o *Outbox) History(name string) (failed, delivered bool) {
	for _, q := range o.queues {
		if q.name == name {
			return q.warned.Load(), q.delivered.Load()
		}
	}
	return false, false
}

// Barrier returns a function that waits until every exporter has tried all that
// has been sent so far, and returns the first failure.
func (o *Outbox) Barrier() func() error {
	results := make(chan error, len(o.queues))
	for _, q := range o.queues {
		q.notifyWhenTried(results)
	}
	return func() (first error) {
		for range o.queues {
			if err := <-results; first == nil {
				first = err
			}
		}
		return first
	}
}

// Close delivers what it can until giveUp fires, and counts, by exporter, all that was not delivered.
func (o *Outbox) Close(giveUp <-chan time.Time) map[string]uint64 {
	for _, q := range o.queues {
		close(q.nudge)
	}
	lost, late := map[string]uint64{}, false
	for _, q := range o.queues {
		if !late {
			select {
			case <-q.done:
			case <-giveUp:
				late = true
			}
		}
		q.mu.Lock()
		if count := q.dropped + uint64(len(q.waiting)); count > 0 {
			lost[q.name] = count
		}
		q.mu.Unlock()
	}
	return lost
}
