package marks

import (
	"time"

	"github.com/sandprof/sandprof/agent/internal/heap"
)

// promptLook is how soon after a mark a look must come for its readings to stand for the mark's.
const promptLook = 5 * time.Millisecond

// footprint follows the memory that a process has in use. Plain RSS would blame a call
// that gave all back: allocators keep the pages, and the next call fills them.
type footprint struct {
	// rss is the sender's own reading. It stands for the rest of the look in which it was heard.
	rss   int64
	heard uint64
	// highest is the sender's last word on its high-water mark.
	highest int64

	// malloc and pools are the allocators' last outlines, and outlined the look that took them.
	malloc, pools heap.Share
	outlined      uint64
	// told and toldPools mean that the sender reads that allocator itself, and news that an outline is not yet in spare.
	told, toldPools, news bool
	// spare is the resident part of what they hold free. It goes with a reading of both, and of RSS.
	spare, rssThen        int64
	mallocThen, poolsThen heap.Share

	// piles has, for each kind, what is in use, by who left it.
	piles [len(kinds)]*pile
}

// hear takes a sender's readings of itself.
func (b *Book) hear(n *node, line *Line) {
	b.hearCPU(n, line)
	f := &n.footprint
	if line.RSS == Absent || n == b.world {
		return
	}
	if line.Peak > f.highest && f.highest > 0 {
		b.each(n, func(c *call) { c.peak = max(c.peak, line.Peak) })
	}
	f.rss, f.heard, f.highest = line.RSS, b.sums.looks+1, max(f.highest, line.Peak)
	// A sender counts differently from an outline, so its first word is no change.
	if line.Used != Absent && line.Free != Absent {
		if !f.told {
			f.mallocThen = heap.Share{}
		}
		f.malloc, f.told, f.news = heap.Share{Held: line.Used + line.Free, Live: line.Used}, true, true
	}
	if line.PoolsUsed != Absent && line.PoolsFree != Absent {
		if !f.toldPools {
			f.poolsThen = heap.Share{}
		}
		f.pools, f.toldPools, f.news = heap.Share{Held: line.PoolsUsed + line.PoolsFree, Live: line.PoolsUsed}, true, true
	}
}

// canJudge reports whether what a process had in use at a line, which may be nil, is known.
func (b *Book) canJudge(n *node, line *Line) bool {
	f, prompt := &n.footprint, b.lookAt-b.now <= promptLook
	switch {
	case line == nil || line.Waits():
		return true
	case line.Sender != n.pid || line.RSS == Absent:
		return prompt || !line.Late
	case f.told && line.Used == Absent:
		return false
	default:
		return line.PoolsUsed != Absent || !f.toldPools && (prompt || f.pools.Held == 0)
	}
}

// inUse is a process's RSS at a line, which may be nil, less what its allocators hold free.
func (b *Book) inUse(n *node, line *Line) int64 {
	f, rss := &n.footprint, b.rssOf(n)
	if line != nil && b.lookAt-b.now <= promptLook && f.outlined != b.sums.looks+1 {
		f.outlined = b.sums.looks + 1
		if !f.toldPools {
			b.outline(n, heap.Pymalloc, &f.pools)
		}
		if !f.told {
			b.outline(n, heap.Glibc, &f.malloc)
		}
	}
	if f.news {
		f.followSpare(rss)
	}
	return max(rss-f.spare, 0)
}

func (b *Book) outline(n *node, allocator string, last *heap.Share) {
	if share := b.system.Outline(b.now, n.process, allocator); share.Held > 0 {
		*last, n.footprint.news = share, true
	}
}

func (f *footprint) followSpare(rss int64) {
	used, usedThen := f.malloc.Live+f.pools.Live, f.mallocThen.Live+f.poolsThen.Live
	free, freeThen := f.malloc.Held+f.pools.Held-used, f.mallocThen.Held+f.poolsThen.Held-usedThen
	if (f.malloc.Held == 0) == (f.mallocThen.Held == 0) && (f.pools.Held == 0) == (f.poolsThen.Held == 0) {
		// Pages that became resident and are not in use are spare. Some that are free were never touched.
		least := max(f.spare+min(free-freeThen, 0), 0)
		f.spare = min(max(f.spare+rss-f.rssThen-(used-usedThen), least), free)
	} else {
		for _, p := range f.piles {
			if p != nil {
				p.level += f.spare - min(free, rss) // a new way to measure is no change
			}
		}
		f.spare = min(free, rss)
	}
	f.rssThen, f.mallocThen, f.poolsThen, f.news = rss, f.malloc, f.pools, false
}
