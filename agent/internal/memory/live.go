package memory

import (
	"cmp"
	"math"
	"slices"
	"time"

	"github.com/sandprof/sandprof/agent/internal/heap"
	"github.com/sandprof/sandprof/agent/internal/tree"
	"github.com/sandprof/sandprof/internal/proc"
	"github.com/sandprof/sandprof/window"
)

// LiveSource names where the live heap is read.
const LiveSource = "allocators"

const (
	// The parts of a heap are a runtime's own, pymalloc's, malloc's, and the rest.
	unknownAllocator, allocatorCount = 3, 4
	// Every process has some anonymous memory that no allocator gave it. The live
	// heap is known while all that cannot be read is under looseEnds, or an eighth.
	looseEnds = 6 << 20
)

// residentHeap is a process's heap with the pages that it shares counted in full, as its allocators see them.
func (m *Meter) residentHeap(r *resident) int64 {
	if m.config.GVisor {
		return r.heap
	}
	return max(r.anonymous-r.survey.Usage[proc.ClassStack]-r.survey.Patched, r.heap)
}

// divide fits a census to what is resident, and scales it to the process's share of that.
func divide(reported heap.Share, census heap.Census, resident, share int64) (parts [allocatorCount]heap.Share) {
	left := resident
	for i, found := range [...]heap.Share{reported, census.Pymalloc, census.Glibc, {Held: resident, Live: resident}} {
		held := min(found.Held, left)
		left -= held
		scale := float64(share) / float64(max(resident, 1))
		parts[i] = heap.Share{Held: int64(scale * float64(held)), Live: int64(scale * float64(min(found.Live, held)))}
	}
	return parts
}

// Report takes a runtime's word on its own allocator.
func (m *Meter) Report(p *tree.Process, allocator string, share heap.Share) {
	if r := m.residents[p]; r != nil {
		c := &r.census
		c.runtime, c.reported, c.unlisted = allocator, share, true
		c.found = divide(share, c.last, m.residentHeap(r), r.heap)
		c.parts = c.found
	}
}

func (m *Meter) takeParts(r *resident, census heap.Census) {
	r.census.last = census
	r.census.update(divide(r.census.reported, census, m.residentHeap(r), r.heap))
}

// known is what the allocators that can be read hold.
func (c *counted) known() (held int64) {
	for _, part := range c.parts[:unknownAllocator] {
		held += part.Held
	}
	return held
}

// knownLive is the part of known that is in use.
func (c *counted) knownLive() (live int64) {
	for _, part := range c.parts[:unknownAllocator] {
		live += part.Live
	}
	return live
}

// update takes new parts. What an allocator has given back since the heap's size was read, as at an exit, would pass for
// memory of unknown origin, which counts as in use. It stays that allocator's free memory until the next census.
func (c *counted) update(parts [allocatorCount]heap.Share) {
	before, unknown := c.found, &parts[unknownAllocator]
	c.found = parts
	for i := range unknownAllocator {
		if returned := min(before[i].Held-parts[i].Held, unknown.Held-before[unknownAllocator].Held); returned > 0 && parts[i].Held > 0 {
			parts[i].Held, unknown.Held, unknown.Live = parts[i].Held+returned, unknown.Held-returned, unknown.Live-returned
		}
	}
	c.parts = parts
}

func (c *counted) spare() (spare int64) {
	for _, part := range c.parts {
		spare += part.Held - part.Live
	}
	return spare
}

// unread is the part of a process's heap of which nothing is known. A young one's is nearly all in use.
func (r *resident) unread(age time.Duration) int64 {
	c := &r.census
	switch {
	case r.heap < leastHeap || !c.done && !c.denied && age < 4*youngTime:
		return 0
	case c.known() == 0:
		return r.heap
	}
	return min(c.parts[unknownAllocator].Held, r.heap)
}

