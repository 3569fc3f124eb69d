package decode

import (
	"bytes"
	"iter"
	"unicode/utf8"

	"google.golang.org/protobuf/encoding/protowire"
)

// schema has, by field number, the JSON names of the fields of a message that are read.
type schema []string

// value is one field of a message in either encoding, still unread. The zero value is an absent field.
type value struct {
	d    *decoder
	name string
	form form
	data []byte
	n    uint64
}

type form uint8

const (
	absent form = iota
	wireNumber
	wireBytes
	inJSON
)

func (d *decoder) message(data []byte) value {
	return value{d: d, name: "the body", form: wireBytes, data: data}
}

func (v value) isNot(what string) { v.d.failf("%s is not %s", v.name, what) }

// fields yields those that the schema names, and each element of a repeated one.
func (v value) fields(s schema) iter.Seq2[string, value] {
	return func(yield func(string, value) bool) {
		for c := v.cursor(); c.next(s); {
			if !yield(c.field.name, c.field) {
				return
			}
		}
	}
}

// cursor steps through a message. It is apart from fields so that loops allocate nothing.
type cursor struct {
	of, field value
	rest      []byte
	inArray   bool
}

func (v value) cursor() cursor {
	switch {
	case v.form == inJSON && v.data[0] == '{':
		return cursor{of: v, rest: v.data[1:]}
	case v.form == inJSON, v.form == wireNumber:
		v.isNot("a message")
		return cursor{}
	}
	return cursor{of: v, rest: v.data}
}

func (c *cursor) next(s schema) bool {
	read := c.nextOnWire
	if c.of.form == inJSON {
		read = c.nextInJSON
	}
	for len(c.rest) > 0 && c.of.d.step(1) {
		if read(s) {
			return true
		}
	}
	return false
}

func (c *cursor) nextOnWire(s schema) (wanted bool) {
	field := value{d: c.of.d, form: wireNumber}
	number, kind, size := protowire.ConsumeTag(c.rest)
	if size > 0 {
		c.rest = c.rest[size:]
		switch kind {
		case protowire.VarintType:
			field.n, size = protowire.ConsumeVarint(c.rest)
		case protowire.Fixed64Type:
			field.n, size = protowire.ConsumeFixed64(c.rest)
		case protowire.Fixed32Type:
			_, size = protowire.ConsumeFixed32(c.rest)
		case protowire.BytesType:
			field.form = wireBytes
			field.data, size = protowire.ConsumeBytes(c.rest)
		default:
			size = -1
		}
	}
	if size < 0 {
		c.of.isNot("valid protobuf")
		return false
	}
	c.rest = c.rest[size:]
	if int(number) < len(s) {
		field.name = s[number]
	}
	c.field = field
	return field.name != ""
}

// get returns the last field with a name.
func (v value) get(s schema, name string) (found value) {
	for key, field := range v.fields(s) {
		if key == name {
			found = field
		}
	}
	return found
}

// number returns a negative one in two's complement.
func (v value) number() uint64 {
	switch v.form {
	case inJSON:
		return v.jsonNumber()
	case wireBytes:
		v.isNot("a number")
	}
	return v.n
}

// numbers yields what one field of a repeated integer holds, packed or not.
func (v value) numbers(yield func(uint64) bool) {
	if v.form != wireBytes {
		yield(v.number())
		return
	}
	for rest := v.data; len(rest) > 0 && v.d.step(1); {
		n, size := protowire.ConsumeVarint(rest)
		if size < 0 {
			v.isNot("a list of numbers")
			return
		}
		if rest = rest[size:]; !yield(n) {
			return
		}
	}
}

// raw returns a string's bytes, which are mostly a part of the body.
func (v value) raw() []byte {
	switch v.form {
	case inJSON:
		return v.jsonString()
	case wireNumber:
		v.isNot("a string")
	}
	return v.data
}

// maxText is the longest text that a window keeps.
const maxText = 1024

// text returns a copy of a string, as UTF-8 and within maxText.
func (v value) text() string {
	if v.form == absent {
		return ""
	}
	return v.d.text(v.raw())
}

func (d *decoder) text(raw []byte) string {
	var ellipsis string
	if len(raw) > maxText {
		ellipsis = "…"
		end := maxText - len(ellipsis)
		for end > 0 && !utf8.RuneStart(raw[end]) {
			end--
		}
		raw = raw[:end]
	}
	if !d.spend(2*len(raw), "strings") {
		return ""
	}
	if !utf8.Valid(raw) {
		raw = bytes.ToValidUTF8(raw, []byte("?"))
	}
	return string(raw) + ellipsis
}
