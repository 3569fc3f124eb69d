package tree

import (
	"fmt"
	"maps"
	"math/rand/v2"
	"slices"
	"testing"

	"github.com/sandprof/sandprof/window"
)

// randomTree has nodes with few children and with many, and is sorted half-way, as a fleet's may be.
func randomTree(seed uint64) (root *Node, added map[string]int64) {
	var b Builder
	random, added := rand.New(rand.NewPCG(seed, 0)), map[string]int64{}
	functions := 1 + random.IntN(fewChildren)
	for i := range 300 {
		stack := make([]window.Frame, 1+random.IntN(3))
		for j := range stack {
			stack[j] = window.Frame{Function: fmt.Sprint("f", random.IntN(functions)), Line: random.IntN(4)}
		}
		value := 1 + random.Int64N(1000)
		b.Add(stack, Weight{Usage: Usage{Value: value}})
		if added[fmt.Sprint(stack)] += value; i == 150 {
			b.Tree()
		}
	}
	return b.Tree(), added
}

func TestEachStackHasOneNode(t *testing.T) {
	for seed := range uint64(30) {
		root, added := randomTree(seed)
		got := map[string]int64{}
		for stack, weight := range root.Stacks() {
			got[fmt.Sprint(stack)] = weight.Value
		}
		if !maps.Equal(got, added) {
			t.Fatalf("seed %d: got %v, want %v", seed, got, added)
		}
	}
}

func TestTheHottestLineWeighsMost(t *testing.T) {
	path := func(stack []window.Frame) (names string) {
		for _, frame := range stack {
			names += frame.Function
		}
		return names
	}
	for seed := range uint64(30) {
		root, _ := randomTree(seed)
		lines := map[string][4]int64{}
		for stack, node := range root.Walk() {
			widths := lines[path(stack)]
			widths[node.Frame.Line] += node.Total.Value
			lines[path(stack)] = widths
		}
		for stack, node := range root.WithoutLines().Walk() {
			widths := lines[path(stack)]
			if widths[node.HottestLine] != slices.Max(widths[:]) || node.Total.Value != widths[0]+widths[1]+widths[2]+widths[3] {
				t.Fatalf("seed %d: %v has line %d and %d in all, of %v", seed, stack, node.HottestLine, node.Total.Value, widths)
			}
		}
	}
}
