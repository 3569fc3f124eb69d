package ring

import (
	"math/bits"

	"github.com/sandprof/sandprof/window"
)

// merge joins windows into blocks until the batch fits in goal or no more can be
// joined. The blocks that are shortest for their age are made first. age is how
// much was written after the batch, as a multiple of what it stands for.
func (b *batch) merge(goal int64, age float64) {
	for tolerance := 1.0 / (1 << 20); b.size > goal; tolerance *= 2 {
		more := false
		for _, c := range b.chains {
			more = b.mergeChain(c, goal, age, tolerance) || more
		}
		if !more {
			break
		}
	}
}

// mergeChain makes the blocks whose length is within tolerance times their age,
// and reports whether a greater tolerance would make more.
func (b *batch) mergeChain(c *chain, goal int64, age, tolerance float64) (waiting bool) {
	start, end := c.items[0].Seq, c.items[len(c.items)-1].NextSeq()
	done := c.items[:0]
	for _, later := range c.items {
		for len(done) > 0 && b.size > goal {
			earlier := done[len(done)-1]
			if !formBlock(earlier, later, c.ended && later.NextSeq() == end) {
				break
			}
			length := float64(later.NextSeq() - earlier.Seq)
			if length > tolerance*(float64(end-later.NextSeq())+age*float64(end-start)+1) {
				waiting = true
				break
			}
			block, err := mergeItems(earlier, later)
			if err != nil {
				break
			}
			b.size += int64(len(block.record) - len(earlier.record) - len(later.record))
			done, later = done[:len(done)-1], block
		}
		done = append(done, later)
	}
	clear(c.items[len(done):])
	c.items = done
	return waiting
}

// formBlock reports whether two neighbours are all of an aligned range that lies between breaks.
func formBlock(earlier, later *item, beforeBreak bool) bool {
	mask := uint64(1)<<bits.Len64(earlier.Seq^(later.NextSeq()-1)) - 1
	return (earlier.Seq&mask == 0 || earlier.AfterBreak) && (later.NextSeq()&mask == 0 || beforeBreak)
}

// mergeItems fails if the records are not what their outlines promised. Such a
// record stays as it is, for a reader to count, until it is evicted.
func mergeItems(earlier, later *item) (*item, error) {
	first, err := window.Decode(earlier.record)
	if err != nil {
		return nil, err
	}
	second, err := window.Decode(later.record)
	if err != nil {
		return nil, err
	}
	block, err := window.Merge(first, second)
	if err != nil {
		return nil, err
	}
	return encodeItem(block, later.position)
}

// thin folds the stacks of the records that have most, until the batch fits in
// goal or none has a profile of more than floor bytes.
func (b *batch) thin(goal int64, floor int) {
	items := b.items()
	ceiling := 0
	for _, it := range items {
		ceiling = max(ceiling, it.profileBytes)
	}
	for b.size > goal && ceiling > floor {
		ceiling = max(ceiling/2, floor)
		for _, it := range items {
			if b.size > goal && it.profileBytes > ceiling {
				b.thinItem(it, ceiling)
			}
		}
	}
}

func (b *batch) thinItem(it *item, profileBytes int) {
	w, err := window.Decode(it.record)
	if err != nil || len(w.Stacks.Sample) <= len(w.Programs) {
		it.profileBytes = 0 // nothing can be gained, so do not try again
		return
	}
	thinner, err := encodeItem(window.Thin(w, len(w.Stacks.Sample)*profileBytes/it.profileBytes), it.position)
	if err == nil && len(thinner.record) < len(it.record) {
		b.size -= int64(len(it.record) - len(thinner.record))
		*it = *thinner
	}
}
