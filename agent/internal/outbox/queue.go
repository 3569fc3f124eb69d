package outbox

import (
	"slices"
	"sync"
	"sync/atomic"

	"github.com/sandprof/sandprof/window"
)

// maxWaitingBytes bounds the records that wait for one exporter.
const maxWaitingBytes = 512 << 10

type parcel struct {
	window *window.Window
	record []byte
}

// queue feeds one exporter from a goroutine of its own.
type queue struct {
	name   string
	open   func() (Exporter, error)
	failed func(name string, err error)
	nudge  chan struct{}
	done   chan struct{}

	exporter          Exporter
	warned, delivered atomic.Bool

	mu sync.Mutex
	// The first of waiting may be on its way out.
	waiting  []parcel
	bytes    int
	dropped  uint64
	watchers []chan<- error
}

func (q *queue) add(p parcel) {
	q.mu.Lock()
	q.waiting, q.bytes = append(q.waiting, p), q.bytes+len(p.record)
	for q.bytes > maxWaitingBytes && len(q.waiting) > 2 {
		q.bytes -= len(q.waiting[1].record)
		q.waiting = slices.Delete(q.waiting, 1, 2)
		q.dropped++
	}
	q.mu.Unlock()
	q.wake()
}

func (q *queue) notifyWhenTried(result chan<- error) {
	q.mu.Lock()
	q.watchers = append(q.watchers, result)
	q.mu.Unlock()
	q.wake()
}

func (q *queue) wake() {
	select {
	case q.nudge <- struct{}{}:
	default:
	}
}

func (q *queue) run() {
	defer close(q.done)
	q.report(q.deliver())
	for range q.nudge {
		q.mu.Lock()
		watchers := q.watchers
		q.watchers = nil
		q.mu.Unlock()
		err := q.deliver()
		q.report(err)
		for _, watcher := range watchers {
			watcher <- err
		}
	}
	if q.exporter != nil {
		q.report(q.exporter.Close())
	}
}

// deliver stops at a failure, and leaves the rest for the next try.
func (q *queue) deliver() error {
	if q.exporter == nil {
		exporter, err := q.open()
		if err != nil {
			return err
		}
		q.exporter = exporter
	}
	for {
		q.mu.Lock()
		if len(q.waiting) == 0 {
			q.mu.Unlock()
			return nil
		}
		next := q.waiting[0]
		q.mu.Unlock()
		if err := q.exporter.Export(next.window, next.record); err != nil {
			return err
		}
		q.delivered.Store(true)
		q.mu.Lock()
		q.waiting, q.bytes = slices.Delete(q.waiting, 0, 1), q.bytes-len(next.record)
		q.mu.Unlock()
	}
}

func (q *queue) report(err error) {
	if err != nil && !q.warned.Swap(true) {
		q.failed(q.name, err)
	}
}
