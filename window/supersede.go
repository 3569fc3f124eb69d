package window

import (
	"slices"
	"time"
)

// chain is one stream's windows, without those that others stand for.
type chain struct {
	kept []*Window
	// keptByTip finds a kept window by the id of its last original, and anyByTip
	// the shortest of all the windows that end with it.
	keptByTip, anyByTip map[ID]*Window
	// overhang is the furthest of the windows that were left out because they begin
	// inside a kept block, though they end after it.
	overhang *Window
}

// holder is a kept window that later ones may lie inside.
type holder struct {
	*Window
	// nonces has, by sequence number, those of the originals that are known to be inside it.
	nonces map[uint64]string
}

// maxHolders bounds the branches that a window is compared with, against a
// guest that makes up forks. Beyond it the oldest are forgotten.
const maxHolders = 4096

// newChain takes windows in chainOrder.
func newChain(windows []*Window) *chain {
	c := &chain{keptByTip: map[ID]*Window{}, anyByTip: make(map[ID]*Window, len(windows))}
	for _, w := range windows {
		c.anyByTip[w.LastID()] = w
	}
	delete(c.anyByTip, ID{})

	var holders []holder
	for _, w := range windows {
		if c.keptByTip[w.LastID()] != nil {
			continue
		}
		holders = slices.DeleteFunc(holders, func(h holder) bool { return h.NextSeq() <= w.Seq })
		afterKept := c.keptByTip[w.Parent] != nil
		if at := slices.IndexFunc(holders, func(h holder) bool { return h.holdsStartOf(w, afterKept) }); at >= 0 {
			if w.NextSeq() > holders[at].NextSeq() && (c.overhang == nil || w.NextSeq() > c.overhang.NextSeq()) {
				c.overhang = w
			}
			continue
		}
		c.kept = append(c.kept, w)
		if w.LastID() != (ID{}) {
			c.keptByTip[w.LastID()] = w
		}
		holders = append(holders[max(len(holders)-maxHolders, 0):], holder{w, c.noncesInside(w)})
	}
	return c
}

// noncesInside follows parents back from a block's last original, for as far as they are at hand.
func (c *chain) noncesInside(block *Window) map[uint64]string {
	if block.Merged < 2 {
		return nil
	}
	nonces := map[uint64]string{}
	end := block.NextSeq()
	for w := c.anyByTip[block.Tip]; w != nil && w.NextSeq() == end && w.Seq > block.Seq; w = c.anyByTip[w.Parent] {
		nonces[w.Seq], end = w.Nonce, w.Seq
	}
	return nonces
}

// clockSlack is how far a window's start may stray from the block that holds it.
const clockSlack = time.Second

// holdsStartOf reports whether w's first original, whose number is in h's range,
// is one of h's. A block names only its first and last, so in between it is
// taken to be unless something shows that w is on another branch.
func (h holder) holdsStartOf(w *Window, afterKept bool) bool {
	if w.NextSeq() == h.NextSeq() && w.LastID() != h.LastID() {
		return false
	}
	if w.Seq == h.Seq {
		return w.Nonce == h.Nonce && w.Parent == h.Parent && w.Start == h.Start
	}
	if nonce, known := h.nonces[w.Seq]; known {
		return w.Nonce == nonce
	}
	// No block spans a break, and the parent of what is inside one would be inside too.
	return !w.AfterBreak && !afterKept && w.Start >= h.Start.Add(-clockSlack) && w.Start <= h.End().Add(clockSlack)
}
