package jfr

import (
	"strings"

	"github.com/sandprof/sandprof/window"
)

const (
	classString = "java.lang.String"
	classThread = "java.lang.Thread"
	classClass  = "java.lang.Class"
	classStack  = "jdk.types.StackTrace"
	classMethod = "jdk.types.Method"
	classSymbol = "jdk.types.Symbol"
	classState  = "jdk.types.ThreadState"

	// frameUnknown is a method that the recording does not name.
	frameUnknown = "[unknown]"
)

// pool finds the constants of one class by their offsets in the chunk.
type pool struct {
	class   *class
	offsets map[uint64]uint32
}

// constants are those of one chunk.
type constants struct {
	pages  *pages
	bounds bounds
	start  int64
	pools  map[string]*pool
	count  int
	// methods and frames are caches. A hidden method, such as a lambda's glue, has a nil frame.
	methods   map[uint64]*window.Frame
	frames    map[place]*window.Frame
	truncated *window.Frame
}

type place struct {
	method uint64
	line   int32
}

func newConstants(p *pages, b bounds, start int64) *constants {
	return &constants{
		pages: p, bounds: b, start: start, pools: map[string]*pool{},
		methods: map[uint64]*window.Frame{}, frames: map[place]*window.Frame{},
		truncated: &window.Frame{Function: window.FrameTruncated},
	}
}

// index notes where the constants of a checkpoint event are. The cursor is past its time.
func (k *constants) index(c *cursor, classes map[uint64]*class) {
	c.number() // its duration
	c.number() // the way to the one before
	c.byte()   // its purpose
	for pools := c.count(); pools > 0 && c.err == nil; pools-- {
		of := classes[c.number()]
		into := k.poolOf(of)
		for n := c.count(); n > 0 && c.err == nil; n-- {
			key := c.number()
			if into != nil && k.count < k.bounds.constants {
				before := len(into.offsets)
				into.offsets[key] = uint32(c.at - k.start)
				k.count += len(into.offsets) - before
			}
			c.instance(of, 0)
		}
	}
}

// poolOf returns nil for a class that samples do not need.
func (k *constants) poolOf(of *class) *pool {
	if of == nil {
		return nil
	}
	switch of.name {
	case classString, classThread, classClass, classStack, classMethod, classSymbol, classState:
		if k.pools[of.name] == nil {
			k.pools[of.name] = &pool{offsets: map[uint64]uint32{}}
		}
		k.pools[of.name].class = of
		return k.pools[of.name]
	}
	return nil
}

// find returns a cursor at a constant, and its fields. One that is missing has none, and a failed cursor.
func (k *constants) find(className string, key uint64) (cursor, []field) {
	if p := k.pools[className]; p != nil {
		if offset, ok := p.offsets[key]; ok {
			return cursor{pages: k.pages, at: k.start + int64(offset), end: k.pages.end}, p.class.fields
		}
	}
	return cursor{pages: k.pages, err: errCorrupt}, nil
}

// text reads a field that is a string, or the key of a string or of a constant that wraps one.
func (k *constants) text(c *cursor, f *field) string {
	if f.class == nil || f.array || !f.constant && f.class.shape != shapeText {
		c.value(f, 0)
		return ""
	}
	if f.constant {
		wrapped, _ := k.find(f.class.name, c.number())
		c = &wrapped
	}
	text, key := c.text(maxText)
	if key != 0 {
		pooled, _ := k.find(classString, key)
		text, _ = pooled.text(maxText)
	}
	return text
}

func (k *constants) thread(key uint64) int {
	c, fields := k.find(classThread, key)
	for i := 0; i < len(fields) && c.err == nil; i++ {
		if value := c.value(&fields[i], 0); fields[i].name == "osThreadId" {
			return int(max(int32(value), 0))
		}
	}
	return 0
}

// stack appends the frames of a stack trace.
func (k *constants) stack(key uint64, frames []*window.Frame) []*window.Frame {
	c, fields := k.find(classStack, key)
	truncated := false
	for i := 0; i < len(fields) && c.err == nil; i++ {
		f := &fields[i]
		if f.name != "frames" || !f.array || f.class == nil || len(f.class.fields) == 0 {
			truncated = c.value(f, 0) != 0 && f.name == "truncated" || truncated
			continue
		}
		for n := c.count(); n > 0 && c.err == nil; n-- {
			if len(frames) == MaxDepth-1 {
				return append(frames, k.truncated)
			}
			if frame := k.frame(readPlace(&c, f.class.fields)); frame != nil {
				frames = append(frames, frame)
			}
		}
	}
	if truncated && len(frames) > 0 {
		frames = append(frames, k.truncated)
	}
	return frames
}

func readPlace(c *cursor, fields []field) (p place) {
	for i := 0; i < len(fields) && c.err == nil; i++ {
		switch value := c.value(&fields[i], 0); fields[i].name {
		case "method":
			p.method = value
		case "lineNumber":
			p.line = max(int32(value), 0)
		}
	}
	return p
}

func (k *constants) frame(p place) *window.Frame {
	if frame, ok := k.frames[p]; ok {
		return frame
	}
	if len(k.frames) >= k.bounds.frames {
		clear(k.frames)
		clear(k.methods)
	}
	method, ok := k.methods[p.method]
	if !ok {
		method = k.method(p.method)
		k.methods[p.method] = method
	}
	var frame *window.Frame
	if method != nil {
		frame = &window.Frame{Function: method.Function, File: method.File, Line: int(p.line)}
	}
	k.frames[p] = frame
	return frame
}

func (k *constants) method(key uint64) *window.Frame {
	var owner, name, descriptor string
	c, fields := k.find(classMethod, key)
	for i := 0; i < len(fields) && c.err == nil; i++ {
		switch f := &fields[i]; f.name {
		case "type":
			owner = k.className(c.value(f, 0))
		case "name":
			name = k.text(&c, f)
		case "descriptor":
			descriptor = k.text(&c, f)
		default:
			if c.value(f, 0) != 0 && f.name == "hidden" {
				return nil
			}
		}
	}
	return nameMethod(owner, name, descriptor)
}

func (k *constants) className(key uint64) string {
	c, fields := k.find(classClass, key)
	for i := 0; i < len(fields) && c.err == nil; i++ {
		if fields[i].name == "name" {
			return k.text(&c, &fields[i])
		}
		c.value(&fields[i], 0)
	}
	return ""
}

// nameMethod takes a class in the JVM's spelling, with slashes. A recording names no source
// files, so the file is the one that javac would want for the outermost class.
func nameMethod(owner, name, descriptor string) *window.Frame {
	switch {
	case name == "":
		return &window.Frame{Function: frameUnknown}
	case owner == "" || descriptor == "()L;" || descriptor == "(Lk;)L;":
		// That is how async-profiler writes native and kernel functions, with the library as their class.
		return &window.Frame{Function: name, File: owner}
	}
	const lambda = "$$Lambda" // What follows it differs from run to run.
	if at := strings.Index(owner, lambda); at >= 0 {
		owner = owner[:at+len(lambda)]
	}
	file, simple := owner, strings.LastIndexByte(owner, '/')+1
	if inner := strings.IndexByte(owner[simple:], '$'); inner > 0 {
		file = owner[:simple+inner]
	}
	return &window.Frame{Function: strings.ReplaceAll(owner, "/", ".") + "." + name, File: file + ".java"}
}
