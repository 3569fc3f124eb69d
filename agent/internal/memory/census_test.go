package memory

import (
	"testing"
	"time"

	"github.com/sandprof/sandprof/agent/internal/heap"
	"github.com/sandprof/sandprof/agent/internal/tree"
	"github.com/sandprof/sandprof/window"
)

// heaps has one process, whose census costs what the test says.
type heaps struct {
	*world
	process      *tree.Process
	share        heap.Share
	price, spent time.Duration
	// unseen is what a glance takes for live although it is free.
	unseen int64
	// inMalloc has the heap be malloc's, not pymalloc's.
	inMalloc bool
}

func newHeaps(price time.Duration) *heaps {
	h := &heaps{world: newWorld(false), price: price}
	h.config.Heaps, h.census = h, newCensusTaker(0.002)
	h.process = h.start("python3", 0, 0)
	return h
}

func (h *heaps) Attach(int) HeapReader     { return h }
func (h *heaps) Cost() time.Duration       { return h.spent }
func (h *heaps) Search() error             { return nil }
func (h *heaps) Outline(string) heap.Share { return heap.Share{} }
func (h *heaps) Close()                    {}

func (h *heaps) Census(time.Duration, bool) (heap.Census, error) {
	h.spent += h.price
	return h.found(0), nil
}

func (h *heaps) Glance() (heap.Census, error) {
	h.spent += h.price / 400
	return h.found(h.unseen), nil
}

func (h *heaps) found(unseen int64) heap.Census {
	share := heap.Share{Held: h.share.Held, Live: h.share.Live + unseen}
	if h.inMalloc {
		return heap.Census{Glibc: share}
	}
	return heap.Census{Pymalloc: share}
}

// hold lets time pass with so many mebibytes resident, with the allocator, and live.
func (h *heaps) hold(length time.Duration, working bool, resident, held, live int64) Standing {
	h.process.RSS, h.shares[h.process.PID] = resident*mebibyte, resident*mebibyte
	h.share = heap.Share{Held: held * mebibyte, Live: live * mebibyte}
	for end := h.now + length; h.now < end; h.look(20 * time.Millisecond) {
		if working {
			h.process.Active = h.now + 20*time.Millisecond
		}
	}
	return h.reading.Standing
}

func TestTheHeapStandsAsItWasBeforeTheExit(t *testing.T) {
	h := newHeaps(time.Millisecond)
	h.hold(3*time.Second, true, 200, 200, 190)
	for left := int64(190); left > 0; left -= 10 {
		h.hold(20*time.Millisecond, true, left, left, left/2)
	}
	if s := h.look(time.Millisecond, h.process).Standing; s.Heap < 190*mebibyte || s.Live < 180*mebibyte || !s.LiveKnown {
		t.Errorf("it stands at %+v", s)
	}
}

func TestPatchedPagesOfFilesAreNotTakenForSharedHeap(t *testing.T) {
	w := newWorld(false)
	w.patched = 20 * mebibyte
	java := w.start("java", 120, 100)
	w.look(time.Second)
	w.Report(java, "JVM heap", heap.Share{Held: 90 * mebibyte, Live: 60 * mebibyte})
	if got := w.look(time.Second).Standing.Allocators[0]; got.Held != 90*mebibyte || got.Live != 60*mebibyte {
		t.Errorf("the JVM's heap is %+v", got)
	}
}

func TestUntouchedPagesInGVisorDoNotScaleTheLiveHeapDown(t *testing.T) {
	w := newWorld(true)
	java := w.start("java", 125, 125)
	w.usage = 110 * mebibyte
	w.look(time.Second)
	w.Report(java, "JVM heap", heap.Share{Held: 244 * mebibyte, Live: 66 * mebibyte})
	if got := w.look(time.Second); got.Heap.Value != w.usage || got.Live.Value != 66*mebibyte {
		t.Errorf("of a heap of %+v, %+v is in use", got.Heap, got.Live)
	}
}

