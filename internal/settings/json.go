package settings

import (
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"strconv"
	"strings"
)

// parseObject is parseEntries for one JSON object, with the comments and last commas that people add.
func parseObject(lines []string) (entries []entry, err error) {
	text := withoutLastCommas(strings.Join(lines, "\n"))
	in := json.NewDecoder(strings.NewReader(text))
	in.UseNumber()
	line := func() int { return 1 + strings.Count(text[:in.InputOffset()], "\n") }
	for _, err = in.Token(); err == nil && in.More(); {
		var key json.Token
		if key, err = in.Token(); err == nil {
			e := entry{line: line(), key: normalKey(fmt.Sprint(key)), inline: true}
			err = e.readJSON(in)
			entries = append(entries, e)
		}
	}
	if err == nil {
		_, err = in.Token()
	}
	if err == nil && strings.TrimSpace(text[in.InputOffset():]) != "" {
		err = errors.New("text follows the object")
	} else if errors.Is(err, io.EOF) {
		err = errors.New("the object is never closed")
	}
	if err != nil {
		return nil, fmt.Errorf("%d: not valid JSON: %w", line(), err)
	}
	return entries, nil
}

// readJSON spells the next value as other files do. The pairs of an object are items, in a list or not.
func (e *entry) readJSON(in *json.Decoder) error {
	var open []json.Delim
	for pair := ""; ; {
		token, err := in.Token()
		if err != nil {
			return err
		}
		text := fmt.Sprint(token)
		if value, isText := token.(string); isText {
			text = strconv.Quote(strings.TrimSpace(value))
		} else if token == nil {
			text = `""`
		}
		switch delimiter, _ := token.(json.Delim); {
		case delimiter == '[' || delimiter == '{':
			open = append(open, delimiter)
		case delimiter != 0:
			open = open[:len(open)-1]
		case len(open) == 0:
			e.text = text
		case open[len(open)-1] == '{' && pair == "":
			pair = text + "="
		default:
			e.items, pair = append(e.items, pair+text), ""
		}
		if len(open) == 0 {
			return nil
		} else if _, nests := token.(json.Delim); nests && pair != "" {
			return fmt.Errorf("%s is nested too deeply", printable(e.key))
		}
	}
}

func withoutLastCommas(text string) string {
	var kept strings.Builder
	for {
		at := indexUnquoted(text, func(rest string) bool {
			next := strings.TrimLeft(rest[1:min(len(rest), 256)], " \t\n")
			return rest[0] == ',' && (strings.HasPrefix(next, "]") || strings.HasPrefix(next, "}"))
		})
		if kept.WriteString(text[:at]); at == len(text) {
			return kept.String()
		}
		text = text[at+1:]
	}
}
