package profiles

import (
	"cmp"
	"crypto/sha256"
	"encoding/hex"
	"fmt"
	"slices"
	"time"

	"github.com/sandprof/sandprof/internal/units"
	"github.com/sandprof/sandprof/window"
)

// What one window takes. They lie within a stored window's limits, so that it is not pruned.
const (
	stacksPerWindow, levelsPerWindow = 8 << 10, 480 << 10
	framesPerWindow, namesPerWindow  = 15 << 10, 1 << 20
	siteNamesPerWindow               = 120 << 10
	// mostSiteWindows bounds the windows of allocations. The smallest sites beyond them are folded.
	mostSiteWindows = 512
)

// Origin is what a profile's file adds to it.
type Origin struct {
	Sandbox window.Sandbox
	// Program stands where the profile names none.
	Program string
	// Identity tells the profile from all others, so that a repeat counts once.
	Identity string
	// Saved stands for the end of a profile that has no time.
	Saved time.Time
}

// Windows returns the profile as foreign windows. One that is too large for a window is
// dealt out over several, which divide its time by their share of its CPU.
func (p *Profile) Windows(origin Origin) []*window.Window {
	windows := p.stackWindows(origin)
	notes := slices.Concat(p.Notes, p.describe(len(windows)))
	for i, sites := range p.sites(origin) {
		if i == len(windows) {
			windows = append(windows, &window.Window{})
		}
		windows[i].Allocations = sites
	}
	wall := cmp.Or(p.Wall, min(p.Total.CPU+p.Total.Wait, maxWall))
	at := cmp.Or(p.Start, window.InstantOf(origin.Saved).Add(-wall))
	for i, w := range windows {
		share := 1 / float64(len(windows))
		if p.Total.CPU > 0 {
			share = float64(w.CPU()) / float64(p.Total.CPU)
		}
		sum := sha256.Sum256(fmt.Append(nil, origin.Sandbox.ID, "\n", origin.Identity, "\n", i))
		w.Sandbox, w.Foreign, w.Notes, w.Start, w.Wall = origin.Sandbox, p.Format, notes, at, max(scale(wall, share), time.Microsecond)
		w.Link = window.Link{Stream: hex.EncodeToString(sum[:16]), Last: true, Totals: window.Totals{Wall: w.Wall, CPU: w.CPU()}}
		at = w.End()
	}
	return windows
}

// describe says what a report's figures leave unsaid.
func (p *Profile) describe(stackWindows int) (notes []window.Note) {
	add := func(topic window.Topic, reason string) {
		notes = append(notes, window.Note{Topic: topic, Reason: reason})
	}
	if p.Wall == 0 && stackWindows > 0 {
		add(window.TopicProcesses, "the profile does not say how long the run took, so the time in its stacks stands for the wall time")
	}
	if stackWindows > 1 {
		add(window.TopicProcesses, "the profile takes several windows, whose order is not that of time, so --from and --to give no fair part of it")
	}
	const draw = "; sandprof flamegraph --type alloc draws them"
	if held, all := p.Total.Held, p.Total.Allocated; held > 0 && all > 0 {
		add(window.TopicAllocations, "the profile's stacks allocated "+units.Bytes(all)+" and held "+units.Bytes(held)+draw)
	} else if held > 0 {
		add(window.TopicAllocations, "the profile's stacks held "+units.Bytes(held)+draw)
	} else if all > 0 {
		add(window.TopicAllocations, "the profile's stacks allocated "+units.Bytes(all)+draw)
	}
	return notes
}

func appendRootFirst(frames []window.Frame, innermostFirst []*window.Frame) []window.Frame {
	for _, frame := range slices.Backward(innermostFirst) {
		frames = append(frames, *frame)
	}
	return frames
}

// part is a window that is being filled with stacks.
type part struct {
	*window.Window
	builder               *window.StackBuilder
	frames                map[*window.Frame]bool
	stacks, levels, names int
}

func (t *part) isFull() bool {
	return t.stacks >= stacksPerWindow || t.levels >= levelsPerWindow || len(t.frames) >= framesPerWindow || t.names >= namesPerWindow
}

func (p *Profile) stackWindows(origin Origin) (windows []*window.Window) {
	var t *part
	var frames []window.Frame
	for stack := range p.Stacks {
		if stack.CPU+stack.Wait == 0 {
			continue
		}
		if t == nil || t.isFull() {
			t = &part{Window: &window.Window{Programs: map[string]window.Program{}}, builder: window.NewStackBuilder(), frames: map[*window.Frame]bool{}}
			t.Agent.StackSources, windows = map[string]string{}, append(windows, t.Window)
		}
		program := cmp.Or(stack.Program, origin.Program)
		if frames = appendRootFirst(append(frames[:0], window.Frame{Function: program}), stack.Frames); len(frames) == 1 && !window.IsBracketed(program) {
			frames = append(frames, window.Frame{Function: window.FrameNoStacks})
		}
		if stack.Wait > 0 {
			t.builder.AddWait(frames, int64(stack.Wait))
		}
		if stack.CPU > 0 {
			t.builder.Add(frames, stack.Samples, int64(stack.CPU))
			t.Programs[program] = window.Program{CPU: t.Programs[program].CPU + stack.CPU}
			if t.Agent.StackSources[program] = window.SourceService; stack.Program != "" {
				t.Agent.StackSources[program] = window.SourceExecutable
			}
		}
		t.Stacks, t.stacks, t.levels = t.builder.Profile(), t.stacks+1, t.levels+len(frames)
		for _, frame := range stack.Frames {
			if !t.frames[frame] {
				t.frames[frame], t.names = true, t.names+len(frame.Function)+len(frame.File)
			}
		}
	}
	return windows
}

// sites returns the allocations of each window, the largest first.
func (p *Profile) sites(origin Origin) (lists [][]window.Allocation) {
	size := func(c *call) int64 { return max(c.Allocated, c.Held, -c.Held) }
	leaves := slices.DeleteFunc(slices.Clone(p.leaves), func(c *call) bool { return size(c) == 0 })
	slices.SortStableFunc(leaves, func(a, b *call) int { return cmp.Compare(size(b), size(a)) })
	var stack Stack
	names, cut := 0, []window.Frame{{Function: window.FrameTruncated}}
	for _, leaf := range leaves {
		stack = leaf.stack(stack.Frames[:0])
		site := window.Allocation{Program: cmp.Or(stack.Program, origin.Program), Gained: max(stack.Held, 0), Lost: max(-stack.Held, 0), Sampled: stack.Allocated}
		if len(stack.Frames) > window.MaxAllocationDepth {
			stack.Frames = append(stack.Frames[:window.MaxAllocationDepth-1], &cut[0])
		}
		own := 0
		for _, frame := range stack.Frames {
			own += len(frame.Function) + len(frame.File)
		}
		full := len(lists) == 0 || len(lists[len(lists)-1]) >= window.MaxAllocations || names+own > siteNamesPerWindow
		if full && len(lists) < mostSiteWindows {
			lists, names, full = append(lists, nil), 0, false
		}
		if site.Stack = cut; !full {
			site.Stack = appendRootFirst(nil, stack.Frames)
		}
		lists[len(lists)-1], names = append(lists[len(lists)-1], site), names+own
	}
	return lists
}
