package window

import (
	"encoding/binary"
	"errors"
	"fmt"
	"slices"
	"sync"
	"unicode/utf8"

	"github.com/google/pprof/profile"
)

// tables is a profile of the shape that pprofWriter makes, read without a heap object for each entry.
// A collector checks and sums thousands a second, which the library's model is too slow for.
type tables struct {
	strings   [][]byte
	functions []tableFunction
	locations []tableLocation
	samples   []tableSample
	// stacks has the samples' location ids, leaf first, and labels their keys and values.
	stacks, labels []uint64
	valueTypes     int
}

type tableFunction struct{ name, file uint64 }

type tableLocation struct{ function, line uint64 }

// tableSample's stack and labels end where the next one's begin.
type tableSample struct {
	stackEnd, labelsEnd int
	values              [valueCount]int64
}

var (
	spareTables   = sync.Pool{New: func() any { return new(tables) }}
	errNotProfile = errors.New("not a profile")
)

// withTables passes a hostile profile to use, once all of it has been checked.
func withTables(data []byte, use func(*tables)) error {
	t, _ := spareTables.Get().(*tables)
	defer func() {
		clear(t.strings)
		*t = tables{t.strings[:0], t.functions[:0], t.locations[:0], t.samples[:0], t.stacks[:0], t.labels[:0], 0}
		spareTables.Put(t)
	}()
	err := t.read(data)
	if err == nil {
		err = t.check()
	}
	if err != nil {
		return fmt.Errorf("invalid stacks: %w", err)
	}
	use(t)
	return nil
}

// fieldReader steps through a protobuf message.
type fieldReader struct {
	rest, bytes   []byte
	field, number uint64
	delimited     bool
	broken        bool
}

func (r *fieldReader) next() bool {
	if len(r.rest) == 0 {
		return false
	}
	// Most fields are a byte of tag and a byte of number or length.
	tag, tagSize, value, valueSize := uint64(r.rest[0]), 1, uint64(0x80), 1
	if len(r.rest) > 1 {
		value = uint64(r.rest[1])
	}
	if tag|value >= 0x80 {
		tag, tagSize = binary.Uvarint(r.rest)
		value, valueSize = binary.Uvarint(r.rest[max(tagSize, 0):])
	}
	r.delimited = tag&7 == wireDelimited
	if r.broken = tagSize <= 0 || valueSize <= 0 || !r.delimited && tag&7 != wireVarint; r.broken {
		return false
	}
	r.rest, r.field, r.number, r.bytes = r.rest[tagSize+valueSize:], tag>>3, value, nil
	if r.broken = r.delimited && value > uint64(len(r.rest)); r.delimited && !r.broken {
		r.bytes, r.rest = r.rest[:value], r.rest[value:]
	}
	return !r.broken
}

// appendNumbers takes a repeated field, packed or not, and stops once the list is longer than most.
func (r *fieldReader) appendNumbers(list []uint64, most int) []uint64 {
	if !r.delimited && len(list) <= most {
		return append(list, r.number)
	}
	for packed := r.bytes; len(packed) > 0 && len(list) <= most; {
		value, size := binary.Uvarint(packed)
		if size <= 0 {
			r.rest = []byte{0xff} // so that the next step fails
			break
		}
		list, packed = append(list, value), packed[size:]
	}
	return list
}

// numbersOf returns the first few fields of a message of numbers, by field number.
func numbersOf(message []byte) (numbers [5]uint64, ok bool) {
	r := fieldReader{rest: message}
	for r.next() {
		if r.field < uint64(len(numbers)) {
			numbers[r.field] = r.number
		}
	}
	return numbers, !r.broken
}

func (t *tables) read(data []byte) (err error) {
	// There are a location, a function and two strings for each frame.
	budget := storedStacks.stacks + 4*storedStacks.frames + 2*MaxStackMarks*maxMarkedRoots + 64
	r := fieldReader{rest: data}
	for ; err == nil && r.next(); budget-- {
		if budget == 0 {
			return errors.New("too many entries")
		}
		switch r.field {
		case profileSampleType:
			t.valueTypes++
		case profileSample:
			err = t.readSample(r.bytes)
		case profileLocation:
			err = t.readLocation(r.bytes)
		case profileFunction:
			numbers, ok := numbersOf(r.bytes)
			if t.functions = append(t.functions, tableFunction{numbers[functionName], numbers[functionFilename]}); !ok || numbers[functionID] != uint64(len(t.functions)) {
				err = errors.New("functions are not numbered in order")
			}
		case profileString:
			t.strings = append(t.strings, r.bytes)
		}
	}
	if r.broken {
		return errNotProfile
	}
	return err
}

func (t *tables) readSample(message []byte) error {
	stackStart, labelsStart := len(t.stacks), len(t.labels)
	values := make([]uint64, 0, valueCount+1)
	r := fieldReader{rest: message}
	for r.next() {
		switch r.field {
		case sampleLocationID:
			t.stacks = r.appendNumbers(t.stacks, stackStart+maxDepth)
		case sampleValue:
			values = r.appendNumbers(values, valueCount)
		case sampleLabel:
			numbers, ok := numbersOf(r.bytes)
			if t.labels = append(t.labels, numbers[labelKey], numbers[labelText]); !ok || len(t.labels)-labelsStart > 2*MaxStackMarks {
				return fmt.Errorf("marks on a stack are malformed, or over the limit of %d", MaxStackMarks)
			}
		}
	}
	switch depth := len(t.stacks) - stackStart; {
	case r.broken:
		return errNotProfile
	case len(values) != valueCount:
		return fmt.Errorf("%d values in a sample, want %d", len(values), valueCount)
	case depth == 0 || depth > maxDepth:
		return fmt.Errorf("a stack has %d frames, outside 1 to %d", depth, maxDepth)
	case len(t.stacks) > storedStacks.levels:
		return fmt.Errorf("frames in all stacks are over the limit of %d", storedStacks.levels)
	}
	t.samples = append(t.samples, tableSample{len(t.stacks), len(t.labels), [...]int64{int64(values[0]), int64(values[1]), int64(values[2])}})
	return nil
}