// estimateLive carries the live heap on from each process's last census. What it has gained since is in use.
func (m *Meter) estimateLive(now time.Duration, members []*tree.Process) {
	var held, spare, unread, read, mostOfOne int64
	for _, p := range members {
		if r := m.residents[p]; r != nil {
			held, spare, unread = held+r.heap, spare+min(r.census.spare(), r.heap), unread+r.unread(now-p.Born)
			read += r.census.known()
			mostOfOne = max(mostOfOne, min(r.census.knownLive(), r.heap-r.census.spare()))
		}
	}
	m.reading.Live = Level{}
	if read > 0 && held > 0 && unread <= max(min(looseEnds, 2*read), held/8) {
		// In gVisor the heap is cut to what the sandbox holds. That drops shared and untouched pages, but none that one process has in use.
		total := m.reading.Heap.Value
		m.reading.Live.set(LiveSource, max(int64(float64(total)*float64(held-spare)/float64(held)), min(mostOfOne, total)))
	}
}

// standingWatch tells a heap that shrinks from one that is being taken down. A
// program that exits frees all it has, which says nothing of how it ran.
type standingWatch struct {
	// heap and live are the highest since a fall was last believed.
	heap, live int64
	// A fall has lasted since fallingSince, and is believed at believeAt if the workload is still there.
	fallingSince, believeAt time.Duration
	// listed is the latest census that the allocators were listed after.
	listed time.Duration
}

func (s *standingWatch) next() time.Duration { return cmp.Or(s.believeAt, math.MaxInt64) }

func (m *Meter) updateStanding(now time.Duration, members []*tree.Process) {
	const restBelieved, fallBelieved, perGiB = 200 * time.Millisecond, 500 * time.Millisecond, 2 * time.Second
	s, reading := &m.standing, &m.reading
	held, live, known := reading.Heap.Value, reading.Live.Value, reading.Live.Source != ""
	if reading.Classes == nil || held == 0 {
		s.fallingSince, s.believeAt = 0, 0
		return
	}
	var active, latest time.Duration
	for _, p := range members {
		if r := m.residents[p]; r != nil {
			if latest = max(latest, r.census.glanced); r.census.unlisted {
				s.listed, r.census.unlisted = -1, false
			}
			if r.heap >= leastHeap || r.census.done {
				active = max(active, p.Active)
			}
		}
	}
	if held < s.heap-s.heap/20 || live < s.live-s.live/20 {
		s.fallingSince = cmp.Or(s.fallingSince, now)
		longest := fallBelieved + time.Duration(s.heap>>20)*perGiB>>10
		if s.believeAt = min(s.fallingSince+longest, max(active, s.fallingSince)+restBelieved); now < s.believeAt {
			return
		}
		s.heap, s.live = 0, 0
	}
	s.heap, s.live, s.fallingSince, s.believeAt = max(s.heap, held), max(s.live, live), 0, 0
	allocators := reading.Standing.Allocators
	if latest != s.listed || reading.Classes != reading.Standing.Classes || known != reading.Standing.LiveKnown {
		s.listed, allocators = latest, m.listAllocators(now, members)
	}
	reading.Standing = Standing{Heap: held, Classes: reading.Classes, Live: live, LiveKnown: known, Allocators: allocators}
}

func (m *Meter) listAllocators(now time.Duration, members []*tree.Process) (all []window.Allocator) {
	add := func(a window.Allocator) {
		if at := slices.IndexFunc(all, func(b window.Allocator) bool { return a.Program == b.Program && a.Name == b.Name }); at >= 0 {
			all[at].Held, all[at].Live = all[at].Held+a.Held, all[at].Live+a.Live
		} else if a.Held > 0 {
			all = append(all, a)
		}
	}
	for _, p := range members {
		if r := m.residents[p]; r != nil && r.heap >= leastHeap {
			for i, name := range [unknownAllocator]string{r.census.runtime, heap.Pymalloc, heap.Glibc} {
				add(window.Allocator{Program: p.Program, Name: name, Held: r.census.parts[i].Held, Live: r.census.parts[i].Live})
			}
			add(window.Allocator{Program: p.Program, Held: r.unread(now - p.Born)})
		}
	}
	all = slices.DeleteFunc(all, func(a window.Allocator) bool { return a.Held < leastHeap })
	slices.SortStableFunc(all, func(a, b window.Allocator) int { return cmp.Compare(b.Held, a.Held) })
	return all[:min(len(all), window.MaxAllocators)]
}
