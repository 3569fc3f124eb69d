package ring

import (
	"cmp"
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

// sequel is what is known of the files that come after the oldest.
type sequel struct {
	// windows are those of the next few files.
	windows []*window.Window
	// continuing has the tags of the streams that are seen there or in a segment's name.
	continuing map[string]bool
}

func (f *folder) sequelOf(oldest, entries []entry) (sequel, error) {
	s := sequel{continuing: map[string]bool{}}
	for _, e := range entries {
		// A segment is empty, and no witness, if its writer died as it made it.
		if !slices.Contains(oldest, e) && (e.kind == closedFile && e.size > 0 || e.kind == openSegment && f.holdsRecord(e)) {
			s.continuing[e.tag] = true
		}
	}
	if closed := only(closedFile, entries); len(closed) > len(oldest) {
		next, err := f.load(f.runAt(closed, len(oldest), len(closed)).files)
		if err != nil {
			return s, err
		}
		for _, it := range next.items() {
			s.windows = append(s.windows, it.Window)
			s.continuing[tagOf(it.Stream)] = true
		}
	}
	return s, nil
}

func (f *folder) holdsRecord(e entry) (holds bool) {
	_, err := readFile(f.path(e), func([]byte) { holds = true })
	return err == nil && holds
}

// longChain is the number of originals from which a chain is worth sparing on
// the chance that its writer is alive.
const longChain = 16

// worth ranks a chain for eviction. One that can still merge with what its stream
// writes next will come to hold the most for its size.
func (c *chain) worth(next sequel) int {
	first, last := c.items[0], c.items[len(c.items)-1]
	switch {
	case c.ended:
		return 0
	case next.continuing[tagOf(last.Stream)]:
		return 2
	case last.NextSeq()-first.Seq >= longChain:
		return 1
	}
	return 0
}

// evict deletes records, the least worth keeping and then the oldest first, until the batch fits in goal.
func (b *batch) evict(goal int64, next sequel) {
	worth := map[*item]int{}
	// A stream that continues shows what went before in its running totals, just as
	// its furthest window here would.
	furthest := map[string]*window.Window{}
	for _, c := range b.chains {
		rank := c.worth(next)
		for _, it := range c.items {
			worth[it] = rank
		}
		last := c.items[len(c.items)-1]
		if known := furthest[last.Stream]; !last.Last && next.continuing[tagOf(last.Stream)] && (known == nil || last.NextSeq() > known.NextSeq()) {
			furthest[last.Stream] = last.Window
		}
	}

	items := b.items()
	slices.SortStableFunc(items, func(a, b *item) int { return cmp.Compare(worth[a], worth[b]) })
	gone := map[*item]bool{}
	for _, it := range items {
		if b.size > goal {
			gone[it] = true
			b.evicted = append(b.evicted, it)
			b.size -= sizeOf(it)
		}
	}
	for _, c := range b.chains {
		c.items = slices.DeleteFunc(c.items, func(it *item) bool { return gone[it] })
	}

	// The next files may repeat some of these windows, after a crash.
	before, after := slices.Clone(next.windows), slices.Clone(next.windows)
	for _, it := range items {
		before = append(before, it.Window)
		if !gone[it] || furthest[it.Stream] == it.Window {
			after = append(after, it.Window)
		}
	}
	b.lost = accountOf(before)
	b.lost.subtract(accountOf(after))
}
