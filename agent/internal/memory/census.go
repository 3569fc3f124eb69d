package memory

import (
	"errors"
	"io/fs"
	"math"
	"time"

	"github.com/sandprof/sandprof/adaptive"
	"github.com/sandprof/sandprof/agent/internal/heap"
	"github.com/sandprof/sandprof/agent/internal/remote"
	"github.com/sandprof/sandprof/agent/internal/tree"
)

const (
	censusReserve = 400 * time.Millisecond
	// One census holds up the agent for about censusAllowance at most, or longer where every read is dear.
	censusAllowance, gVisorAllowance = 80 * time.Millisecond, 250 * time.Millisecond
	// A heap is read once it has leastHeap and is youngTime old, or has largeHeap.
	leastHeap, largeHeap, youngTime = 1 << 20, 16 << 20, 250 * time.Millisecond
	// While its process works it is read again after a gap that doubles as long as nothing changes.
	shortestCensusGap, longestCensusGap = 250 * time.Millisecond, 4 * time.Second
	// It is read sooner once the process has rested for restTime, since it may exit next.
	restTime    = 30 * time.Millisecond
	maxCensused = 64
	maxSearches = 4
)

// Heaps opens the allocators of processes.
type Heaps interface {
	Attach(pid int) HeapReader
	// Cost is that of all reading so far.
	Cost() time.Duration
}

// HeapReader is a heap.Reader.
type HeapReader interface {
	Search() error
	Census(allowance time.Duration, force bool) (heap.Census, error)
	Glance() (heap.Census, error)
	Outline(allocator string) heap.Share
	Close()
}

// RemoteHeaps reads Heaps from processes' memory.
type RemoteHeaps struct{ System *heap.System }

// Attach implements Heaps.
func (h RemoteHeaps) Attach(pid int) HeapReader { return h.System.Attach(pid) }

// Cost implements Heaps.
func (h RemoteHeaps) Cost() time.Duration { return h.System.Spent }

// counted is what the last census found of one process.
type counted struct {
	reader   HeapReader
	searches int
	denied   bool
	// searchedHeap is the heap that it had at the last search.
	searchedHeap int64

	done    bool
	at, gap time.Duration
	// glanced is when parts were last brought up to date, by a census or without.
	glanced time.Duration
	// rested means that the process had stopped working.
	rested bool
	// doubted means that the last glance was not taken.
	doubted bool
	// parts divide heap, which is what it held then. found is them before any correction.
	heap         int64
	parts, found [allocatorCount]heap.Share
	last         heap.Census

	// runtime names the allocator that has reported on itself. unlisted means that this is news.
	runtime  string
	reported heap.Share
	unlisted bool
}

type censusTaker struct {
	budget, glances adaptive.Budget
	readers         int
	// next is when a census will be due, and told the cost that CensusCost has reported.
	next, told time.Duration
	denied     map[string]bool
}

func newCensusTaker(share float64) censusTaker {
	return censusTaker{
		budget: adaptive.NewBudget(share/2, censusReserve), glances: adaptive.NewBudget(share/2, censusReserve/4),
		next: math.MaxInt64, denied: map[string]bool{},
	}
}

// Next is when the meter wants a look, even if nothing else does.
func (m *Meter) Next() time.Duration { return min(m.census.next, m.standing.next()) }

// CensusCost is what reading allocators has cost since the last call.
func (m *Meter) CensusCost() time.Duration {
	if m.config.Heaps == nil {
		return 0
	}
	cost := m.config.Heaps.Cost() - m.census.told
	m.census.told += cost
	return cost
}

// takeCensus reads the heap that has been due longest. One a look keeps the agent responsive.
func (m *Meter) takeCensus(now time.Duration, members []*tree.Process) {
	c := &m.census
	if c.next = math.MaxInt64; m.config.Heaps == nil {
		return
	}
	var first *tree.Process
	firstDue := time.Duration(math.MaxInt64)
	for _, p := range members {
		if r := m.residents[p]; r != nil && r.heap >= leastHeap {
			due := m.censusDue(now, p, r)
			if due < firstDue {
				first, firstDue, due = p, due, firstDue
			}
			c.next = min(c.next, due)
		}
	}
	if firstDue <= now && c.budget.Balance(now) > 0 {
		before := m.config.Heaps.Cost()
		m.count(now, first, m.residents[first])
		c.budget.Spend(now, m.config.Heaps.Cost()-before)
		firstDue = m.censusDue(now, first, m.residents[first])
	}
	if c.thrifty(now) {
		m.glance(now, members)
	}
	if c.next = min(c.next, firstDue); c.next != math.MaxInt64 {
		// The looks of a busy workload come often enough.
		c.next = max(c.next, now+5*restTime, c.budget.SolventAt(now))
	}
}

// noise is the least change that counts as one.
func (c *counted) noise() int64 { return max(leastHeap, c.heap/50) }

