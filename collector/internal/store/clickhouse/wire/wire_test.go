package wire

import (
	"bufio"
	"bytes"
	"net/url"
	"strings"
	"testing"
	"unicode/utf8"
)

func FuzzAnswer(f *testing.F) {
	var rows Rows
	rows.Text("box")
	rows.Short(7)
	Put(&rows, []string{"a", ""}, rows.Text)
	Put(&rows, []uint64{1, 2}, rows.Uint)
	f.Add([]byte(rows))
	f.Add([]byte(rows[:len(rows)-1]))
	f.Add([]byte("\x00\x00\x00\x00\xff\xff\xff\x01"))
	f.Fuzz(func(t *testing.T, data []byte) {
		a := &Answer{in: bufio.NewReader(bytes.NewReader(data)), failed: func(err error) error { return err }}
		var again Rows
		for a.Next() {
			again.Text(a.Text())
			again.Short(a.Short())
			texts, numbers := Get(a, a.Text), Get(a, a.Uint)
			if len(texts)+len(numbers) > len(data) {
				t.Fatalf("%d bytes gave %d values", len(data), len(texts)+len(numbers))
			}
			Put(&again, texts, again.Text)
			Put(&again, numbers, again.Uint)
		}
		// A length has longer spellings than ours.
		if a.Err() == nil && (len(again) > len(data) || len(again) == len(data) && !bytes.Equal(again, data)) {
			t.Errorf("%q was read as %q", data, again)
		}
	})
}

func FuzzRefusal(f *testing.F) {
	f.Add(404, "Code: 60. DB::Exception: Table x does not exist. (UNKNOWN_TABLE)\nStack trace")
	f.Add(500, "Code: 81, e.displayText() = DB::Exception: No database \xff, e.what() = DB::Exception")
	f.Add(502, "<html>")
	f.Fuzz(func(t *testing.T, status int, text string) {
		got := New(url.URL{Scheme: "http", Host: "db"}, "", nil).refusal(status, text).Error()
		if len(got) > 1400 || strings.Contains(got, "\n") || !utf8.ValidString(got) {
			t.Errorf("not one short line: %q", got)
		}
	})
}
