package settings

import (
	"fmt"
	"slices"
	"strings"
	"unicode/utf8"
)

// Field is one value in a file that is written as a config file is.
type Field struct {
	Line int
	// Key is in lower case, with hyphens. Value is empty where the file has none.
	Key, Value string
	// Listed means that the key may have several values, each a Field of its own. A pair is spelled KEY=VALUE.
	Listed bool
}

// Fields reads a file in any spelling that a config file may have.
// The keys in lists may have several values. An error starts with its line number.
func Fields(data []byte, lists ...string) (fields []Field, err error) {
	text := decodeText(data)
	entries, err := parseEntries(text, func(key string) bool { return slices.Contains(lists, key) })
	if err != nil {
		return nil, err
	}
	lines := strings.Split(text, "\n")
	for _, e := range entries {
		if !utf8.ValidString(e.text + strings.Join(e.items, "")) {
			return nil, fmt.Errorf("%d: the line is not UTF-8; save the file as UTF-8", e.line)
		}
		listed := slices.Contains(lists, e.key)
		values, err := e.values(listed)
		if err != nil {
			return nil, fmt.Errorf("%d: %.64s: %w", e.line, printable(e.key), err)
		} else if len(values) == 0 {
			values = []string{""}
		}
		line := e.line
		for i, value := range values {
			for i < len(e.items) && !e.inline && line < len(lines) {
				if line++; !isFiller(withoutComment(lines[line-1])) {
					break
				}
			}
			fields = append(fields, Field{line, e.key, value, listed})
		}
	}
	return fields, nil
}
