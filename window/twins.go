package window

import (
	"cmp"
	"crypto/sha256"
	"slices"
	"time"
)

// maxRegrouped bounds the twins among which a later fork is looked for.
const maxRegrouped = 256

// separateTwins deals with forks that no agent noticed. Each clone then closes its own
// version of the window that was open, and all versions hold the time before the
// snapshot. That part becomes a window of its own, which they follow.
func (s *Stream) separateTwins() {
	type opening struct {
		seq    uint64
		parent ID
		nonce  string
		start  Instant
	}
	groups, interrupted := map[opening][]*Window{}, map[ID]bool{}
	for _, w := range s.Windows {
		key := opening{w.Seq, w.Parent, w.Nonce, w.Start}
		groups[key] = append(groups[key], w)
		interrupted[w.Parent] = interrupted[w.Parent] || w.Paused > 0
	}
	if len(groups) == len(s.Windows) {
		return
	}
	var all []*Window
	for _, twins := range groups {
		all = append(all, separate(twins, interrupted)...)
	}
	// A shared part starts before those that follow it, unless it takes no time.
	slices.SortFunc(all, func(a, b *Window) int {
		return cmp.Or(cmp.Compare(a.Seq, b.Seq), cmp.Compare(a.Start, b.Start), byID(a, b))
	})
	s.Splits, s.Windows = len(all)-len(s.Windows), all
}

// cutPoint is the end of a slice, from the start of its window.
type cutPoint struct{ wall, cpu time.Duration }

func cutPoints(w *Window) (points []cutPoint) {
	var at cutPoint
	for _, slice := range w.Timeline {
		if at = (cutPoint{at.wall + slice.Wall, at.cpu + slice.CPU}); at.wall > 0 {
			points = append(points, at)
		}
	}
	return points
}

// sharedUntil returns the last point that all twins have. Clocks count nanoseconds, so none is there by chance.
func sharedUntil(twins []*Window) (last cutPoint) {
	common := cutPoints(twins[0])
	for _, w := range twins[1:] {
		own := cutPoints(w)
		common = slices.DeleteFunc(common, func(p cutPoint) bool { return !slices.Contains(own, p) })
	}
	if len(common) > 0 {
		last = common[len(common)-1]
	}
	return last
}

// separate returns windows that hold all that the twins do, with what they share once.
func separate(twins []*Window, interrupted map[ID]bool) []*Window {
	if len(twins) < 2 || twins[0].Nonce == "" {
		return twins
	}
	slices.SortFunc(twins, func(a, b *Window) int { return cmp.Or(cmp.Compare(a.Wall, b.Wall), byID(a, b)) })
	at, shortest := sharedUntil(twins), twins[0]
	// A clone that did notice closed the window at the snapshot, in the middle of the others' last shared slice.
	own := cutPoints(shortest)
	whole := len(own) > 0 && at == own[len(own)-1] ||
		interrupted[shortest.LastID()] && len(own) > 0 && (len(own) == 1 || at == own[len(own)-2])
	if whole {
		at = own[len(own)-1]
	}
	if at.wall == 0 {
		return twins
	}
	common := commonTo(twins)
	past := shortest
	if whole {
		twins = twins[1:]
	} else {
		past, _ = cutWindow(shortest, at, common)
		past.Merged, past.Tip = 0, ID{}
		last := shortest.LastID()
		sum := sha256.Sum256(last[:])
		past.ID = ID(sum[:len(ID{})])
	}
	var rests []*Window
	for _, w := range twins {
		_, rest := cutWindow(w, at, common)
		rest.Parent, rests = past.LastID(), append(rests, rest)
	}
	return append([]*Window{past}, separateFurther(rests, interrupted)...)
}

// separateFurther finds those that share more, being from a later snapshot in the same window.
func separateFurther(rests []*Window, interrupted map[ID]bool) (all []*Window) {
	if len(rests) > maxRegrouped {
		return rests
	}
	var groups [][]*Window
	for _, w := range rests {
		at := slices.IndexFunc(groups, func(g []*Window) bool { return sharedUntil([]*Window{g[0], w}).wall > 0 })
		if at < 0 {
			groups = append(groups, []*Window{w})
		} else {
			groups[at] = append(groups[at], w)
		}
	}
	for _, group := range groups {
		all = append(all, separate(group, interrupted)...)
	}
	return all
}
