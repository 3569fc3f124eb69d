package window

import (
	"cmp"
	"path"
	"slices"

	"github.com/google/pprof/profile"
)

// Ran reports whether a sample of Window.Stacks belongs in a CPU profile, and is not merely a wait.
func Ran(sample *profile.Sample) bool {
	return sample.Value[ValueWait] == 0 || sample.Value[ValueCPU] != 0 || sample.Value[ValueSamples] != 0
}

// CPUProfile returns a copy of stacks, which may be nil, without the waits.
func CPUProfile(stacks *profile.Profile) *profile.Profile {
	builder := copier{NewStackBuilder(), map[*profile.Location]*profile.Location{}}
	for _, sample := range samplesOf(&Window{Stacks: stacks}) {
		if Ran(sample) {
			builder.addSample(builder.copied(sample.Location), weightOf(sample.Value), sample.Label)
		}
	}
	p := builder.profile
	p.SampleType = p.SampleType[:ValueWait]
	for _, sample := range p.Sample {
		sample.Value = sample.Value[:ValueWait]
	}
	return p
}

// MapUnnamed finishes a profile that StackBuilder made, for pprof. It turns each Unnamed
// frame into an address in its file's mapping, so that a copy with symbols can name it.
func MapUnnamed(p *profile.Profile) {
	// A mapping that claims its symbols stops pprof from looking for a binary.
	named := &profile.Mapping{HasFunctions: true, HasFilenames: true, HasLineNumbers: true}
	mappings, programs := map[Unnamed]*profile.Mapping{}, map[string]bool{}
	p.Mapping = nil
	for _, location := range p.Location {
		location.Mapping = named
		function := location.Line[0].Function
		u, ok := Frame{Function: function.Name, File: function.Filename}.Unnamed()
		if !ok {
			continue
		}
		address := u.Address()
		if u.Offset = 0; mappings[u] == nil {
			mappings[u] = &profile.Mapping{File: u.File, BuildID: u.BuildID, Start: MappingStart, Limit: MappingLimit, Offset: u.Segment}
			p.Mapping = append(p.Mapping, mappings[u])
		}
		location.Mapping, location.Address, location.Line = mappings[u], address, nil
	}
	p.Function = slices.DeleteFunc(p.Function, func(f *profile.Function) bool {
		_, unnamed := Frame{Function: f.Name, File: f.Filename}.Unnamed()
		return unnamed
	})
	for i, function := range p.Function {
		function.ID = uint64(i + 1) // pprof numbers those that it finds from there on
	}
	for _, sample := range p.Sample {
		programs[programOf(sample)] = true
	}
	// pprof takes a binary on its command line to be the first mapping's.
	rank := func(m *profile.Mapping) int {
		if programs[path.Base(m.File)] {
			return 0
		}
		return 1
	}
	slices.SortStableFunc(p.Mapping, func(a, b *profile.Mapping) int { return cmp.Compare(rank(a), rank(b)) })
	p.Mapping = append(p.Mapping, named)
	for i, mapping := range p.Mapping {
		mapping.ID = uint64(i + 1)
	}
}
