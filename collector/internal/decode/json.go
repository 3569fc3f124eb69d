package decode

import (
	"bytes"
	"encoding/base64"
	"encoding/hex"
	"encoding/json"
	"math"
	"strconv"
)

// jsonMessage checks the whole body once, so that the rest of this file can take its syntax for granted.
func (d *decoder) jsonMessage(body []byte) value {
	if body = bytes.TrimSpace(body); len(body) == 0 {
		return value{}
	}
	if !json.Valid(body) {
		d.failf("the body is not valid JSON")
		return value{}
	}
	return value{d: d, name: "the body", form: inJSON, data: body}
}

func (c *cursor) nextInJSON(s schema) (wanted bool) {
	switch c.rest = skipSeparators(c.rest); {
	case c.rest[0] == '}':
		c.rest = nil
		return false
	case c.rest[0] == ']':
		c.rest, c.inArray = c.rest[1:], false
		return false
	case !c.inArray:
		key := c.take()
		c.field = value{d: c.of.d, name: s.find(key[1 : len(key)-1]), form: inJSON}
		if c.rest = skipSeparators(c.rest); c.rest[0] == '[' && c.field.name != "" {
			c.rest, c.inArray = c.rest[1:], true
			return false
		}
	}
	c.field.data = c.take()
	return c.field.name != "" && c.field.data[0] != 'n' // null is an absent field
}

func (s schema) find(key []byte) string {
	for _, name := range s {
		if name == string(key) {
			return name
		}
	}
	return ""
}

func skipSeparators(data []byte) []byte {
	for data[0] <= ' ' || data[0] == ',' || data[0] == ':' {
		data = data[1:]
	}
	return data
}

// take returns the next value. It always lies inside an object, so something follows it.
func (c *cursor) take() (taken []byte) {
	data, end := c.rest, 0
	switch data[0] {
	case '"':
		end = endOfString(data, 0)
	case '{', '[':
		for depth := 0; depth > 0 || end == 0; end++ {
			switch data[end] {
			case '"':
				end = endOfString(data, end) - 1
			case '{', '[':
				depth++
			case '}', ']':
				depth--
			}
		}
	default:
		for data[end] > ' ' && data[end] != ',' && data[end] != '}' && data[end] != ']' {
			end++
		}
	}
	c.rest = data[end:]
	return data[:end]
}

func endOfString(data []byte, quote int) int {
	for {
		quote += 1 + bytes.IndexByte(data[quote+1:], '"')
		backslashes := 0
		for data[quote-1-backslashes] == '\\' {
			backslashes++
		}
		if backslashes%2 == 0 {
			return quote + 1
		}
	}
}

func (v value) jsonString() []byte {
	if v.data[0] != '"' {
		v.isNot("a string")
		return nil
	}
	if bytes.IndexByte(v.data, '\\') < 0 {
		return v.data[1 : len(v.data)-1]
	}
	// Each byte that is not UTF-8 becomes three, in a buffer that doubles.
	const copies, overhead = 12, 256
	var text string
	if v.d.spend(copies*len(v.data)+overhead, "escaped strings") && json.Unmarshal(v.data, &text) != nil {
		v.isNot("a string")
	}
	return []byte(text)
}

func (v value) jsonNumber() uint64 {
	const longest = 32
	if digits := bytes.Trim(v.data, `"`); len(digits) <= longest {
		if bytes.ContainsAny(digits, ".eE") {
			// Protobuf's JSON allows 1e9 and 5.0 for an integer.
			if f, err := strconv.ParseFloat(string(digits), 64); err == nil && f == math.Trunc(f) && math.Abs(f) < 1<<63 {
				return uint64(int64(f))
			}
		} else if bytes.HasPrefix(digits, []byte("-")) {
			if n, err := strconv.ParseInt(string(digits), 10, 64); err == nil {
				return uint64(n)
			}
		} else if n, err := strconv.ParseUint(string(digits), 10, 64); err == nil {
			return n
		}
	}
	v.isNot("a 64-bit integer")
	return 0
}

// bytes returns a bytes field, which JSON has in either alphabet of base64, padded or not.
func (v value) bytes() []byte {
	data := v.raw()
	if v.form != inJSON || !v.d.spend(len(data), "records") {
		return data
	}
	encoding := base64.RawStdEncoding
	if bytes.IndexByte(data, '-') >= 0 || bytes.IndexByte(data, '_') >= 0 {
		encoding = base64.RawURLEncoding
	}
	decoded, err := encoding.AppendDecode(nil, bytes.TrimRight(data, "="))
	if err != nil {
		v.isNot("base64")
	}
	return decoded
}

// id fills in an id, which JSON has in hex. An empty one stays zero.
func (v value) id(into []byte) {
	switch data := v.raw(); {
	case len(data) == 0:
	case v.form == wireBytes && len(data) == len(into):
		copy(into, data)
	case v.form == wireBytes:
		v.d.failf("%s has %d bytes, not %d", v.name, len(data), len(into))
	default:
		if len(data) == hex.EncodedLen(len(into)) {
			if _, err := hex.Decode(into, data); err == nil {
				return
			}
		}
		v.d.failf("%s is not %d hex digits", v.name, hex.EncodedLen(len(into)))
	}
}
