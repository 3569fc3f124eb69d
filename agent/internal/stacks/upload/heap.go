package upload

import (
	"bufio"
	"hash/maphash"
	"io"
	"net/netip"
	"strconv"
	"strings"
	"time"

	"github.com/sandprof/sandprof/internal/profiles"
)

const (
	// A heap profile costs its program in proportion to its size, so a large one is fetched less often.
	heapInterval, heapIntervalPerByte = 3 * time.Second, 20 * time.Microsecond
)

// heapScraper turns Go's running totals of allocations into increases.
type heapScraper struct {
	next time.Time
	// fromStart means that the first totals are increases too.
	fromStart bool
	seed      maphash.Seed
	totals    map[uint64]int64
}

func (s *scraped) fetchHeap(address netip.AddrPort) {
	if time.Now().Before(s.heap.next) {
		return
	}
	s.heap.next = time.Now().Add(lastRetry)
	c, err := s.dial(address)
	if err != nil {
		return
	}
	defer c.close()
	r, size := &report{pid: s.pid}, 0
	// Only the text form has the heap's size.
	c.ask("/heap?debug=1")
	if c.answer(func(body io.Reader) error { size = r.readMemStats(body); return nil }) != nil {
		return
	}
	c.ask("/allocs")
	if r.profile, err = c.profile(); err == nil {
		r.allocated = s.heap.increases(r.profile)
		s.heap.next = time.Now().Add(max(heapInterval, time.Duration(size)*heapIntervalPerByte))
	}
	s.tray.put(r)
}

// readMemStats counts the runtime's own memory as in use.
func (r *report) readMemStats(body io.Reader) (size int) {
	var system, heap, released, objects int64
	figures := map[string]*int64{"# Sys": &system, "# HeapSys": &heap, "# HeapReleased": &released, "# HeapAlloc": &objects}
	for lines := bufio.NewScanner(body); lines.Scan(); size += len(lines.Bytes()) {
		if name, value, _ := strings.Cut(lines.Text(), " = "); figures[name] != nil {
			*figures[name], _ = strconv.ParseInt(value, 10, 48)
		}
	}
	r.held, r.live = system-released, system-heap+objects
	return size
}

// increases returns a function that shares nothing with the scraper but tables that no longer change.
func (h *heapScraper) increases(profile *profiles.Profile) func(profiles.Stack) int64 {
	before := h.totals
	if before == nil {
		h.seed = maphash.MakeSeed()
	}
	seed := h.seed
	h.totals = map[uint64]int64{}
	for stack := range profile.Stacks {
		h.totals[hashOf(seed, stack)] = stack.Allocated
	}
	if before == nil && !h.fromStart {
		return nil
	}
	return func(stack profiles.Stack) int64 { return stack.Allocated - before[hashOf(seed, stack)] }
}

func hashOf(seed maphash.Seed, stack profiles.Stack) uint64 {
	var hash maphash.Hash
	hash.SetSeed(seed)
	// A stack may be cut before it is told.
	for _, frame := range stack.Frames[:min(len(stack.Frames), 256)] {
		maphash.WriteComparable(&hash, *frame)
	}
	return hash.Sum64()
}
