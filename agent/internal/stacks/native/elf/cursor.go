package elf

import "io"

// Cursor reads little-endian fields from a stretch of a file. After a read past
// its end it gives zeros, and Failed is true until the next Reset.
type Cursor struct {
	reader io.ReaderAt
	// At is the offset of the next byte, and End that of the first that may not be read.
	At, End uint64
	failed  bool

	bufferAt, buffered uint64
	buffer             [128]byte
}

// Reset moves the cursor to a stretch.
func (c *Cursor) Reset(at, end uint64) { c.At, c.End, c.failed = at, end, false }

// Failed reports whether a read has failed.
func (c *Cursor) Failed() bool { return c.failed }

// More reports whether there is something left to read.
func (c *Cursor) More() bool { return !c.failed && c.At < c.End }

// Skip passes over some bytes.
func (c *Cursor) Skip(count uint64) {
	if c.At > c.End || count > c.End-c.At {
		c.failed = true
		return
	}
	c.At += count
}

// Byte reads one byte.
func (c *Cursor) Byte() byte {
	if !c.More() || c.At-c.bufferAt >= c.buffered && !c.fill() {
		c.failed = true
		return 0
	}
	c.At++
	return c.buffer[c.At-1-c.bufferAt]
}

func (c *Cursor) fill() bool {
	c.bufferAt, c.buffered = c.At, 0
	if c.At < maxOffset {
		n, _ := c.reader.ReadAt(c.buffer[:], int64(c.At))
		c.buffered = uint64(n)
	}
	return c.buffered > 0
}

// Uint reads an unsigned number of 1 to 8 bytes.
func (c *Cursor) Uint(size int) (value uint64) {
	for i := range size {
		value |= uint64(c.Byte()) << (8 * i)
	}
	return value
}

// Int reads a signed number of 1 to 8 bytes.
func (c *Cursor) Int(size int) int64 {
	spare := 64 - 8*size
	return int64(c.Uint(size)<<spare) >> spare
}

// UintAt reads an unsigned number anywhere in the file.
func (c *Cursor) UintAt(offset uint64, size int) uint64 {
	c.Reset(offset, offset+uint64(size))
	return c.Uint(size)
}

// ULEB reads an unsigned LEB128 number.
func (c *Cursor) ULEB() uint64 {
	value, _ := c.leb()
	return value
}

// SLEB reads a signed LEB128 number.
func (c *Cursor) SLEB() int64 {
	value, bits := c.leb()
	spare := max(64-bits, 0)
	return int64(value<<spare) >> spare
}

func (c *Cursor) leb() (value uint64, bits int) {
	for bits < 64 {
		b := c.Byte()
		value |= uint64(b&0x7f) << bits
		if bits += 7; b < 0x80 {
			return value, bits
		}
	}
	c.failed = true
	return 0, bits
}

// Text appends a string that ends in NUL, or its first limit bytes.
func (c *Cursor) Text(text []byte, limit int) []byte {
	for range limit {
		b := c.Byte()
		if b == 0 {
			break
		}
		text = append(text, b)
	}
	return text
}
