package buffer

import (
	"bytes"
	"errors"
	"fmt"
	"math"
	"os"
	"path/filepath"
	"reflect"
	"slices"
	"strings"
	"sync"
	"testing"

	"github.com/sandprof/sandprof/collector/internal/store"
	"github.com/sandprof/sandprof/window"
)

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func entry(i int) []store.Entry {
	arrival := window.Arrival{Sandbox: fmt.Sprint("box", i), Received: window.Instant(1 + i), Skew: -5, Opens: i%2 == 0}
	return []store.Entry{{Stored: window.Stored{Record: []byte(strings.Repeat(mark, 20)), Arrival: arrival}}}
}

func drain(t *testing.T, b *Buffer) (all []store.Entry, damaged int) {
	for s := b.Oldest(math.MaxUint64); s != nil; s = b.Oldest(math.MaxUint64) {
		entries, bytes, err := s.Entries()
		must(t, errors.Join(err, b.Remove(s)))
		all, damaged = append(all, entries...), damaged+bytes
	}
	return all, damaged
}

func TestEveryAppendIsReadOnceWhileSegmentsAreTaken(t *testing.T) {
	b, err := Open(t.TempDir(), 1<<20)
	must(t, err)
	var writers sync.WaitGroup
	for w := range 4 {
		writers.Go(func() {
			for i := range 50 {
				if err := b.Append(entry(50*w + i)); err != nil {
					t.Error(err)
				}
			}
		})
	}
	early, _ := drain(t, b)
	writers.Wait()
	late, _ := drain(t, b)
	seen := map[string]bool{}
	for _, e := range append(early, late...) {
		seen[e.Sandbox] = true
	}
	if len(seen) != 200 || len(early)+len(late) != 200 || b.State().Bytes != 0 {
		t.Errorf("%d entries of %d sandboxes were read, and %+v is left", len(early)+len(late), len(seen), b.State())
	}
}

func TestDamageCostsOnlyItsOwnEntry(t *testing.T) {
	dir := t.TempDir()
	b, err := Open(dir, 500)
	must(t, err)
	for i := range 4 {
		must(t, b.Append(entry(i)))
	}
	if err := b.Append(entry(4)); !errors.Is(err, ErrFull) {
		t.Errorf("beyond the limit: %v", err)
	}
	b.Close()
	path := filepath.Join(dir, fmt.Sprintf(nameFormat, 1))
	data, err := os.ReadFile(path)
	must(t, err)
	data[len(data)/3] ^= 1
	must(t, os.WriteFile(path, data[:len(data)-1], 0o600))
	b, err = Open(dir, 1000)
	must(t, err)
	must(t, b.Append(entry(5)))
	if got, damaged := drain(t, b); !reflect.DeepEqual(got, []store.Entry{entry(0)[0], entry(2)[0], entry(5)[0]}) || damaged == 0 {
		t.Errorf("got %+v, and %d damaged bytes", got, damaged)
	}
	must(t, os.WriteFile(path, []byte("SPBUF\x02"), 0o600))
	if _, err := Open(dir, 500); err == nil || !strings.Contains(err.Error(), "newer") {
		t.Errorf("a later format gives %v", err)
	}
}

func FuzzFile(f *testing.F) {
	whole := appendEntry(nil, &entry(7)[0].Stored)
	f.Add([]byte(header), whole[:40])
	f.Add([]byte(header+mark), whole)
	f.Fuzz(func(t *testing.T, before, after []byte) {
		dir, data := t.TempDir(), slices.Concat(before, whole, after)
		must(t, os.WriteFile(filepath.Join(dir, fmt.Sprintf(nameFormat, 1)), data, 0o600))
		b, err := Open(dir, 1<<20)
		if err != nil && strings.Contains(err.Error(), "newer") {
			return
		}
		must(t, err)
		got, size := drain(t, b)
		for i := range got {
			size += len(appendEntry(nil, &got[i].Stored))
		}
		if size != len(bytes.TrimPrefix(data, []byte(header))) {
			t.Errorf("entries and damage make %d bytes of %d", size, len(data))
		}
		if !slices.ContainsFunc(got, func(e store.Entry) bool { return reflect.DeepEqual(e, entry(7)[0]) }) {
			t.Errorf("the whole entry is not among %+v", got)
		}
	})
}

type weighing int

func (w weighing) Weight() int { return int(w) }

func TestASegmentFillsByWhatItHoldsInMemory(t *testing.T) {
	dir := t.TempDir()
	b, err := Open(dir, 1<<20)
	must(t, err)
	for i := range 3 {
		heavy := entry(i)
		heavy[0].Prepared = weighing(fullWeight / 2)
		if must(t, b.Append(heavy)); heavy[0].Record == nil {
			t.Error("the caller's entry has lost its record")
		}
	}
	held, _, err := b.Oldest(0).Entries()
	if must(t, err); len(held) != 2 || held[0].Record != nil {
		t.Errorf("the first segment holds %+v", held)
	}
	b.Close()
	b, err = Open(dir, 1<<20)
	must(t, err)
	if all, _ := drain(t, b); len(all) != 3 || !bytes.Equal(all[0].Record, entry(0)[0].Record) {
		t.Errorf("the files have %+v", all)
	}
}
