package report

import (
	"cmp"
	"slices"
	"time"

	"github.com/sandprof/sandprof/internal/overlay"
	"github.com/sandprof/sandprof/window"
)

// history is the streams of one sandbox, laid out on one clock.
type history struct {
	// runs and windows have the longest run first. That run is asked first for
	// what only one may report at a time, which keeps handovers few.
	runs    []run
	windows []placed
	// gaps stand for missing windows, with the CPU that they held.
	gaps []overlay.Span
	// ledgers tell what full rings deleted. They are not runs, and have no place in time.
	ledgers []*window.Stream
}

type run struct {
	*window.Stream
	start, end window.Instant
	placed     []placed
}

// line returns the windows of the branch that stands for the run, in order.
func (r run) line() []*window.Window {
	tree := r.Segments()
	return tree.Line(tree.Main())
}

// finished asks it of one branch only, since a rollback abandons a branch by design.
func (r run) finished() bool { return r.Unfinished < r.Branches }

// placed is a window with its start on a clock that never runs backwards.
type placed struct {
	*window.Window
	start window.Instant
}

func (p placed) end() window.Instant { return p.start.Add(p.Wall) }

func (p placed) span() overlay.Span { return overlay.Span{Start: p.start, Wall: p.Wall} }

func newHistory(streams []*window.Stream) *history {
	h := &history{}
	for _, stream := range streams {
		if stream.Windows[0].Evicted != nil {
			h.ledgers = append(h.ledgers, stream)
		} else {
			h.add(stream)
		}
	}
	slices.SortFunc(h.runs, func(a, b run) int {
		return cmp.Or(cmp.Compare(b.end-b.start, a.end-a.start), cmp.Compare(a.ID, b.ID))
	})
	start := h.start()
	for _, ledger := range h.ledgers {
		h.windows = append(h.windows, placed{ledger.Windows[0], start})
	}
	for _, r := range h.runs {
		h.windows = append(h.windows, r.placed...)
	}
	return h
}

func (h *history) start() window.Instant {
	if len(h.runs) == 0 {
		return h.ledgers[0].Windows[0].Start
	}
	return slices.MinFunc(h.runs, func(a, b run) int { return cmp.Compare(a.start, b.start) }).start
}

// streams returns runs and ledgers alike.
func (h *history) streams() []*window.Stream {
	streams := slices.Clone(h.ledgers)
	for _, r := range h.runs {
		streams = append(streams, r.Stream)
	}
	return streams
}

// evictedWall is the wall time of runs that are known from a ledger only. It cannot show whether they overlapped.
func (h *history) evictedWall() (wall time.Duration) {
	for _, ledger := range h.ledgers {
		wall = plus(wall, ledger.Lost.Wall)
	}
	return wall
}

// latestStart, in 2116, keeps a chain of made-up lengths from overflowing the clock.
const latestStart = 1 << 62

// add places each window no earlier than the end of the one it follows. So a
// clock that was set back makes no overlap, while the branches of a fork do.
func (h *history) add(stream *window.Stream) {
	r := run{Stream: stream, placed: make([]placed, len(stream.Windows))}
	byTip := make(map[window.ID]placed, len(stream.Windows))
	var earlier placed // the last with a lower sequence number
	for i, w := range stream.Windows {
		if i > 0 && stream.Windows[i-1].Seq < w.Seq {
			earlier = r.placed[i-1]
		}
		before, linked := byTip[w.Parent]
		if linked = linked && w.Parent != (window.ID{}); !linked {
			before = earlier
		}
		p := placed{w, w.Start}
		var gap window.Slice
		if !linked && stream.Missing > 0 {
			gap = missingBetween(before, w)
		}
		if linked || before.Window != nil && stream.Branches == 1 {
			p.start = min(max(p.start, before.end().Add(gap.Wall)), latestStart)
		}
		start := p.start.Add(-gap.Wall)
		if gap.Wall > 0 {
			h.gaps = append(h.gaps, overlay.Span{Start: start, Wall: gap.Wall, Slices: []window.Slice{gap}})
		}
		if i == 0 {
			r.start, r.end = start, start
		}
		r.end = max(r.end, p.end())
		r.placed[i], byTip[w.LastID()] = p, p
	}
	h.runs = append(h.runs, r)
}

// missingBetween returns what the running totals say lay between before, if any, and w.
func missingBetween(before placed, w *window.Window) window.Slice {
	var seen window.Totals
	if before.Window != nil {
		seen = before.Totals
	}
	return window.Slice{
		Wall: max(w.Totals.Wall-w.Wall-seen.Wall, 0),
		CPU:  max(w.Totals.CPU-w.CPU()-seen.CPU, 0),
	}
}

// latest returns the window that ends last among those wanted. Its Window is nil if there is none.
func (h *history) latest(wanted func(*window.Window) bool) (last placed) {
	for _, p := range h.windows {
		if wanted(p.Window) && (last.Window == nil || p.end() >= last.end()) {
			last = p
		}
	}
	return last
}

// oneAtATime visits the windows wanted, each with the share of its time in
// which it alone speaks for the sandbox. It returns the time that they cover.
func (h *history) oneAtATime(wanted func(*window.Window) bool, visit func(p placed, share float64)) (covered time.Duration) {
	var chosen []placed
	var spans []overlay.Span
	for _, p := range h.windows {
		if wanted(p.Window) {
			chosen, spans = append(chosen, p), append(spans, p.span())
		}
	}
	for i, owned := range overlay.Owned(spans) {
		share := 1.0
		if owned < chosen[i].Wall {
			share = float64(owned) / float64(chosen[i].Wall)
		}
		visit(chosen[i], share)
		covered += owned
	}
	return covered
}

// timeBefore returns the union of stretches that each end where a window starts.
func (h *history) timeBefore(length func(*window.Window) time.Duration) time.Duration {
	var spans []overlay.Span
	for _, r := range h.runs {
		others := len(spans)
		for _, p := range r.placed {
			wall := length(p.Window)
			if wall <= 0 {
				continue
			}
			start := p.start.Add(-wall)
			if len(spans) > others && r.Branches == 1 {
				// One chain's stretches never overlap, though a block no longer knows where its own were.
				previous := spans[len(spans)-1]
				start = max(start, previous.Start.Add(previous.Wall))
			}
			spans = append(spans, overlay.Span{Start: start, Wall: wall})
		}
	}
	return overlay.Union(spans)
}
