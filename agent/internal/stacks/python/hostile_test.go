package python

import (
	"errors"
	"hash/maphash"
	"slices"
	"testing"
	"unicode/utf8"

	"github.com/sandprof/sandprof/agent/internal/remote"
	"github.com/sandprof/sandprof/agent/internal/stacks"
	"github.com/sandprof/sandprof/agent/internal/stacks/python/layout"
	"github.com/sandprof/sandprof/agent/internal/stacks/python/locate"
)

const (
	imageBase = 0x10000
	imageSize = 8 << 10
	imageTID  = 7
)

// image is the memory of a made-up process, whose one thread is in outer;middle;inner.
type image struct {
	*layout.Layout
	data    []byte
	used    uint64
	batches bool

	runtime, interpreter, state uint64
	// frames is outermost first.
	frames []uint64
}

func (m *image) Batches() bool { return m.batches }
func (m *image) Close()        {}

func (m *image) Read(parts []remote.Part) error {
	for i, part := range parts {
		parts[i].Data = part.Data[:copy(part.Data, m.data[min(part.Address-imageBase, imageSize):])]
	}
	return nil
}

func (m *image) allocate(size uint64) uint64 {
	m.used += size
	return imageBase + m.used - size
}

func (m *image) at(address uint64) []byte { return m.data[address-imageBase:] }

func (m *image) set(address, value uint64) { le.PutUint64(m.at(address), value) }

func (m *image) newString(kind uint64, text string) uint64 {
	const compactASCII = 1 | 8 | 16
	address := m.allocate(64)
	m.set(address+m.ObjectType, kind)
	m.set(address+m.StringLength, uint64(len(text)))
	m.set(address+m.StringState, compactASCII<<m.StringKindBit)
	copy(m.at(address+m.StringASCII), text)
	return address
}

func newImage(t testing.TB, minor int, batches bool) *image {
	build, err := layout.New(layout.Version(3<<24|minor<<16|0x09F0), nil)
	must(t, err)
	m := &image{Layout: build, data: make([]byte, imageSize), batches: batches}
	m.runtime, m.interpreter, m.state = m.allocate(128), m.allocate(128), m.allocate(320)
	pthread, cframe := m.allocate(16), m.allocate(16)
	m.set(m.runtime+m.RuntimeInterpreters, m.interpreter)
	m.set(m.interpreter+m.InterpreterThreads, m.state)
	m.set(m.state+m.ThreadNativeID, imageTID)
	m.set(m.state+m.ThreadInterpreter, m.interpreter)
	m.set(m.state+m.ThreadPthread, pthread)
	m.set(pthread+8, imageTID)

	codeType, stringType, lines := m.allocate(64), m.allocate(176), m.allocate(48)
	copy(m.at(codeType), "code")
	m.set(codeType+m.TypeName, codeType)
	m.set(stringType+m.TypeFlags, stringFlag)
	m.set(lines+m.ObjectLength, 4)
	copy(m.at(lines+m.BytesData), "\xd7\x01\xdf\x01")

	var top uint64
	if m.HasEntryFrames() {
		top = m.allocate(m.FrameSize)
		m.at(top)[m.FrameOwner] = firstEntryOwner
	}
	for _, name := range []string{"outer", "middle", "inner"} {
		code, frame := m.allocate(256), m.allocate(128)
		m.set(code+m.ObjectType, codeType)
		m.set(code+m.ObjectLength, 16)
		m.set(code+m.CodeName, m.newString(stringType, name))
		m.set(code+m.CodeFile, m.newString(stringType, "f.py"))
		m.set(code+m.CodeLines, lines)
		m.set(frame, 1) // a reference count, in the versions where a frame has one
		m.set(frame+m.FrameCode, code)
		m.set(frame+m.FramePrevious, top)
		if m.HasDataStack() {
			m.set(frame+m.FrameInstruction, code+m.CodeBytecode+4)
		}
		m.frames, top = append(m.frames, frame), frame
	}
	if m.HasCFrame() {
		m.set(cframe+m.CFrameCurrent, top)
		top = cframe
	}
	m.set(m.state+m.ThreadFrame, top)
	return m
}

func (m *image) reader(t testing.TB) *reader {
	interpreter := locate.Interpreter{Layout: m.Layout, Runtime: m.runtime, GlibcTID: 8}
	r, err := newReader(&shared{seed: maphash.MakeSeed()}, interpreter, m, taskIDs{levels: 1})
	must(t, err)
	return r
}