func (t *tables) readLocation(message []byte) error {
	var id, lines uint64
	var line [5]uint64
	r, ok := fieldReader{rest: message}, true
	for ok && r.next() {
		switch r.field {
		case locationID:
			id = r.number
		case locationLine:
			line, ok = numbersOf(r.bytes)
			lines++
		}
	}
	if t.locations = append(t.locations, tableLocation{line[lineFunctionID], line[lineNumber]}); !ok || r.broken || id != uint64(len(t.locations)) {
		return errors.New("locations are not numbered in order")
	}
	if lines != 1 || line[lineNumber] > maxLine {
		return fmt.Errorf("location %d is not one line of one function", id)
	}
	return nil
}

func (t *tables) check() error {
	switch {
	case t.valueTypes != valueCount:
		return fmt.Errorf("%d values in a sample, want %d", t.valueTypes, valueCount)
	case len(t.samples) == 0 || len(t.samples) > storedStacks.stacks || len(t.locations) > storedStacks.frames:
		return fmt.Errorf("%d stacks of %d frames, outside the limits of 1 to %d and %d",
			len(t.samples), len(t.locations), storedStacks.stacks, storedStacks.frames)
	case slices.ContainsFunc(t.strings, func(text []byte) bool { return len(text) > maxTextBytes || !utf8.Valid(text) }):
		return fmt.Errorf("a name is not UTF-8, or is longer than %d bytes", maxTextBytes)
	case slices.ContainsFunc(t.locations, func(l tableLocation) bool { return l.function-1 >= uint64(len(t.functions)) }):
		return errors.New("a location has a nil function, or one out of range")
	case slices.ContainsFunc(t.functions, func(f tableFunction) bool { return max(f.name, f.file) >= uint64(len(t.strings)) }),
		len(t.labels) > 0 && slices.Max(t.labels) >= uint64(len(t.strings)):
		return errors.New("a name's index is out of range")
	case slices.Min(t.stacks) == 0 || slices.Max(t.stacks) > uint64(len(t.locations)):
		return errors.New("a location's index is out of range")
	}
	var check cleaner
	left := [...]int64{ValueSamples: maxValue, ValueCPU: maxValue, ValueWait: maxValue}
	for i := range t.samples {
		for k := range left {
			spend(&check, "a stack's value", &t.samples[i].values[k], &left[k])
		}
	}
	for pair := range slices.Chunk(t.labels, 2) {
		if check.mark(&Mark{Kind(t.strings[pair[0]]), string(t.strings[pair[1]])}); len(t.strings[pair[0]]) == 0 || len(t.strings[pair[1]]) == 0 {
			check.failf("a mark on a stack has no kind or no name")
		}
	}
	return check.fault
}

// sample returns the location ids and the labels of one.
func (t *tables) sample(i int) (stack, labels []uint64) {
	var before tableSample
	if i > 0 {
		before = t.samples[i-1]
	}
	return t.stacks[before.stackEnd:t.samples[i].stackEnd], t.labels[before.labelsEnd:t.samples[i].labelsEnd]
}

// profile allocates each table in one piece.
func (t *tables) profile() *profile.Profile {
	texts := make([]string, len(t.strings))
	for i, text := range t.strings {
		texts[i] = string(text)
	}
	p := NewStackBuilder().profile
	p.Function, p.Location, p.Sample = pointers[profile.Function](len(t.functions)), pointers[profile.Location](len(t.locations)), pointers[profile.Sample](len(t.samples))
	for i, f := range t.functions {
		*p.Function[i] = profile.Function{ID: uint64(i + 1), Name: texts[f.name], Filename: texts[f.file]}
	}
	lines := make([]profile.Line, len(t.locations))
	for i, l := range t.locations {
		lines[i] = profile.Line{Function: p.Function[l.function-1], Line: int64(l.line)}
		*p.Location[i] = profile.Location{ID: uint64(i + 1), Line: lines[i : i+1 : i+1]}
	}
	locations, values := make([]*profile.Location, 0, len(t.stacks)), make([]int64, 0, len(t.samples)*valueCount)
	for i, sample := range p.Sample {
		stack, labels := t.sample(i)
		for _, id := range stack {
			locations = append(locations, p.Location[id-1])
		}
		values = append(values, t.samples[i].values[:]...)
		sample.Location, sample.Value = slices.Clip(locations[len(locations)-len(stack):]), slices.Clip(values[len(values)-valueCount:])
		var marks []Mark
		for pair := range slices.Chunk(labels, 2) {
			marks = append(marks, Mark{Kind(texts[pair[0]]), texts[pair[1]]})
		}
		sample.Label = labelsOf(marks)
	}
	return p
}

func pointers[T any](count int) []*T {
	values, each := make([]T, count), make([]*T, count)
	for i := range each {
		each[i] = &values[i]
	}
	return each
}
