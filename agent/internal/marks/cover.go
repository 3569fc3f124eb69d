package marks

import (
	"slices"
	"strings"

	"github.com/sandprof/sandprof/agent/internal/tree"
	"github.com/sandprof/sandprof/window"
)

// Scope is a set of marks that CPU was used under. The empty one is no mark.
type Scope string

// Names hold no control characters.
const scopeSeparator = "\n"

// Marks returns the marks in the scope.
func (s Scope) Marks() (marks []window.Mark) {
	for words := strings.Split(string(s), scopeSeparator); len(words) >= 2; words = words[2:] {
		marks = append(marks, window.Mark{Kind: window.Kind(words[0]), Name: words[1]})
	}
	return marks
}

// cover holds the calls that a process's use goes to.
type cover struct {
	generation uint64
	// leaves has the innermost calls of each kind. There are several where calls overlap.
	leaves [len(kinds)][]*call
	// ways is the most leaves of any kind, and threads how many of the process's threads have one.
	ways, threads int
	// Both frozen and final keep it as it was when the process ended. With final, none of its calls is open.
	frozen, final bool
}

func (b *Book) coverOf(n *node) *cover {
	v := &n.cover
	if v.generation == b.generation || v.frozen || v.final {
		return v
	}
	v.generation, v.ways, v.threads = b.generation, 0, 0
	for kind := range v.leaves {
		clear(v.leaves[kind])
		v.leaves[kind] = v.leaves[kind][:0]
	}
	var below *node
	for at := n; at != nil; below, at = at, at.up() {
		if len(at.calls) > 0 {
			v.take(at, below)
		}
	}
	for _, leaves := range v.leaves {
		v.ways = max(v.ways, len(leaves))
	}
	var seen [maxThreads]int
	for _, c := range n.calls {
		if c.thread != 0 && c.inner == 0 && v.threads < maxThreads && !slices.Contains(seen[:v.threads], c.thread) {
			seen[v.threads] = c.thread
			v.threads++
		}
	}
	return v
}

// take adds a holder's leaves, for the kinds that nothing nearer has. Of calls that
// overlap, a child belongs to those that were open when it started, if any still is.
func (v *cover) take(holder, child *node) {
	var nearer [len(kinds)]bool
	for kind, leaves := range v.leaves {
		nearer[kind] = len(leaves) > 0
	}
	for _, c := range holder.calls {
		leaves := v.leaves[c.kind]
		if nearer[c.kind] || c.inner > 0 || child != nil && len(leaves) > 0 && leaves[0].began <= child.born && c.began > child.born {
			continue
		}
		v.leaves[c.kind] = append(leaves, c)
	}
}

// way is one leaf of each kind, or nil.
type way struct {
	leaves [len(kinds)]*call
	// shared marks the kinds in which the leaf is one of several.
	shared [len(kinds)]bool
}

// way returns the leaves whose turn it is. Those of a thread are preferred, if it has any.
func (v *cover) way(turn, thread int) (w way) {
	for kind, leaves := range v.leaves {
		if len(leaves) == 0 {
			continue
		}
		own := 0
		for _, c := range leaves {
			if thread != 0 && c.thread == thread {
				own++
			}
		}
		if own == 0 {
			w.leaves[kind], w.shared[kind] = leaves[turn%len(leaves)], len(leaves) > 1
			continue
		}
		skip := turn % own
		for _, c := range leaves {
			if c.thread == thread {
				if w.leaves[kind], w.shared[kind] = c, own > 1; skip == 0 {
					break
				}
				skip--
			}
		}
	}
	return w
}

func (w *way) scope() (scope Scope) {
	var latest *call
	for _, c := range w.leaves {
		if c == nil {
			continue
		}
		if scope += c.ownScope(); c.span.link != "" && (latest == nil || c.span.order > latest.span.order) {
			latest = c
		}
	}
	if latest != nil {
		scope += latest.span.link
	}
	return scope
}

// ownScope holds the marks of a call and of those around it, as far as a stack can.
func (c *call) ownScope() Scope {
	if c.scope == "" {
		var marks []window.Mark
		for at := c; at != nil && len(marks) < window.MaxStackMarks/2; at = at.outer {
			if !slices.Contains(marks, at.mark) {
				marks = append(marks, at.mark)
				c.scope += Scope(string(at.mark.Kind) + scopeSeparator + at.mark.Name + scopeSeparator)
			}
		}
	}
	return c.scope
}

// each visits once every call that covers a process, innermost or not.
func (b *Book) each(n *node, visit func(*call)) {
	b.visit++
	for _, leaves := range b.coverOf(n).leaves {
		for _, c := range leaves {
			for ; c != nil && c.visit != b.visit; c = c.outer {
				c.visit = b.visit
				visit(c)
			}
		}
	}
}

// ScopeOf returns the marks that a sample of a thread, or of no thread in particular, is under.
// Calls that cannot be told apart take turns.
func (b *Book) ScopeOf(p *tree.Process, thread int) Scope {
	n := b.nodes[p]
	if n == nil {
		n = b.world
	}
	v := b.coverOf(n)
	if v.ways == 0 || n.messenger {
		return ""
	}
	b.turn++
	w := v.way(b.turn, thread)
	return w.scope()
}
