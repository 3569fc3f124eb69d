package clickhouse

import (
	"context"
	"fmt"
	"sync"

	"github.com/cespare/xxhash/v2"

	"github.com/sandprof/sandprof/collector/internal/store/clickhouse/wire"
	"github.com/sandprof/sandprof/window"
)

// A term is a frame, a stack or a set of marks. Its row has the last day on which it was used, so each collector writes it once a day.

// termWeight is about how many bytes it takes in memory.
func termWeight(term *window.Term) int {
	const entryBytes = 128
	return entryBytes + len(term.Function) + len(term.File) + 8*len(term.Frames)
}

// knownTerms are some of those that this collector has written today.
type knownTerms struct {
	sync.RWMutex
	day day
	generations[uint64, struct{}]
}

func (k *knownTerms) has(key uint64) bool {
	k.RLock()
	defer k.RUnlock()
	_, known := k.get(key)
	return known
}

func (k *knownTerms) begin(today day) day {
	k.RLock()
	begun := k.day
	if k.RUnlock(); today <= begun {
		return begun
	}
	k.Lock()
	defer k.Unlock()
	if today > k.day {
		k.day, k.generations = today, generations[uint64, struct{}]{}
	}
	return k.day
}

// forget follows a failure, in which a server may have lost some.
func (k *knownTerms) forget() {
	k.Lock()
	defer k.Unlock()
	k.generations = generations[uint64, struct{}]{}
}

func (k *knownTerms) learn(written *newTerms) {
	const most = 400_000
	k.Lock()
	defer k.Unlock()
	if written.day == k.day {
		for key := range written.keys {
			k.put(key, struct{}{}, 1, most)
		}
	}
}

// newTerms are those that go with some windows.
type newTerms struct {
	*inserts
	cluster *cluster
	known   *knownTerms
	day     day
	keys    map[uint64]bool
}

func (s *Store) newTerms(c *cluster) *newTerms {
	return &newTerms{c.into(termsTable), c, &s.known, s.known.begin(s.today()), map[uint64]bool{}}
}

func (n *newTerms) has(key uint64) bool { return n.keys[key] || n.known.has(key) }

func (n *newTerms) add(terms []window.Term) {
	for _, term := range terms {
		if n.has(term.Key) {
			continue
		}
		n.keys[term.Key] = true
		rows := &n.rows[n.cluster.shardOfTerm(term.Key)]
		rows.Uint(term.Key)
		rows.Short(uint16(n.day))
		rows.Text(term.Function)
		rows.Text(term.File)
		rows.Int(int64(term.Line))
		wire.Put(rows, term.Frames, rows.Uint)
	}
}

// frame and stack return the key of a term that is in no record.
func (n *newTerms) frame(function string) uint64 {
	return n.own(window.Term{Frame: window.Frame{Function: function}})
}

func (n *newTerms) stack(frames ...uint64) uint64 { return n.own(window.Term{Frames: frames}) }

func (n *newTerms) own(term window.Term) uint64 {
	term.Key = xxhash.Sum64(fmt.Append(nil, n.cluster.seed, term.Frames, term.Function)) &^ programBit
	n.add([]window.Term{term})
	return term.Key
}

// readTerms are some that were read lately. They never change.
type readTerms struct {
	sync.Mutex
	generations[uint64, *window.Term]
}

// terms returns those of some keys, and their frames.
func (c *cluster) terms(ctx context.Context, keys map[uint64]bool) (map[uint64]*window.Term, error) {
	const mostBytes = 32 << 20 // has room for the stacks of a whole graph
	found := make(map[uint64]*window.Term, len(keys))
	for range 2 {
		var wanted []uint64
		frames := make(map[uint64]bool, len(keys))
		add := func(term *window.Term) {
			found[term.Key] = term
			for _, frame := range term.Frames {
				if !frames[frame] { // most are there, and a look is quicker than a write
					frames[frame] = true
				}
			}
		}
		c.cache.Lock()
		for key := range keys {
			if term, cached := c.cache.get(key); cached {
				add(term)
			} else if key != 0 {
				wanted = append(wanted, key)
			}
		}
		c.cache.Unlock()
		err := queryFor(ctx, c, wanted, c.shardOfTerm, func(own []uint64) wire.SQL {
			// A server reads an array four times as fast as a list.
			return wire.Format("SELECT key, function, file, line, frames FROM terms PREWHERE key IN (SELECT toUInt64(arrayJoin([?])))", own)
		}, func(a *wire.Answer) error {
			add(&window.Term{Key: a.Uint(), Frame: window.Frame{Function: a.Text(), File: a.Text(), Line: int(a.Int())}, Frames: wire.Get(a, a.Uint)})
			return nil
		})
		if err != nil {
			return nil, err
		}
		c.cache.Lock()
		for _, key := range wanted {
			if term := found[key]; term != nil {
				c.cache.put(key, term, termWeight(term), mostBytes)
			}
		}
		c.cache.Unlock()
		keys = frames
	}
	return found, nil
}
