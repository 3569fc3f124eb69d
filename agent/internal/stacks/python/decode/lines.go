// Package decode interprets CPython's strings and line tables, whatever bytes they hold.
package decode

import "math"

// LineFormat is an encoding of the table from instructions to lines.
type LineFormat int

// The formats, which CPython describes in Objects/lnotab_notes.txt and InternalDocs/code_objects.md.
const (
	// Lnotab is co_lnotab of 3.8 and 3.9.
	Lnotab LineFormat = iota
	// Linetable is co_linetable of 3.10.
	Linetable
	// Locations is co_linetable from 3.11.
	Locations
)

// Run is a stretch of bytecode on one line. Start and End are byte offsets.
type Run struct {
	Start, End int32
	Line       int32
}

// Line returns the run that holds the instruction at offset. An instruction
// that the compiler gave no line counts as part of the line before it. One
// beyond the table has line 0, except in Lnotab, whose last line has no end.
func Line(format LineFormat, table []byte, firstLine, offset int32) Run {
	entries := cursor{format: format, table: table}
	run := Run{Line: firstLine}
	line := firstLine
	for {
		size, delta, ok := entries.next()
		if !ok {
			break
		}
		line += delta
		if size == 0 {
			continue // a step too large for one entry
		}
		if line != run.Line {
			if offset < run.End {
				break
			}
			run = Run{Start: run.End, End: run.End, Line: line}
		}
		run.End += min(size, math.MaxInt32-run.End)
	}
	if offset >= run.End {
		return Run{Start: run.End, End: math.MaxInt32}
	}
	run.Line = max(run.Line, 0)
	return run
}

type cursor struct {
	format LineFormat
	table  []byte
	// In Lnotab a pair's line step applies to the bytes of the following pair.
	pending int32
	done    bool
}

// next returns how many bytes the next entry covers, and its step from the line before.
func (c *cursor) next() (size, delta int32, ok bool) {
	if c.format == Locations {
		return c.nextLocation()
	}
	if len(c.table) < 2 {
		ok, c.done = c.format == Lnotab && !c.done, true
		return math.MaxInt32, c.pending, ok
	}
	size, delta = int32(c.table[0]), int32(int8(c.table[1]))
	c.table = c.table[2:]
	if c.format == Lnotab {
		delta, c.pending = c.pending, delta
	} else if delta == math.MinInt8 {
		delta = 0 // no line
	}
	return size, delta, true
}

// The kinds of location entry that move the line.
const (
	kindNextLine     = 11
	kindLineAfter    = 12
	kindNoColumns    = 13
	kindLong         = 14
	startsEntry      = 0x80
	varintContinues  = 0x40
	varintDigitWidth = 6
)

func (c *cursor) nextLocation() (size, delta int32, ok bool) {
	if len(c.table) == 0 {
		return 0, 0, false
	}
	head, end := c.table[0], 1
	for end < len(c.table) && c.table[end]&startsEntry == 0 {
		end++
	}
	switch head >> 3 & 15 {
	case kindNextLine:
		delta = 1
	case kindLineAfter:
		delta = 2
	case kindNoColumns, kindLong:
		delta = signedVarint(c.table[1:end])
	}
	c.table = c.table[end:]
	return 2 * int32(head&7+1), delta, true
}

func signedVarint(data []byte) int32 {
	var value uint32
	for i, digit := range data {
		value |= uint32(digit&(varintContinues-1)) << (varintDigitWidth * i)
		if digit&varintContinues == 0 {
			break
		}
	}
	if value&1 != 0 {
		return -int32(value >> 1)
	}
	return int32(value >> 1)
}
