package profiles

import (
	"iter"

	"google.golang.org/protobuf/encoding/protowire"
)

// field is one of a protobuf message. Data is nil for a number.
type field struct {
	id     protowire.Number
	number uint64
	data   []byte
}

// nextField returns a size of 0 if the message is damaged.
func nextField(message []byte) (f field, size int) {
	id, kind, n := protowire.ConsumeTag(message)
	if n < 0 {
		return f, 0
	}
	switch f.id = id; kind {
	case protowire.VarintType:
		f.number, size = protowire.ConsumeVarint(message[n:])
	case protowire.BytesType:
		f.data, size = protowire.ConsumeBytes(message[n:])
	case protowire.Fixed32Type, protowire.Fixed64Type:
		size = protowire.ConsumeFieldValue(id, kind, message[n:])
	}
	if size <= 0 {
		return f, 0
	}
	return f, n + size
}

const cutShort = "it is cut short or damaged"

func (p *Profile) fields(message []byte) iter.Seq[field] {
	return func(yield func(field) bool) {
		for len(message) > 0 && p.step(1) {
			f, size := nextField(message)
			if size == 0 {
				p.failf(cutShort)
			} else if message = message[size:]; !yield(f) {
				return
			}
		}
	}
}

// numbers yields those of a repeated field, whether or not it is packed.
func (p *Profile) numbers(f field) iter.Seq[uint64] {
	return func(yield func(uint64) bool) {
		if f.data == nil {
			yield(f.number)
		}
		for data := f.data; len(data) > 0 && p.step(1); {
			number, size := protowire.ConsumeVarint(data)
			if size < 0 {
				p.failf(cutShort)
			} else if data = data[size:]; !yield(number) {
				return
			}
		}
	}
}

// record returns the numbers in a message's first fields, by id.
func (p *Profile) record(message []byte) (numbers [7]uint64) {
	for f := range p.fields(message) {
		if int(f.id) < len(numbers) {
			numbers[f.id] = f.number
		}
	}
	return numbers
}
