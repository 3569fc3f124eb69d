package window

import (
	"cmp"
	"maps"
	"slices"
	"strings"

	"github.com/google/pprof/profile"
)

// AppendMarks appends to marks those under which a sample's CPU was used, in the
// order of Mark.Compare. They are the sample's labels, each keyed by its kind.
func AppendMarks(marks []Mark, sample *profile.Sample) []Mark {
	first := len(marks)
	for kind, names := range sample.Label {
		for _, name := range names {
			marks = append(marks, Mark{Kind(kind), name})
		}
	}
	slices.SortFunc(marks[first:], Mark.Compare)
	return marks
}

func labelsOf(marks []Mark) map[string][]string {
	if len(marks) == 0 {
		return nil
	}
	labels := map[string][]string{}
	for _, mark := range marks {
		labels[string(mark.Kind)] = append(labels[string(mark.Kind)], mark.Name)
	}
	return labels
}

// markedRoot is a program under a set of marks, which are joined by a byte that UTF-8 never uses.
type markedRoot struct{ program, marks string }

const markSeparator = "\xff"

// rootOf returns a sample's root, with its marks within bounds.
func rootOf(sample *profile.Sample) markedRoot {
	if len(sample.Label) == 0 || len(sample.Location) == 0 {
		return markedRoot{}
	}
	var root markedRoot
	for _, line := range sample.Location[len(sample.Location)-1].Line {
		root.program = line.Function.Name
	}
	var words []string
	marks := slices.Compact(AppendMarks(nil, sample))
	for _, mark := range marks[:min(len(marks), MaxStackMarks)] {
		// pprof has no label without a key or a value.
		if new(cleaner).mark(&mark); mark.Kind != "" && mark.Name != "" {
			words = append(words, string(mark.Kind), mark.Name)
		}
	}
	root.marks = strings.Join(words, markSeparator)
	return root
}

func splitMarks(joined string) (marks []Mark) {
	for words := strings.Split(joined, markSeparator); len(words) >= 2; words = words[2:] {
		marks = append(marks, Mark{Kind(words[0]), words[1]})
	}
	return marks
}

// maxMarkedRoots bounds the programs under marks in one profile.
const maxMarkedRoots = 256

// heaviestRoots returns the roots that keep their marks. The time of the others stays in the profile, unmarked.
func heaviestRoots(most int, profiles []*profile.Profile) map[markedRoot]weight {
	totals := map[markedRoot]weight{}
	for _, p := range profiles {
		for _, sample := range p.Sample {
			if root := rootOf(sample); root.marks != "" && len(sample.Value) >= valueCount {
				totals[root] = totals[root].plus(weightOf(sample.Value))
			}
		}
	}
	if len(totals) <= most {
		return totals
	}
	roots := slices.SortedFunc(maps.Keys(totals), func(a, b markedRoot) int {
		return cmp.Or(cmp.Compare(a.program, b.program), cmp.Compare(a.marks, b.marks))
	})
	for _, root := range rankFairly(roots, func(root markedRoot) weight { return totals[root] })[most:] {
		delete(totals, root)
	}
	return totals
}
