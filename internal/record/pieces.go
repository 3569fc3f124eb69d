package record

import (
	"bytes"
	"encoding/binary"
	"slices"

	"github.com/klauspost/compress/flate"
)

// Piece is a part of a section, compressed by itself, so that many records can be joined from it.
// Such a record is as valid as Pack's, but not the same bytes, so it is only for windows that are made up.
type Piece struct {
	deflated []byte
	size     int
}

// Stored is the number of bytes that the piece adds to a record.
func (p Piece) Stored() int { return len(p.deflated) }

// Cutter makes pieces. Its zero value is ready, and it is for one goroutine.
type Cutter struct {
	writer *flate.Writer
	out    bytes.Buffer
}

// Opening makes a record's first piece. Only that one can draw on the dictionary.
func (c *Cutter) Opening(data []byte) Piece { return c.cut(data, []byte(dictionary), false) }

// Profile makes a piece of a profile's whole fields.
func (c *Cutter) Profile(data []byte) Piece { return c.cut(data, nil, len(data) >= ownCodesFrom) }

func (c *Cutter) cut(data, primer []byte, byTable bool) Piece {
	const level = 7 // comes nearest to the size that Pack gives
	if c.writer == nil {
		c.writer, _ = flate.NewWriter(nil, level) // the level is valid
	}
	c.out.Reset()
	c.writer.ResetDict(&c.out, primer)
	for rest := data; len(rest) > 0; {
		size := len(rest)
		if byTable {
			size = tableSize(rest)
		}
		// A buffer takes all. Flushing ends on a whole byte, and leaves the stream open.
		_, _ = c.writer.Write(rest[:size])
		_ = c.writer.Flush()
		rest = rest[size:]
	}
	return Piece{bytes.Clone(c.out.Bytes()), len(data)}
}

// Verbatim makes a piece that is not compressed, which for a few hundred bytes is far quicker.
func Verbatim(data []byte) Piece {
	const largestBlock = 1<<16 - 1
	piece := Piece{make([]byte, 0, len(data)+5), len(data)}
	for block := range slices.Chunk(data, largestBlock) {
		size := uint16(len(block))
		piece.deflated = append(piece.deflated, 0, byte(size), byte(size>>8), ^byte(size), ^byte(size>>8))
		piece.deflated = append(piece.deflated, block...)
	}
	return piece
}

// Join appends to out the record whose two sections are made of these pieces.
func Join(out []byte, json, profile []Piece) []byte {
	const emptyLastBlock = "\x03\x00"
	start := len(out)
	out = append(out, make([]byte, headerSize)...)
	for _, section := range [][]Piece{json, profile} {
		size := 0
		for _, piece := range section {
			size += piece.size
		}
		out = binary.AppendUvarint(out, uint64(size))
	}
	for _, section := range [][]Piece{json, profile} {
		for _, piece := range section {
			out = append(out, piece.deflated...)
		}
	}
	out = append(out, emptyLastBlock...)
	seal(out[start:])
	return out
}
