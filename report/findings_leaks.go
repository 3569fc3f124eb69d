package report

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"github.com/sandprof/sandprof/report/internal/shape"
	"github.com/sandprof/sandprof/window"
)

const (
	fewestLeakingCalls, leastLeak = 6, 4 * mebibyte
	// A call that borrows much may leave its allocator with an arena more, which the next call fills.
	allocatorSlack = 2 * mebibyte
	maxLeaks       = 5
)

// leaks names the calls that keep memory at a steady rate, which nobody gives back.
// A share of what overlapping calls kept is no evidence against one of them.
func (j *judge) leaks() (found []Finding) {
	type leak struct {
		*window.Activity
		perCall int64
	}
	var leaks []leak
	explained := false
	for _, a := range j.calls {
		if perCall := retentionOf(a, ownPart).keptPerCall(); perCall > 0 && j.liveHeapHolds(a.Retained()) {
			leaks = append(leaks, leak{a, cmp.Or(retentionOf(a, wholeStretch).keptPerCall(), perCall)})
			explained = explained || a.SharedRetained() > 0
		}
	}
	slices.SortStableFunc(leaks, func(a, b leak) int { return cmp.Compare(b.Retained(), a.Retained()) })
	for _, l := range first(leaks, maxLeaks) {
		if l.perCall <= allocatorSlack && l.Retained() < leaks[0].Retained()/3 && l.perCall < l.Histograms.Rise.Quantile(1)/10 {
			continue
		}
		summary := fmt.Sprintf("%s leaks %s%s a call", nameOf(l.Activity), when(l.SharedRetained() > l.Retained()/5, "at least "), size(l.perCall))
		found = append(found, Finding{
			Kind: FindingLeak, Tool: l.Name, Summary: summary,
			Message: fmt.Sprintf("%s: %s after %s, and still growing. %s", capital(summary), size(l.Retained()), count(l.Calls, "call"),
				j.siteAdvice("Free what it keeps, or run it in a process of its own")),
			Evidence: Evidence{Bytes: l.Retained(), BytesPerCall: l.perCall, Calls: l.Calls, Sites: first(j.GrowingSites, fewestRows)},
		})
	}
	if !explained {
		found = append(found, j.sharedLeak()...)
	}
	return found
}

// sharedLeak judges together the calls whose memory could not be told apart.
func (j *judge) sharedLeak() []Finding {
	var curves []shape.Curve
	var all retention
	var evidence Evidence
	var names []string
	for _, a := range j.calls {
		if slices.ContainsFunc(a.Course, func(s window.Stretch) bool { return s.SharedKept > 0 }) {
			one := retentionOf(a, wholeStretch)
			curves, all.kept, all.largest = append(curves, one.curve), all.kept+one.kept, all.largest+one.largest
			evidence.Bytes, evidence.Calls = plus(evidence.Bytes, a.Retained()), plus(evidence.Calls, a.Calls)
			evidence.Suspects, names = append(evidence.Suspects, a.Name), append(names, nameOf(a))
		}
	}
	all.curve = shape.Sum(curves)
	if evidence.BytesPerCall = all.keptPerCall(); evidence.BytesPerCall == 0 || !j.liveHeapHolds(evidence.Bytes) {
		return nil
	}
	evidence.Sites = first(j.GrowingSites, fewestRows)
	suspects := strings.Join(first(names, fewestRows), " or ") + when(len(names) > fewestRows, fmt.Sprintf(" or one of %d more", len(names)-fewestRows))
	return []Finding{{
		Kind: FindingLeak, Summary: "memory leaks around " + suspects, Evidence: evidence,
		Message: fmt.Sprintf("Memory leaks around %s: %s after %s, and still growing. The calls overlapped or came too fast to be told apart. %s",
			suspects, size(evidence.Bytes), count(evidence.Calls, "call"), j.siteAdvice("Run them one at a time to see which keeps it")),
	}}
}

// retention is what was retained after each call. Kept sums what the calls left behind, and largest is the most that one did.
type retention struct {
	curve         shape.Curve
	kept, largest float64
}

func wholeStretch(s window.Stretch) (kept, freed int64) { return s.Kept, s.Freed }
func ownPart(s window.Stretch) (kept, freed int64) {
	return s.Kept - s.SharedKept, s.Freed - s.SharedFreed
}

func retentionOf(a *window.Activity, part func(window.Stretch) (kept, freed int64)) retention {
	c := retention{curve: shape.Curve{{}}, largest: float64(a.Histograms.Kept.Quantile(1))}
	for _, stretch := range a.Course {
		kept, freed := part(stretch)
		c.curve, c.kept = c.curve.Then(float64(stretch.Calls), float64(kept-freed)), c.kept+float64(kept)
	}
	return c
}

// keptPerCall is 0 unless the calls leak. The first few may load code and fill caches, so they do not set the rate.
func (c retention) keptPerCall() int64 {
	calls := c.curve.Length()
	rate, steady := c.curve.SteadyRise()
	// Where nearly all is freed again, what is left is only where in its cycle the run ended.
	if !steady || calls < fewestLeakingCalls || rate*calls < max(leastLeak, c.kept/10-c.largest) {
		return 0
	}
	return int64(rate)
}

// liveHeapHolds is false if what calls seemed to keep was free after all, in pieces that allocators cannot give back.
func (j *judge) liveHeapHolds(retained int64) bool {
	m := j.lastMemory(retained * 3 / 4)
	return m.Live == nil || m.Live.Last >= retained/2
}
