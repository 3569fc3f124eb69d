package jfr

import (
	"errors"
	"io"
	"unicode/utf16"
)

const (
	pageSize = 8 << 10
	// maxText is what is kept of a string.
	maxText = 1024
)

// pages caches the part of a file that its writer has done with.
type pages struct {
	file  io.ReaderAt
	slots []page
	// end is where that part ends.
	end int64
	// work counts the bytes decoded. Small events can refer to large constants, so it is held to allowed.
	work, allowed int64
}

type page struct {
	start int64
	data  []byte
}

// from returns at least one byte of the file, from an offset below end.
func (p *pages) from(offset int64) ([]byte, error) {
	start := offset &^ (pageSize - 1)
	slot := &p.slots[start/pageSize%int64(len(p.slots))]
	if slot.start != start || offset-start >= int64(len(slot.data)) {
		if slot.data == nil {
			slot.data = make([]byte, pageSize)
		}
		p.work += pageSize / 64
		n, err := p.file.ReadAt(slot.data[:min(pageSize, p.end-start)], start)
		slot.start, slot.data = start, slot.data[:n]
		if offset-start >= int64(n) {
			if err == nil || errors.Is(err, io.EOF) {
				err = errTruncated
			}
			return nil, err
		}
	}
	return slot.data[offset-start:], nil
}

// cursor decodes values between two offsets. After an error it gives zeros.
type cursor struct {
	pages   *pages
	at, end int64
	err     error
}

func (c *cursor) fail(err error) {
	if c.err == nil {
		c.err = err
	}
}

func (c *cursor) byte() byte {
	if c.pages.work++; c.at >= c.end || c.pages.work > c.pages.allowed {
		c.fail(errCorrupt)
	}
	if c.err != nil {
		return 0
	}
	data, err := c.pages.from(c.at)
	if err != nil {
		c.err = err
		return 0
	}
	c.at++
	return data[0]
}

// number reads an integer of up to nine bytes, of which the last has eight bits and the others seven.
func (c *cursor) number() (value uint64) {
	for shift := 0; shift < 56; shift += 7 {
		b := c.byte()
		if value |= uint64(b&0x7f) << shift; b < 0x80 {
			return value
		}
	}
	return value | uint64(c.byte())<<56
}

// count reads the number of things that follow, each of at least a byte.
func (c *cursor) count() int64 {
	n := c.number()
	if c.err != nil || n > uint64(c.end-c.at) {
		c.fail(errCorrupt)
		return 0
	}
	return int64(n)
}

func (c *cursor) skip(n int64) {
	if n > c.end-c.at {
		c.fail(errCorrupt)
		return
	}
	c.at += n
}

// The encodings of a string.
const (
	textNull = iota
	textEmpty
	textConstant
	textUTF8
	textUTF16
	textLatin1
)

// text reads a string, and keeps up to limit units of it. For one in the pool of strings it gives the key.
func (c *cursor) text(limit int64) (text string, key uint64) {
	encoding := c.byte()
	switch encoding {
	case textNull, textEmpty:
	case textConstant:
		key = c.number()
	case textUTF8:
		n := c.count()
		kept := make([]byte, min(n, limit))
		for i := range kept {
			kept[i] = c.byte()
		}
		c.skip(n - int64(len(kept)))
		text = string(kept)
	case textUTF16, textLatin1:
		n := c.count()
		kept := make([]uint16, 0, min(n, limit))
		for ; n > 0 && c.err == nil; n-- {
			var unit uint16
			if encoding == textLatin1 {
				unit = uint16(c.byte())
			} else {
				unit = uint16(c.number())
			}
			if int64(len(kept)) < limit {
				kept = append(kept, unit)
			}
		}
		text = string(utf16.Decode(kept))
	default:
		c.fail(errCorrupt)
	}
	return text, key
}
