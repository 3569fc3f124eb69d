package load

import (
	"encoding/binary"
	"hash/crc32"
	"maps"
	"math"
	"slices"

	"github.com/google/pprof/profile"
	"google.golang.org/protobuf/encoding/protowire"
)

// Field numbers of profile.proto, in github.com/google/pprof/proto.
const (
	profileSampleType, profileSample, profileLocation, profileFunction = 1, 2, 4, 5
	profileString, profilePeriodType, profileDefaultSampleType         = 6, 11, 14

	sampleLocationID, sampleValue, sampleLabel = 1, 2, 3
	locationLine, functionFilename             = 4, 4
)

// ownDepth is how many of a stack's innermost frames a task's own functions replace.
const ownDepth = 3

// message is protobuf on its way out.
type message []byte

func (m message) number(field protowire.Number, value uint64) message {
	if value == 0 {
		return m
	}
	return protowire.AppendVarint(protowire.AppendTag(m, field, protowire.VarintType), value)
}

func (m message) nested(field protowire.Number, contents []byte) message {
	return protowire.AppendBytes(protowire.AppendTag(m, field, protowire.BytesType), contents)
}

// pair is a message of two numbers, as a value's type, a label and a line are.
func pair(first, second uint64) message {
	return make(message, 0, 16).number(1, first).number(2, second)
}

type profileWriter struct {
	samples, locations, functions, strings message

	// locationIDs are by twice the recorded id, plus 1 for the place in a task's own code that stands for it.
	locationIDs map[uint64]uint64
	functionIDs map[[2]uint64]uint64
	stringIDs   map[string]uint64
	nextString  uint64
}

// writeProfile returns the samples as pprof. Those in the share ownCode end in functions whose names are not in it:
// a task's names go before it, as the first strings of its table.
//
// It begins at the sample first, so that each variant numbers its tables differently and has bytes of its own, as real windows do.
func writeProfile(samples []profile.Sample, first int, ownCode float64) []byte {
	w := profileWriter{locationIDs: map[uint64]uint64{}, functionIDs: map[[2]uint64]uint64{}, stringIDs: map[string]uint64{}}
	if ownCode > 0 {
		w.stringIDs[""], w.nextString = 0, 1+ownFiles+ownFunctions
	}
	w.stringID("")
	cpu := pair(w.stringID("cpu"), w.stringID("nanoseconds"))
	head := message{}.nested(profileSampleType, pair(w.stringID("samples"), w.stringID("count"))).
		nested(profileSampleType, cpu).nested(profileSampleType, pair(w.stringID("wait"), w.stringID("nanoseconds")))
	for i := range samples {
		at := (first + i) % len(samples)
		// Multiples of the golden ratio spread evenly, and pick the same stacks in every variant.
		_, turn := math.Modf(float64(at) * math.Phi)
		w.addSample(&samples[at], turn < ownCode)
	}
	tail := message{}.nested(profilePeriodType, cpu).number(profileDefaultSampleType, w.stringID("cpu"))
	return slices.Concat(head, w.samples, w.locations, w.functions, w.strings, tail)
}

func (w *profileWriter) addSample(s *profile.Sample, own bool) {
	stack, values := make([]byte, 0, 2*len(s.Location)), make([]byte, 0, 16)
	for depth, location := range s.Location {
		stack = binary.AppendUvarint(stack, w.locationID(location, own && depth < min(ownDepth, len(s.Location)-1)))
	}
	for _, value := range s.Value {
		values = binary.AppendUvarint(values, uint64(value))
	}
	sample := make(message, 0, len(stack)+32).nested(sampleLocationID, stack).nested(sampleValue, values)
	for _, kind := range slices.Sorted(maps.Keys(s.Label)) {
		for _, name := range s.Label[kind] {
			sample = sample.nested(sampleLabel, pair(w.stringID(kind), w.stringID(name)))
		}
	}
	w.samples = w.samples.nested(profileSample, sample)
}

func (w *profileWriter) locationID(location *profile.Location, own bool) uint64 {
	key := 2 * location.ID
	if own {
		key++
	}
	if id, known := w.locationIDs[key]; known {
		return id
	}
	id, line := uint64(len(w.locationIDs)+1), location.Line[0]
	w.locationIDs[key] = id
	var name, file uint64
	if own {
		slot := uint64(crc32.ChecksumIEEE([]byte(line.Function.Name)) % ownFunctions)
		name, file = 1+ownFiles+slot, 1+slot%ownFiles
	} else {
		name, file = w.stringID(line.Function.Name), w.stringID(line.Function.Filename)
	}
	w.locations = w.locations.nested(profileLocation, pair(id, 0).nested(locationLine, pair(w.functionID(name, file), uint64(line.Line))))
	return id
}

func (w *profileWriter) functionID(name, file uint64) uint64 {
	id, known := w.functionIDs[[2]uint64{name, file}]
	if !known {
		id = uint64(len(w.functionIDs) + 1)
		w.functionIDs[[2]uint64{name, file}] = id
		w.functions = w.functions.nested(profileFunction, pair(id, name).number(functionFilename, file))
	}
	return id
}

func (w *profileWriter) stringID(text string) uint64 {
	id, known := w.stringIDs[text]
	if !known {
		id, w.nextString = w.nextString, w.nextString+1
		w.stringIDs[text] = id
		w.strings = w.strings.nested(profileString, []byte(text))
	}
	return id
}
