package clickhouse

import (
	"encoding/json"
	"maps"
	"math/rand/v2"
	"slices"
	"time"

	"github.com/sandprof/sandprof/collector/internal/store"
	"github.com/sandprof/sandprof/collector/internal/store/clickhouse/wire"
	"github.com/sandprof/sandprof/window"
)

const (
	mostTracked, mostStreams = 100_000, 32
	// The low bits of a writer count its rows, of which it begins one whenever the day changes.
	partBits = 16
)

// tracked is a sandbox whose windows this collector has lately sent.
type tracked struct {
	id string
	// These are its row in the table of sandboxes, which covers what one writer has sent on one day.
	writer, revision           uint64
	day                        day
	start, finish, first, last window.Instant
	inside, outside            string
	insideAt, outsideAt        window.Instant
	labels                     []string

	// next has the number that is expected in each stream.
	next map[string]uint64

	summary store.Summary
	due     time.Time
	urgent  bool
	// These are times of receipt, or 0: of the first window that awaits a full pass, of the first that ends a range to roll up, and of the last that a pass has seen.
	changed, rolls, through window.Instant
}

func (s *Store) track(id string) *tracked {
	if s.tracked[id] == nil {
		s.tracked[id] = &tracked{id: id, writer: rand.Uint64() << partBits, next: map[string]uint64{}}
	}
	return s.tracked[id]
}

func (t *tracked) add(e *store.Entry) {
	w := e.Head
	if t.revision == 0 || t.day != dayOf(e.Received) {
		t.writer, t.revision, t.day = t.writer+1, 0, dayOf(e.Received)
		t.start, t.finish, t.first, t.last = e.Start(), 0, e.Received, 0
	}
	t.revision++
	t.start, t.finish, t.first, t.last = min(t.start, e.Start()), max(t.finish, e.Start().Add(w.Wall)), min(t.first, e.Received), max(t.last, e.Received)
	switch {
	case w.Host != nil:
		t.outside, t.outsideAt = describe(&w.Sandbox), max(t.outsideAt, e.Received)
	case w.Foreign == "":
		t.inside, t.insideAt = describe(&w.Sandbox), max(t.insideAt, e.Received)
	case t.inside == "":
		t.inside, t.insideAt = describe(&w.Sandbox), 1 // an agent knows more
	}
	if len(t.labels) < store.MostLabels || w.Host != nil && len(t.labels) < 2*store.MostLabels {
		for name, value := range w.Sandbox.Labels {
			if label := labelOf(name, value); !slices.Contains(t.labels, label) {
				t.labels = append(t.labels, label)
			}
		}
	}
	if t.changed = earlier(t.changed, e.Received); e.Rolls() {
		t.rolls = earlier(t.rolls, e.Received)
	}
	if len(t.next) >= mostStreams {
		clear(t.next)
	}
	if t.next[w.Stream] = max(t.next[w.Stream], w.NextSeq()); w.Last {
		delete(t.next, w.Stream)
	}
}

func (t *tracked) description() window.Sandbox { return described(t.id, t.outside+t.inside) }

func (t *tracked) appendRow(rows *wire.Rows, collector string) {
	rows.Short(uint16(t.day))
	rows.Text(t.id)
	rows.Uint(t.writer)
	rows.Uint(t.revision)
	rows.Text(collector)
	for _, at := range []window.Instant{t.start, t.finish, t.first, t.last} {
		rows.Int(int64(at))
	}
	rows.Text(t.inside)
	rows.Int(int64(t.insideAt))
	rows.Text(t.outside)
	rows.Int(int64(t.outsideAt))
	wire.Put(rows, t.labels, rows.Text)
	summary, _ := json.Marshal(&t.summary) // it has only numbers and text
	rows.Bytes(summary)
}

// forgetIdle keeps the sandboxes that have work ahead, or may soon send more. Beyond the bound, those that wait longest lose their roll-up or their pass.
func (s *Store) forgetIdle(now window.Instant) {
	const idle = 10 * time.Minute
	s.turn.Lock()
	defer s.turn.Unlock()
	maps.DeleteFunc(s.tracked, func(_ string, t *tracked) bool { return t.changed == 0 && t.rolls == 0 && now.Sub(t.last) > idle })
	if extra := len(s.tracked) - mostTracked; extra > 0 {
		oldest := slices.SortedFunc(maps.Values(s.tracked), func(a, b *tracked) int { return int(a.last - b.last) })
		for _, t := range oldest[:extra+mostTracked/10] {
			delete(s.tracked, t.id)
		}
	}
	var owes window.Instant
	for _, t := range s.tracked {
		owes = earlier(owes, earlier(t.changed, t.rolls))
	}
	s.peers.owe(earlier(earlier(owes, s.buffer.State().Since), now))
}
