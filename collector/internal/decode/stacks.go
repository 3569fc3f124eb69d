package decode

import (
	"cmp"
	"crypto/sha256"
	"encoding/binary"
	"math/bits"
	"slices"
	"strconv"
	"time"

	"github.com/sandprof/sandprof/window"
)

const (
	// maxCores bounds a profile's CPU, as a multiple of its length.
	maxCores = 4096
	// maxCallees bounds the distinct frames under one call, since encoding takes its square in time.
	maxCallees = 8192
	// maxDepth is that of a window, less the program's frame and one for the cut.
	maxDepth = 1022

	// What each of these takes, here and in window.Encode.
	callCost, stackCost, levelCost = 560, 384, 16
	frameCost, frameByteCost       = 1280, 7
	treeCost                       = 5 << 10

	unknownProgram = "unknown"
	noSandbox      = "a profile needs a sandbox id: set the attribute sandprof.sandbox.id, or the label sandbox_id"
	notCPU         = "only CPU profiles are kept"
)

// frame is shared by all the stacks in a request that have it.
type frame struct {
	window.Frame
	hash uint64
}

func (d *decoder) frame(f window.Frame) *frame {
	known := d.frames[f]
	if known == nil {
		if d.frames == nil {
			d.frames = map[window.Frame]*frame{}
		}
		d.spend(2*entryCost, "frames")
		d.scratch = strconv.AppendInt(append(append(append(d.scratch[:0], f.Function...), 0), f.File...), int64(f.Line), 10)
		sum := sha256.Sum256(d.scratch)
		known = &frame{f, binary.LittleEndian.Uint64(sum[:])}
		d.frames[f] = known
	}
	d.step(1 + (len(f.Function)+len(f.File))/bytesPerStep)
	return known
}

// call is a node of a tree of stacks.
type call struct {
	edge
	callees, depth int
	samples        int64
	cpu            time.Duration
}

type edge struct {
	caller *call
	frame  *frame
}

// tree sums the samples that one profile has for one sandbox.
type tree struct {
	sandbox string
	top     call
	calls   map[edge]*call
	frames  map[*frame]bool
	leaves  []*call
	sources map[string]string
}

// profile is one sender's CPU over one period. Its samples may be of several sandboxes.
type profile struct {
	*origin
	period
	protocol string
	// fromAgent means that its stacks start with their programs.
	fromAgent bool
	// instance tells the sender from others that send the same stacks at the same time.
	instance string
	// weighed makes the values a part of its identity.
	weighed bool

	trees     []*tree
	bySandbox map[string]*tree
	cpu       time.Duration
	// strays had no sandbox.
	strays bool
}

func (d *decoder) newProfile(p profile) *profile {
	d.spend(3*entryCost, "profiles")
	p.bySandbox = map[string]*tree{}
	d.profiles = append(d.profiles, &p)
	return &p
}

// addSample takes a stack root first, without its program. Its CPU is amount × unit.
func (d *decoder) addSample(p *profile, t *tags, stack []*frame, samples, amount uint64, unit time.Duration) {
	over, cpu := bits.Mul64(amount, uint64(unit))
	switch left := maxCores*uint64(min(max(p.wall, time.Second), day)) - uint64(p.cpu); {
	case int64(amount) < 0 || int64(samples) < 0:
		d.failf("a sample has a negative value")
	case over != 0 || cpu > left:
		d.failf("a profile of %v has more CPU time than %d cores give", p.wall, maxCores)
	}
	id := d.sandboxID(t)
	if p.strays = p.strays || id == ""; id == "" || cpu == 0 || !d.step(len(stack)+len(id)/bytesPerStep) {
		return
	}
	tr := p.bySandbox[id]
	if tr == nil {
		d.affordWindow(p.origin, id, 0)
		d.spend(treeCost, "windows")
		tr = &tree{sandbox: id, calls: map[edge]*call{}, frames: map[*frame]bool{}, sources: map[string]string{}}
		p.bySandbox[id], p.trees = tr, append(p.trees, tr)
	}
	program, source := t[roleProgram].text, window.SourceService
	if p.fromAgent && len(stack) > 0 {
		program, source, stack = stack[0].Function, window.SourceAgent, stack[1:]
	} else if t[roleProgram].rank >= executablePath.rank {
		source = window.SourceExecutable
	}
	at := d.callee(tr, &tr.top, d.frame(window.Frame{Function: cmp.Or(program, unknownProgram)}))
	tr.sources[at.frame.Function] = min(source, cmp.Or(tr.sources[at.frame.Function], source))
	for _, f := range stack[:min(len(stack), maxDepth)] {
		at = d.callee(tr, at, f)
	}
	if len(stack) == 0 && !p.fromAgent {
		at = d.callee(tr, at, d.frame(window.Frame{Function: window.FrameNoStacks}))
	} else if len(stack) > maxDepth {
		at = d.callee(tr, at, d.frame(window.Frame{Function: window.FrameTruncated}))
	}
	if at.cpu == 0 {
		d.spend(stackCost+levelCost*at.depth, "stacks")
		tr.leaves = append(tr.leaves, at)
	}
	// No sample is shorter than a nanosecond, which keeps their count from overflowing.
	at.samples, at.cpu, p.cpu = at.samples+int64(min(samples, cpu)), at.cpu+time.Duration(cpu), p.cpu+time.Duration(cpu)
}

func (d *decoder) callee(t *tree, caller *call, f *frame) *call {
	found := t.calls[edge{caller, f}]
	if found != nil {
		return found
	}
	found = &call{edge: edge{caller, f}, depth: caller.depth + 1}
	t.calls[found.edge] = found
	if caller.callees++; caller.callees > maxCallees {
		d.tooMany("distinct frames under one call", maxCallees)
	}
	cost := callCost
	if !t.frames[f] {
		t.frames[f], cost = true, cost+frameCost+frameByteCost*(len(f.Function)+len(f.File))
	}
	if caller.depth == 0 {
		cost += frameCost + 2*windowByteCost*len(f.Function) // a program is also in the window's JSON
	}
	d.spend(cost, "stacks")
	return found
}

// finishProfiles stores all that were read.
func (d *decoder) finishProfiles() (Result, error) {
	for _, p := range d.profiles {
		if p.strays {
			d.reject(noSandbox)
		}
		for i := 0; i < len(p.trees) && d.err == nil; i++ {
			d.store(p.window(p.trees[i]))
		}
	}
	return d.finish()
}

func (p *profile) window(t *tree) *window.Window {
	builder, programs := window.NewStackBuilder(), map[string]window.Program{}
	var stack []window.Frame
	// Sums do not depend on the order in which the sender listed the stacks.
	var shape, weights uint64
	for _, leaf := range t.leaves {
		var hash uint64
		stack = stack[:0]
		for at := leaf; at.caller != nil; at = at.caller {
			high, low := bits.Mul64(hash^at.frame.hash, 0x9e3779b97f4a7c15)
			stack, hash = append(stack, at.frame.Frame), high^low
		}
		slices.Reverse(stack)
		builder.Add(stack, leaf.samples, int64(leaf.cpu))
		name := stack[0].Function
		programs[name] = window.Program{CPU: programs[name].CPU + leaf.cpu}
		if shape += hash; p.weighed || p.assumed {
			weights += hash * uint64(leaf.cpu)
		}
	}
	w := newWindow(p.protocol, p.sandbox(t.sandbox), p.period, shape, weights, p.instance)
	w.Programs, w.Stacks, w.Agent.StackSources = programs, builder.Profile(), t.sources
	w.Totals.CPU = w.CPU()
	return w
}
