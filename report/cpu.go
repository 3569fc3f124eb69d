package report

import (
	"cmp"
	"maps"
	"slices"
	"time"

	"github.com/google/pprof/profile"

	"github.com/sandprof/sandprof/internal/origin"
	"github.com/sandprof/sandprof/window"
)

const (
	maxFunctions = 50
	// maxNamed bounds each list of the programs that something concerns.
	maxNamed = 8
	// maxFigure bounds a sum. As nanoseconds it is 146 years, and survives a trip through seconds.
	maxFigure = 1 << 62
)

func (h *history) programs() (CPU, []Program) {
	sums := map[string]window.Program{}
	sources := map[string]string{}
	var agent, total time.Duration
	add := func(name string, used window.Program) {
		sum := sums[name]
		used.CPU = min(used.CPU, maxFigure-total)
		sums[name] = window.Program{
			CPU:       sum.CPU + used.CPU,
			Processes: plus(sum.Processes, used.Processes),
			PeakRSS:   max(sum.PeakRSS, used.PeakRSS),
		}
		total += used.CPU
	}
	for _, w := range h.windows {
		for name, used := range w.Programs {
			add(name, used)
		}
		maps.Copy(sources, w.Agent.StackSources)
		agent = plus(agent, w.Agent.CPU)
	}
	for _, stream := range h.streams() {
		if stream.Lost.CPU > 0 {
			add(window.LostProgram, window.Program{CPU: stream.Lost.CPU})
		}
		agent = plus(agent, stream.Lost.AgentCPU)
	}

	cpu := CPU{TotalSeconds: total.Seconds(), AgentSeconds: agent.Seconds(), ByProgram: map[string]float64{}}
	var programs []Program
	for _, name := range largestFirst(sums, func(p window.Program) time.Duration { return p.CPU }) {
		sum := sums[name]
		cpu.ByProgram[name] = sum.CPU.Seconds()
		programs = append(programs, Program{name, sum.CPU.Seconds(), sum.Processes, sum.PeakRSS, sources[name]})
	}
	return cpu, programs
}

// selfTime is the CPU of the stacks that end in one place.
type selfTime struct {
	cpu, kernel time.Duration
	samples     int64
}

func (h *history) profiles() (profiles []*profile.Profile) {
	for _, r := range h.streams() {
		profiles = append(profiles, r.Sums...)
	}
	for _, w := range h.windows {
		if w.Stacks != nil {
			profiles = append(profiles, w.Stacks)
		}
	}
	return profiles
}

// functions returns the hottest functions, and the CPU that reached no function.
func (h *history) functions() ([]Function, []Unresolved) {
	lines := map[window.Frame]selfTime{}
	unresolved := map[string]map[string]time.Duration{}
	for _, p := range h.profiles() {
		for _, sample := range p.Sample {
			program, leaf, inKernel := ends(sample)
			cpu := time.Duration(sample.Value[window.ValueCPU])
			switch {
			case cpu == 0 || window.IsBracketed(program):
			case origin.IsUnknown(leaf):
				if unresolved[leaf.Function] == nil {
					unresolved[leaf.Function] = map[string]time.Duration{}
				}
				unresolved[leaf.Function][program] = plus(unresolved[leaf.Function][program], cpu)
			default:
				sum := lines[leaf]
				if sum.cpu, sum.samples = plus(sum.cpu, cpu), plus(sum.samples, sample.Value[window.ValueSamples]); inKernel {
					sum.kernel = plus(sum.kernel, cpu)
				}
				lines[leaf] = sum
			}
		}
	}
	return hottest(lines), byFrame(unresolved)
}

// ends returns a stack's root, which is a program, and its innermost frame. Time in the kernel goes to the function that called it.
func ends(sample *profile.Sample) (program string, leaf window.Frame, inKernel bool) {
	leaf.Function = window.FrameNoStacks
	if len(sample.Location) == 0 {
		return "", leaf, false
	}
	inner, outer := sample.Location[0].Line, sample.Location[len(sample.Location)-1].Line
	if len(outer) > 0 {
		program = outer[len(outer)-1].Function.Name
	}
	if inKernel = len(sample.Location) > 2 && len(inner) > 0 && inner[0].Function.Name == window.FrameKernel; inKernel {
		inner = sample.Location[1].Line
	}
	if len(sample.Location) > 1 && len(inner) > 0 {
		leaf = window.Frame{Function: inner[0].Function.Name, File: inner[0].Function.Filename, Line: int(inner[0].Line)}
	}
	return program, leaf, inKernel
}

func hottest(lines map[window.Frame]selfTime) []Function {
	type tally struct {
		selfTime
		line    int
		lineCPU time.Duration
	}
	tallies := map[window.Frame]tally{}
	for frame, self := range lines {
		function := window.Frame{Function: frame.Function, File: frame.Plain().File}
		t := tallies[function]
		t.cpu, t.kernel, t.samples = plus(t.cpu, self.cpu), plus(t.kernel, self.kernel), plus(t.samples, self.samples)
		if self.cpu > t.lineCPU || self.cpu == t.lineCPU && frame.Line < t.line {
			t.line, t.lineCPU = frame.Line, self.cpu
		}
		tallies[function] = t
	}
	var functions []Function
	for frame, t := range tallies {
		functions = append(functions, Function{frame.Function, frame.File, t.line, t.cpu.Seconds(), t.kernel.Seconds(), t.samples})
	}
	slices.SortFunc(functions, func(a, b Function) int {
		return cmp.Or(cmp.Compare(b.SelfSeconds, a.SelfSeconds), cmp.Compare(a.Name, b.Name), cmp.Compare(a.File, b.File))
	})
	return slices.Clone(first(functions, maxFunctions))
}

func byFrame(unresolved map[string]map[string]time.Duration) (frames []Unresolved) {
	totals := map[string]time.Duration{}
	for frame, programs := range unresolved {
		for _, cpu := range programs {
			totals[frame] = plus(totals[frame], cpu)
		}
	}
	itself := func(cpu time.Duration) time.Duration { return cpu }
	for _, frame := range first(largestFirst(totals, itself), maxFunctions) {
		frames = append(frames, Unresolved{frame, totals[frame].Seconds(), first(largestFirst(unresolved[frame], itself), maxNamed)})
	}
	return frames
}

func largestFirst[V any](values map[string]V, size func(V) time.Duration) []string {
	return slices.SortedFunc(maps.Keys(values), func(a, b string) int {
		return cmp.Or(cmp.Compare(size(values[b]), size(values[a])), cmp.Compare(a, b))
	})
}

// plus adds figures that are never negative, and stops short of overflow: Decode
// bounds each window's, but not how many windows a guest sends.
func plus[T ~int64](a, b T) T { return a + min(b, maxFigure-a) }

func first[T any](items []T, n int) []T { return items[:min(n, len(items))] }

func last[T any](items []T, n int) []T { return items[max(len(items)-n, 0):] }
