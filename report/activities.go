package report

import (
	"cmp"
	"math"
	"slices"
	"time"

	"github.com/sandprof/sandprof/platforms/price"
	"github.com/sandprof/sandprof/window"
)

// maxActivities bounds the names of one kind. The smallest are folded into window.OtherMarks.
const maxActivities = 200

// Activity holds the totals of the calls of one tool, phase, wait, step or install.
type Activity struct {
	Name string `json:"name"`
	Kind string `json:"kind"`
	// Calls counts those that ended, and Unclosed those that ended only because their process did.
	Calls    int64 `json:"calls"`
	Unclosed int64 `json:"unclosed,omitempty"`
	// CPUSeconds includes NestedCPUSeconds, which calls of the same kind inside these used,
	// and SharedCPUSeconds, an equal share of what could not be told between overlapping calls.
	CPUSeconds       float64 `json:"cpu_seconds"`
	NestedCPUSeconds float64 `json:"nested_cpu_seconds,omitempty"`
	SharedCPUSeconds float64 `json:"shared_cpu_seconds,omitempty"`
	// WallSeconds sums the calls' lengths, whether or not they overlap.
	WallSeconds float64 `json:"wall_seconds"`
	// PeakRSSBytes is the most that the processes of one call held together.
	PeakRSSBytes int64 `json:"peak_rss_bytes,omitempty"`
	// RetainedBytes is what the calls left in use, less the FreedBytes of it that were given back later.
	RetainedBytes *int64 `json:"retained_bytes,omitempty"`
	FreedBytes    int64  `json:"freed_bytes,omitempty"`
	// SharedRetainedBytes is the part of RetainedBytes that is an equal share of what could not be told between calls.
	SharedRetainedBytes int64 `json:"shared_retained_bytes,omitempty"`
	TmpfsBytes          int64 `json:"tmpfs_bytes,omitempty"`
	// Cost is what the calls were marked as costing, as a model's do. It is no part of the sandbox's bill.
	Cost price.USD `json:"cost_usd,omitempty"`

	Histograms CallHistograms `json:"histograms,omitzero"`
}

// CallHistograms have one value for each call.
type CallHistograms struct {
	WallSeconds *Histogram `json:"wall_seconds,omitempty"`
	CPUSeconds  *Histogram `json:"cpu_seconds,omitempty"`
	// PeakBytes is how far RSS rose above its level at the start of the call.
	PeakBytes *Histogram `json:"peak_bytes,omitempty"`
	// RetainedBytes is what the call left behind, whether or not it was freed later.
	RetainedBytes *Histogram `json:"retained_bytes,omitempty"`
}

// Marks counts what the lists of activities do not show by name.
type Marks struct {
	// Refused counts the lines that were malformed, oversized, unmatched or over a limit.
	Refused int64 `json:"refused"`
	// Folded counts the calls whose names went to "[other]".
	Folded int64 `json:"folded"`
	// Dropped counts the marks that their senders gave up on.
	Dropped int64 `json:"dropped"`
	// Untraced counts the calls that were too many to be exported as spans.
	Untraced int64 `json:"untraced,omitempty"`
}

// activitySums holds a sum for each mark.
type activitySums map[window.Mark]*window.Activity

func (sums activitySums) add(a *window.Activity, mark window.Mark) {
	if sums[mark] == nil {
		sums[mark] = &window.Activity{Mark: mark}
	}
	sums[mark].Add(a)
}

