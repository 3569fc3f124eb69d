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

	if p.Measure == Allocations {
		space := &profile.ValueType{Type: "inuse_space", Unit: "bytes"}
		out.SampleType, out.DefaultSampleType, out.PeriodType = []*profile.ValueType{space}, space.Type, space
		for _, sample := range out.Sample {
			sample.Value = sample.Value[window.ValueCPU:]
		}
	}

	window.MapUnnamed(out)
	out.TimeNanos = p.Source.Start.UnixNano()
	out.DurationNanos = int64(p.Source.End.Sub(p.Source.Start))
	out.Comments = []string{"Sandbox: " + p.title()}
	return out.Write(w)
}
