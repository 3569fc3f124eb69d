package window

import (
	"encoding/binary"
	"slices"
	"time"

	"github.com/google/pprof/profile"
)

// mostSummedBytes bounds a stackSum's keys and names. Beyond it a new stack counts under its program's FrameTruncated.
const mostSummedBytes = 16 << 20

// stackSum adds up the profiles of many records, straight from their tables.
type stackSum struct {
	texts    []string
	textIDs  map[string]uint32
	frames   []summedFrame
	frameIDs map[summedFrame]uint32
	// A stack's key is the number of its labels, those, and its frames from the leaf, each as four bytes.
	stacks map[string]*weight
	bytes  int

	// These are for one profile at a time.
	ownTexts, ownFrames []uint32
	key                 []byte
}

type summedFrame struct{ name, file, line uint32 }

func newStackSum() *stackSum {
	return &stackSum{textIDs: map[string]uint32{}, frameIDs: map[summedFrame]uint32{}, stacks: map[string]*weight{}}
}

// balances reports whether a profile has exactly the CPU of each program, as an agent's does.
func (t *tables) balances(programs map[string]Program) bool {
	byName := map[uint64]time.Duration{}
	for i, sample := range t.samples {
		byName[t.rootName(i)] += time.Duration(sample.values[ValueCPU])
	}
	var total time.Duration
	for name, cpu := range byName {
		if total += cpu; programs[string(t.strings[name])].CPU != cpu {
			return false
		}
	}
	return total == (&Window{Programs: programs}).CPU()
}

func (t *tables) rootName(sample int) uint64 {
	return t.functions[t.locations[t.stacks[t.samples[sample].stackEnd-1]-1].function-1].name
}

func (s *stackSum) add(t *tables) {
	// Ids are found when they are first needed, and 0 stands for not yet.
	s.ownTexts, s.ownFrames = append(s.ownTexts[:0], make([]uint32, len(t.strings))...), append(s.ownFrames[:0], make([]uint32, len(t.locations))...)
	text := func(index uint64) uint32 {
		if s.ownTexts[index] == 0 {
			s.ownTexts[index] = s.textID(t.strings[index])
		}
		return s.ownTexts[index]
	}
	for i, sample := range t.samples {
		stack, labels := t.sample(i)
		s.key = binary.LittleEndian.AppendUint32(s.key[:0], uint32(len(labels)))
		for _, index := range labels {
			s.key = binary.LittleEndian.AppendUint32(s.key, text(index))
		}
		if s.bytes > mostSummedBytes && len(stack) > 1 {
			s.key = binary.LittleEndian.AppendUint32(s.key, s.frameID(summedFrame{name: s.textID([]byte(FrameTruncated)), file: s.textID(nil)}))
			stack = stack[len(stack)-1:]
		}
		for _, id := range stack {
			if s.ownFrames[id-1] == 0 {
				location := t.locations[id-1]
				function := t.functions[location.function-1]
				s.ownFrames[id-1] = s.frameID(summedFrame{text(function.name), text(function.file), uint32(location.line)})
			}
			s.key = binary.LittleEndian.AppendUint32(s.key, s.ownFrames[id-1])
		}
		sum := s.stacks[string(s.key)]
		if sum == nil {
			sum = new(weight)
			s.stacks[string(s.key)], s.bytes = sum, s.bytes+len(s.key)+entryBytes
		}
		*sum = sum.plus(weightOf(sample.values[:]))
	}
}

// entryBytes is about what a map's entry costs beside its key.
const entryBytes = 48

func (s *stackSum) textID(text []byte) uint32 {
	id := s.textIDs[string(text)]
	if id == 0 {
		s.texts = append(s.texts, string(text))
		id, s.bytes = uint32(len(s.texts)), s.bytes+len(text)+entryBytes
		s.textIDs[s.texts[id-1]] = id
	}
	return id
}

func (s *stackSum) frameID(frame summedFrame) uint32 {
	id := s.frameIDs[frame]
	if id == 0 {
		s.frames = append(s.frames, frame)
		id, s.bytes = uint32(len(s.frames)), s.bytes+entryBytes
		s.frameIDs[frame] = id
	}
	return id
}

// profile is nil if nothing was added.
func (s *stackSum) profile() *profile.Profile {
	builder, locations := NewStackBuilder(), make([]*profile.Location, len(s.frames))
	for i, frame := range s.frames {
		locations[i] = builder.location(Frame{s.texts[frame.name-1], s.texts[frame.file-1], int(frame.line)})
	}
	var ids []uint32
	for key, sum := range s.stacks {
		ids = ids[:0]
		for word := range slices.Chunk([]byte(key), 4) {
			ids = append(ids, binary.LittleEndian.Uint32(word))
		}
		var marks []Mark
		for pair := range slices.Chunk(ids[1:1+ids[0]], 2) {
			marks = append(marks, Mark{Kind(s.texts[pair[0]-1]), s.texts[pair[1]-1]})
		}
		stack := make([]*profile.Location, 0, len(ids))
		for _, id := range ids[1+ids[0]:] {
			stack = append(stack, locations[id-1])
		}
		builder.addSample(stack, *sum, labelsOf(marks))
	}
	return builder.Profile()
}
