package ring

import (
	"math/bits"
	"runtime"
	"slices"

	"github.com/sandprof/sandprof/window"
)

// plan is a block that is yet to be made: some neighbouring items of a chain.
type plan struct {
	items []*item
	// size is the least that its record is likely to take.
	size int64
}

func (p plan) seq() uint64     { return p.items[0].Seq }
func (p plan) nextSeq() uint64 { return p.items[len(p.items)-1].NextSeq() }

// merge joins windows into blocks until the batch fits in goal or no more can be
// joined. age is how much was written after the batch, as a multiple of what it
// stands for. Blocks are planned first, so that each is encoded only once.
func (b *batch) merge(goal int64, age float64) {
	for merged := true; merged && b.size > goal; {
		merged = false
		for i, plans := range b.planBlocks(b.size-goal, age) {
			merged = b.makeBlocks(b.chains[i], plans) || merged
		}
	}
}

// planBlocks returns each chain's plans. It takes the blocks that are shortest
// for their age first, until they may save excess bytes.
func (b *batch) planBlocks(excess int64, age float64) [][]plan {
	plans := make([][]plan, len(b.chains))
	for i, c := range b.chains {
		for j, it := range c.items {
			plans[i] = append(plans[i], plan{c.items[j : j+1], sizeOf(it)})
		}
	}
	p := planner{excess: excess, age: age, tolerance: 1.0 / (1 << 20), waiting: true}
	for ; p.waiting && p.excess > 0; p.tolerance *= 2 {
		p.waiting = false
		for i, c := range b.chains {
			plans[i] = p.join(plans[i], c.ended)
		}
	}
	return plans
}

type planner struct {
	excess int64
	age    float64
	// tolerance is the greatest length of a block, as a multiple of its age.
	tolerance float64
	// waiting is set when a greater tolerance would allow another block.
	waiting bool
}

// join joins those of one chain's plans that the tolerance allows, in place.
func (p *planner) join(plans []plan, ended bool) []plan {
	start, end := plans[0].seq(), plans[len(plans)-1].nextSeq()
	done := plans[:0]
	for _, later := range plans {
		for len(done) > 0 && p.excess > 0 {
			earlier := done[len(done)-1]
			if !formBlock(earlier, later, ended && later.nextSeq() == end) {
				break
			}
			age := float64(end-later.nextSeq()) + p.age*float64(end-start) + 1
			if float64(later.nextSeq()-earlier.seq()) > p.tolerance*age {
				p.waiting = true
				break
			}
			p.excess -= min(earlier.size, later.size)
			done = done[:len(done)-1]
			later = plan{earlier.items[:len(earlier.items)+len(later.items)], max(earlier.size, later.size)}
		}
		done = append(done, later)
	}
	return done
}

// formBlock reports whether two neighbours are all of an aligned range that lies between breaks.
func formBlock(earlier, later plan, beforeBreak bool) bool {
	mask := uint64(1)<<bits.Len64(earlier.seq()^(later.nextSeq()-1)) - 1
	return (earlier.seq()&mask == 0 || earlier.items[0].AfterBreak) && (later.nextSeq()&mask == 0 || beforeBreak)
}

// makeBlocks carries out a chain's plans, and reports whether it made any block.
// One fails if a record is not what its outline promised. That record then stays
// as it is, for a reader to count, until it is evicted.
func (b *batch) makeBlocks(c *chain, plans []plan) (made bool) {
	var items []*item
	for _, p := range plans {
		if len(p.items) > 1 {
			if block, err := mergeToItem(p.items); err == nil {
				b.size += sizeOf(block) - sizeOf(p.items...)
				clear(p.items) // lets the records go before the next block is made
				p.items, made = []*item{block}, true
			}
		}
		items = append(items, p.items...)
	}
	c.items = items
	return made
}

func mergeToItem(items []*item) (*item, error) {
	block, err := mergeHalves(items)
	if err != nil {
		return nil, err
	}
	collectAfter(items...)
	return encodeItem(block, items[len(items)-1].position)
}

// collectAfter frees what one phase of work on bulky records left, before the next
// allocates as much again. The collector's own pacing would let an agent's heap
// outgrow its budget.
func collectAfter(items ...*item) {
	if sizeOf(items...) > bulkyBytes {
		runtime.GC()
	}
}

// bulkyBytes is the size of records from which their block waits in its stored
// form, so that no more than two large windows are ever decoded at once.
const bulkyBytes = 16 << 10

// mergeHalves merges neighbours along the lines of their aligned ranges.
func mergeHalves(items []*item) (*window.Window, error) {
	if len(items) == 1 {
		return window.Decode(items[0].record)
	}
	first, last := items[0].Seq, items[len(items)-1].Seq
	half := bits.Len64(first^last) - 1
	middle := slices.IndexFunc(items, func(it *item) bool { return it.Seq>>half != first>>half })

	var halves [2]*window.Window
	parts := [2][]*item{items[:middle], items[middle:]}
	for i, part := range parts {
		if len(part) > 1 && sizeOf(part...) > bulkyBytes {
			block, err := mergeToItem(part)
			if err != nil {
				return nil, err
			}
			parts[i] = []*item{block}
		}
	}
	for i, part := range parts {
		collectAfter(items...)
		var err error
		if halves[i], err = mergeHalves(part); err != nil {
			return nil, err
		}
	}
	collectAfter(items...)
	return window.Merge(halves[0], halves[1])
}
