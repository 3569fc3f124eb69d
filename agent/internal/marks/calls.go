package marks

import (
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/sandprof/sandprof/window"
)

// maxOpen bounds the calls that are open at once.
const maxOpen = 512

// call is one stretch of time under a mark.
type call struct {
	// mark is what it is counted under, and name and id what its end will say.
	mark     window.Mark
	kind     int
	name, id string
	sender   int
	// It ends with its owner, and covers its holder. They differ if it covers the whole tree.
	owner, holder *node
	thread        int
	// outer is the call of its kind that it is nested in, and inner counts those of its holder that are nested in it.
	outer *call
	inner int
	scope Scope
	span  span

	untilExit, orphaned, unclosed, over bool
	// mixed means that its memory could not be told from that of another mark's calls.
	mixed bool
	// since is where the part of it that is not yet in a window begins.
	began, since time.Duration
	wall, cpu    time.Duration
	// base is the RSS of its processes at its start, and peak their highest since.
	base, peak, rss int64
	kept, tmpfs     int64
	visit, endedIn  uint64
}

func (b *Book) begin(line *Line, owner *node) error {
	if len(b.open) >= maxOpen {
		return fmt.Errorf("%d calls are open already", maxOpen)
	}
	c := &call{
		mark: b.sums.admit(line.Mark), kind: slices.Index(kinds[:], line.Kind),
		name: strings.Clone(line.Name), id: strings.Clone(line.ID), sender: line.Sender,
		owner: owner, holder: owner, untilExit: line.UntilExit,
	}
	if line.WholeSandbox || owner.process == nil && !owner.ended {
		c.holder = b.world
	}
	if line.WholeSandbox && line.ForParent {
		c.owner = b.world // as from a platform's exec call, whose shell is gone at once
	}
	if c.holder == owner && !line.ForParent && line.ThreadCPU != Absent {
		c.thread = line.Thread
	}
	b.cut(c, line)
	owner.messenger = false // it goes on to run the call's command
	c.span.parent = line.Caller
	b.sums.spend(c.mark, line.Cost)
	b.start(c, b.outerOf(c, line.Parent))
	if !c.untilExit || c.holder != owner {
		c.base = b.rssUnder(c, line)
	}
	c.peak = c.base
	b.toolSeen = b.toolSeen || c.kind == kindTool
	return nil
}

// outerOf finds the call that a new one nests in. With an id and no parent it overlaps those of its own process.
func (b *Book) outerOf(c *call, parentID string) *call {
	for _, other := range slices.Backward(c.holder.calls) {
		if other.kind == c.kind && (c.id == "" && !c.untilExit || parentID != "" && other.id == parentID && other.sender == c.sender) {
			return other
		}
	}
	if c.untilExit && c.holder != b.world {
		// Its process was marked before, and has replaced its program.
		if leaves := b.coverOf(c.holder).leaves[c.kind]; len(leaves) > 0 {
			return leaves[len(leaves)-1]
		}
	}
	if above := c.holder.up(); above != nil {
		if leaves := b.coverOf(above).leaves[c.kind]; len(leaves) > 0 {
			return leaves[len(leaves)-1]
		}
	}
	return nil
}

func (b *Book) start(c, outer *call) {
	c.began, c.since = b.now, b.now
	c.nestIn(outer)
	b.placeInTrace(c)
	c.holder.calls, b.open, b.begun = append(c.holder.calls, c), append(b.open, c), append(b.begun, c)
	b.openOfKind[c.kind]++
	b.generation++
}

func (c *call) nestIn(outer *call) {
	if c.outer = outer; outer != nil && outer.holder == c.holder {
		outer.inner++
	}
	c.scope = ""
}

func (b *Book) end(line *Line, owner *node) error {
	c := b.match(line, owner)
	if c == nil {
		return fmt.Errorf("no %s %.64q is open", line.Kind, line.Name)
	}
	b.cut(c, line)
	c.peak = max(c.peak, b.rssUnder(c, line))
	b.sums.spend(c.mark, line.Cost)
	b.stop(c)
	return nil
}

// match prefers the latest call of the same process, but any process may end one that has no id.
func (b *Book) match(line *Line, owner *node) (found *call) {
	for _, c := range slices.Backward(b.open) {
		switch {
		case kinds[c.kind] != line.Kind || c.id != line.ID:
		case line.ID != "":
			if c.sender == line.Sender {
				return c
			}
		case line.Name != "" && c.name != line.Name || c.untilExit:
		case c.owner == owner:
			return c
		case found == nil:
			found = c
		}
	}
	return found
}

// abandon ends a call that no line ended.
func (b *Book) abandon(c *call) {
	c.unclosed = !c.untilExit
	b.cut(c, nil)
	b.stop(c)
}

func (b *Book) stop(c *call) {
	if c.holder.ended && c.holder.process != nil {
		// The last of its CPU shows only in its parent's counters, perhaps some looks later.
		b.coverOf(c.holder).frozen = true
	}
	b.sums.span(c, b.now, 1)
	c.over, c.endedIn = true, b.sums.looks
	isIt := func(other *call) bool { return other == c }
	c.holder.calls, b.open = slices.DeleteFunc(c.holder.calls, isIt), slices.DeleteFunc(b.open, isIt)
	if c.outer != nil && c.outer.holder == c.holder {
		c.outer.inner--
	}
	for _, other := range b.open {
		if other.outer == c {
			other.nestIn(c.outer)
		} else if other.outer != nil {
			other.scope = ""
		}
	}
	b.ended = append(b.ended, c)
	b.openOfKind[c.kind]--
	b.generation++
}

// cut brings up to date all that a call covers, just before it begins or ends.
func (b *Book) cut(c *call, line *Line) {
	for _, n := range b.owing {
		if n.within(c.holder) {
			b.advance(n, Absent)
		}
	}
	for _, n := range b.live {
		if !n.within(c.holder) {
			continue
		}
		if c.thread == 0 || line == nil {
			b.settlePool(n)
		}
		if b.counts(n, line) {
			b.weigh(n, c, line)
		}
	}
	if c.thread != 0 && line != nil && line.Verb == End && b.coverOf(c.holder).threads <= 2 {
		b.settlePool(c.holder)
	}
}
