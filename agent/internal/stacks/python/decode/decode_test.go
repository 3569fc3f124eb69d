package decode

import (
	"bytes"
	"encoding/hex"
	"encoding/json"
	"os/exec"
	"testing"
	"unicode/utf8"

	"github.com/sandprof/sandprof/internal/rig"
)

func TestLinesMatchTheInterpretersOwn(t *testing.T) {
	for _, python := range rig.Pythons(t) {
		t.Run(python.String(), func(t *testing.T) {
			output, err := exec.Command(python.Path, "-I", "testdata/tables.py").Output()
			if err != nil {
				t.Fatal(err)
			}
			format := []LineFormat{Lnotab, Lnotab, Linetable, Locations}[min(python.Minor-8, 3)]
			checked := 0
			for line := range bytes.Lines(output) {
				checked += checkTable(t, format, line)
			}
			if checked < 1000 {
				t.Errorf("only %d instructions were checked", checked)
			}
		})
	}
}

func checkTable(t *testing.T, format LineFormat, line []byte) int {
	var code struct {
		Name, Table string
		First       int32
		Lines       [][2]int32
	}
	if err := json.Unmarshal(line, &code); err != nil {
		t.Fatal(err)
	}
	table, err := hex.DecodeString(code.Table)
	if err != nil {
		t.Fatal(err)
	}
	for _, want := range code.Lines {
		if got := Line(format, table, code.First, want[0]); got.Line != want[1] {
			t.Fatalf("%s at offset %d: got %+v, want line %d", code.Name, want[0], got, want[1])
		}
	}
	return len(code.Lines)
}

// A run is cached, so every offset in it must give the same run.
func FuzzLine(f *testing.F) {
	f.Add(uint8(Lnotab), []byte{0, 1, 8, 127, 0, 3, 4, 0xFE}, int32(10), uint16(8))
	f.Add(uint8(Linetable), []byte{4, 1, 2, 0x80, 0, 127, 6, 2, 1}, int32(1), uint16(5))
	f.Add(uint8(Locations), []byte{0xF0, 0x7F, 0x7F, 0x7F, 0x7F, 0x7F, 0x7F, 0x7F, 0xF8, 0xD9, 1, 2}, int32(-5), uint16(2))
	f.Fuzz(func(t *testing.T, kind uint8, table []byte, first int32, position uint16) {
		format, offset := LineFormat(kind%3), int32(position)
		run := Line(format, table, first, offset)
		if run.Start > offset || run.End <= offset || run.Line < 0 {
			t.Fatalf("offset %d gives %+v", offset, run)
		}
		for _, edge := range []int32{run.Start, run.End - 1} {
			if again := Line(format, table, first, edge); again != run {
				t.Fatalf("offset %d gives %+v, and %d gives %+v", offset, run, edge, again)
			}
		}
	})
}

func TestText(t *testing.T) {
	for _, c := range []struct {
		characters string
		width      int
		want       string
	}{
		{"caf\xe9", 1, "café"},
		{"a\n\x1b\x9b", 1, `a\x0a\x1b\x9b`},
		{"\xa1\x8b\x97\x7b", 2, "计算"},
		{"a\x00\xff\xdc", 2, `a\xff`},
		{"\x00\xd8", 2, "\uFFFD"},
		{"\xb7\x0b\x02\x00", 4, "𠮷"},
		{"\xff\xff\xff\xff", 4, "\uFFFD"},
	} {
		if got := string(AppendText(nil, []byte(c.characters), c.width)); got != c.want {
			t.Errorf("%q at width %d: got %q, want %q", c.characters, c.width, got, c.want)
		}
	}
}

func FuzzText(f *testing.F) {
	f.Add([]byte("\x80\xdc\x00\x00\x00"), uint8(2))
	f.Fuzz(func(t *testing.T, characters []byte, kind uint8) {
		if text := AppendText(nil, characters, 1<<(kind%3)); !utf8.Valid(text) {
			t.Fatalf("%q is not UTF-8", text)
		}
	})
}