func TestBrokenChains(t *testing.T) {
	const torn = "torn"
	cases := []struct {
		name   string
		minors []int
		damage func(m *image)
		want   string
	}{
		{"whole", []int{8, 10, 11, 12}, func(*image) {}, "outer;middle;inner"},
		{"cycle", []int{8, 11, 12}, func(m *image) { m.set(m.frames[0]+m.FramePrevious, m.frames[2]) }, torn},
		{"cycle of entry frames", []int{12}, func(m *image) {
			m.set(m.frames[0]+m.FramePrevious, m.frames[0])
			m.at(m.frames[0])[m.FrameOwner] = firstEntryOwner
		}, torn},
		{"wild pointer", []int{8, 12}, func(m *image) { m.set(m.frames[1]+m.FramePrevious, 1<<64-8) }, torn},
		{"not a code object", []int{8, 12}, func(m *image) { m.set(m.frames[1]+m.FrameCode, m.state) }, torn},
		{"outside its bytecode", []int{11, 12}, func(m *image) { m.set(m.frames[1]+m.FrameInstruction, 8) }, torn},
		{"generator has yielded", []int{11, 12}, func(m *image) {
			m.set(m.frames[1]+m.FramePrevious, 0)
			m.at(m.frames[1])[m.FrameOwner] = ownedByGenerator
		}, torn},
		{"frame is on the free list", []int{8, 10}, func(m *image) {
			m.set(m.frames[1], 0)
			m.set(m.frames[1]+m.FramePrevious, 0)
		}, torn},
		{"callee has returned", []int{11, 12}, func(m *image) {
			le.PutUint32(m.at(m.frames[1]+m.FrameStackTop), 1<<32-1)
		}, "outer;middle"},
		{"callee was pushed after the top was read", []int{12}, func(m *image) {
			cframe := le.Uint64(m.at(m.state + m.ThreadFrame))
			m.set(cframe+m.CFrameCurrent, m.frames[1])
		}, "outer;middle;inner"},
	}
	for _, c := range cases {
		for _, minor := range c.minors {
			m := newImage(t, minor, true)
			if m.HasDataStack() {
				m.packFrames()
			}
			r := m.reader(t)
			awaitStack(t, r, imageTID, "outer;middle;inner")
			c.damage(m)
			stack, err := r.Stack(imageTID, nil)
			got := functions(stack)
			if errors.Is(err, stacks.ErrTorn) {
				got += torn
			}
			if got != c.want {
				t.Errorf("%s in 3.%d: got %q, %v; want %s", c.name, minor, got, err, c.want)
			}
		}
	}
}

// packFrames makes each frame's locals reach the next frame, as on a data stack.
func (m *image) packFrames() {
	for i, frame := range m.frames[:len(m.frames)-1] {
		code := le.Uint64(m.at(frame + m.FrameCode))
		le.PutUint32(m.at(code+m.CodeLocals), uint32(m.frames[i+1]-frame-m.FrameSize)/8)
	}
}

func TestCyclicListsEnd(t *testing.T) {
	for _, link := range []func(m *image){
		func(m *image) { m.set(m.state+m.ThreadNext, m.state) },
		func(m *image) { m.set(m.interpreter+m.InterpreterNext, m.interpreter) },
	} {
		m := newImage(t, 12, true)
		link(m)
		if _, err := m.reader(t).Stack(imageTID, nil); !errors.Is(err, stacks.ErrTorn) {
			t.Errorf("got %v", err)
		}
	}
}

func TestPthreadIDOfOtherLayouts(t *testing.T) {
	const self, other = imageBase, imageBase + 4096
	arm64 := pthreadLayouts["arm64"]
	for name, c := range map[string]struct {
		offsets pthreadLayout
		words   map[uint64]uint64
	}{
		"glibc on arm64":     {arm64, map[uint64]uint64{0: 1, 208: imageTID}},
		"musl on arm64":      {arm64, map[uint64]uint64{0: self, 8: other, 16: other, 32: imageTID}},
		"lone musl on arm64": {arm64, map[uint64]uint64{0: self, 8: self, 16: self, 32: imageTID}},
		"old musl on arm64":  {arm64, map[uint64]uint64{0: self, 8: other, 16: self, 24: self, 40: 99, 56: imageTID}},
	} {
		m := &image{data: make([]byte, imageSize)}
		for offset, value := range c.words {
			m.set(self+offset, value)
		}
		var snapshot remote.Snapshot
		snapshot.Take(m, nil)
		if got := pthreadID(&snapshot, self, c.offsets, 0); got != imageTID {
			t.Errorf("%s: got %d", name, got)
		}
	}
}

// FuzzWalk overwrites words of a process between samples. Each ten bytes of
// input are a position and a value, which is turned into a pointer if it is odd.
func FuzzWalk(f *testing.F) {
	for minor := range uint8(6) {
		f.Add(minor, minor%2 == 0, []byte("\x70\x00\xff\xff\xff\xff\xff\xff\xff\x7f\x90\x00\x41\x03\x00\x00\x00\x00\x00\x00"))
	}
	f.Fuzz(func(t *testing.T, version uint8, batches bool, writes []byte) {
		m := newImage(t, 8+min(int(version%6), 4), batches)
		if version%6 == 5 { // 3.12 with per-thread bytecode stands for the later ones
			m.FrameCopy, m.CodeCopies = 48, 176
		}
		r := m.reader(t)
		awaitStack(t, r, imageTID, "inner")
		for write := range slices.Chunk(writes[:min(len(writes)/10, 32)*10], 10) {
			value := le.Uint64(write[2:])
			if value&1 != 0 {
				value = imageBase + value%m.used&^7
			}
			m.set(imageBase+8*uint64(le.Uint16(write))%m.used, value)
			stack, _ := r.Stack(imageTID, nil)
			if len(stack) > stacks.MaxDepth {
				t.Fatalf("%d frames", len(stack))
			}
			for _, frame := range stack {
				if text := frame.Function + frame.File; !utf8.ValidString(text) || len(text) > 4*(maxName+maxPath+2) || frame.Line < 0 {
					t.Fatalf("frame is %+v", frame)
				}
			}
		}
	})
}
