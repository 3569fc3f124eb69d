package window

import (
	"encoding/binary"
	"errors"
	"fmt"

	"github.com/google/pprof/profile"
)

// parseStacks reads a hostile profile, and accepts only the shape that StackBuilder makes.
func parseStacks(data []byte) (*profile.Profile, error) {
	// Two bytes of input can cost the parser a hundred, so entries are counted first.
	// There are a location, a function and two strings for each frame.
	budget := storedStacks.stacks + 4*storedStacks.frames + 2*MaxStackMarks*maxMarkedRoots + 64
	if err := countFields(data, budget); err != nil {
		return nil, err
	}
	p, err := profile.ParseUncompressed(data)
	if err != nil {
		return nil, err
	}
	if err := p.CheckValid(); err != nil {
		return nil, err
	}
	if len(p.SampleType) != ValueCPU+1 {
		return nil, fmt.Errorf("%d values in a sample, want %d", len(p.SampleType), ValueCPU+1)
	}
	if len(p.Sample) == 0 || len(p.Sample) > storedStacks.stacks || len(p.Location) > storedStacks.frames {
		return nil, fmt.Errorf("%d stacks of %d frames, outside the limits of 1 to %d and %d",
			len(p.Sample), len(p.Location), storedStacks.stacks, storedStacks.frames)
	}
	return p, errors.Join(checkFrames(p), checkSamples(p))
}

// countFields fails if a protobuf message has more than budget fields.
func countFields(data []byte, budget int) error {
	for ; len(data) > 0; budget-- {
		if budget == 0 {
			return errors.New("too many entries")
		}
		tag, tagSize := binary.Uvarint(data)
		value, valueSize := binary.Uvarint(data[max(tagSize, 0):])
		if tagSize <= 0 || valueSize <= 0 {
			return errors.New("not a profile")
		}
		data = data[tagSize+valueSize:]
		if kind := tag & 7; kind == wireDelimited && value <= uint64(len(data)) {
			data = data[value:]
		} else if kind != wireVarint {
			return errors.New("not a profile")
		}
	}
	return nil
}

func checkFrames(p *profile.Profile) error {
	for _, function := range p.Function {
		for _, text := range [...]string{function.Name, function.SystemName, function.Filename} {
			if cleanText(text, maxTextBytes) != text {
				return fmt.Errorf("a name is not UTF-8, or is longer than %d bytes", maxTextBytes)
			}
		}
	}
	for _, location := range p.Location {
		if len(location.Line) != 1 || location.Line[0].Line < 0 || location.Line[0].Line > maxLine {
			return fmt.Errorf("location %d is not one line of one function", location.ID)
		}
	}
	return nil
}

func checkSamples(p *profile.Profile) error {
	var check cleaner
	left := [...]int64{ValueSamples: maxValue, ValueCPU: maxValue}
	levels := 0
	var marks []Mark
	for _, sample := range p.Sample {
		if depth := len(sample.Location); depth == 0 || depth > maxDepth {
			return fmt.Errorf("a stack has %d frames, outside 1 to %d", depth, maxDepth)
		}
		levels += len(sample.Location)
		marks = AppendMarks(marks[:0], sample)
		if check.tooMany("marks on a stack", len(marks)+len(sample.NumLabel), MaxStackMarks) {
			break
		}
		for _, mark := range marks {
			check.mark(&mark)
		}
		for i := range left {
			spend(&check, "a stack's value", &sample.Value[i], &left[i])
		}
	}
	check.tooMany("frames in all stacks", levels, storedStacks.levels)
	return check.fault
}
