package window

import (
	"errors"
	"runtime"
	"slices"
	"sync"
	"sync/atomic"

	"github.com/sandprof/sandprof/internal/record"
)

// Stored is a record as a collector keeps it.
type Stored struct {
	Record []byte `json:"record"`
	Arrival
}

// Gather gives what Decode, Place and Resolve would of one sandbox's records, many times sooner and in
// less memory: the stacks of its windows are summed into Stream.Sums, except where apart wants them
// kept. If apart is nil, stacks are read only where a figure depends on them. It also returns the number of records that could not be read.
func Gather(stored []Stored, apart func(*Window) bool) (streams []*Stream, corrupt int, err error) {
	heads := make([]*Window, len(stored))
	var held, inflated atomic.Int64
	sources := make([]stackSource, len(stored))
	inParallel(len(stored), func(_, i int) {
		fields, stacks, _ := record.Inflated(stored[i].Record)
		if sources[i].record = stored[i].Record; held.Add(int64(fields)) <= mostHeld {
			heads[i] = sources[i].head(apart != nil && inflated.Add(int64(fields+stacks)) <= mostInflated)
			held.Add(heads[i].footprint())
		}
	})
	if held.Load() > mostHeld {
		return nil, 0, ErrTooMuch
	}
	records := make(map[*Window]stackSource, len(heads))
	for i, w := range heads {
		if w != nil {
			w.Arrival, records[w] = stored[i].Arrival, sources[i]
		}
	}
	heads = slices.DeleteFunc(heads, func(w *Window) bool { return w == nil })
	corrupt = len(stored) - len(heads)
	Place(heads)

	// Dividing clones' windows, and placing other senders', takes their stacks.
	needsStacks := slices.ContainsFunc(heads, func(w *Window) bool { return w.Foreign != "" })
	if !needsStacks {
		streams = Resolve(heads)
		needsStacks = slices.ContainsFunc(streams, func(s *Stream) bool { return s.Branches > 1 })
	}
	if needsStacks {
		corrupt += readStacks(heads, records, func(*Window) bool { return true }, nil)
		return Resolve(heads), corrupt, nil
	}
	var kept []*Window
	for _, s := range streams {
		kept = append(kept, s.Windows...)
	}
	if at := slices.IndexFunc(streams, func(s *Stream) bool { return !s.FromHost() }); at >= 0 && apart != nil {
		corrupt += readStacks(kept, records, apart, streams[at])
	}
	return streams, corrupt, nil
}

// mostInflated bounds the records that are inflated once and kept so. The others' fields are inflated again, on the way to their stacks.
const mostInflated = 32 << 20

type stackSource struct{ record, inflated []byte }

// head is nil for a damaged record.
func (s *stackSource) head(keep bool) *Window {
	if !keep {
		w, _ := DecodeHead(s.record)
		return w
	}
	fields, stacks, err := record.Unpack(s.record)
	if s.inflated = stacks; err != nil {
		return nil
	}
	w, _ := decodeFields(s.record, fields)
	return w
}

func (s stackSource) stacks() (stacks []byte, err error) {
	if stacks = s.inflated; stacks == nil {
		_, stacks, err = record.Unpack(s.record)
	}
	return stacks, err
}

// mostHeld bounds the memory of gathered windows. It is several days of a busy sandbox.
const mostHeld = 128 << 20

// ErrTooMuch means that the windows asked for would not fit in memory.
var ErrTooMuch = errors.New("too much is selected; narrow it by time")

// footprint is about what a window takes beyond the length of its JSON, in which an entry can be two bytes.
func (w *Window) footprint() int64 {
	if w == nil {
		return 0
	}
	const frameBytes, entryBytes, windowBytes = 24, 128, 1024
	entries := 2*len(w.Marks.Activities) + len(w.Marks.Spans) + len(w.Marks.Calls) + len(w.Timeline) + len(w.Allocations) + len(w.Programs)
	frames := 0
	for _, a := range w.Allocations {
		frames += len(a.Stack)
	}
	for _, kill := range w.OOMKills {
		frames += len(kill.Stack)
	}
	for i := range w.Marks.Activities {
		frames += 2 * len(w.Marks.Activities[i].Course)
	}
	return int64(windowBytes + entries*entryBytes + frames*frameBytes)
}

// mostGathered bounds the inflated size of the stacks that stay with their windows. Later ones are thinned.
const mostGathered, thinnedStacks = 48 << 20, 64

func readStacks(windows []*Window, records map[*Window]stackSource, apart func(*Window) bool, into *Stream) (corrupt int) {
	var failures, gathered atomic.Int64
	sums := make([]*stackSum, workers())
	for i := range sums {
		sums[i] = newStackSum()
	}
	inParallel(len(windows), func(worker, i int) {
		w := windows[i]
		if _, size, _ := record.Inflated(records[w].record); size == 0 {
			return
		}
		stacks, err := records[w].stacks()
		if err == nil && len(stacks) > 0 {
			err = withTables(stacks, func(t *tables) {
				if w.Summed = !apart(w) && t.balances(w.Programs); w.Summed {
					sums[worker].add(t)
				} else if w.Stacks = t.profile(); gathered.Add(int64(len(stacks))) > mostGathered {
					w.Stacks = Thin(w, thinnedStacks).Stacks
				}
			})
		}
		if err != nil {
			failures.Add(1)
		}
	})
	for _, sum := range sums {
		if p := sum.profile(); p != nil {
			into.Sums = append(into.Sums, p)
		}
	}
	return int(failures.Load())
}

func workers() int { return min(runtime.GOMAXPROCS(0), 4) }

func inParallel(count int, do func(worker, i int)) {
	const worthSharing = 16
	var next atomic.Int64
	work := func(worker int) {
		for i := next.Add(1) - 1; i < int64(count); i = next.Add(1) - 1 {
			do(worker, int(i))
		}
	}
	var all sync.WaitGroup
	for worker := 1; worker < workers() && count >= worthSharing; worker++ {
		all.Go(func() { work(worker) })
	}
	work(0)
	all.Wait()
}
