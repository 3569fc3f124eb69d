package flamegraph

import (
	"errors"
	"fmt"
	"maps"
	"slices"

	"github.com/sandprof/sandprof/internal/units"
	"github.com/sandprof/sandprof/window"
)

// Type is what a graph is weighted by.
type Type string

// The types. CPU is the default.
const (
	CPU Type = "cpu"
	// Wall is the time of threads: their CPU, and their waits under window.FrameWaiting.
	Wall Type = "wall"
	// Alloc is the bytes that were allocated while allocations were traced, and not freed
	// meanwhile. For a runtime that is sampled it is all that was allocated, under a frame that says so.
	Alloc Type = "alloc"
	// Cost is the estimated bill, in billionths of a dollar. It needs Selection.Pricer.
	Cost Type = "cost"
)

// Selection says what is drawn. Its zero value selects all CPU.
type Selection struct {
	Type     Type
	From, To Bound
	// Tool names a tool, a step or an install, and Phase a phase or a wait.
	Tool, Phase string
	// Branch names a segment in the report's tree of branches. Its past is selected with it.
	Branch string
	Pricer Pricer
}

// namesShown bounds the list in an error.
const namesShown = 8

var (
	toolKinds  = []window.Kind{window.KindTool, window.KindStep, window.KindInstall}
	phaseKinds = []window.Kind{window.KindPhase, window.KindWait}
)

func (s *Selection) filters() bool { return s.Tool != "" || s.Phase != "" }

// names reports whether a mark is one that was asked for.
func (s *Selection) names(m window.Mark) bool {
	return m.Name == s.Tool && slices.Contains(toolKinds, m.Kind) || m.Name == s.Phase && slices.Contains(phaseKinds, m.Kind)
}

// Admits reports whether CPU under some marks is selected.
func (s *Selection) Admits(marks []window.Mark) bool {
	has := func(name string, kinds []window.Kind) bool {
		return name == "" || slices.ContainsFunc(marks, func(m window.Mark) bool { return m.Name == name && slices.Contains(kinds, m.Kind) })
	}
	return has(s.Tool, toolKinds) && has(s.Phase, phaseKinds)
}

// describe returns the labels and values that a heading shows of it.
func (s *Selection) describe() (facts [][2]string) {
	for _, fact := range [...][2]string{{"Tool", s.Tool}, {"Phase", s.Phase}, {"Branch", s.Branch}} {
		if fact[1] != "" {
			facts = append(facts, fact)
		}
	}
	return facts
}

// check refuses a name that was never marked, which would otherwise draw an empty graph.
func (s *Selection) check(streams []*window.Stream) error {
	switch {
	case s.Type != "" && s.Type != CPU && s.Type != Wall && s.Type != Alloc && s.Type != Cost:
		return fmt.Errorf("unknown type of flame graph %q", s.Type)
	case s.Type == Alloc && s.filters():
		return errors.New("allocations are not recorded by tool or phase; narrow them by time")
	}
	for _, filter := range []struct {
		what, name string
		kinds      []window.Kind
	}{{"tool", s.Tool, toolKinds}, {"phase", s.Phase, phaseKinds}} {
		if filter.name == "" {
			continue
		}
		if names := markNames(streams, filter.kinds); !slices.Contains(names, filter.name) {
			return fmt.Errorf("no %s is named %q; the source has %s", filter.what, filter.name, units.Names(names, namesShown))
		}
	}
	return nil
}

func markNames(streams []*window.Stream, kinds []window.Kind) []string {
	names := map[string]bool{}
	for _, stream := range streams {
		for _, w := range stream.Windows {
			for i := range w.Marks.Activities {
				if a := &w.Marks.Activities[i]; slices.Contains(kinds, a.Kind) {
					names[a.Name] = true
				}
			}
		}
	}
	return slices.Sorted(maps.Keys(names))
}

// onBranch returns the one line of history that ends with a segment. What was lost belongs to no branch.
func onBranch(streams []*window.Stream, name string) ([]*window.Stream, error) {
	var names []string
	for _, stream := range streams {
		if stream.Branches < 2 {
			continue
		}
		tree := stream.Segments()
		if at := tree.Find(name); at >= 0 {
			return []*window.Stream{{Sandbox: stream.Sandbox, ID: stream.ID, Windows: tree.Line(at), Branches: 1}}, nil
		}
		for _, tip := range tree.Tips() {
			names = append(names, tree[tip].Name)
		}
	}
	return nil, fmt.Errorf("no branch is named %q; the source has %s", name, units.Names(names, namesShown))
}
