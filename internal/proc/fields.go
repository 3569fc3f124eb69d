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

// Line returns what follows key, as in "SigCgt:", on the line that starts with it.
func Line(text []byte, key string) []byte {
	for line := range bytes.Lines(text) {
		if rest, found := bytes.CutPrefix(line, []byte(key)); found {
			return bytes.TrimSpace(rest)
		}
	}
	return nil
}

// Numbers returns those on a Line.
func Numbers(text []byte, key string) (all []int) {
	for word := range bytes.FieldsSeq(Line(text, key)) {
		number, _ := Number(word)
		all = append(all, int(number))
	}
	return all
}

// InnerID returns the id by which a task knows itself, and how many PID namespaces it is in.
// Both are 0 if its status file does not tell, as in gVisor.
func InnerID(status []byte) (id, namespaces int) {
	ids := Numbers(status, "NSpid:")
	if len(ids) == 0 {
		return 0, 0
	}
	return ids[len(ids)-1], len(ids)
}

func quantity(text []byte) (int64, bool) {
	value, ok := Number(text)
	if bytes.HasSuffix(bytes.TrimRight(text, "\n"), []byte(" kB")) {
		value <<= 10
	}
	return value, ok
}
