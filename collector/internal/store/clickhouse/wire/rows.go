package wire

import (
	"bufio"
	"encoding/binary"
	"errors"
	"io"
	"math"
)

// Rows is RowBinary on its way out. Each method appends one value.
type Rows []byte

// Byte appends a UInt8.
func (r *Rows) Byte(n uint8) { *r = append(*r, n) }

// Short appends a UInt16 or a Date.
func (r *Rows) Short(n uint16) { *r = binary.LittleEndian.AppendUint16(*r, n) }

// Uint appends a UInt64.
func (r *Rows) Uint(n uint64) { *r = binary.LittleEndian.AppendUint64(*r, n) }

// Int appends an Int64.
func (r *Rows) Int(n int64) { r.Uint(uint64(n)) }

// Float appends a Float64.
func (r *Rows) Float(n float64) { r.Uint(math.Float64bits(n)) }

// Length begins an Array.
func (r *Rows) Length(n int) { *r = binary.AppendUvarint(*r, uint64(n)) }

// Fixed appends a FixedString.
func (r *Rows) Fixed(text []byte) { *r = append(*r, text...) }

// Text appends a String.
func (r *Rows) Text(text string) { r.Length(len(text)); *r = append(*r, text...) }

// Bytes appends a String.
func (r *Rows) Bytes(text []byte) { r.Length(len(text)); r.Fixed(text) }

// Put appends an Array.
func Put[T any](r *Rows, list []T, put func(T)) {
	r.Length(len(list))
	for _, item := range list {
		put(item)
	}
}

// Answer is RowBinary on its way in. Each method reads one value, which is zero after an error.
type Answer struct {
	end  func()
	in   *bufio.Reader
	err  error
	word [8]byte
	// failed words an error.
	failed func(error) error
}

// Next reports whether another row follows.
func (a *Answer) Next() bool {
	if a.err != nil {
		return false
	} else if _, err := a.in.Peek(1); err != nil {
		if err != io.EOF { // a wrapped one is not the end
			a.err = err
		}
		return false
	}
	return true
}

// Close ends the request.
func (a *Answer) Close() { a.end() }

// Err is that of any read.
func (a *Answer) Err() error {
	if a.err != nil {
		return a.failed(a.err)
	}
	return nil
}

// Fixed reads a FixedString.
func (a *Answer) Fixed(into []byte) {
	if a.err == nil {
		_, a.err = io.ReadFull(a.in, into)
	}
	if a.err != nil {
		clear(into)
	}
}

// number returns the next bytes, where it can without copying them.
func (a *Answer) number(size int) []byte {
	if a.err != nil || a.in.Buffered() < size {
		a.Fixed(a.word[:size])
		return a.word[:size]
	}
	// Neither fails on what is buffered.
	word, _ := a.in.Peek(size)
	_, _ = a.in.Discard(size)
	return word
}

// Byte reads a UInt8.
func (a *Answer) Byte() uint8 { return a.number(1)[0] }

// Short reads a UInt16 or a Date.
func (a *Answer) Short() uint16 { return binary.LittleEndian.Uint16(a.number(2)) }

// Uint reads a UInt64.
func (a *Answer) Uint() uint64 { return binary.LittleEndian.Uint64(a.number(8)) }

// Int reads an Int64.
func (a *Answer) Int() int64 { return int64(a.Uint()) }

// Float reads a Float64.
func (a *Answer) Float() float64 { return math.Float64frombits(a.Uint()) }

// Length reads that of an Array.
func (a *Answer) Length() int {
	const longest = 64 << 20
	var n uint64
	if a.err == nil {
		if n, a.err = binary.ReadUvarint(a.in); a.err == nil && n > longest {
			a.err = errors.New("a value is longer than any that sandprof stores")
		}
	}
	if a.err != nil {
		return 0
	}
	return int(n)
}

// Bytes reads a String.
func (a *Answer) Bytes() []byte {
	text := make([]byte, a.Length())
	a.Fixed(text)
	return text
}

// Text reads a String.
func (a *Answer) Text() string { return string(a.Bytes()) }

const trustedLength = 1 << 14

// Get reads an Array.
func Get[T any](a *Answer, get func() T) []T {
	// The length is only a claim until its values have arrived.
	length := a.Length()
	list := make([]T, 0, min(length, trustedLength))
	for len(list) < length && a.err == nil {
		list = append(list, get())
	}
	return list
}
