package profiles

import (
	"cmp"
	"net/url"
	"slices"
	"strings"
	"time"

	"github.com/sandprof/sandprof/window"
)

const anonymous = "(anonymous)"

type v8Frame struct {
	FunctionName, URL string
	LineNumber        int
}

type v8Node struct {
	ID, Parent int64
	CallFrame  v8Frame
	HitCount   float64
	Children   []int64
}

func (p *Profile) v8Callee(caller *call, f v8Frame) *call {
	if f.FunctionName == "(root)" {
		return caller
	}
	if file, isFile := strings.CutPrefix(f.URL, "file://"); isFile {
		plain, _ := url.PathUnescape(file)
		f.URL = cmp.Or(plain, file)
	}
	return p.callee(caller, p.frame(window.Frame{Function: cmp.Or(f.FunctionName, anonymous), File: f.URL, Line: f.LineNumber + 1}))
}

// cpuProfile reads V8's .cpuprofile, whose times are microseconds of a clock with no known start.
func cpuProfile(data []byte, options Options) (*Profile, error) {
	p := newProfile("cpuprofile", data, options)
	var file struct {
		Nodes              list[v8Node]
		StartTime, EndTime float64
		Samples            []int64
		TimeDeltas         []float64
	}
	if p.unmarshal(data, &file) && len(file.Samples) != len(file.TimeDeltas) {
		p.failf("it has %d samples and %d timeDeltas", len(file.Samples), len(file.TimeDeltas))
	}
	calls := p.v8Calls(file.Nodes)
	add := func(id int64, samples, microseconds float64) {
		switch at, length := calls[id], scale(time.Microsecond, microseconds); {
		case at == nil:
			p.failf("node %d is not in its tree", id)
		case at.frame.Function == "(idle)":
			p.add(at, Value{Wait: length})
		default:
			p.add(at, Value{Samples: scale[int64](1, samples), CPU: length})
		}
	}
	// A sample lasts until the next. Samples can be a little out of order, which a delta below 0 shows.
	at, reached := file.StartTime, file.StartTime
	for i := 0; i < len(file.Samples) && p.err == nil; i++ {
		at += file.TimeDeltas[i]
		reached = max(reached, at)
		next := file.EndTime
		if i+1 < len(file.Samples) {
			next = at + file.TimeDeltas[i+1]
		}
		add(file.Samples[i], 1, max(next-reached, 0))
	}
	if len(file.Samples) == 0 {
		hits := 0.0
		for _, node := range file.Nodes {
			hits += node.HitCount
		}
		for _, node := range file.Nodes {
			add(node.ID, node.HitCount, (file.EndTime-file.StartTime)*(node.HitCount/max(hits, 1)))
		}
	}
	p.setTime(0, scale(time.Microsecond, file.EndTime-file.StartTime))
	p.note(window.TopicStacks, "V8 samples by the wall clock, so all time outside (idle) was taken for CPU, even that in a blocking call")
	return p.finish()
}

// v8Calls walks down from the first node, so a cycle is never entered twice.
func (p *Profile) v8Calls(nodes []v8Node) map[int64]*call {
	if len(nodes) == 0 {
		p.failf("it has no nodes")
		return nil
	}
	byID, calls := map[int64]*v8Node{}, map[int64]*call{}
	for i := range nodes {
		byID[nodes[i].ID] = &nodes[i]
	}
	for _, node := range nodes {
		if parent := byID[node.Parent]; parent != nil && node.Parent != 0 {
			parent.Children = append(parent.Children, node.ID)
		}
	}
	program := ""
	if slices.ContainsFunc(nodes, func(n v8Node) bool { return strings.HasPrefix(n.CallFrame.URL, "node:") }) {
		program = "node"
	}
	calls[nodes[0].ID] = p.v8Callee(p.program(program), nodes[0].CallFrame)
	for queue := []*v8Node{&nodes[0]}; len(queue) > 0 && p.err == nil; queue = queue[1:] {
		for _, id := range queue[0].Children {
			if child := byID[id]; child != nil && calls[id] == nil {
				calls[id], queue = p.v8Callee(calls[queue[0].ID], child.CallFrame), append(queue, child)
			}
		}
	}
	return calls
}

type v8HeapNode struct {
	CallFrame v8Frame
	SelfSize  float64
	Children  []*v8HeapNode
}

// heapProfile reads V8's .heapprofile. Package json bounds its depth.
func heapProfile(data []byte, options Options) (*Profile, error) {
	p := newProfile("heapprofile", data, options)
	var file struct{ Head *v8HeapNode }
	var visit func(*call, *v8HeapNode)
	visit = func(caller *call, node *v8HeapNode) {
		if node == nil || p.err != nil {
			return
		}
		at := p.v8Callee(caller, node.CallFrame)
		p.add(at, Value{Held: 1}.times(node.SelfSize))
		for _, child := range node.Children {
			visit(at, child)
		}
	}
	// Each entry of a list of children becomes a node, whatever it is.
	if p.spend(32*len(data)) && p.unmarshal(data, &file) {
		visit(p.program(""), file.Head)
	}
	return p.finish()
}
