package wire

import (
	"fmt"
	"strconv"
	"strings"
)

// SQL is a part of a statement. Outside this package only a constant becomes one without a conversion, so users' text cannot by mistake.
type SQL string

// Format puts a value in place of each ? in a template. A value is SQL, a string, a whole number or a list of strings or of unsigned numbers.
func Format(template SQL, values ...any) SQL {
	var out []byte
	rest := string(template)
	for _, value := range values {
		before, after, found := strings.Cut(rest, "?")
		if !found {
			panic("more values than places in " + template)
		}
		out, rest = appendValue(append(out, before...), value), after
	}
	return SQL(append(out, rest...))
}

// Join puts a separator between parts.
func Join(parts []SQL, separator SQL) (all SQL) {
	for i, part := range parts {
		if i > 0 {
			all += separator
		}
		all += part
	}
	return all
}

func appendValue(out []byte, value any) []byte {
	switch value := value.(type) {
	case SQL:
		return append(out, value...)
	case string:
		return appendText(out, value)
	case int, int64, uint8, uint16, uint64:
		return fmt.Append(out, value)
	case []string:
		return appendList(out, value, appendText)
	case []uint64:
		return appendList(out, value, func(out []byte, n uint64) []byte { return strconv.AppendUint(out, n, 10) })
	}
	panic(fmt.Sprintf("SQL has no form for a %T", value))
}

func appendList[T any](out []byte, list []T, appendOne func([]byte, T) []byte) []byte {
	for i, item := range list {
		if i > 0 {
			out = append(out, ',')
		}
		out = appendOne(out, item)
	}
	return out
}

// appendText escapes every byte but those of plain words, so no server's rules for the others matter.
func appendText(out []byte, text string) []byte {
	const digits = "0123456789ABCDEF"
	out = append(out, '\'')
	for i := range len(text) {
		if c := text[i]; c >= 'a' && c <= 'z' || c >= 'A' && c <= 'Z' || c >= '0' && c <= '9' || c == '-' || c == '_' || c == '.' {
			out = append(out, c)
		} else {
			out = append(out, '\\', 'x', digits[c>>4], digits[c&15])
		}
	}
	return append(out, '\'')
}
