package stdout

import (
	"bytes"
	"encoding/base64"
	"encoding/binary"
	"fmt"
	"hash/crc32"
	"strconv"
)

// A record travels in pieces, each as one token: sp1.RECORD.PART.PARTS.DATA.CHECK.
// A token has no character that a log system escapes or trims, so it reads the
// same however often its line is wrapped.
const (
	marker      = "sp1."
	recordChars = 8
	checkChars  = 6

	// pieceBytes leaves room within maxWrite for base64 and all that surrounds it.
	pieceBytes = 3024
	// maxParts is enough for the largest record.
	maxParts = 4096
)

// piece is one part of a record.
type piece struct {
	// record is the start of the window's id, in base64.
	record      string
	part, parts int // part counts from 1
	data        []byte
}

func (p piece) appendToken(out []byte) []byte {
	start := len(out)
	out = fmt.Appendf(out, "%s%s.%d.%d.", marker, p.record, p.part, p.parts)
	out = append(base64.RawURLEncoding.AppendEncode(out, p.data), '.')
	return appendCheck(out, out[start:])
}

func appendCheck(out, text []byte) []byte {
	return base64.RawURLEncoding.AppendEncode(out, binary.BigEndian.AppendUint32(nil, crc32.ChecksumIEEE(text)))
}

// parseToken reads the token at the start of text, which begins with the marker.
// If the token is cut or damaged, the piece has at most its record.
func parseToken(text []byte) (p piece, intact bool) {
	fields := bytes.SplitN(text[len(marker):], []byte("."), 5)
	if len(fields) < 3 || len(fields[0]) != recordChars {
		return piece{}, false
	}
	part, err := strconv.Atoi(string(fields[1]))
	if err != nil {
		return piece{}, false
	}
	p.record = string(fields[0])
	if len(fields) < 5 || !bytes.HasPrefix(fields[4], appendCheck(nil, text[:len(text)-len(fields[4])])) {
		return p, false
	}
	parts, err := strconv.Atoi(string(fields[2]))
	if err != nil || part < 1 || part > parts || parts > maxParts {
		return p, false
	}
	data, err := base64.RawURLEncoding.AppendDecode(nil, fields[3])
	if err != nil {
		return p, false
	}
	return piece{record: p.record, part: part, parts: parts, data: data}, true
}

func inToken(c byte) bool {
	return 'a' <= c && c <= 'z' || 'A' <= c && c <= 'Z' || '0' <= c && c <= '9' || c == '-' || c == '_' || c == '.'
}
