package decode

import (
	"cmp"
	"math"
	"path"
	"slices"
	"time"

	"github.com/sandprof/sandprof/window"
)

// maxLevels bounds a stack as it is read, before it is cut to maxDepth.
const maxLevels = 1 << 16

// symbols turns locations into frames. OTLP and pprof differ in their field numbers, and in how they point to entries.
type symbols struct {
	*decoder
	locationSchema, functionSchema, mappingSchema schema
	location, function, mapping                   func(uint64) value

	located map[uint64][]*frame
	// stack is that of the sample being read, leaf first.
	stack []*frame
}

var (
	lineSchema      = schema{1: "functionIndex", 2: "line"}
	valueTypeSchema = schema{1: "typeStrindex", 2: "unitStrindex"}
)

// push adds the frames of a field's locations to the stack.
func (s *symbols) push(locations value) {
	for location := range locations.numbers {
		frames := cached(s.decoder, &s.located, location, func() []*frame { return s.framesOf(s.location(location)) })
		if len(s.stack)+len(frames) > maxLevels {
			s.tooMany("frames in one stack", maxLevels)
		}
		if !s.step(len(frames)) {
			return
		}
		s.stack = append(s.stack, frames...)
	}
}

// pop returns the stack root first, until the next push.
func (s *symbols) pop() []*frame {
	stack := s.stack
	slices.Reverse(stack)
	s.stack = stack[:0]
	return stack
}

// framesOf names an address that has no function after its file, since addresses would make each stack unique.
func (s *symbols) framesOf(location value) (frames []*frame) {
	const lineCost = 48
	var mapping value
	for name, field := range location.fields(s.locationSchema) {
		if name == "mappingIndex" {
			mapping = s.mapping(field.number())
		} else if f := s.line(field); f.Function != "" && s.spend(lineCost, "frames") {
			frames = append(frames, s.frame(f))
		}
	}
	if len(frames) > 0 {
		return frames
	}
	f := window.Frame{Function: window.FrameNative}
	if file := s.indexedText(mapping.get(s.mappingSchema, "filenameStrindex").number()); file != "" && s.spend(2*len(file), "strings") {
		if f.Function = path.Base(file); !window.IsBracketed(f.Function) {
			f.Function = "[" + f.Function + "]"
		}
	}
	return []*frame{s.frame(f)}
}

func (s *symbols) line(line value) (f window.Frame) {
	var function value
	for name, field := range line.fields(lineSchema) {
		if name == "functionIndex" {
			function = s.function(field.number())
		} else if number := field.number(); number <= math.MaxInt32 {
			f.Line = int(number)
		}
	}
	var systemName string
	for name, field := range function.fields(s.functionSchema) {
		switch text := s.indexedText(field.number()); name {
		case "nameStrindex":
			f.Function = text
		case "systemNameStrindex":
			systemName = text
		default:
			f.File = text
		}
	}
	f.Function = cmp.Or(f.Function, systemName, f.File)
	return f
}

type valueType struct{ kind, unit string }

func (d *decoder) valueType(v value) valueType {
	return valueType{d.indexedText(v.get(valueTypeSchema, "typeStrindex").number()), d.indexedText(v.get(valueTypeSchema, "unitStrindex").number())}
}

var timeUnits = map[string]time.Duration{
	"nanoseconds": time.Nanosecond, "ns": time.Nanosecond, "microseconds": time.Microsecond, "us": time.Microsecond,
	"milliseconds": time.Millisecond, "ms": time.Millisecond, "seconds": time.Second, "s": time.Second,
}

// cpuUnit is 0 unless the values are CPU time.
func (t valueType) cpuUnit() time.Duration {
	if t.kind != "cpu" {
		return 0
	}
	return timeUnits[t.unit]
}

func (t valueType) countsSamples() bool {
	return (t.kind == "samples" || t.kind == "cpu") && (t.unit == "count" || t.unit == "samples")
}

// cpuPerSample is 0 unless samples were taken by a CPU clock.
func (d *decoder) cpuPerSample(periodType value, period uint64) time.Duration {
	unit := d.valueType(periodType).cpuUnit()
	if unit > 0 && period > uint64(day/unit) {
		d.failf("a profile's sampling period is %d, outside 0 to a day", int64(period))
		return 0
	}
	return time.Duration(int64(period) * int64(unit))
}

// samplesIn estimates how many samples gave so much CPU time.
func samplesIn(amount uint64, unit, perSample time.Duration) uint64 {
	if perSample == 0 {
		return 1
	}
	return max(amount*uint64(unit)/uint64(perSample), 1)
}
