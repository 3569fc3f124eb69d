package marks

import "slices"

const maxLayers = 64

// pile is a process's memory in use, the newest on top.
type pile struct {
	level  int64
	layers []layer
	// blind means that level is from before some boundaries at which memory could
	// not be judged, and suspects has a call of each mark that has run since.
	blind    bool
	suspects []*call
}

type layer struct {
	// call is nil for memory that no call of the kind left.
	call  *call
	bytes int64
	// whole means that the call started the process, so its end gives the memory back.
	whole bool
}

// weigh puts down the change in a process's memory since a call of the same kind last
// began or ended. Between those moments nothing is judged: a process that is exiting frees all it has.
func (b *Book) weigh(n *node, boundary *call, line *Line) {
	f := &n.footprint
	if f.piles[boundary.kind] == nil {
		f.piles[boundary.kind] = &pile{}
	}
	p, leaves := f.piles[boundary.kind], b.coverOf(n).leaves[boundary.kind]
	judged := b.canJudge(n, line) || p.level == 0
	unsure := p.blind || !judged || slices.ContainsFunc(leaves, func(c *call) bool { return c.mark != leaves[0].mark })
	for _, c := range leaves {
		c.mixed = c.mixed || unsure
	}
	if p.blind || !judged {
		if leaves, p.blind = p.suspect(leaves), !judged; p.blind {
			return
		}
		p.suspects = nil
	}
	level := b.inUse(n, line)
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
			b.retain(c, part)
			change -= part
			p.push(layer{call: c, bytes: part, whole: c.began <= n.born && c.holder != n})
		}
	}
}

func (p *pile) suspect(calls []*call) []*call {
	for _, c := range calls {
		if at := slices.IndexFunc(p.suspects, func(other *call) bool { return other.mark == c.mark }); at >= 0 {
			p.suspects[at] = c
		} else if len(p.suspects) < maxLayers {
			p.suspects = append(p.suspects, c)
		}
	}
	return p.suspects
}

func (l *layer) sameMark(other *layer) bool {
	if l.call == nil || other.call == nil {
		return l.call == other.call
	}
	return l.call.mark == other.call.mark && l.whole == other.whole && l.call.mixed == other.call.mixed && l.call.over && other.call.over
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
	if l.bytes -= bytes; l.call != nil {
		b.retain(l.call, -bytes)
	}
	return bytes
}

func (b *Book) retain(c *call, change int64) {
	// A call of the same look has yet to be summed.
	if !c.over || c.endedIn == b.sums.looks {
		c.kept += change
	} else {
		b.sums.amend(c, change)
	}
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
