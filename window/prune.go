package window

import (
	"cmp"
	"slices"
	"sort"

	"github.com/google/pprof/profile"
)

// foldStacks sums profiles into a new one that is within limits, or nil if they are empty.
func foldStacks(limits stackLimits, renamed map[string]string, profiles ...*profile.Profile) *profile.Profile {
	if !slices.ContainsFunc(profiles, func(p *profile.Profile) bool { return p != nil }) {
		return nil
	}
	unlinked := make([]*profile.Profile, len(profiles))
	for i, p := range profiles {
		unlinked[i] = withoutLinks(p)
	}
	return prune(limits, renamed, unlinked...).profile()
}

// prune sums profiles, and chooses what fits within limits. The lightest calls are
// folded into their callers, under FrameTruncated, so every frame that stays keeps its total.
func prune(limits stackLimits, renamed map[string]string, profiles ...*profile.Profile) *pruner {
	profiles = slices.DeleteFunc(slices.Clone(profiles), func(p *profile.Profile) bool { return p == nil })
	frames := 0
	for _, p := range profiles {
		frames += len(p.Location)
	}
	tree, keepMarks := newCallTree(frames), heaviestRoots(min(maxMarkedRoots, limits.stacks/4), profiles)
	for _, p := range profiles {
		tree.add(p, renamed, keepMarks)
	}
	tree.frameIDs = nil
	p := newPruner(tree)
	if !p.keep(len(tree.nodes)).within(limits) {
		least := p.rankByWeight()
		over := sort.Search(len(tree.nodes)-least, func(extra int) bool { return !p.keep(least + extra + 1).within(limits) })
		p.keep(least + over)
	}
	return p
}

func (s stackLimits) within(limits stackLimits) bool {
	return s.stacks <= limits.stacks && s.levels <= limits.levels && s.frames <= limits.frames && s.nameText <= limits.nameText
}

// pruner chooses the nodes of a tree that stay. Its slices are indexed by node.
type pruner struct {
	*callTree
	order  []int32 // canonical, parents first
	ranked []int32 // most deserving first, parents first
	total  []weight

	// These describe the latest choice.
	kept      []bool
	cut       []weight
	usesFrame []bool
	// marks are those of the stack that is being yielded.
	marks []Mark
}

func newPruner(tree *callTree) *pruner {
	p := &pruner{
		callTree:  tree,
		order:     tree.preorder(),
		total:     make([]weight, len(tree.nodes)),
		kept:      make([]bool, len(tree.nodes)),
		cut:       make([]weight, len(tree.nodes)),
		usesFrame: make([]bool, len(tree.frames)),
	}
	p.ranked = p.order
	for at := len(tree.nodes) - 1; at > 0; at-- {
		node := &tree.nodes[at]
		p.total[at].add(node.self)
		p.total[at].add(node.cut)
		p.total[node.parent].add(p.total[at])
	}
	return p
}

// rankByWeight puts programs first, those that ran before those that only waited, and then the
// heaviest calls. It returns the number of nodes that stay whatever the limits: the top and the programs.
func (p *pruner) rankByWeight() (least int) {
	var calls []int32
	p.ranked = make([]int32, 0, len(p.order))
	for _, at := range p.order {
		if p.nodes[at].depth <= 1 {
			p.ranked = append(p.ranked, at)
		} else {
			calls = append(calls, at)
		}
	}
	slices.SortStableFunc(p.ranked[1:], func(a, b int32) int {
		return cmp.Or(cmp.Compare(p.total[b].cpu, p.total[a].cpu), cmp.Compare(p.total[b].wait, p.total[a].wait))
	})
	least = min(len(p.ranked), 1+2*MaxPrograms+len(p.marked))
	p.ranked = append(p.ranked, rankFairly(calls, func(at int32) weight { return p.total[at] })...)
	return least
}

// rankFairly takes turns between the items with most CPU and those with the longest waits, since
// neither measures the other: an hour's sleep should not push out a second's work. Ties keep their order.
func rankFairly[T comparable](items []T, weigh func(T) weight) []T {
	byWait := slices.DeleteFunc(slices.Clone(items), func(item T) bool { return weigh(item).wait == 0 })
	slices.SortStableFunc(byWait, func(a, b T) int { return cmp.Compare(weigh(b).wait, weigh(a).wait) })
	slices.SortStableFunc(items, func(a, b T) int { return cmp.Compare(weigh(b).cpu, weigh(a).cpu) })
	if len(byWait) == 0 {
		return items
	}
	ranked, placed := make([]T, 0, len(items)), make(map[T]bool, len(byWait))
	place := func(item T) {
		if !placed[item] {
			ranked = append(ranked, item)
		}
		if weigh(item).wait > 0 {
			placed[item] = true
		}
	}
	for _, item := range items {
		turns := min(1, len(byWait))
		if weigh(item).cpu == 0 {
			turns = len(byWait)
		}
		for _, waiter := range byWait[:turns] {
			place(waiter)
		}
		byWait = byWait[turns:]
		place(item)
	}
	return ranked
}

// keep chooses the count most deserving nodes, and returns the size of the profile they make.
func (p *pruner) keep(count int) stackLimits {
	clear(p.kept)
	clear(p.usesFrame)
	p.usesFrame[truncatedFrame] = true
	size := stackLimits{frames: 1, nameText: len(FrameTruncated)}
	for _, at := range p.ranked[:count] {
		node := &p.nodes[at]
		p.kept[at], p.cut[at] = true, node.cut
		if !p.usesFrame[node.frame] {
			p.usesFrame[node.frame] = true
			size.frames++
			size.nameText += len(p.frames[node.frame].Function) + len(p.frames[node.frame].File)
		}
	}
	for _, at := range p.ranked[count:] {
		if parent := p.nodes[at].parent; p.kept[parent] {
			p.cut[parent].add(p.total[at])
		}
	}
	for _, at := range p.ranked[:count] {
		if p.nodes[at].self != (weight{}) {
			size.stacks++
			size.levels += int(p.nodes[at].depth)
		}
		if p.cut[at] != (weight{}) {
			size.stacks++
			size.levels += int(p.nodes[at].depth) + 1
		}
	}
	return size
}

// stacks yields each stack of the latest choice, as frame ids from the root, in
// the canonical order. It reuses the slice.
func (p *pruner) stacks(yield func([]int32, weight) bool) {
	stack := make([]int32, 0, maxDepth)
	for _, at := range p.order {
		if !p.kept[at] {
			continue
		}
		node := &p.nodes[at]
		if node.depth <= 1 {
			p.marks = splitMarks(p.marksAt[at])
		}
		if at != 0 {
			stack = append(stack[:node.depth-1], node.frame)
		}
		if node.self != (weight{}) && !yield(stack, node.self) {
			return
		}
		if p.cut[at] != (weight{}) && !yield(append(stack, truncatedFrame), p.cut[at]) {
			return
		}
	}
}

// profile returns the latest choice, or nil if it is empty.
func (p *pruner) profile() *profile.Profile {
	builder := NewStackBuilder()
	locations := make([]*profile.Location, len(p.frames))
	for stack, value := range p.stacks {
		leafFirst := make([]*profile.Location, len(stack))
		for i, frame := range slices.Backward(stack) {
			if locations[frame] == nil {
				locations[frame] = builder.location(p.frames[frame])
			}
			leafFirst[len(stack)-1-i] = locations[frame]
		}
		builder.addSample(leafFirst, value, labelsOf(p.marks))
	}
	return builder.Profile()
}
