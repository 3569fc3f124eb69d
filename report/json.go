package report

import (
	"bytes"
	"encoding/json"
	"fmt"
	"io"
	"unicode"
	"unicode/utf16"
	"unicode/utf8"
)

// WriteJSON writes the whole report as one indented JSON object.
func (r *Report) WriteJSON(out io.Writer) error {
	var text bytes.Buffer
	encoder := json.NewEncoder(&text)
	encoder.SetEscapeHTML(false)
	encoder.SetIndent("", "  ")
	if err := encoder.Encode(r); err != nil {
		return err
	}
	_, err := out.Write(escapeControls(text.Bytes()))
	return err
}

// escapeControls escapes what JSON allows in a string but a terminal would obey, such as C1 controls.
func escapeControls(text []byte) []byte {
	safe := make([]byte, 0, len(text))
	for _, r := range string(text) {
		if r == '\n' || unicode.IsGraphic(r) {
			safe = utf8.AppendRune(safe, r)
			continue
		}
		for _, code := range utf16.AppendRune(nil, r) {
			safe = fmt.Appendf(safe, `\u%04x`, code)
		}
	}
	return safe
}
