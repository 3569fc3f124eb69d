package record

import (
	"bytes"
	"slices"
	"testing"
)

func TestJoinedPiecesUnpackAsTheirSections(t *testing.T) {
	var cutter Cutter
	opening, long := []byte(`{"tier":"gvisor","cpus":8},"stream":"`), bytes.Repeat([]byte("over one stored block "), 4000)
	tables := slices.Concat(bytes.Repeat([]byte("\x12\x03abc"), 900), bytes.Repeat([]byte("2\r[not sampled]"), 900))
	json := []Piece{cutter.Opening(opening), Verbatim(long), Verbatim(nil)}
	if json[0].Stored() >= len(opening)/2 {
		t.Errorf("%d bytes from the dictionary take %d", len(opening), json[0].Stored())
	}
	joined := Join([]byte("before"), json, []Piece{{}, cutter.Profile(opening), cutter.Profile(tables)})
	gotJSON, gotProfile, err := Unpack(joined[len("before"):])
	if err != nil || !bytes.Equal(gotJSON, slices.Concat(opening, long)) || !bytes.Equal(gotProfile, slices.Concat(opening, tables)) {
		t.Errorf("got %d and %d bytes that differ, and the error %v", len(gotJSON), len(gotProfile), err)
	}
}
