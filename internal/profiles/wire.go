package profiles

import (
	"iter"

	"google.golang.org/protobuf/encoding/protowire"

	"github.com/sandprof/sandprof/internal/protofield"
)

const cutShort = "it is cut short or damaged"

func (p *Profile) fields(message []byte) iter.Seq[protofield.Field] {
	return func(yield func(protofield.Field) bool) {
		for len(message) > 0 && p.step(1) {
			f, size := protofield.Next(message)
			if size == 0 {
				p.failf(cutShort)
			} else if message = message[size:]; !yield(f) {
				return
			}
		}
	}
}

// numbers yields those of a repeated field, whether or not it is packed.
func (p *Profile) numbers(f protofield.Field) iter.Seq[uint64] {
	return func(yield func(uint64) bool) {
		if f.Data == nil {
			yield(f.Number)
		}
		for data := f.Data; len(data) > 0 && p.step(1); {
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
		if int(f.ID) < len(numbers) {
			numbers[f.ID] = f.Number
		}
	}
	return numbers
}
