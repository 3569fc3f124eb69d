package dashboard

import (
	"encoding/json"
	"sort"
	"time"

	"github.com/sandprof/sandprof/flamegraph"
	"github.com/sandprof/sandprof/window"
)

const (
	// mostWeights bounds the frames times the slices of a file's graphs of one type, unless that leaves too few slices.
	mostWeights              = 400_000
	fewestSlices, mostSlices = 10, 100
)

// slice has pairs of a node of the whole graph and its own weight within some time. A page adds them up into the graph of a range.
type slice [][2]int64

// outline is the part of a graph's data that slicing needs.
type outline struct {
	Frames []json.RawMessage `json:"frames"`
	Nodes  struct {
		Depth []int   `json:"depth"`
		Frame []int   `json:"frame"`
		Self  []int64 `json:"self"`
	} `json:"nodes"`
	Timeline struct {
		Length    time.Duration `json:"length"`
		Stretches []struct {
			Start time.Duration `json:"start"`
			At    int64         `json:"at"`
		} `json:"stretches"`
	} `json:"timeline"`
}

func parseOutline(d drawing) (o outline, err error) {
	if d.Data != nil {
		err = json.Unmarshal(d.Data, &o)
	}
	return o, err
}

// edges divides the timeline, if there is one, into equal slices. The first and the last edge are open.
func (o *outline) edges(weights int) []flamegraph.Bound {
	stretches := o.Timeline.Stretches
	if len(stretches) == 0 {
		return nil
	}
	count := min(max(weights/len(o.Nodes.Self), fewestSlices), mostSlices)
	edges := make([]flamegraph.Bound, count+1)
	for i := 1; i < count; i++ {
		offset := o.Timeline.Length / time.Duration(count) * time.Duration(i)
		in := stretches[sort.Search(len(stretches), func(j int) bool { return stretches[j].Start > offset })-1]
		edges[i], _ = flamegraph.ParseBound(time.UnixMicro(in.At).Add(offset - in.Start).UTC().Format(time.RFC3339Nano)) // it is such a time
	}
	return edges
}

// call is a frame under a node.
type call struct {
	parent int
	frame  string
}

// walk visits each node but the root, with its call under what visit returned for its parent.
func (o *outline) walk(visit func(node int, c call) int) {
	ancestors := []int{0}
	for node := 1; node < len(o.Nodes.Depth); node++ {
		depth := o.Nodes.Depth[node]
		ancestors = append(ancestors[:depth], visit(node, call{ancestors[depth-1], string(o.Frames[o.Nodes.Frame[node]])}))
	}
}

func slicesOf(whole drawing, streams []*window.Stream, selection flamegraph.Selection, edges []flamegraph.Bound) ([]slice, error) {
	all, err := parseOutline(whole)
	if err != nil || len(all.Nodes.Self) < 2 || edges == nil {
		return nil, err
	}
	nodes := map[call]int{}
	all.walk(func(node int, c call) int {
		nodes[c] = node
		return node
	})
	sliced := make([]slice, len(edges)-1)
	for i := range sliced {
		selection.From, selection.To, sliced[i] = edges[i], edges[i+1], slice{}
		part, err := parseOutline(draw(streams, selection))
		if err != nil {
			return nil, err
		}
		part.walk(func(node int, c call) int {
			same, known := nodes[c]
			if !known {
				same = c.parent // rounding left it out of the whole
			}
			if self := part.Nodes.Self[node]; self > 0 {
				sliced[i] = append(sliced[i], [2]int64{int64(same), self})
			}
			return same
		})
	}
	return sliced, nil
}
