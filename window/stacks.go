package window

import (
	"slices"
	"strings"

	"github.com/google/pprof/profile"
)

// The values of each sample in Window.Stacks.
const (
	// ValueSamples counts the times that the stack was read.
	ValueSamples = iota
	// ValueCPU is the CPU time that it stands for, in nanoseconds.
	ValueCPU
	// ValueWait is the time that threads spent blocked in it, in nanoseconds. A stack may have nothing else.
	ValueWait

	valueCount
)

// Frames that stand for CPU whose stack is unknown or incomplete.
const (
	// FrameNoStacks stands under a program that has no source of stacks.
	FrameNoStacks = "[no stacks]"
	// FrameNotSampled is CPU that no sample caught, such as a process's last moments.
	FrameNotSampled = "[not sampled]"
	// FrameNative is a thread that was running outside its runtime's own frames.
	FrameNative = "[native]"
	// FrameKernel is time in the kernel, under the code that called it.
	FrameKernel = "[kernel]"
	// FrameWaiting stands under a program for a wait whose stack is unknown.
	FrameWaiting = "[waiting]"
	// FrameTorn is a stack that moved while it was being read.
	FrameTorn = "[torn]"
	// FrameTruncated replaces the frames that were cut to keep within a bound.
	FrameTruncated = "[truncated]"
)

// Frames that stand for a part of a runtime that has no function of its own.
const (
	FrameCollector = "[garbage collector]"
	FrameEventLoop = "[event loop]"
)

// Frame is one level of a stack. A program's frame and a bracketed one have no File.
type Frame struct {
	Function string `json:"function"`
	File     string `json:"file,omitempty"`
	Line     int    `json:"line,omitempty"`
}

// IsBracketed reports whether a program or function name stands for something unknown.
func IsBracketed(name string) bool {
	return strings.HasPrefix(name, "[") && strings.HasSuffix(name, "]")
}

const unseenChildren = "[unseen children of "

// UnseenChildrenOf names the CPU of a program's children that came and went between two looks.
func UnseenChildrenOf(program string) string { return unseenChildren + program + "]" }

// ParentOfUnseen returns the program in a name that UnseenChildrenOf made.
func ParentOfUnseen(name string) (program string, ok bool) {
	program, ok = strings.CutPrefix(name, unseenChildren)
	return strings.TrimSuffix(program, "]"), ok
}

// StackBuilder makes the profile of a window. The root frame of every stack
// is a program, and a program's stacks sum to its CPU in Window.Programs. Those
// under a mark sum to its Activity's CPU, or less once they have been pruned.
// A program that only waited need not be in Window.Programs.
type StackBuilder struct {
	profile   *profile.Profile
	functions map[Frame]*profile.Function
	locations map[Frame]*profile.Location
}

// NewStackBuilder returns an empty builder.
func NewStackBuilder() *StackBuilder {
	return &StackBuilder{
		profile: &profile.Profile{
			SampleType: []*profile.ValueType{
				ValueSamples: {Type: "samples", Unit: "count"},
				ValueCPU:     {Type: "cpu", Unit: "nanoseconds"},
				ValueWait:    {Type: "wait", Unit: "nanoseconds"},
			},
			DefaultSampleType: "cpu",
			PeriodType:        &profile.ValueType{Type: "cpu", Unit: "nanoseconds"},
		},
		functions: map[Frame]*profile.Function{},
		locations: map[Frame]*profile.Location{},
	}
}

// Add appends a stack, given root first, that ran under some marks. It keeps neither slice.
func (b *StackBuilder) Add(stack []Frame, samples, nanoseconds int64, marks ...Mark) {
	b.add(stack, weight{samples: samples, cpu: nanoseconds}, marks)
}

// AddWait is Add for time in which a thread was blocked.
func (b *StackBuilder) AddWait(stack []Frame, nanoseconds int64, marks ...Mark) {
	b.add(stack, weight{wait: nanoseconds}, marks)
}

func (b *StackBuilder) add(stack []Frame, value weight, marks []Mark) {
	locations := make([]*profile.Location, len(stack))
	for i, frame := range stack {
		locations[len(stack)-1-i] = b.location(frame)
	}
	b.addSample(locations, value, labelsOf(marks))
}

func (b *StackBuilder) addSample(leafFirst []*profile.Location, value weight, labels map[string][]string) {
	b.profile.Sample = append(b.profile.Sample, &profile.Sample{
		Location: leafFirst,
		Label:    labels,
		Value:    []int64{ValueSamples: value.samples, ValueCPU: value.cpu, ValueWait: value.wait},
	})
}

// Profile returns what was added, or nil if nothing was.
func (b *StackBuilder) Profile() *profile.Profile {
	if len(b.profile.Sample) == 0 {
		return nil
	}
	return b.profile
}

func (b *StackBuilder) location(frame Frame) *profile.Location {
	if location, ok := b.locations[frame]; ok {
		return location
	}
	location := &profile.Location{
		ID:   uint64(len(b.profile.Location) + 1),
		Line: []profile.Line{{Function: b.function(frame), Line: int64(frame.Line)}},
	}
	b.locations[frame] = location
	b.profile.Location = append(b.profile.Location, location)
	return location
}

func (b *StackBuilder) function(frame Frame) *profile.Function {
	frame.Line = 0
	if function, ok := b.functions[frame]; ok {
		return function
	}
	function := &profile.Function{ID: uint64(len(b.profile.Function) + 1), Name: frame.Function, Filename: frame.File}
	b.functions[frame] = function
	b.profile.Function = append(b.profile.Function, function)
	return function
}

// AppendFrames appends a sample's stack to frames, root first.
func AppendFrames(frames []Frame, sample *profile.Sample) []Frame {
	for _, location := range slices.Backward(sample.Location) {
		for _, line := range slices.Backward(location.Line) {
			frames = append(frames, Frame{Function: line.Function.Name, File: line.Function.Filename, Line: int(line.Line)})
		}
	}
	return frames
}
