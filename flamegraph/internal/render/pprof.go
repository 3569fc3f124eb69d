package render

import (
	"io"

	"github.com/google/pprof/profile"

	"github.com/sandprof/sandprof/flamegraph/internal/tree"
	"github.com/sandprof/sandprof/window"
)

// Pprof writes a gzipped pprof profile, always with lines. A diff is written as
// pprof's own -diff_base would save it: the base negated and labelled.
func Pprof(w io.Writer, p *Profile) error {
	builder := window.NewStackBuilder()
	var inBase []bool
	for stack, weight := range p.Root.Stacks() {
		if weight.Usage != (tree.Usage{}) {
			builder.Add(stack, weight.Samples, weight.Value)
			inBase = append(inBase, false)
		}
		if weight.Base != (tree.Usage{}) {
			builder.Add(stack, -weight.Base.Samples, -weight.Base.Value)
			inBase = append(inBase, true)
		}
	}
	out := window.CPUProfile(builder.Profile())
	for i, sample := range out.Sample {
		if inBase[i] {
			sample.Label = map[string][]string{"pprof::base": {"true"}}
		}
	}

	switch p.Measure {
	case CPU:
	case Wall:
		retype(out, "nanoseconds", []string{"wall"}, func(*profile.Sample) int { return 0 })
	case Cost:
		retype(out, "nanodollars", []string{"cost"}, func(*profile.Sample) int { return 0 })
	case Allocations:
		types := []string{"inuse_space"}
		if sampled := p.under(FrameSampled).Width(); sampled > 0 && sampled == p.Root.Total.Width() {
			types = []string{"alloc_space"}
		} else if sampled > 0 {
			types = append(types, "alloc_space")
		}
		retype(out, "bytes", types, func(sample *profile.Sample) int {
			if stack := window.AppendFrames(nil, sample); len(stack) > 1 && stack[1].Function == FrameSampled {
				return len(types) - 1
			}
			return 0
		})
	}
	window.MapUnnamed(out)
	out.TimeNanos = p.Source.Start.UnixNano()
	out.DurationNanos = int64(p.Source.End.Sub(p.Source.Start))
	out.Comments = []string{"Sandbox: " + p.title()}
	for _, card := range p.Source.Cards {
		out.Comments = append(out.Comments, "An estimate on "+visible(card))
	}
	return out.Write(w)
}

// retype gives a CPU profile other types, the first being the default, and each sample's value to one of them.
func retype(p *profile.Profile, unit string, types []string, typeOf func(*profile.Sample) int) {
	p.SampleType = nil
	for _, name := range types {
		p.SampleType = append(p.SampleType, &profile.ValueType{Type: name, Unit: unit})
	}
	p.DefaultSampleType, p.PeriodType = types[0], p.SampleType[0]
	for _, sample := range p.Sample {
		values := make([]int64, len(types))
		values[typeOf(sample)] = sample.Value[window.ValueCPU]
		sample.Value = values
	}
}
