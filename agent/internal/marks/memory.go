package marks

import (
	"slices"

	"github.com/sandprof/sandprof/agent/internal/tree"
)

const (
	// mostBytes bounds what a sender may claim.
	mostBytes = 1 << 46
	maxLayers = 64
)

// footprint follows the memory that a process has in use.
type footprint struct {
	// rss is the sender's own reading. It stands for the rest of the look in which it was heard.
	rss   int64
	heard uint64
	// highest is the sender's last word on its high-water mark.
	highest int64

	// spare is the resident part of what malloc holds free, as of a reading of RSS and used.
	spare, free, used, rssThen int64
	// known means that malloc has been read, and told that the sender does it.
	known, told bool
	// piles has, for each kind, what is in use, by who left it.
	piles [len(kinds)]*pile
}

// pile is a process's memory in use, the newest on top.
type pile struct {
	level  int64
	layers []layer
}

type layer struct {
	// call is nil for memory that no call of the kind left.
	call  *call
	bytes int64
	// whole means that the call started the process, so its end gives the memory back.
	whole bool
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
	if line.Used != Absent && line.Free != Absent {
		f.known, f.told = f.known && f.told, true
		f.readMalloc(line.RSS, line.Used, line.Free)
	}
}

// readMalloc follows how much of malloc's free memory is resident. Plain RSS would
// blame a call that gave all back: malloc keeps the pages, and the next call uses them.
func (f *footprint) readMalloc(rss, used, free int64) {
	if f.known {
		// Pages that became resident and are not in use are spare. Some that are free were never touched.
		least := max(f.spare+min(free-f.free, 0), 0)
		f.spare = min(max(f.spare+rss-f.rssThen-(used-f.used), least), free)
	} else {
		for _, p := range f.piles {
			if p != nil {
				p.level += f.spare - min(free, rss) // a new way to measure is no change
			}
		}
		f.spare = min(free, rss)
	}
	f.free, f.used, f.rssThen, f.known = free, used, rss, true
}

func (b *Book) rssOf(n *node) int64 {
	if n.footprint.heard == b.sums.looks+1 || n.process == nil {
		return n.footprint.rss
	}
	return n.process.RSS
}

// counts reports whether a process was there, with its memory, at the time of a line.
func (b *Book) counts(n *node, line *Line) bool {
	spoke := line != nil && line.Sender == n.pid && line.RSS != Absent
	startedLater := line != nil && !line.Waits() && line.Verb == Begin && n.process.Born == b.lookAt
	return !n.messenger && (spoke || !n.ended && !n.process.Zombie && n.process.RSS > 0 && !startedLater)
}

func (b *Book) rssUnder(c *call, line *Line) (rss int64) {
	if c.holder.process == nil {
		rss = c.holder.footprint.rss
	}
	for _, n := range b.live {
		if n.within(c.holder) && b.counts(n, line) {
			b.each(n, func(other *call) {
				if other == c {
					rss += b.rssOf(n)
				}
			})
		}
	}
	return rss
}

// weigh puts down the change in a process's memory since a call of the same kind last
// began or ended. Between those moments nothing is judged: a process that is exiting frees all it has.
func (b *Book) weigh(n *node, boundary *call, line *Line) {
	f, rss := &n.footprint, b.rssOf(n)
	if line != nil && line.Waits() && !f.told && !(line.UntilExit && line.Sender == n.pid) {
		if used, free, ok := b.system.Malloc(b.now, n.process); ok {
			f.readMalloc(rss, used, free)
		}
	}
	if f.piles[boundary.kind] == nil {
		f.piles[boundary.kind] = &pile{}
	}
	p, leaves := f.piles[boundary.kind], b.coverOf(n).leaves[boundary.kind]
	level := max(rss-f.spare, 0)
	change := level - p.level
	p.level = level
	switch {
	case change < 0:
		b.release(p, -change, leaves)
	case len(leaves) == 0:
		p.push(layer{bytes: change})
	default:
		for left := min(len(leaves), maxWays); left > 0; left-- {
			b.turn++
			c, part := leaves[b.turn%len(leaves)], change/int64(left)
			c.kept, change = c.kept+part, change-part
			p.push(layer{call: c, bytes: part, whole: c.began <= n.born && c.holder != n})
		}
	}
}

func (l *layer) sameMark(other *layer) bool {
	if l.call == nil || other.call == nil {
		return l.call == other.call
	}
	return l.call.mark == other.call.mark && l.whole == other.whole && l.call.over && other.call.over
}

