// Package jfrtest writes small recordings for tests, with the types that async-profiler and the JDK share.
package jfrtest

import (
	"encoding/binary"
	"slices"
	"strconv"
	"strings"
	"time"
)

// types has a line for each: its name, then its fields as name:type. A star marks a constant, and brackets an array.
const types = `long
boolean
java.lang.String
jdk.types.Symbol string:java.lang.String
java.lang.Class name:*jdk.types.Symbol
java.lang.Thread osName:java.lang.String osThreadId:long
jdk.types.ThreadState name:java.lang.String
jdk.types.Method type:*java.lang.Class name:*jdk.types.Symbol descriptor:*jdk.types.Symbol hidden:boolean
jdk.types.StackFrame method:*jdk.types.Method lineNumber:long
jdk.types.StackTrace truncated:boolean frames:[]jdk.types.StackFrame
jdk.ActiveSetting id:long name:java.lang.String value:java.lang.String
jdk.ExecutionSample startTime:long sampledThread:*java.lang.Thread stackTrace:*jdk.types.StackTrace state:*jdk.types.ThreadState
jdk.NativeMethodSample startTime:long sampledThread:*java.lang.Thread stackTrace:*jdk.types.StackTrace
jdk.CPUTimeSample startTime:long eventThread:*java.lang.Thread stackTrace:*jdk.types.StackTrace samplingPeriod:long
profiler.WallClockSample startTime:long sampledThread:*java.lang.Thread stackTrace:*jdk.types.StackTrace state:*jdk.types.ThreadState samples:long
jdk.ObjectAllocationSample startTime:long eventThread:*java.lang.Thread stackTrace:*jdk.types.StackTrace weight:long
jdk.ObjectAllocationInNewTLAB startTime:long eventThread:*java.lang.Thread stackTrace:*jdk.types.StackTrace allocationSize:long tlabSize:long
jdk.ThreadPark startTime:long eventThread:*java.lang.Thread stackTrace:*jdk.types.StackTrace duration:long`

// The thread states.
const (
	Running  = 1
	Sleeping = 2
)

const headerSize = 68

// ID returns the number of a type.
func ID(name string) int {
	return 2 + slices.IndexFunc(strings.Split(types, "\n"), func(line string) bool { return strings.Fields(line)[0] == name })
}

// Method is a frame of a stack.
type Method struct {
	Class, Name, Descriptor string
	Line                    int
	Hidden                  bool
}

// Chunk is a chunk in the making. A tick is a microsecond.
type Chunk struct {
	start time.Time
	body  []byte
	keys  int
}

// New returns a chunk with its metadata.
func New(start time.Time) *Chunk {
	var table []any
	index := func(text string) int { table = append(table, text); return len(table) - 1 }
	lines := strings.Split(types, "\n")
	tree := []any{index("root"), 0, 1, index("metadata"), 0, len(lines)}
	for _, line := range lines {
		words := strings.Fields(line)
		tree = append(tree, index("class"), 2, index("name"), index(words[0]), index("id"), index(strconv.Itoa(ID(words[0]))), len(words)-1)
		for _, word := range words[1:] {
			name, of, _ := strings.Cut(word, ":")
			tree = append(tree, index("field"), 4, index("name"), index(name), index("class"), index(strconv.Itoa(ID(strings.TrimLeft(of, "*[]")))),
				index("constantPool"), index(strconv.FormatBool(of[0] == '*')), index("dimension"), index(strconv.Itoa(strings.Count(of, "["))), 0)
		}
	}
	c := &Chunk{start: start}
	c.add(slices.Concat([]any{0, 0, 0, 1, len(table)}, table, tree)...)
	c.constant("jdk.types.ThreadState", "STATE_RUNNABLE")
	c.constant("jdk.types.ThreadState", "STATE_SLEEPING")
	return c
}

func (c *Chunk) add(values ...any) {
	var data []byte
	for _, value := range values {
		switch value := value.(type) {
		case int:
			data = binary.AppendUvarint(data, uint64(value))
		case bool:
			data = append(data, map[bool]byte{true: 1}[value])
		case string:
			const utf8 = 3
			data = append(binary.AppendUvarint(append(data, utf8), uint64(len(value))), value...)
		}
	}
	size := len(data) + 4 // padded, as the JVM's is
	c.body = append(append(c.body, byte(size|0x80), byte(size>>7|0x80), byte(size>>14|0x80), byte(size>>21)), data...)
}

func (c *Chunk) constant(of string, values ...any) int {
	c.keys++
	c.add(append([]any{1, 0, 0, 0, false, 1, ID(of), 1, c.keys}, values...)...)
	return c.keys
}

// Thread returns the key of a thread.
func (c *Chunk) Thread(tid int) int { return c.constant("java.lang.Thread", "worker", tid) }

// Stack returns the key of a stack, given innermost first.
func (c *Chunk) Stack(truncated bool, methods ...Method) int {
	values := []any{truncated, len(methods)}
	symbol := func(text string) int { return c.constant("jdk.types.Symbol", text) }
	for _, m := range methods {
		class := c.constant("java.lang.Class", symbol(m.Class))
		values = append(values, c.constant("jdk.types.Method", class, symbol(m.Name), symbol(m.Descriptor), m.Hidden), m.Line)
	}
	return c.constant("jdk.types.StackTrace", values...)
}

// Event adds an event, with a value for each of its fields.
func (c *Chunk) Event(name string, values ...any) { c.add(append([]any{ID(name)}, values...)...) }

// Bytes returns the chunk as it is after a flush, or once it is finished.
func (c *Chunk) Bytes(finished bool) []byte {
	data := []byte("FLR\x00\x00\x02\x00\x01")
	for _, word := range []int64{int64(headerSize + len(c.body)), 0, headerSize, c.start.UnixNano(), 0, 0, 1e6} {
		data = binary.BigEndian.AppendUint64(data, uint64(word))
	}
	return append(append(data, map[bool]byte{false: 1}[finished], 0, 0, 1), c.body...)
}
