package native

import (
	"strings"

	"github.com/ianlancetaylor/demangle"

	"github.com/sandprof/sandprof/agent/internal/stacks"
	"github.com/sandprof/sandprof/window"
)

const (
	// nameBits bounds a name to 512 bytes.
	nameBits = 9
	// These are what an entry takes in each map, with its share of empty slots, and for a function with its frame.
	siteBytes     = 56
	functionBytes = 128
)

var (
	generatedFrame = window.Frame{Function: "[jit]"}
	unknownFrame   = window.Frame{Function: "[unknown]"}
	truncatedFrame = window.Frame{Function: window.FrameTruncated}
)

type functionKey struct {
	start site
	line  int
}

// nameCache starts afresh when it is full.
type nameCache struct {
	bySite     map[site]*window.Frame
	byFunction map[functionKey]*window.Frame
	bytes      int
}

// Name appends the frames of a program counter and its return addresses to buffer, innermost first.
func (s *Space) Name(pcs []uint64, whole bool, buffer []*window.Frame) []*window.Frame {
	defer s.store.settle()
	s.refresh()
	limit := len(buffer) + stacks.MaxDepth - 1
	var previous *window.Frame
	for i, pc := range pcs {
		if len(buffer) == limit {
			whole = false
			break
		}
		if i > 0 {
			pc-- // into the call
		}
		frame := s.frameAt(pc)
		if frame != previous || frame != &generatedFrame && frame != &unknownFrame {
			buffer = append(buffer, frame)
		}
		previous = frame
	}
	if !whole {
		buffer = append(buffer, &truncatedFrame)
	}
	return buffer
}

func (s *Space) frameAt(pc uint64) *window.Frame {
	m := s.find(pc)
	if m == nil {
		return &unknownFrame
	}
	if m.Path == "" {
		return &generatedFrame
	}
	i, cache := s.imageOf(m), &s.store.names
	if i.headers == nil && strings.HasPrefix(m.Path, "/memfd:") {
		return &generatedFrame
	}
	at := site{uint64(i.serial), pc - m.Start + m.Offset}
	frame := cache.bySite[at]
	if frame == nil {
		if cache.bySite == nil || cache.bytes > maxNameBytes-8<<10 {
			*cache = nameCache{bySite: map[site]*window.Frame{}, byFunction: map[functionKey]*window.Frame{}}
		}
		frame = s.store.readFrame(i, at.offset)
		cache.bySite[at] = frame
		cache.bytes += siteBytes
	}
	return frame
}

func (s *Store) readFrame(i *image, offset uint64) *window.Frame {
	address, ok := i.address(offset)
	if !ok {
		return s.unnamed(i, offset)
	}
	if f, ok := i.goFunction(address); ok {
		line := f.Line(address)
		return s.intern(i, offset-(address-f.Start), line, func() window.Frame {
			return window.Frame{Function: shortened(string(f.Name(s.buffer()[:0]))), File: string(f.File(s.buffer()[:0])), Line: line}
		})
	}
	f, described := s.function(i, address)
	symbols := s.symbolsOf(i)
	complete := !i.exportsOnly && !i.headers.IsStub(address)
	// A symbol without a size is believed where the unwind table agrees, or has nothing to say and no symbol is missing.
	if symbol, ok := symbols.Find(address); ok && (symbol.Size > 0 || described && f.Start == symbol.Address || !described && complete) {
		if name := symbols.Name(symbol, s.buffer()[:0]); len(name) > 0 {
			return s.intern(i, offset-(address-symbol.Address), 0, func() window.Frame {
				return window.Frame{Function: readable(string(name)), File: i.key.path}
			})
		}
	}
	if described {
		offset -= address - f.Start
	}
	return s.unnamed(i, offset)
}

func (s *Store) unnamed(i *image, offset uint64) *window.Frame {
	const noSymbol = -1
	return s.intern(i, offset, noSymbol, func() window.Frame {
		u := window.Unnamed{File: i.key.path, Segment: min(i.mapping.Offset, offset), Offset: offset}
		if i.headers != nil {
			u.BuildID = i.headers.BuildID
		}
		return u.Frame()
	})
}

func (s *Store) intern(i *image, start uint64, line int, read func() window.Frame) *window.Frame {
	key := functionKey{site{uint64(i.serial), start}, line}
	frame := s.names.byFunction[key]
	if frame == nil {
		frame = new(read())
		s.names.byFunction[key] = frame
		s.names.bytes += functionBytes + len(frame.Function) + len(frame.File)
	}
	return frame
}

// readable demangles a name of C++ or Rust, without its parameters or its hash.
func readable(symbol string) (name string) {
	if !strings.HasPrefix(symbol, "_Z") && !strings.HasPrefix(symbol, "_R") {
		return shortened(symbol)
	}
	defer func() {
		if recover() != nil {
			name = shortened(symbol)
		}
	}()
	return shortened(demangle.Filter(symbol, demangle.NoParams, demangle.NoEnclosingParams, demangle.MaxLength(nameBits)))
}

// shortened also copies the name, which may be the start of a much longer one.
func shortened(name string) string {
	return strings.Clone(strings.ToValidUTF8(name[:min(len(name), 1<<nameBits)], "?"))
}
