package window

import (
	"cmp"
	"math"
	"slices"

	"github.com/google/pprof/profile"
)

// offer is so much of a share's CPU, in nanoseconds, for one window.
type offer struct {
	*share
	cpu float64
}

// take replaces a window's stacks. Offers are scaled down to the CPU that their program
// used, and each stackless sample takes its part of them, under its own marks.
func (b *branch) take(offers map[string][]offer) {
	w, builder := b.edit(), copier{NewStackBuilder(), map[*profile.Location]*profile.Location{}}
	whole := map[string]float64{}
	for program, list := range offers {
		for _, o := range list {
			if whole[program] += o.cpu; o.name != program && !o.executable {
				note := noteGuessed
				note.Program = program
				b.note(note)
			}
		}
		whole[program] = max(whole[program], float64(w.Programs[program].CPU))
		if w.Agent.StackSources == nil {
			w.Agent.StackSources = map[string]string{}
		}
		w.Agent.StackSources[program] = cmp.Or(w.Agent.StackSources[program], list[0].source)
	}
	slices.SortStableFunc(w.Notes, func(a, b Note) int { return cmp.Compare(a.Program, b.Program) })
	for _, sample := range w.Stacks.Sample {
		cpu := sample.Value[ValueCPU]
		left := cpu
		if program := programOf(sample); isStackless(sample) {
			for _, o := range offers[program] {
				left -= o.addTo(builder, program, float64(cpu)/whole[program], left, sample.Label)
			}
		}
		if left > 0 || left == cpu || sample.Value[ValueWait] > 0 {
			builder.addSample(builder.copied(sample.Location), weight{sample.Value[ValueSamples], left, sample.Value[ValueWait]}, sample.Label)
		}
	}
	w.Stacks = builder.Profile()
}

// copier builds a profile from the stacks of others, and looks each of their frames up by name only once.
type copier struct {
	*StackBuilder
	copies map[*profile.Location]*profile.Location
}

// copied returns a stack in the new profile's locations, with room for one more.
func (c copier) copied(stack []*profile.Location) []*profile.Location {
	own := make([]*profile.Location, 0, len(stack)+1)
	for _, location := range stack {
		made := c.copies[location]
		if made == nil {
			line := location.Line[0] // a window's locations have one each
			made = c.location(Frame{line.Function.Name, line.Function.Filename, int(line.Line)})
			c.copies[location] = made
		}
		own = append(own, made)
	}
	return own
}

// addTo adds a part of the offer under a program, and returns its CPU, which is no more than most.
func (o offer) addTo(builder copier, program string, part float64, most int64, labels map[string][]string) (added int64) {
	scale, root := part*o.cpu/o.share.cpu, builder.location(Frame{Function: program})
	var cpu, samples float64
	var counted int64
	for _, sample := range o.stacks.Sample {
		// Rounding the running sums keeps the parts of many small stacks from being lost.
		cpu, samples = cpu+scale*float64(sample.Value[ValueCPU]), samples+scale*float64(sample.Value[ValueSamples])
		own, count := min(int64(math.Round(min(cpu, maxValue/2))), most)-added, int64(math.Round(min(samples, maxValue/2)))-counted
		if own <= 0 {
			continue
		}
		stack := sample.Location
		if o.name == program || o.executable { // else the service keeps its frame, which shows the guess
			stack = stack[:len(stack)-1]
		}
		builder.addSample(append(builder.copied(stack), root), weight{samples: count, cpu: own}, labels)
		added, counted = added+own, counted+count
	}
	return added
}
