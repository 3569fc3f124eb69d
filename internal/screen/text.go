// Package screen lays untrusted text out in the columns of a terminal.
package screen

import (
	"fmt"
	"strconv"
	"strings"
	"unicode"
	"unicode/utf8"
)

const ellipsis = "…"

// maxMarks is more combining marks than any script puts on one letter.
const maxMarks = 4

// Safe escapes all that a terminal would act on instead of show: control
// characters, invalid bytes, and format characters that reorder or hide text.
func Safe(text string) string {
	var safe strings.Builder
	marks := 0
	for len(text) > 0 {
		r, size := utf8.DecodeRuneInString(text)
		if marks++; runeWidth(r) > 0 {
			marks = 0
		}
		switch {
		case r == utf8.RuneError && size == 1:
			fmt.Fprintf(&safe, `\x%02x`, text[0])
		case !unicode.IsGraphic(r) || marks > maxMarks:
			quoted := strconv.QuoteRuneToASCII(r)
			safe.WriteString(quoted[1 : len(quoted)-1])
		default:
			safe.WriteRune(r)
		}
		text = text[size:]
	}
	return safe.String()
}

// Width returns the columns that safe text takes.
func Width(text string) (columns int) {
	for _, r := range text {
		columns += runeWidth(r)
	}
	return columns
}

func runeWidth(r rune) int {
	switch {
	case r < 0x300:
		return 1
	case unicode.In(r, unicode.Mn, unicode.Me), r >= 0x1160 && r <= 0x11ff: // the latter complete a Hangul syllable
		return 0
	case isWide(r):
		return 2
	}
	return 1
}

// isWide covers the East Asian scripts and the emoji blocks.
func isWide(r rune) bool {
	for _, block := range [...][2]rune{
		{0x1100, 0x115f}, {0x2e80, 0xa4cf}, {0xa960, 0xa97f}, {0xac00, 0xd7a3}, {0xf900, 0xfaff},
		{0xfe10, 0xfe19}, {0xfe30, 0xfe6f}, {0xff01, 0xff60}, {0xffe0, 0xffe6}, {0x16fe0, 0x1b2ff},
		{0x1f200, 0x1f64f}, {0x1f680, 0x1f6ff}, {0x1f7e0, 0x1f7f0}, {0x1f90c, 0x1f9ff}, {0x1fa70, 0x1faff},
		{0x20000, 0x3ffff},
	} {
		if r >= block[0] && r <= block[1] {
			return true
		}
	}
	return strings.ContainsRune("⌚⌛⏩⏪⏫⏬⏰⏳☔☕♿⚓⚡⚪⚫⚽⚾⛄⛅⛔⛪⛲⛳⛵⛺⛽✅✊✋✨❌❎❓❔❕❗➕➖➗➰➿⬛⬜⭐⭕", r)
}

// Clip makes text safe and cuts its end to fit columns.
func Clip(text string, columns int) string {
	if text = Safe(text); Width(text) <= columns {
		return text
	}
	return text[:fit(text, columns-1)] + ellipsis
}

// ClipStart is Clip for paths, whose end says most.
func ClipStart(text string, columns int) string {
	text = Safe(text)
	excess := Width(text) - columns
	if excess <= 0 {
		return text
	}
	for at, r := range text {
		if excess < 0 && runeWidth(r) > 0 {
			return ellipsis + text[at:]
		}
		excess -= runeWidth(r)
	}
	return ellipsis
}

// ClipBytes cuts valid UTF-8 to at most limit bytes.
func ClipBytes(text string, limit int) string {
	if len(text) <= limit {
		return text
	}
	return strings.ToValidUTF8(text[:limit-len(ellipsis)], "") + ellipsis
}

// Wrap makes text safe and breaks it at spaces into at most most lines of columns.
func Wrap(text string, columns, most int) (lines []string) {
	text = Safe(text)
	for Width(text) > columns && len(lines) < most-1 {
		end := fit(text, columns)
		if space := strings.LastIndexByte(text[:end+1], ' '); space > 0 {
			end = beforeFigure(text, space)
		}
		lines, text = append(lines, text[:end]), strings.TrimLeft(text[end:], " ")
	}
	return append(lines, Clip(text, columns))
}

// beforeFigure moves a break at space back by a word if it would cut a figure in two, as after "12.5" or "1m".
func beforeFigure(text string, space int) int {
	before := strings.LastIndexByte(text[:space], ' ')
	number := strings.TrimRight(text[before+1:space], "dhm")
	if before > 0 && number != "" && strings.Trim(number, "0123456789.,") == "" && !strings.HasSuffix(number, ",") {
		return before
	}
	return space
}

// fit returns the length in bytes of the longest start of text that fits columns.
func fit(text string, columns int) int {
	for at, r := range text {
		if columns -= runeWidth(r); columns < 0 {
			return at
		}
	}
	return len(text)
}
