package window

import (
	"bytes"
	"encoding/binary"
	"errors"
	"fmt"
	"math/bits"
	"slices"

	"github.com/cespare/xxhash/v2"

	"github.com/sandprof/sandprof/internal/record"
)

// Parts is a record taken apart, for a store that keeps each frame and each stack once.
type Parts struct {
	// Fields is the record's JSON.
	Fields  []byte
	Samples []Sample
	// Programs sums the samples by program and marks, without CheckpointProgram. The Stack of each is the key of a frame.
	Programs []Sample
	// Terms are those that Samples need and that were not known.
	Terms []Term
	// Balanced means that the samples have exactly the CPU of each program, as an agent's do.
	Balanced bool
}

// Sample has the keys of two Terms, which are even. Marks is 0 for none.
type Sample struct {
	Stack, Marks uint64
	Values       [valueCount]int64
}

// Term is what a key stands for: a Frame, or the keys of Frames, root first. A mark is a frame whose File is its kind.
type Term struct {
	Key uint64
	Frame
	Frames []uint64
}

// Split is Check, and also takes the record apart. Keys are hashes under seed, which guests must not know.
func Split(stored []byte, seed uint64, known func(key uint64) bool) (*Window, *Parts, error) {
	fields, stacks, err := record.Unpack(stored)
	if err != nil {
		return nil, nil, err
	}
	w, err := decodeFields(stored, fields)
	if err != nil {
		return nil, nil, err
	}
	parts := &Parts{Fields: bytes.Clone(fields), Balanced: w.CPU() == 0}
	if len(stacks) > 0 {
		err = withTables(stacks, func(t *tables) {
			(&splitter{tables: t, Parts: parts, seed: seed, known: known}).split()
			parts.Balanced = t.balances(w.Programs)
		})
	}
	if err != nil {
		return nil, nil, err
	}
	return w, parts, nil
}

type splitter struct {
	*tables
	*Parts
	seed  uint64
	known func(uint64) bool
	// texts are the hashes of the strings, and frames the keys of the locations.
	texts, frames []uint64
	defined       map[uint64]bool
}

func (s *splitter) split() {
	s.texts, s.frames = make([]uint64, len(s.strings)), make([]uint64, len(s.locations))
	var digest xxhash.Digest
	for i, text := range s.strings {
		digest.ResetWithSeed(s.seed)
		_, _ = digest.Write(text) // it takes all
		s.texts[i] = digest.Sum64()
	}
	for i, l := range s.locations {
		f := s.functions[l.function-1]
		s.frames[i] = s.frameKey(f.name, f.file, l.line)
	}
	s.Samples = make([]Sample, len(s.samples))
	places := map[[2]uint64]int{}
	for i := range s.samples {
		stack, labels := s.sample(i)
		s.Samples[i] = Sample{s.stackKey(stack), s.marksKey(labels), s.samples[i].values}
		if string(s.strings[s.rootName(i)]) == CheckpointProgram {
			continue
		}
		root := [2]uint64{s.frames[stack[len(stack)-1]-1], s.Samples[i].Marks}
		if places[root] == 0 {
			s.Programs = append(s.Programs, Sample{Stack: root[0], Marks: root[1]})
			places[root] = len(s.Programs)
		}
		sums := &s.Programs[places[root]-1].Values
		for k, value := range s.samples[i].values {
			sums[k] += value
		}
	}
}

// mix folds a value into a hash by a wide multiplication, both of whose factors depend on the seed.
func (s *splitter) mix(hash, value uint64) uint64 {
	high, low := bits.Mul64(hash^s.seed^0x9e3779b97f4a7c15, value^bits.RotateLeft64(s.seed, 29)^0xd6e8feb86659fd93)
	return (high ^ low) &^ 1
}

func (s *splitter) frameKey(name, file, line uint64) uint64 {
	return s.mix(s.mix(s.texts[name], s.texts[file]), line)
}

func (s *splitter) stackKey(stack []uint64) (key uint64) {
	for _, id := range stack {
		key = s.mix(key, s.frames[id-1])
	}
	if s.isNew(key) {
		frames := make([]uint64, 0, len(stack))
		for _, id := range slices.Backward(stack) {
			l := s.locations[id-1]
			f := s.functions[l.function-1]
			frames = append(frames, s.defineFrame(s.frames[id-1], f.name, f.file, l.line))
		}
		s.Terms = append(s.Terms, Term{Key: key, Frames: frames})
	}
	return key
}

func (s *splitter) marksKey(labels []uint64) (key uint64) {
	for pair := range slices.Chunk(labels, 2) {
		key = s.mix(^key, s.frameKey(pair[1], pair[0], 0))
	}
	if len(labels) > 0 && s.isNew(key) {
		var frames []uint64
		for pair := range slices.Chunk(labels, 2) {
			frames = append(frames, s.defineFrame(s.frameKey(pair[1], pair[0], 0), pair[1], pair[0], 0))
		}
		s.Terms = append(s.Terms, Term{Key: key, Frames: frames})
	}
	return key
}

func (s *splitter) defineFrame(key, name, file, line uint64) uint64 {
	if s.isNew(key) {
		s.Terms = append(s.Terms, Term{Key: key, Frame: Frame{string(s.strings[name]), string(s.strings[file]), int(line)}})
	}
	return key
}

func (s *splitter) isNew(key uint64) bool {
	if s.defined[key] || s.known(key) {
		return false
	} else if s.defined == nil {
		s.defined = map[uint64]bool{}
	}
	s.defined[key] = true
	return true
}

// Join makes a record of Fields and Samples, whose keys are among terms. Its bytes are not those that were split,
// so an original, whose id is given, comes back as a block of one that names it. For a block the id is zero.
func (p *Parts) Join(id ID, terms map[uint64]*Term) ([]byte, error) {
	end := bytes.LastIndexByte(p.Fields, '}')
	if end < 0 {
		return nil, errors.New("a window's fields are damaged")
	}
	fields := p.Fields
	if id != (ID{}) {
		// Of two equal names in an object the later counts.
		text, _ := id.MarshalText()
		fields = fmt.Appendf(slices.Clip(fields[:end]), `,"merged":1,"tip":"%s"}`, text)
	}
	w := newPprofWriter()
	locations := map[uint64]uint64{}
	var list []byte
	var marks []Mark
	for _, sample := range p.Samples {
		stack, labels := terms[sample.Stack], terms[sample.Marks]
		if stack == nil || labels == nil && sample.Marks != 0 {
			return nil, errLostTerm
		}
		list, marks = list[:0], marks[:0]
		for _, key := range slices.Backward(stack.Frames) {
			location := locations[key]
			if location == 0 && terms[key] == nil {
				return nil, errLostTerm
			} else if location == 0 {
				location = w.addLocation(terms[key].Frame)
				locations[key] = location
			}
			list = binary.AppendUvarint(list, location)
		}
		for i := 0; sample.Marks != 0 && i < len(labels.Frames); i++ {
			mark := terms[labels.Frames[i]]
			if mark == nil {
				return nil, errLostTerm
			}
			marks = append(marks, Mark{Kind(mark.File), mark.Function})
		}
		w.addSample(list, sample.Values, marks)
	}
	return record.PackQuickly(fields, w.profile())
}

var errLostTerm = errors.New("a window's stack is not among those that are stored")