func TestAFallIsBelievedOnceTheWorkloadRestsOrGoesOn(t *testing.T) {
	for working, wait := range map[bool]time.Duration{false: 500 * time.Millisecond, true: 6 * time.Second} {
		h := newHeaps(time.Millisecond)
		h.hold(400*time.Millisecond, true, 200, 200, 190)
		h.hold(20*time.Millisecond, true, 200, 200, 2)
		if s := h.hold(wait, working, 200, 200, 2); s.Heap != 200*mebibyte || s.Live != 2*mebibyte || len(s.Allocators) != 1 {
			t.Errorf("working %v: it stands at %+v", working, s)
		}
	}
}

func TestAHeapThatIsMostlyUnreadHasNoLiveFigure(t *testing.T) {
	h := newHeaps(time.Millisecond)
	s := h.hold(2*time.Second, true, 200, 20, 10)
	var w window.Window
	h.Drain(&w)
	if s.LiveKnown || s.Allocators[0] != (window.Allocator{Program: "python3", Held: 180 * mebibyte}) || len(w.Notes) != 1 || w.Notes[0].Topic != window.TopicLiveHeap {
		t.Errorf("it stands at %+v, with the notes %+v", s, w.Notes)
	}
}

func TestLiveStaysFreshWhenCensusesAreTooDear(t *testing.T) {
	h := newHeaps(80 * time.Millisecond)
	for i := range int64(200) {
		live := 10 + 180*(i%2)
		if h.hold(600*time.Millisecond, true, 200, 200, live); i > 20 && h.reading.Live.Value != live*mebibyte {
			t.Fatalf("cycle %d has %d bytes live, want %d MiB", i, h.reading.Live.Value, live)
		}
	}
}

func TestAFallThatAGlanceSawInPartIsCountedAtRest(t *testing.T) {
	h := newHeaps(80 * time.Millisecond)
	h.hold(1200*time.Millisecond, true, 200, 200, 190)
	if !h.census.thrifty(h.now) {
		t.Fatal("the reserve is not half spent")
	}
	h.unseen = 150 * mebibyte
	h.hold(40*time.Millisecond, true, 200, 200, 2)
	if s := h.hold(1500*time.Millisecond, false, 200, 200, 2); s.Live != 2*mebibyte {
		t.Errorf("it stands at %+v", s)
	}
}

func TestItTakesTwoGlancesToShowFreeChunksInUse(t *testing.T) {
	h := newHeaps(80 * time.Millisecond)
	h.inMalloc = true
	for _, live := range []int64{100, 50, 2, 2} {
		h.hold(400*time.Millisecond, true, 200, 200, live)
	}
	h.hold(time.Second, false, 200, 200, 2)
	if !h.census.thrifty(h.now) {
		t.Fatal("the reserve is not half spent")
	}
	h.unseen = 150 * mebibyte
	if s := h.hold(100*time.Millisecond, true, 200, 200, 2); s.Live != 2*mebibyte {
		t.Errorf("after one it stands at %+v", s)
	}
	if s := h.hold(shortestCensusGap, true, 200, 200, 2); s.Live != 152*mebibyte {
		t.Errorf("after two it stands at %+v", s)
	}
}

func TestCensusesKeepToTheirBudgetAndStopWhenIdle(t *testing.T) {
	h := newHeaps(80 * time.Millisecond)
	const length = 10 * time.Minute
	for i := int64(0); h.now < length; i++ {
		h.hold(100*time.Millisecond, i%2 == 0, 100+i%7*30, 100+i%7*30, 50)
	}
	if most := censusReserve*5/4 + length/500 + h.price; h.spent > most || h.spent < most/2 {
		t.Errorf("they cost %v, of %v allowed", h.spent, most)
	}
	h.hold(2*time.Minute, false, 100, 100, 50)
	before := h.spent
	if h.hold(time.Minute, false, 100, 100, 50); h.spent != before || h.Next() < time.Hour {
		t.Errorf("an idle minute cost %v, and it wants a look at %v", h.spent-before, h.Next())
	}
}
