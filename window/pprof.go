package window

import (
	"encoding/binary"
	"slices"
)

// Field numbers of profile.proto, in github.com/google/pprof/proto.
const (
	profileSampleType, profileSample, profileLocation, profileFunction = 1, 2, 4, 5
	profileString, profilePeriodType, profileDefaultSampleType         = 6, 11, 14

	valueTypeType, valueTypeUnit               = 1, 2
	sampleLocationID, sampleValue, sampleLabel = 1, 2, 3
	labelKey, labelText                        = 1, 2
	locationID, locationLine                   = 1, 4
	lineFunctionID, lineNumber                 = 1, 2
	functionID, functionName, functionFilename = 1, 2, 4

	wireVarint, wireDelimited = 0, 2
)

// message is protobuf on its way out.
type message []byte

func (m message) number(field, value uint64) message {
	if value == 0 {
		return m
	}
	return binary.AppendUvarint(append(m, byte(field<<3|wireVarint)), value)
}

func (m message) nested(field uint64, contents []byte) message {
	return append(binary.AppendUvarint(append(m, byte(field<<3|wireDelimited)), uint64(len(contents))), contents...)
}

// pprofWriter writes the profile that StackBuilder would make, straight from a
// tree. Going through the library's model takes megabytes, which an
// agent does not have, and would let a new release of it change a window's id.
type pprofWriter struct {
	samples, locations, functions, strings message
	// head and cpu are made first, since strings are numbered in the order of their use.
	head, cpu message

	located      uint64
	functionIDs  map[[2]uint64]uint64 // by name and file
	stringIDs    map[string]uint64
	list, sample message
}

func newPprofWriter() *pprofWriter {
	w := &pprofWriter{functionIDs: map[[2]uint64]uint64{}, stringIDs: map[string]uint64{}}
	w.stringID("")
	count := message{}.number(valueTypeType, w.stringID("samples")).number(valueTypeUnit, w.stringID("count"))
	w.cpu = message{}.number(valueTypeType, w.stringID("cpu")).number(valueTypeUnit, w.stringID("nanoseconds"))
	wait := message{}.number(valueTypeType, w.stringID("wait")).number(valueTypeUnit, w.stringID("nanoseconds"))
	w.head = message{}.nested(profileSampleType, count).nested(profileSampleType, w.cpu).nested(profileSampleType, wait)
	return w
}

// pprof returns the latest choice as an uncompressed profile, or nil if it is empty.
func (p *pruner) pprof() []byte {
	w, locationIDs := newPprofWriter(), make([]uint64, len(p.frames))
	var list []byte
	for stack, value := range p.stacks {
		list = list[:0]
		for _, frame := range slices.Backward(stack) {
			if locationIDs[frame] == 0 {
				locationIDs[frame] = w.addLocation(p.frames[frame])
			}
			list = binary.AppendUvarint(list, locationIDs[frame])
		}
		w.addSample(list, [...]int64{ValueSamples: value.samples, ValueCPU: value.cpu, ValueWait: value.wait}, p.marks)
	}
	return w.profile()
}

// addSample takes the ids of locations as varints, leaf first.
func (w *pprofWriter) addSample(locations []byte, values [valueCount]int64, marks []Mark) {
	w.list = w.list[:0]
	for _, figure := range values {
		w.list = binary.AppendUvarint(w.list, uint64(figure))
	}
	w.sample = w.sample[:0].nested(sampleLocationID, locations).nested(sampleValue, w.list)
	for _, mark := range marks {
		w.sample = w.sample.nested(sampleLabel, w.list[:0].number(labelKey, w.stringID(string(mark.Kind))).number(labelText, w.stringID(mark.Name)))
	}
	w.samples = w.samples.nested(profileSample, w.sample)
}

// profile is nil if there are no samples.
func (w *pprofWriter) profile() []byte {
	if w.samples == nil {
		return nil
	}
	tail := message{}.nested(profilePeriodType, w.cpu).number(profileDefaultSampleType, w.stringID("cpu"))
	return slices.Concat(w.head, w.samples, w.locations, w.functions, w.strings, tail)
}

func (w *pprofWriter) addLocation(frame Frame) uint64 {
	var scratch [2][32]byte
	names := [2]uint64{w.stringID(frame.Function), w.stringID(frame.File)}
	if w.functionIDs[names] == 0 {
		w.functionIDs[names] = uint64(len(w.functionIDs) + 1)
		function := message(scratch[0][:0]).number(functionID, w.functionIDs[names]).number(functionName, names[0]).number(functionFilename, names[1])
		w.functions = w.functions.nested(profileFunction, function)
	}
	w.located++
	line := message(scratch[0][:0]).number(lineFunctionID, w.functionIDs[names]).number(lineNumber, uint64(frame.Line))
	w.locations = w.locations.nested(profileLocation, message(scratch[1][:0]).number(locationID, w.located).nested(locationLine, line))
	return w.located
}

func (w *pprofWriter) stringID(text string) uint64 {
	id, known := w.stringIDs[text]
	if !known {
		id = uint64(len(w.stringIDs))
		w.stringIDs[text] = id
		w.strings = w.strings.nested(profileString, []byte(text))
	}
	return id
}