func (p *pile) push(top layer) {
	if top.bytes == 0 {
		return
	}
	if last := len(p.layers) - 1; last >= 0 && p.layers[last].call == top.call {
		p.layers[last].bytes += top.bytes
		return
	}
	if p.layers = append(p.layers, top); len(p.layers) > maxLayers {
		p.compact()
	}
}

// compact joins the older layers of each mark. If all differ, the smallest is forgotten, and stays as kept.
func (p *pile) compact() {
	for i := 1; i < len(p.layers)*3/4; i++ {
		l := &p.layers[i]
		if at := slices.IndexFunc(p.layers[:i], func(older layer) bool { return older.bytes > 0 && older.sameMark(l) }); at >= 0 {
			p.layers[at].bytes, l.bytes = p.layers[at].bytes+l.bytes, 0
		}
	}
	if p.dropEmpty(); len(p.layers) > maxLayers {
		smallest := 0
		for i, l := range p.layers {
			if l.bytes < p.layers[smallest].bytes {
				smallest = i
			}
		}
		p.layers = slices.Delete(p.layers, smallest, smallest+1)
	}
}

func (p *pile) dropEmpty() {
	p.layers = slices.DeleteFunc(p.layers, func(l layer) bool { return l.bytes == 0 })
}

// release guesses whose memory was given back: first a layer of about that size,
// then what the calls under way or their like have left, and then the newest.
func (b *Book) release(p *pile, bytes int64, leaves []*call) {
	size := bytes
	for _, likely := range [...]func(*layer) bool{
		func(l *layer) bool { return bytes == size && max(l.bytes-size, size-l.bytes) <= size/8 },
		func(l *layer) bool {
			return l.call != nil && slices.ContainsFunc(leaves, func(c *call) bool { return c.mark == l.call.mark })
		},
		func(*layer) bool { return true },
	} {
		for i := len(p.layers) - 1; i >= 0 && bytes > 0; i-- {
			if l := &p.layers[i]; l.bytes > 0 && likely(l) {
				bytes -= b.credit(l, bytes)
			}
		}
	}
	p.dropEmpty()
}

func (b *Book) credit(l *layer, most int64) int64 {
	bytes := min(l.bytes, most)
	l.bytes -= bytes
	switch c := l.call; {
	case c == nil:
	case !c.over || slices.Contains(b.ended, c):
		c.kept -= bytes
	default:
		b.sums.freed(c.mark, bytes)
	}
	return bytes
}

// releaseAll is for a process that has ended. What calls left in one that was
// there before them stays theirs, since it was held for as long as it could be.
func (b *Book) releaseAll(n *node) {
	for _, p := range n.footprint.piles {
		for i := 0; p != nil && i < len(p.layers); i++ {
			if l := &p.layers[i]; l.whole {
				b.credit(l, l.bytes)
			}
		}
	}
	n.footprint = footprint{}
}

// Weigh follows Account with the look's readings of memory, and completes the calls that ended.
func (b *Book) Weigh(peakOf func(*tree.Process) int64, tmpfs int64) {
	for _, c := range b.begun {
		c.tmpfs = tmpfs
	}
	if len(b.open)+len(b.ended) > 0 {
		b.notePeaks(peakOf)
	}
	for _, c := range b.ended {
		c.tmpfs = tmpfs - c.tmpfs
		b.sums.ended(c)
	}
	clear(b.begun)
	clear(b.ended)
	b.begun, b.ended = b.begun[:0], b.ended[:0]
	b.sums.looks++
}

func (b *Book) notePeaks(peakOf func(*tree.Process) int64) {
	for _, n := range b.live {
		if n.messenger || n.process.RSS == 0 {
			continue
		}
		rss := n.process.RSS
		// A spike since the last look is not that of a call that has only just begun.
		spike := peakOf(n.process) - rss
		if n.footprint.heard == b.sums.looks+1 {
			spike = 0 // it has said whose that was
		}
		b.each(n, func(c *call) {
			if c.rss += rss; c.began < b.lookAt {
				c.rss += spike
			}
		})
		for _, c := range b.ended {
			if spike > 0 && c.began < b.lookAt && n.within(c.holder) {
				c.peak = max(c.peak, rss+spike)
			}
		}
	}
	for _, c := range b.open {
		c.peak, c.rss = max(c.peak, c.rss), 0
	}
}
