package ring

import (
	"slices"

	"github.com/sandprof/sandprof/window"
)

// account is an amount of a stream.
type account struct {
	windows uint64
	totals  window.Totals
}

// accountOf returns all that a reader learns of from windows: what they hold, and the gaps before them.
func accountOf(windows []*window.Window) (a account) {
	for _, stream := range window.Resolve(windows) {
		a.add(account{stream.Missing, stream.Lost})
		for _, w := range stream.Windows {
			a.add(account{w.Originals(), window.Totals{Wall: w.Wall, CPU: w.CPU(), AgentCPU: w.Agent.CPU}})
		}
	}
	return a
}

func (a *account) add(other account) {
	a.windows += other.windows
	a.totals.Wall += other.totals.Wall
	a.totals.CPU += other.totals.CPU
	a.totals.AgentCPU += other.totals.AgentCPU
}

func (a *account) subtract(other account) {
	a.windows -= min(other.windows, a.windows)
	a.totals.Wall -= min(other.totals.Wall, a.totals.Wall)
	a.totals.CPU -= min(other.totals.CPU, a.totals.CPU)
	a.totals.AgentCPU -= min(other.totals.AgentCPU, a.totals.AgentCPU)
}

// evict deletes the oldest records until the batch fits in goal. Those that
// can still merge with what a continuing stream writes next go last, since they
// will come to hold the most for their size.
func (b *batch) evict(goal int64, continuing map[string]bool) {
	growing := map[*item]bool{}
	// A stream that continues shows what went before in its running totals, just as
	// its furthest window here would.
	furthest := map[string]*window.Window{}
	for _, c := range b.chains {
		if last := c.items[len(c.items)-1]; !last.Last && continuing[tagOf(last.Stream)] {
			for _, it := range c.items {
				growing[it] = !c.ended
			}
			if known := furthest[last.Stream]; known == nil || last.NextSeq() > known.NextSeq() {
				furthest[last.Stream] = last.Window
			}
		}
	}

	items := b.items()
	gone := map[*item]bool{}
	for _, spare := range [...]bool{true, false} {
		for _, it := range items {
			if b.size > goal && growing[it] != spare {
				gone[it] = true
				b.evicted = append(b.evicted, it)
				b.size -= int64(len(it.record))
			}
		}
	}
	for _, c := range b.chains {
		c.items = slices.DeleteFunc(c.items, func(it *item) bool { return gone[it] })
	}

	var before, after []*window.Window
	for _, it := range items {
		before = append(before, it.Window)
		if !gone[it] || furthest[it.Stream] == it.Window {
			after = append(after, it.Window)
		}
	}
	b.lost = accountOf(before)
	b.lost.subtract(accountOf(after))
}