// thrifty reports whether half of the reserve is spent. The rest is for when the workload rests.
func (c *censusTaker) thrifty(now time.Duration) bool { return c.budget.Balance(now) < censusReserve/2 }

// glance stands in for the censuses that a restless workload cannot be afforded, for the heap that has waited longest.
func (m *Meter) glance(now time.Duration, members []*tree.Process) {
	var first *resident
	for _, p := range members {
		if r := m.residents[p]; r != nil && r.census.done && r.census.reader != nil && !r.census.denied && p.Active > r.census.glanced &&
			now-r.census.glanced >= shortestCensusGap && (first == nil || r.census.glanced < first.census.glanced) {
			first = r
		}
	}
	if first == nil || m.census.glances.Balance(now) <= 0 {
		return
	}
	before := m.config.Heaps.Cost()
	c := &first.census
	if census, err := c.reader.Glance(); err == nil {
		spare := c.spare()
		// A glance at a process that is freeing can miss free chunks, so it takes two to show them in use again.
		if c.doubted = !c.doubted && census.Glibc.Refills(c.last.Glibc); !c.doubted {
			m.takeParts(first, census)
		}
		// It may have seen only the start of a large change, so a census follows when the process rests.
		if c.doubted || distance(c.spare(), spare) >= c.noise() {
			c.gap = shortestCensusGap
		}
	}
	c.glanced = now
	m.census.glances.Spend(now, m.config.Heaps.Cost()-before)
}

func (m *Meter) censusDue(now time.Duration, p *tree.Process, r *resident) time.Duration {
	// Under gVisor a process can free a great deal without its coarse clock moving.
	const coarseDoubt = 8 * time.Second
	c := &r.census
	drifted := distance(r.heap, c.heap) >= max(4*leastHeap, c.heap/10)
	worked := p.Active > c.at || !c.rested
	rests, leastGap := max(p.Active, c.at)+restTime, time.Duration(0)
	if m.census.thrifty(now) {
		rests, leastGap = max(p.Active, c.at)+10*restTime, longestCensusGap
	}
	switch {
	case c.denied || c.reader == nil && m.census.readers >= maxCensused:
		return math.MaxInt64
	case !c.done && r.heap < largeHeap:
		return p.Born + youngTime
	case !c.done:
		return min(rests, p.Born+youngTime)
	case drifted || worked && c.gap == shortestCensusGap:
		return min(rests, c.at+max(shortestCensusGap, leastGap))
	case worked:
		return c.at + max(c.gap, leastGap)
	case m.config.GVisor && c.at-p.Active < coarseDoubt && r.heap >= largeHeap:
		return c.at + time.Second
	}
	return math.MaxInt64
}

// attach looks for a process's allocators: at first, and again whenever much of its heap is not explained.
func (m *Meter) attach(p *tree.Process, r *resident) bool {
	c := &r.census
	if m.config.Heaps == nil || c.denied || c.reader == nil && m.census.readers >= maxCensused {
		return false
	}
	if c.reader == nil {
		c.reader = m.config.Heaps.Attach(p.PID)
		m.census.readers++
	}
	unexplained := c.parts[unknownAllocator].Held >= max(4*leastHeap, c.heap/8) && r.heap >= 2*c.searchedHeap
	if c.searches == 0 || unexplained && c.searches < maxSearches {
		c.searches, c.searchedHeap = c.searches+1, r.heap
		m.noteFailure(p, c, c.reader.Search())
	}
	return !c.denied
}

func (m *Meter) noteFailure(p *tree.Process, c *counted, err error) {
	if c.denied = errors.Is(err, remote.ErrDenied) || errors.Is(err, fs.ErrPermission); c.denied && len(m.census.denied) < maxCensused {
		m.census.denied[p.Program] = true
	}
}

func (m *Meter) count(now time.Duration, p *tree.Process, r *resident) {
	c := &r.census
	if !m.attach(p, r) {
		return
	}
	allowance := censusAllowance
	if m.config.GVisor {
		allowance = gVisorAllowance
	}
	// Blocks come and go in pools without any table changing.
	census, err := c.reader.Census(allowance, p.Active > c.at || !c.done)
	c.at, c.glanced, c.rested, c.doubted = now, now, now-p.Active >= restTime, false
	if m.noteFailure(p, c, err); err != nil {
		c.done, c.heap, c.gap = true, r.heap, longestCensusGap
		return
	}
	before := c.spare()
	m.takeParts(r, census)
	if c.done && distance(c.spare(), before)+distance(r.heap, c.heap) < c.noise() {
		c.gap = min(2*c.gap, longestCensusGap)
	} else {
		c.gap = shortestCensusGap
	}
	c.done, c.heap = true, r.heap
}

func (c *censusTaker) whyUnknown(program string) string {
	if c.denied[program] {
		return "its memory may not be read; start it under sandprof-agent run, or grant the agent CAP_SYS_PTRACE"
	}
	return "its allocator is unknown; only pymalloc, glibc's malloc, V8, the JVM and a Go program that imports goprofile can be read"
}