// ofKind returns the sums of one kind, the one with the largest share of time, CPU and memory first.
func (sums activitySums) ofKind(kind window.Kind) (ranked []*window.Activity) {
	var wall, cpu time.Duration
	var retained int64
	for mark, a := range sums {
		if mark.Kind == kind {
			ranked = append(ranked, a)
			wall, cpu, retained = plus(wall, a.Wall), plus(cpu, a.CPU), plus(retained, max(a.Retained(), 0))
		}
	}
	// Floors keep a large share of next to nothing from counting.
	weight := func(a *window.Activity) float64 {
		return float64(a.Wall)/float64(max(wall, 1)) + float64(a.CPU)/float64(max(cpu, wall/100, 1)) +
			float64(max(a.Retained(), 0))/float64(max(retained, 16*mebibyte))
	}
	slices.SortFunc(ranked, func(a, b *window.Activity) int {
		return cmp.Or(cmp.Compare(weight(b), weight(a)), cmp.Compare(a.Name, b.Name))
	})
	return ranked
}

// describeActivities fills in the lists of calls, over all runs and branches.
func (h *history) describeActivities(s *Sandbox) {
	sums, counts := activitySums{}, Marks{}
	for _, p := range h.windows {
		m := &p.Marks
		for i := range m.Activities {
			sums.add(&m.Activities[i], m.Activities[i].Mark)
		}
		counts = Marks{plus(counts.Refused, m.Refused), plus(counts.Folded, m.Folded), plus(counts.Dropped, m.Dropped), plus(counts.Untraced, m.Untraced)}
	}
	list := func(kind window.Kind) (activities []Activity) {
		other := activitySums{}
		for _, a := range sums.ofKind(kind) {
			switch {
			case a.Name == window.OtherMarks:
			case len(activities) < maxActivities:
				activities = append(activities, activityOf(a))
				continue
			default:
				counts.Folded = plus(counts.Folded, a.Calls)
			}
			other.add(a, window.Mark{Kind: kind, Name: window.OtherMarks})
		}
		for _, a := range other {
			activities = append(activities, activityOf(a))
		}
		return activities
	}
	s.Tools, s.Steps = list(window.KindTool), list(window.KindStep)
	if len(s.Tools) == 0 {
		s.Tools, s.Steps = append([]Activity{}, s.Steps...), nil
	}
	s.Phases, s.Waits, s.Installs = list(window.KindPhase), list(window.KindWait), list(window.KindInstall)
	if len(sums) > 0 || counts != (Marks{}) {
		s.Marks = &counts
	}
}

func activityOf(a *window.Activity) Activity {
	const second = float64(time.Second)
	activity := Activity{
		Name: cmp.Or(a.Name, string(a.Kind)), Kind: string(a.Kind), Calls: a.Calls, Unclosed: a.Unclosed,
		CPUSeconds: a.CPU.Seconds(), NestedCPUSeconds: a.Nested.Seconds(), SharedCPUSeconds: a.Shared.Seconds(),
		WallSeconds: a.Wall.Seconds(), PeakRSSBytes: a.PeakRSS, TmpfsBytes: a.Tmpfs, Cost: price.USD(a.Cost),
		Histograms: CallHistograms{
			WallSeconds:   withBuckets(a.Histograms.Wall, second),
			CPUSeconds:    withBuckets(a.Histograms.CPU, second),
			PeakBytes:     withBuckets(a.Histograms.Rise, 1),
			RetainedBytes: withBuckets(a.Histograms.Kept, 1),
		},
	}
	if len(a.Course) > 0 {
		// Below zero, the windows in which it was kept are missing, or several branches freed it.
		activity.RetainedBytes = new(max(a.Retained(), 0))
		activity.SharedRetainedBytes = min(max(a.SharedRetained(), 0), *activity.RetainedBytes)
	}
	for _, stretch := range a.Course {
		activity.FreedBytes = plus(activity.FreedBytes, stretch.Freed)
	}
	return activity
}

func withBuckets(histogram window.Histogram, unit float64) *Histogram {
	d := summarise(histogram, unit)
	if d == nil {
		return nil
	}
	whole := &Histogram{Distribution: *d, Highest: float64(histogram.Quantile(1)) / unit}
	for _, bucket := range histogram {
		whole.Buckets = append(whole.Buckets, Bucket{UpTo: math.Ceil(bucket.UpTo()) / unit, Count: bucket.Count})
	}
	return whole
}
