package profiles

import (
	"cmp"
	"fmt"
	"path"
	"slices"
	"strings"
	"time"

	"github.com/sandprof/sandprof/internal/protofield"
	"github.com/sandprof/sandprof/window"
)

// The fields of pprof's messages.
const (
	profileSampleType, profileSample, profileMapping, profileLocation, profileFunction, profileString = 1, 2, 3, 4, 5, 6
	profileTime, profileDuration, profilePeriodType, profilePeriod, profileComment                    = 9, 10, 11, 12, 13

	entryID                                                  = 1
	typeKind, typeUnit                                       = 1, 2
	sampleLocation, sampleValue                              = 1, 2
	mappingStart, mappingOffset, mappingFile, mappingBuildID = 2, 4, 5, 6
	locationMapping, locationAddress, locationLine           = 2, 3, 4
	lineFunction, lineNumber                                 = 1, 2
	functionName, functionSystemName, functionFile           = 2, 3, 4
)

const (
	maxSampleTypes = 64
	// maxLevels bounds a stack as it is read, before it is cut to maxDepth.
	maxLevels = 1 << 16
	entryCost = 96
)

// pprof reads a profile where it lies. The library's parser builds every message before any limit can be checked.
type pprof struct {
	*Profile
	strings                        [][]byte
	mappings, locations, functions map[uint64][]byte
	located                        map[uint64][]*window.Frame
	// columns has what 1 stands for in each of a sample's values.
	columns []Value
	// executable is the first mapping's file. It is not used if rooted, when stacks start with their programs.
	executable string
	rooted     bool
}

// Pprof reads a profile of CPU, of wall time or waits, or of a heap. It must not be gzipped.
func Pprof(data []byte, options Options) (*Profile, error) {
	p := &pprof{
		Profile:  newProfile("pprof", data, options),
		mappings: map[uint64][]byte{}, locations: map[uint64][]byte{}, functions: map[uint64][]byte{}, located: map[uint64][]*window.Frame{},
	}
	p.readTables(data, options)
	var stack []*window.Frame
	for f := range p.fields(data) {
		if f.ID == profileSample {
			stack = p.sample(f.Data, stack[:0])
		}
	}
	return p.finish()
}

func (p *pprof) readTables(data []byte, options Options) {
	var types [][]byte
	var periodType, firstMapping []byte
	var numbers [profileComment + 1]uint64
	enter := func(table map[uint64][]byte, entry []byte) {
		if p.spend(entryCost) {
			table[p.record(entry)[entryID]] = entry
		}
	}
	for f := range p.fields(data) {
		switch f.ID {
		case profileSampleType:
			if types = append(types, f.Data); len(types) > maxSampleTypes {
				p.failf("it has more than %d sample types", maxSampleTypes)
			}
		case profileMapping:
			if enter(p.mappings, f.Data); firstMapping == nil {
				firstMapping = f.Data
			}
		case profileLocation:
			enter(p.locations, f.Data)
		case profileFunction:
			enter(p.functions, f.Data)
		case profileString:
			p.spend(entryCost)
			p.strings = append(p.strings, f.Data[:min(len(f.Data), maxText)])
		case profilePeriodType:
			periodType = f.Data
		case profileTime, profileDuration, profilePeriod, profileComment:
			for numbers[f.ID] = range p.numbers(f) {
				break
			}
		}
	}
	if len(types) == 0 || len(p.strings) == 0 {
		p.failf(cutShort)
	}
	p.setTime(window.Instant(numbers[profileTime]), time.Duration(numbers[profileDuration]))
	p.rooted = strings.HasPrefix(p.text(numbers[profileComment]), "Sandbox: ") // as sandprof writes it
	if file := p.text(p.record(firstMapping)[mappingFile]); file != "" && !window.IsBracketed(file) {
		p.executable = path.Base(file)
	}
	p.chooseColumns(types, p.meaning(periodType).times(float64(numbers[profilePeriod])), options)
}

func (p *pprof) text(index uint64) string {
	if index >= uint64(len(p.strings)) {
		p.failf("string %d is not in it: "+cutShort, index)
		return ""
	}
	p.step(len(p.strings[index]) / 64)
	return string(p.strings[index])
}

// meaning is what 1 stands for in a sample type. Wait is all of wall time, until sample takes the CPU from it.
func (p *pprof) meaning(valueType []byte) Value {
	t := p.record(valueType)
	switch kind, unit := p.text(t[typeKind]), p.text(t[typeUnit]); kind {
	case "cpu", "cpu-time", "cpu-clock_event", "task-clock_event", "samples", "sample", "cpu-samples":
		if unit == "count" || unit == "samples" {
			return Value{Samples: 1}
		}
		return Value{CPU: timeUnit(unit)}
	case "wall", "wall-time", "wallclock", "time", "delay", "off_cpu":
		return Value{Wait: timeUnit(unit)}
	case "alloc_space", "alloc_size", "alloc-space":
		return Value{Allocated: 1}
	case "inuse_space", "space", "heap-space":
		return Value{Held: 1}
	}
	return Value{}
}

