package marks

import "github.com/sandprof/sandprof/agent/internal/tree"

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
