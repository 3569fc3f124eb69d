package window_test

import (
	"bytes"
	"testing"

	"github.com/sandprof/sandprof/internal/record"
	"github.com/sandprof/sandprof/internal/windowtest"
	"github.com/sandprof/sandprof/window"
)

func TestPartsJoinToTheSameWindow(t *testing.T) {
	agent, terms := windowtest.NewAgent(t, 1), map[uint64]*window.Term{}
	for i := range 20 {
		one := agent.Busy(5*i, func(w *window.Window) {
			for k := 0; k < i; k += 2 {
				w.Stacks.Sample[k].Label = map[string][]string{"tool": {"pytest"}, "phase": []string{"a", "b"}[:1+k%4/2]}
			}
		})
		head, parts, err := window.Split(one.Record, 7, func(key uint64) bool { return terms[key] != nil })
		if err != nil || head.ID != one.ID || !parts.Balanced {
			t.Fatalf("window %d: %v", i, err)
		}
		for _, term := range parts.Terms {
			if terms[term.Key] != nil {
				t.Errorf("%+v was known", term)
			}
			terms[term.Key] = &term
		}
		for _, program := range parts.Programs {
			if head.Programs[terms[program.Stack].Function].CPU == 0 {
				t.Errorf("%+v is no program", terms[program.Stack])
			}
		}
		joined, err := parts.Join(head.ID, terms)
		if err != nil {
			t.Fatal(err)
		}
		w, err := window.Decode(joined)
		if err != nil || w.LastID() != one.ID {
			t.Fatalf("window %d: %v", i, err)
		}
		w.Merged, w.Tip = 0, window.ID{}
		if again, _ := window.Encode(w); !bytes.Equal(again, one.Record) {
			t.Errorf("window %d is changed", i)
		}
		if _, err := parts.Join(head.ID, nil); err == nil && i > 0 {
			t.Error("a window without its stacks passes")
		}
	}
}

func FuzzParts(f *testing.F) {
	fields, stacks, _ := record.Unpack(windowtest.NewAgent(f, 1).Busy(3).Record)
	f.Add(fields, stacks)
	f.Fuzz(func(t *testing.T, fields, stacks []byte) {
		stored := pack(t, string(fields), stacks)
		before, invalid := window.Decode(stored)
		head, parts, err := window.Split(stored, 7, func(uint64) bool { return false })
		if (err == nil) != (invalid == nil) {
			t.Fatalf("Split gives %v, and Decode %v", err, invalid)
		} else if err != nil {
			return
		}
		terms, id := map[uint64]*window.Term{}, head.ID
		for _, term := range parts.Terms {
			terms[term.Key] = &term
		}
		if head.Merged > 0 {
			id = window.ID{}
		}
		joined, err := parts.Join(id, terms)
		if err != nil {
			t.Fatal(err)
		}
		if after, err := window.Decode(joined); err != nil || after.CPU() != before.CPU() {
			t.Errorf("%+v came back as %+v, %v", before, after, err)
		}
	})
}
