package window

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"unicode/utf8"

	"github.com/sandprof/sandprof/internal/record"
)

// ErrNewerFormat is the cause of Decode's error for an intact record in a
// format that is newer than this package.
var ErrNewerFormat = record.ErrNewer

// Encode returns the record that stores w, and sets w.ID. It changes nothing
// else in w. Equal windows give equal bytes, in whatever order their stacks were
// added. What is out of bounds is clipped or folded, so Decode accepts the result.
func Encode(w *Window) ([]byte, error) {
	stored := w.clone()
	renamed := new(cleaner).window(stored)

	fields, err := marshal(stored)
	if err == nil && len(fields) > record.MaxJSON {
		// All else fits even with every string at its longest.
		for i := range stored.OOMKills {
			stored.OOMKills[i].Stack = nil
		}
		fields, err = marshal(stored)
	}
	if err != nil {
		return nil, fmt.Errorf("encode window: %w", err)
	}
	var stacks []byte
	if w.Stacks != nil {
		stacks = prune(w.stackLimits(), renamed, w.Stacks).pprof()
	}
	packed, err := record.Pack(fields, stacks)
	if err != nil {
		return nil, fmt.Errorf("encode window: %w", err)
	}
	w.ID = record.Sum(packed)
	return packed, nil
}

// Decode returns the window that a record stores. It takes the record to be
// hostile: the window it returns is within every bound that this package names,
// its strings are UTF-8, and no figure in it is negative.
func Decode(stored []byte) (*Window, error) {
	fields, stacks, err := record.Unpack(stored)
	if err != nil {
		return nil, err
	}
	w, err := decodeFields(stored, fields)
	if err == nil && len(stacks) > 0 {
		err = withTables(stacks, func(t *tables) { w.Stacks = t.profile() })
	}
	if err != nil {
		return nil, err
	}
	return w, nil
}

// Check accepts what Decode does, and returns the window without its stacks.
func Check(stored []byte) (*Window, error) {
	fields, stacks, err := record.Unpack(stored)
	if err == nil && len(stacks) > 0 {
		err = withTables(stacks, func(*tables) {})
	}
	if err != nil {
		return nil, err
	}
	return decodeFields(stored, fields)
}

// DecodeHead is Check without a look at the stacks, for a record that has passed it.
func DecodeHead(stored []byte) (*Window, error) {
	fields, _, err := record.UnpackJSON(stored)
	if err != nil {
		return nil, err
	}
	return decodeFields(stored, fields)
}

// mostJSONValues is above what a window at every limit has. Two bytes of JSON can decode to hundreds.
const mostJSONValues = 96 << 10

func decodeFields(stored, fields []byte) (*Window, error) {
	if len(fields) > 2*mostJSONValues && countElements(fields) > mostJSONValues {
		return nil, fmt.Errorf("invalid window: its lists have more than %d entries", mostJSONValues)
	}
	if !utf8.Valid(fields) {
		return nil, errors.New("invalid window: not UTF-8")
	}
	w := &Window{ID: record.Sum(stored)}
	if err := record.ParseJSON(fields, w); err != nil {
		return nil, fmt.Errorf("invalid window: %w", err)
	}
	var check cleaner
	if check.window(w); check.fault != nil {
		return nil, fmt.Errorf("invalid window: %w", check.fault)
	}
	return w, nil
}

// countElements counts the objects in JSON, and the entries of its lists.
func countElements(fields []byte) (count int) {
	inText, nesting := false, []byte{0}
	for i := 0; i < len(fields); i++ {
		switch c := fields[i]; {
		case c == '\\' && inText:
			i++
		case c == '"':
			inText = !inText
		case inText:
		case c == '{' || c == '[':
			count, nesting = count+1, append(nesting, c)
		case c == '}' || c == ']':
			nesting = nesting[:max(len(nesting)-1, 1)]
		case c == ',' && nesting[len(nesting)-1] == '[':
			count++
		}
	}
	return count
}

func marshal(w *Window) ([]byte, error) {
	var out bytes.Buffer
	encoder := json.NewEncoder(&out)
	encoder.SetEscapeHTML(false)
	err := encoder.Encode(w)
	return bytes.TrimSpace(out.Bytes()), err
}
