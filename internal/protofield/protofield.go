// Package protofield reads single fields of protobuf messages, where generated types would cost too much memory or too large a binary.
package protofield

import "google.golang.org/protobuf/encoding/protowire"

// Field is one of a message. Data is nil for a number.
type Field struct {
	ID     protowire.Number
	Number uint64
	Data   []byte
}

// Next returns a message's first field. Its size is 0 if the message is empty or damaged.
func Next(message []byte) (f Field, size int) {
	id, kind, n := protowire.ConsumeTag(message)
	if n < 0 {
		return f, 0
	}
	switch f.ID = id; kind {
	case protowire.VarintType:
		f.Number, size = protowire.ConsumeVarint(message[n:])
	case protowire.BytesType:
		f.Data, size = protowire.ConsumeBytes(message[n:])
	case protowire.Fixed32Type, protowire.Fixed64Type:
		size = protowire.ConsumeFieldValue(id, kind, message[n:])
	}
	if size <= 0 {
		return f, 0
	}
	return f, n + size
}

// All returns the fields that have an id, as far as the message is well formed.
func All(message []byte, id protowire.Number) (found []Field) {
	for f, size := Next(message); size > 0; f, size = Next(message) {
		if message = message[size:]; f.ID == id {
			found = append(found, f)
		}
	}
	return found
}

// Get returns the last of All, which is the value of a field that is not repeated, or else the zero Field.
func Get(message []byte, id protowire.Number) Field {
	if found := All(message, id); len(found) > 0 {
		return found[len(found)-1]
	}
	return Field{}
}
