package settings

import (
	"bytes"
	"encoding/binary"
	"errors"
	"flag"
	"fmt"
	"io"
	"io/fs"
	"os"
	"slices"
	"strings"
	"unicode/utf16"
	"unicode/utf8"
)

const maxFileBytes = 256 << 10

// readFile returns what the file at path, or else the optional one at fallback, says about flags.
func readFile(flags *flag.FlagSet, path, fallback string) ([]setting, error) {
	optional := path == ""
	if optional {
		path = fallback
	}
	data, err := Load(path)
	if optional && errors.Is(err, fs.ErrNotExist) {
		return nil, nil
	}
	path = printable(path)
	if err != nil {
		if pathErr, ok := errors.AsType[*fs.PathError](err); ok {
			err = pathErr.Err
		}
		return nil, Errorf("config file %s: %v", path, err)
	}
	entries, err := parseEntries(decodeText(data), func(key string) bool { return key == "label" || strings.HasSuffix(key, "header") })
	if err != nil {
		return nil, Errorf("%s:%v", path, err)
	}

	var found []setting
	earlier := map[string]entry{}
	for _, e := range entries {
		values, err := e.valuesFor(flags, earlier)
		if err != nil {
			return nil, Errorf("%s:%d: %v", path, e.line, err)
		}
		for _, value := range values {
			found = append(found, setting{e.key, value, fmt.Sprintf("%s:%d: %s", path, e.line, e.key)})
		}
	}
	return found, nil
}

// valuesFor returns the values that e gives to one of flags: none, if it is for another command.
func (e entry) valuesFor(flags *flag.FlagSet, earlier map[string]entry) ([]string, error) {
	f := flags.Lookup(e.key)
	switch {
	case e.key == configFlag:
		return nil, errors.New("a config file cannot name another")
	case f == nil && IsKey(e.key):
		return nil, nil
	case f == nil:
		keys := slices.DeleteFunc(flagNames(flags), func(name string) bool { return name == configFlag })
		if near := Nearest(e.key, append(keys, strings.Fields(allKeys)...)); near != "" {
			return nil, fmt.Errorf("unknown key %q; did you mean %q?", e.key, near)
		}
		return nil, fmt.Errorf("unknown key %q; the keys are the flags that --help lists", e.key)
	case !utf8.ValidString(e.text + strings.Join(e.items, "")):
		return nil, fmt.Errorf("%s: the value is not UTF-8; save the file as UTF-8", e.key)
	}

	values, err := e.values(isRepeatable(f))
	if err != nil {
		return nil, fmt.Errorf("%s: %w", e.key, err)
	}
	if len(values) > 0 && !isRepeatable(f) {
		if first, ok := earlier[e.key]; ok && first.text != e.text {
			return nil, fmt.Errorf("%s already has another value on line %d", e.key, first.line)
		}
		earlier[e.key] = e
	}
	return values, nil
}

// Load reads a small file of settings.
func Load(path string) ([]byte, error) {
	file, err := os.Open(path)
	if err != nil {
		return nil, err
	}
	defer file.Close()
	data, err := io.ReadAll(io.LimitReader(file, maxFileBytes+1))
	if len(data) > maxFileBytes {
		return nil, errors.New("larger than 256 KiB")
	}
	return data, err
}

// decodeText undoes what editors do: UTF-16, byte order marks and other line ends.
func decodeText(data []byte) string {
	text := string(data)
	if order := utf16Order(data); order != nil {
		codes := make([]uint16, len(data)/2)
		for i := range codes {
			codes[i] = order.Uint16(data[2*i:])
		}
		text = string(utf16.Decode(codes))
	}
	text = strings.ReplaceAll(text, "\ufeff", "")
	text = strings.ReplaceAll(text, "\r\n", "\n")
	text = strings.ReplaceAll(text, "\r", "\n")
	return strings.TrimRight(text, "\x00\x1a")
}

// utf16Order returns nil for other text. Without a mark, the first character tells: it is ASCII.
func utf16Order(data []byte) binary.ByteOrder {
	switch {
	case len(data) < 2:
		return nil
	case bytes.HasPrefix(data, []byte{0xff, 0xfe}) || data[1] == 0:
		return binary.LittleEndian
	case bytes.HasPrefix(data, []byte{0xfe, 0xff}) || data[0] == 0:
		return binary.BigEndian
	}
	return nil
}
