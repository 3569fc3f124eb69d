package decode

import (
	"encoding/binary"
	"unicode/utf8"
)

// Python keeps each byte of a file name that it could not decode as a lone
// surrogate in this range (PEP 383).
const firstEscapedByte, lastEscapedByte = 0xDC80, 0xDCFF

// AppendText appends a str's characters, each width bytes wide (1, 2 or 4), as
// valid UTF-8. An undecodable byte or a control character becomes \xNN.
func AppendText(text, characters []byte, width int) []byte {
	const digits = "0123456789abcdef"
	for ; len(characters) >= width; characters = characters[width:] {
		c := rune(characters[0])
		switch width {
		case 2:
			c = rune(binary.LittleEndian.Uint16(characters))
		case 4:
			c = rune(binary.LittleEndian.Uint32(characters))
		}
		if c >= 0 && c < ' ' || c >= 0x7F && c < 0xA0 || c >= firstEscapedByte && c <= lastEscapedByte {
			text = append(text, '\\', 'x', digits[c>>4&15], digits[c&15])
		} else {
			text = utf8.AppendRune(text, c)
		}
	}
	return text
}
