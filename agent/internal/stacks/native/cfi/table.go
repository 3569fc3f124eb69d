// Package cfi finds a function's caller from the call frame information in .eh_frame, as the
// Linux Standard Base and section 6.4 of DWARF 5 describe it. Addresses are the file's own.
package cfi

import (
	"math"
	"slices"
	"sort"

	"github.com/sandprof/sandprof/agent/internal/stacks/native/elf"
)

// The encodings of a pointer: a format in the low four bits, and above them what it is relative to.
const (
	formatWord   = 0x0
	formatULEB   = 0x1
	formatUint16 = 0x2
	formatUint32 = 0x3
	formatUint64 = 0x4
	formatSLEB   = 0x9
	formatInt16  = 0xa
	formatInt32  = 0xb
	formatInt64  = 0xc

	fromItself = 0x10
	fromHeader = 0x30
)

const (
	// maxEntry bounds one function's description, and so the time that it takes.
	maxEntry = 256 << 10
	// minEntry is the size of the shortest description.
	minEntry = 16
	// maxScanned bounds the entries that Index reads.
	maxScanned = 1 << 20
)

// Table is one file's .eh_frame.
type Table struct {
	cursor *elf.Cursor
	frames elf.Extent
	// sorted is the linker's search table, whose entries are relative to the address header.
	sorted elf.Extent
	header uint64
	// index stands in for it, with each function's distance from base above its entry's offset in frames.
	index []uint64
	base  uint64
	// common is the last that was read.
	common common
}

// common is a CIE: what the descriptions of many functions share.
type common struct {
	at, program, end      uint64
	codeFactor            uint64
	dataFactor            int64
	encoding              byte
	augmented, interrupts bool
}

// Function is an FDE: the description of a stretch of code.
type Function struct {
	Start, Size  uint64
	program, end uint64
	common       common
}

// New gives a file's table, which may be empty.
func New(file *elf.File) *Table {
	t := &Table{cursor: file.Cursor(), frames: file.EHFrame, base: file.Base(), header: file.EHFrameHeader.Address}
	c, header := t.cursor, file.EHFrameHeader
	c.Reset(header.Offset, header.End())
	version, framesEncoding, countEncoding, tableEncoding := c.Byte(), c.Byte(), c.Byte(), c.Byte()
	frames, _ := t.pointer(framesEncoding, header)
	count, ok := t.pointer(countEncoding, header)
	if ok && version == 1 && tableEncoding == fromHeader|formatInt32 {
		t.frames, t.sorted = file.From(frames), elf.Extent{Offset: c.At, Size: min(count, (c.End-c.At)/8, math.MaxInt32) * 8}
	}
	return t
}

// IndexSize is the most room that Index could use. It is 0 where the linker has left a search table, as it does for all but static programs.
func (t *Table) IndexSize() int {
	if t.sorted.Size > 0 {
		return 0
	}
	return int(min(t.frames.Size/minEntry, maxScanned))
}

// Index lists as many functions as fit in room, and returns their number. The table uses room until the next call.
func (t *Table) Index(room []uint64) int {
	t.index = room[:0]
	for at, i := t.frames.Offset, 0; i < maxScanned && len(t.index) < len(room) && t.enter(at); i++ {
		next := t.cursor.End
		if f, ok := t.function(at); ok && f.Start-t.base <= math.MaxUint32 && at-t.frames.Offset <= math.MaxUint32 {
			t.index = append(t.index, (f.Start-t.base)<<32|(at-t.frames.Offset))
		}
		at = next
	}
	slices.Sort(t.index)
	return len(t.index)
}

// Find gives the function that holds an address.
func (t *Table) Find(address uint64) (Function, bool) {
	at, ok := t.search(address)
	if !ok {
		return Function{}, false
	}
	f, ok := t.function(at)
	return f, ok && address-f.Start < f.Size
}

func (t *Table) search(address uint64) (entry uint64, ok bool) {
	if t.sorted.Size == 0 {
		after, _ := slices.BinarySearch(t.index, (address-t.base)<<32|math.MaxUint32)
		if after == 0 {
			return 0, false
		}
		return t.frames.Offset + t.index[after-1]&math.MaxUint32, true
	}
	field := func(i, offset int) uint64 {
		return t.header + uint64(int32(t.cursor.UintAt(t.sorted.Offset+uint64(8*i+offset), 4)))
	}
	after := sort.Search(int(t.sorted.Size/8), func(i int) bool { return field(i, 0) > address })
	return field(after-1, 4) - t.frames.Address + t.frames.Offset, after > 0
}

// enter confines the cursor to the entry at an offset, after its length.
func (t *Table) enter(at uint64) bool {
	c := t.cursor
	c.Reset(at, t.frames.End())
	length := c.Uint(4)
	if c.Failed() || at < t.frames.Offset || length == 0 || length > min(maxEntry, c.End-c.At) {
		return false
	}
	c.End = c.At + length
	return true
}

func (t *Table) function(at uint64) (f Function, ok bool) {
	c := t.cursor
	if !t.enter(at) {
		return f, false
	}
	back := c.Uint(4)
	resume, end := c.At, c.End
	if back == 0 || !t.readCommon(resume-4-back) {
		return f, false
	}
	c.Reset(resume, end)
	f.common, f.end = t.common, end
	f.Start, ok = t.pointer(f.common.encoding, t.frames)
	f.Size, _ = t.pointer(f.common.encoding&0xf, t.frames)
	if f.common.augmented {
		c.Skip(c.ULEB())
	}
	f.program = c.At
	return f, ok && !c.Failed()
}

func (t *Table) readCommon(at uint64) bool {
	if t.common.at == at && at != 0 {
		return true
	}
	c := t.cursor
	if !t.enter(at) || c.Uint(4) != 0 {
		return false
	}
	var letters [8]byte
	version, augmentation := c.Byte(), c.Text(letters[:0], len(letters))
	entry := common{at: at, end: c.End, codeFactor: c.ULEB(), dataFactor: c.SLEB()}
	if version != 1 && version != 3 || c.ULEB() != RA {
		return false
	}
	entry.program = c.At
	for i, letter := range augmentation {
		switch {
		case i == 0 && letter != 'z':
			return false
		case i == 0:
			size := c.ULEB()
			entry.augmented, entry.program = true, c.At+size
		case letter == 'R':
			entry.encoding = c.Byte()
		case letter == 'P':
			t.pointer(c.Byte(), t.frames)
		case letter == 'L':
			c.Byte()
		case letter == 'S':
			entry.interrupts = true
		}
	}
	if c.Failed() || entry.program < at || entry.program > entry.end {
		return false
	}
	t.common = entry
	return true
}

// pointer reads a pointer that lies within an extent.
func (t *Table) pointer(encoding byte, within elf.Extent) (value uint64, ok bool) {
	c := t.cursor
	itself := c.At - within.Offset + within.Address
	switch format := encoding & 0xf; format {
	case formatWord, formatUint64, formatInt64:
		value = c.Uint(8)
	case formatUint16, formatUint32:
		value = c.Uint(1 << (format - 1))
	case formatInt16, formatInt32:
		value = uint64(c.Int(1 << (format - formatSLEB)))
	case formatULEB:
		value = c.ULEB()
	case formatSLEB:
		value = uint64(c.SLEB())
	default:
		return 0, false
	}
	switch encoding &^ 0xf {
	case 0:
	case fromItself:
		value += itself
	case fromHeader:
		value += t.header
	default:
		return 0, false
	}
	return value, !c.Failed()
}
