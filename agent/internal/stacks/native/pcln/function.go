package pcln

import (
	"math"

	"github.com/sandprof/sandprof/agent/internal/stacks/native/elf"
)

const (
	flagTopFrame = 1
	flagWritesSP = 2

	valuesOfInlining = 2
	dataOfInlining   = 3

	maxInlining = 32
	// maxValues bounds the bytes of one function's table of values.
	maxValues = 256 << 10
)

// Function is a runtime._func.
type Function struct {
	table      *Table
	Start, end uint64
	name, unit uint64
	flags      byte
	// These are tables of a value for each address.
	frameSizes, files, lines uint64
	// tables is where the offsets of further such tables are listed, and after them those of other data.
	tables, valueTables uint64
	dataTables          byte
}

// Outermost reports whether stacks begin with this function.
func (f *Function) Outermost() bool { return f.flags&flagTopFrame != 0 }

// SwitchesStacks reports whether the function sets the stack pointer, so that its frame's size does not lead to its caller.
func (f *Function) SwitchesStacks() bool { return f.flags&flagWritesSP != 0 }

// FrameSize is how far the function has lowered the stack pointer at an address.
func (f *Function) FrameSize(address uint64) (int32, bool) { return f.value(f.frameSizes, address) }

// Name appends the function's name.
func (f *Function) Name(buffer []byte) []byte { return f.table.textAt(f.table.names+f.name, buffer) }

// File appends the name of the file that the function is written in.
func (f *Function) File(buffer []byte) []byte {
	t := f.table
	file, ok := f.value(f.files, f.Start)
	if !ok {
		return buffer
	}
	return t.textAt(t.files+t.cursor.UintAt(t.units+4*(f.unit+uint64(file)), 4), buffer)
}

// Line gives the line of the function's own that an address belongs to: for inlined code, that of the call. It is 0 if unknown.
func (f *Function) Line(address uint64) int {
	c := f.table.cursor
	var inlining uint64
	if f.valueTables > valuesOfInlining {
		inlining = c.UintAt(f.tables+4*valuesOfInlining, 4)
	}
	for range maxInlining {
		call, inlined := f.value(inlining, address)
		if !inlined {
			line, _ := f.value(f.lines, address)
			return int(line)
		}
		if address = f.placeOfCall(uint64(call)); address == 0 {
			break
		}
	}
	return 0
}

// placeOfCall reads parentPc from a runtime.inlinedCall.
func (f *Function) placeOfCall(call uint64) uint64 {
	t, c := f.table, f.table.cursor
	size, field := uint64(16), uint64(8)
	if t.old {
		size, field = 20, 16
	}
	tree := c.UintAt(f.tables+4*(f.valueTables+dataOfInlining), 4)
	at := tree + call*size + field
	if f.dataTables <= dataOfInlining || tree == math.MaxUint32 || at >= t.funcData.Size {
		return 0
	}
	if address := f.Start + c.UintAt(t.funcData.Offset+at, 4); address < f.end {
		return address
	}
	return 0
}

// value runs a table of steps in value and in address. A negative value counts as none.
func (f *Function) value(table, address uint64) (int32, bool) {
	t, c := f.table, f.table.cursor
	if table == 0 {
		return 0, false
	}
	c.Reset(t.values+table, min(t.values+table+maxValues, t.end))
	for value, at := int32(-1), f.Start; c.More(); {
		zigzag := uint32(c.ULEB())
		if zigzag == 0 && at != f.Start {
			break
		}
		value += int32(zigzag>>1) ^ -int32(zigzag&1)
		if at += c.ULEB() * t.quantum; address < at {
			return max(value, 0), value >= 0
		}
	}
	return 0, false
}

func (t *Table) textAt(offset uint64, buffer []byte) []byte {
	t.cursor.Reset(offset, t.end)
	return t.cursor.Text(buffer, elf.MaxName)
}