// chooseColumns prefers time that was measured to a count of samples, and the first of two alike.
func (p *pprof) chooseColumns(types [][]byte, period Value, options Options) {
	var has Value
	var names []string
	countAt := -1
	for i, t := range types {
		v := p.meaning(t)
		if v.CPU > 0 && has.CPU > 0 || v.Wait > 0 && has.Wait > 0 || v.Samples*has.Samples+v.Allocated*has.Allocated+v.Held*has.Held > 0 {
			v = Value{}
		} else if v.Samples > 0 {
			countAt = i
		}
		p.columns, has, names = append(p.columns, v), has.plus(v), append(names, p.text(p.record(t)[typeKind]))
	}
	if has == (Value{Samples: 1}) {
		if period.Samples = 1; period.CPU+period.Wait == 0 {
			period = p.count(options)
		}
		p.columns[countAt], has = period, period
	}
	if has == (Value{}) {
		p.failf("%w: it counts %.80q, and only CPU, wall time and bytes are read", ErrOtherKind, strings.Join(names, ", "))
	} else if has.Wait > 0 && has.CPU == 0 {
		p.note(window.TopicStacks, "the profile is of wall time or waits, and does not tell the CPU; sandprof flamegraph --type wall draws it")
	}
}

func (p *pprof) sample(message []byte, stack []*window.Frame) []*window.Frame {
	var value Value
	values := 0
	for f := range p.fields(message) {
		if f.ID != sampleLocation && f.ID != sampleValue {
			continue
		}
		for n := range p.numbers(f) {
			if f.ID == sampleLocation {
				if stack = append(stack, p.location(n)...); len(stack) > maxLevels {
					p.failf("%w: a stack has more than %d frames", ErrTooLarge, maxLevels)
				}
			} else if values++; values <= len(p.columns) {
				value = value.plus(p.columns[values-1].times(float64(int64(n))))
			}
		}
	}
	if values != len(p.columns) {
		p.failf("a sample has %d values for %d sample types", values, len(p.columns))
	}
	if value.Wait > 0 {
		value.Wait = max(value.Wait-value.CPU, 0)
	}
	program := p.executable
	if p.rooted && len(stack) > 0 {
		program, stack = stack[len(stack)-1].Function, stack[:len(stack)-1]
	}
	p.add(p.under(p.program(program), stack), value)
	return stack
}

func (p *pprof) entry(table map[uint64][]byte, what string, id uint64) []byte {
	entry, known := table[id]
	if !known && id != 0 {
		p.failf("%s %d is not in it: "+cutShort, what, id)
	}
	return entry
}

func (p *pprof) location(id uint64) []*window.Frame {
	frames, known := p.located[id]
	if known {
		return frames
	}
	location := p.entry(p.locations, "location", id)
	for f := range p.fields(location) {
		if f.ID != locationLine {
			continue
		}
		line := p.record(f.Data)
		function := p.record(p.entry(p.functions, "function", line[lineFunction]))
		name, file := p.text(cmp.Or(function[functionName], function[functionSystemName])), p.text(function[functionFile])
		if name+file != "" && p.spend(16) {
			frames = append(frames, p.frame(window.Frame{Function: cmp.Or(name, file), File: file, Line: int(line[lineNumber])}))
		}
	}
	if len(frames) == 0 {
		frames = append(frames, p.frame(p.unnamed(p.record(location))))
		p.note(window.TopicStacks, "some of the profile's addresses have no function; go tool pprof -proto BINARY PROFILE names them")
	}
	if p.spend(entryCost) {
		p.located[id] = frames
	}
	return frames
}

func (p *pprof) unnamed(location [7]uint64) window.Frame {
	mapping, address := p.record(p.entry(p.mappings, "mapping", location[locationMapping])), location[locationAddress]
	file := p.text(mapping[mappingFile])
	if file == "" || address < mapping[mappingStart] {
		return window.Frame{Function: fmt.Sprintf("%#x", address)}
	}
	return window.Unnamed{File: file, BuildID: p.text(mapping[mappingBuildID]), Segment: mapping[mappingOffset], Offset: address - mapping[mappingStart] + mapping[mappingOffset]}.Frame()
}

// isPprof wants data to start with a profile's fields. A line of text can pass for one, but has no small bytes.
func isPprof(data []byte) bool {
	const enough, lastField, surveyed = 4, 15, 1 << 20
	if !slices.ContainsFunc(data[:min(len(data), surveyed)], func(b byte) bool { return b < '\t' }) {
		return false
	}
	for range enough {
		f, size := protofield.Next(data)
		isTable := f.ID <= profileString || f.ID == profilePeriodType
		if size == 0 || f.ID > lastField || f.ID != profileComment && isTable != (f.Data != nil) {
			return false
		}
		data = data[size:]
	}
	return true
}
