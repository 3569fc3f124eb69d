package stdout

import (
	"bytes"
	"slices"
)

const (
	// maxLine is the most of one line that is held. A longer one is searched in
	// stretches that overlap by a token.
	maxLine = 1 << 20
	// minFragment is the narrowest that a log system is taken to split lines.
	// Shorter text that does not complete a token is the workload's.
	minFragment = 32
	// maxNoise is the most lines that may come between two fragments of a token.
	maxNoise = 1000
	// maxChannels bounds the cut tokens that wait at once.
	maxChannels = 256
)

// Scanner finds the records in a captured log that is written to it.
type Scanner struct {
	records assembler
	line    []byte
	lines   int
	// cut has, for each channel of the log, a token whose line ended before it did.
	cut map[string]cutToken
}

type cutToken struct {
	text []byte
	line int
}

// NewScanner returns a scanner that passes each whole record to found, once.
func NewScanner(found func(record []byte)) *Scanner {
	return &Scanner{records: newAssembler(found), cut: map[string]cutToken{}}
}

// Write implements io.Writer. It never fails.
func (s *Scanner) Write(data []byte) (int, error) {
	for _, c := range data {
		switch c {
		case 0:
			// Tokens are ASCII, so leaving out NULs undoes UTF-16 as well as padding.
		case '\n', '\r':
			s.scanLine(s.line)
			s.line = s.line[:0]
		default:
			if s.line = append(s.line, c); len(s.line) == maxLine {
				s.scanLine(s.line)
				s.line = append(s.line[:0], s.line[maxLine-maxWrite:]...)
			}
		}
	}
	return len(data), nil
}

// Finish ends the log, and returns the number of records of which only a part was found.
func (s *Scanner) Finish() (damaged int) {
	s.scanLine(s.line)
	s.line = nil
	return s.records.unfinished()
}

// Join finishes other, the scanner of another file of the same log. A record that neither
// has whole, but both have together, goes to s's found, and s counts the damage of both.
func (s *Scanner) Join(other *Scanner) {
	other.Finish()
	s.records.join(&other.records)
}

func (s *Scanner) scanLine(line []byte) {
	if len(line) == 0 {
		return
	}
	s.lines++
	for channel, token := range s.cut {
		if s.lines-token.line > maxNoise {
			delete(s.cut, channel)
		}
	}
	if len(s.cut) == 0 && !mayStartToken(line) {
		return
	}
	line = stripColours(line)
	channel, message, enveloped := unwrap(line)
	if enveloped {
		// The token may be in a field that unwrap does not know.
		s.scanTokens(line)
	}
	for text := range bytes.Lines(message) {
		s.scanText(channel, stripTimes(bytes.TrimSpace(text)))
	}
}

// mayStartToken spares the workload's lines from being unwrapped. A split can fall
// in the key or in the marker but not in both, and journald may write both as numbers.
func mayStartToken(line []byte) bool {
	return bytes.Contains(line, []byte(lineKey)) || bytes.Contains(line, []byte(marker)) || bytes.Contains(line, []byte("MESSAGE"))
}

func (s *Scanner) scanText(channel string, text []byte) {
	if token, waiting := s.cut[channel]; waiting {
		s.continueToken(channel, token, lastFragment(text))
	}
	if open := s.scanTokens(text); open != nil && len(s.cut) < maxChannels {
		s.cut[channel] = cutToken{text: slices.Clone(open), line: s.lines}
	}
}

// scanTokens takes in the tokens of text, and returns the start of one that its end cuts short.
func (s *Scanner) scanTokens(text []byte) (open []byte) {
	hasKey := bytes.Contains(text, []byte(lineKey))
	for {
		start := bytes.Index(text, []byte(marker))
		if start < 0 {
			break
		}
		text = text[start:]
		end := len(marker)
		for end < min(len(text), maxWrite) && inToken(text[end]) && !startsToken(text[end:]) {
			end++
		}
		if !s.takeToken(text[:end]) && end == len(text) {
			return text
		}
		text = text[end:]
	}
	for size := 1; hasKey && size < len(marker); size++ {
		if bytes.HasSuffix(text, []byte(`"`+marker[:size])) {
			return text[len(text)-size:]
		}
	}
	return nil
}

// startsToken tells a token that follows a cut one from data that happens to end like the marker.
func startsToken(text []byte) bool {
	const dotAt = len(marker) + recordChars
	return len(text) > dotAt && text[dotAt] == '.' && bytes.HasPrefix(text, []byte(marker))
}

func (s *Scanner) takeToken(text []byte) (intact bool) {
	p, intact := parseToken(text)
	if intact {
		s.records.add(p)
	} else if p.record != "" {
		s.records.expect(p.record)
	}
	return intact
}

func (s *Scanner) continueToken(channel string, token cutToken, fragment []byte) {
	joined := slices.Concat(token.text, fragment)
	begun := bytes.HasPrefix(joined, []byte(marker))
	switch {
	case begun && s.takeToken(joined), len(joined) > maxWrite:
		delete(s.cut, channel)
	case begun && len(fragment) >= minFragment:
		s.cut[channel] = cutToken{text: joined, line: s.lines}
	}
}

// lastFragment returns the end of a line without any prefix, as far as it could be part of a token.
func lastFragment(text []byte) []byte {
	text = bytes.TrimRight(text, `"}`)
	start := len(text)
	for start > 0 && inToken(text[start-1]) {
		start--
	}
	return text[start:]
}
