package proc

import "bytes"

// Number parses the digits at the start of text, after any blanks.
func Number(text []byte) (value int64, ok bool) {
	for _, c := range text {
		switch {
		case c >= '0' && c <= '9':
			value, ok = value*10+int64(c-'0'), true
		case !ok && (c == ' ' || c == '\t'):
		default:
			return value, ok
		}
	}
	return value, ok
}

// Field returns the number on the line that starts with key, in files such as
// status, meminfo, io and memory.stat. A number given in kB comes back in bytes.
func Field(text []byte, key string) (int64, bool) {
	for line := range bytes.Lines(text) {
		if len(line) <= len(key) || string(line[:len(key)]) != key {
			continue
		}
		if after := line[len(key)]; after == ':' || after == ' ' {
			return quantity(line[len(key)+1:])
		}
	}
	return 0, false
}

// FieldOrZero is Field for a key whose absence means none.
func FieldOrZero(text []byte, key string) int64 {
	value, _ := Field(text, key)
	return value
}

func quantity(text []byte) (int64, bool) {
	value, ok := Number(text)
	if bytes.HasSuffix(bytes.TrimRight(text, "\n"), []byte(" kB")) {
		value <<= 10
	}
	return value, ok
}
