package render

import (
	"encoding/json"
	"io"

	"github.com/sandprof/sandprof/flamegraph/internal/tree"
	"github.com/sandprof/sandprof/internal/web"
	"github.com/sandprof/sandprof/window"
)

// pageData is what the page's script draws. GraphData in model.js is its twin.
type pageData struct {
	Title    string      `json:"title"`
	Facts    []fact      `json:"facts"`
	Advice   string      `json:"advice"`
	Unit     string      `json:"unit"`
	Diff     bool        `json:"diff"`
	Palette  palette     `json:"palette"`
	Frames   []pageFrame `json:"frames"`
	Nodes    pageNodes   `json:"nodes"`
	Timeline *Timeline   `json:"timeline,omitempty"`
}

// pageFrame is a row of the table of functions.
type pageFrame struct {
	Name string `json:"name"`
	File string `json:"file,omitempty"`
	Line int    `json:"line,omitempty"`
	// Program is set on a bracketed frame, whose name says nothing without it. A wait and the kernel have their caller too.
	Program string `json:"program,omitempty"`
}

// pageNodes holds the tree in columns, parents before children, the root first.
type pageNodes struct {
	Depth       []int   `json:"depth"`
	Frame       []int   `json:"frame"`
	HottestLine []int   `json:"hottestLine"`
	Swatch      []int   `json:"swatch"`
	Tone        []int   `json:"tone"`
	Self        []int64 `json:"self"`
	Samples     []int64 `json:"samples"`
	BaseSelf    []int64 `json:"baseSelf,omitempty"`
}

func roomFor(root *tree.Node) pageNodes {
	count := 1
	for range root.Walk() {
		count++
	}
	ints, values := func() []int { return make([]int, 0, count) }, func() []int64 { return make([]int64, 0, count) }
	return pageNodes{Depth: ints(), Frame: ints(), HottestLine: ints(), Swatch: ints(), Tone: ints(), Self: values(), Samples: values()}
}

// HTML writes an interactive page that loads nothing from elsewhere.
func HTML(w io.Writer, p *Profile) error {
	data := p.pageData()
	return web.WritePage(w, data.Title, measures[p.Measure].title, data)
}

// PageData writes only what that page draws, for the dashboard.
func PageData(w io.Writer, p *Profile) error { return json.NewEncoder(w).Encode(p.pageData()) }

func (p *Profile) pageData() *pageData {
	words := measures[p.Measure]
	data := pageData{
		Title: p.title(), Facts: p.facts(), Advice: words.empty, Unit: words.unit,
		Diff: p.Base != nil, Palette: p.palette(), Timeline: p.Timeline,
	}
	indexes := map[pageFrame]int{}
	add := func(depth int, frame pageFrame, node *tree.Node, colour paint) {
		index, known := indexes[frame]
		if !known {
			index, indexes[frame] = len(data.Frames), len(data.Frames)
			data.Frames = append(data.Frames, frame)
		}
		nodes := &data.Nodes
		nodes.Depth = append(nodes.Depth, depth)
		nodes.Frame = append(nodes.Frame, index)
		nodes.HottestLine = append(nodes.HottestLine, node.HottestLine)
		nodes.Swatch = append(nodes.Swatch, colour.swatch)
		nodes.Tone = append(nodes.Tone, colour.tone)
		nodes.Self = append(nodes.Self, node.Self.Value)
		nodes.Samples = append(nodes.Samples, node.Self.Samples)
		if data.Diff {
			nodes.BaseSelf = append(nodes.BaseSelf, node.Self.Base.Value)
		}
	}

	root, paintOf := p.shown(), p.painter()
	data.Nodes = roomFor(root)
	rootName := "all programs"
	if data.Diff {
		rootName += " (widths add base and current)"
	}
	add(0, pageFrame{Name: rootName}, root, paintOf([]window.Frame{{Function: rootName}}, root))
	for stack, node := range root.Walk() {
		frame := pageFrame{Name: node.Frame.Function, File: node.Frame.File, Line: node.Frame.Line}
		if len(stack) > 1 && window.IsBracketed(frame.Name) {
			frame.Program = stack[0].Function
			if len(stack) > 2 && (frame.Name == window.FrameWaiting || frame.Name == window.FrameKernel) {
				frame.Program = stack[len(stack)-2].Function + " of " + frame.Program
			}
		}
		add(len(stack), frame, node, paintOf(stack, node))
	}
	return &data
}
