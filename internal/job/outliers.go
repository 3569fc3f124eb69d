package job

import (
	"cmp"
	"math"
	"slices"
)

const (
	leastRollouts = 5
	// An outlier is leastScore deviations from the median, and leastRatio times it or a part in so many.
	leastScore, leastRatio = 3.5, 2
	// madToDeviation makes the median absolute deviation of a normal distribution its standard deviation.
	madToDeviation = 1.4826
	// mostOfAKind are listed for each figure, above the median and below it.
	mostOfAKind = 10
)

// leastDifference keeps trifles out, however alike the others are.
var leastDifference = map[Figure]float64{CPU: 1, SandboxPeak: 32 << 20, RSSPeak: 32 << 20, Lifetime: 5}

type rollout struct {
	id      string
	running bool
	values  [len(figures)]float64
	known   [len(figures)]bool
}

func (t *Tasks) judge(task string, rollouts []rollout) {
	var judged, hasMemory bool
	for i, f := range figures {
		if f == RSSPeak && hasMemory {
			continue // it would say the same again
		}
		if usual := usualOf(i, rollouts); usual != nil {
			judged, hasMemory = true, hasMemory || f == SandboxPeak
			t.judgeFigure(task, i, rollouts, usual)
		}
	}
	if t.Count++; judged {
		t.Judged++
	}
}

// usualOf returns, in order, the values to judge by, or nil if too few are final. Those that end first are the
// small ones, so a rollout that runs counts once it has passed their median.
func usualOf(figure int, rollouts []rollout) []float64 {
	var ended, running []float64
	for _, r := range rollouts {
		if r.known[figure] && r.running {
			running = append(running, r.values[figure])
		} else if r.known[figure] {
			ended = append(ended, r.values[figure])
		}
	}
	if len(ended) < leastRollouts || len(ended) < 3*len(running) {
		return nil
	}
	slices.Sort(ended)
	middle := median(ended)
	usual := slices.Concat(ended, slices.DeleteFunc(running, func(value float64) bool { return value <= middle }))
	slices.Sort(usual)
	return usual
}

func median(sorted []float64) float64 { return (sorted[(len(sorted)-1)/2] + sorted[len(sorted)/2]) / 2 }

// judgeFigure works on logarithms, since rollouts differ by factors.
func (t *Tasks) judgeFigure(task string, figure int, rollouts []rollout, usual []float64) {
	middle, least := median(usual), leastDifference[figures[figure]]
	distance := func(value float64) float64 { return math.Log(max(value, least/10) / max(middle, least/10)) }
	deviations := make([]float64, len(usual))
	for i, value := range usual {
		deviations[i] = math.Abs(distance(value))
	}
	slices.Sort(deviations)
	// The deviation of a few values is often too small by chance.
	limit := max(leastScore*(1+4/float64(len(usual)-2))*madToDeviation*median(deviations), math.Log(leastRatio))
	for _, r := range rollouts {
		value := r.values[figure]
		if d := distance(value); r.known[figure] && math.Abs(value-middle) >= least && (d >= limit || -d >= limit && !r.running) {
			t.list(Outlier{r.id, task, figures[figure], value, middle, len(usual), r.running, d})
		}
	}
}

// list keeps those above their medians first, and then the farthest first.
func (t *Tasks) list(o Outlier) {
	side := func(o Outlier) float64 { return math.Copysign(1, o.distance) }
	at, _ := slices.BinarySearchFunc(t.Outliers, o, func(a, b Outlier) int {
		return cmp.Or(cmp.Compare(side(b), side(a)), cmp.Compare(math.Abs(b.distance), math.Abs(a.distance)), cmp.Compare(a.Sandbox, b.Sandbox), cmp.Compare(a.Figure, b.Figure))
	})
	alike := 0
	t.OutlierCount++
	t.Outliers = slices.DeleteFunc(slices.Insert(t.Outliers, at, o), func(other Outlier) bool {
		if other.Figure != o.Figure || side(other) != side(o) {
			return false
		}
		alike++
		return alike > mostOfAKind
	})
}
