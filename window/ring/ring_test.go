package ring

import (
	"bytes"
	"errors"
	"math/rand/v2"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
	"testing"
	"testing/iotest"
	"time"

	"github.com/sandprof/sandprof/internal/windowtest"
)

func must(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func TestOpenNamesTheCause(t *testing.T) {
	file := filepath.Join(t.TempDir(), "file")
	must(t, os.WriteFile(file, nil, 0o644))
	if _, err := Open(filepath.Join(file, "out"), "s", MinBytes); !errors.Is(err, syscall.ENOTDIR) {
		t.Errorf("under a file: %v", err)
	}
	if _, err := Open(t.TempDir(), "s", MinBytes-1); err == nil || !strings.Contains(err.Error(), "256 KiB") {
		t.Errorf("too small: %v", err)
	}
}

func TestAppendsLeaveTheFolderAloneUntilTheSegmentIsFull(t *testing.T) {
	dir, sum := t.TempDir(), &windowtest.Sum{}
	s := newStream(t, dir, 64<<20, 1, sum)
	changes := 0
	s.beforeChange = func() error { changes++; return nil }
	for range 100 {
		s.put(s.Idle(time.Minute))
	}
	if changes != 1 {
		t.Errorf("%d files were made, renamed or deleted", changes)
	}
	// There is no Close, as after SIGKILL.
	readBack(t, dir).mustHoldAll(t, *sum)
}

func TestADeletedFolderIsMadeAgainAsItWas(t *testing.T) {
	dir := filepath.Join(t.TempDir(), "out")
	must(t, os.Mkdir(dir, 0o700))
	s := newStream(t, dir, MinBytes, 1, &windowtest.Sum{})
	s.put(s.Idle(time.Second))
	must(t, os.RemoveAll(dir))
	s.finish()
	if v := readBack(t, dir); v.sum.Originals != 1 || v.missing != 1 || v.lost.Wall != time.Second {
		t.Errorf("got %+v", v)
	}
	if info, _ := os.Stat(dir); info.Mode().Perm() != 0o700 {
		t.Errorf("the folder has mode %v", info.Mode())
	}
}

func TestOnlyTheRingsOwnFilesAreTouched(t *testing.T) {
	dir, outside := t.TempDir(), filepath.Join(t.TempDir(), "precious")
	others := []string{outside}
	for _, name := range []string{"notes.txt", "saved.spw", "x.spw.tmp", "1-a-b-2-3.spw", "0000000001-a-b-2-3.spw.bak"} {
		others = append(others, filepath.Join(dir, name))
	}
	for _, path := range others {
		must(t, os.WriteFile(path, []byte("mine"), 0o644))
	}
	link, pipe := filepath.Join(dir, "0000000000-a-b-4-4.spw"), filepath.Join(dir, "0000000000-a-c-4-4.spw")
	must(t, errors.Join(os.Symlink(outside, link), syscall.Mkfifo(pipe, 0o644)))

	s := newStream(t, dir, MinBytes, 1, &windowtest.Sum{})
	s.put(s.Idle(time.Second))
	segment := s.path(*s.segment)
	must(t, errors.Join(os.Remove(segment), os.Symlink(outside, segment)))
	for range 80 {
		s.put(s.Busy(20))
	}
	for _, path := range append(others, link) {
		if data, _ := os.ReadFile(path); string(data) != "mine" {
			t.Errorf("%s holds %q", path, data)
		}
	}
	if _, err := os.Lstat(pipe); err != nil {
		t.Error(err)
	}
}

func TestAFrozenWriterDoesNotStopTheRest(t *testing.T) {
	dir, sum := t.TempDir(), &windowtest.Sum{}
	unlock, err := newStream(t, dir, MinBytes, 1, sum).lock()
	must(t, err)
	defer unlock()
	s := newStream(t, dir, MinBytes, 2, sum)
	s.patience = time.Millisecond
	s.finish()
	readBack(t, dir).mustHoldAll(t, *sum)
}

func TestDamageIsStillCountedAfterCompaction(t *testing.T) {
	dir, sum := t.TempDir(), &windowtest.Sum{}
	killed := newStream(t, dir, MinBytes, 1, sum)
	killed.put(killed.Idle(time.Second))
	torn := killed.Idle(time.Second)
	must(t, killed.Append(torn.Window, torn.Record[:100]))

	s := newStream(t, dir, MinBytes, 2, sum)
	for s.put(s.Busy(20)); len(only(ledgerFile, mustList(t, dir))) == 0; s.put(s.Busy(20)) {
		// Idle streams push the dead one's segment out of those that may stay open.
		other := newStream(t, dir, MinBytes, 10+sum.Originals, sum)
		if other.put(other.Idle(time.Second)); sum.Originals > 400 {
			t.Fatal("the torn file was never compacted")
		}
	}
	v := readBack(t, dir)
	v.mustAccountFor(t, *sum)
	if v.damaged != 1 {
		t.Errorf("%d damaged", v.damaged)
	}
}

func mustList(t *testing.T, dir string) []entry {
	entries, err := list(dir)
	must(t, err)
	return entries
}

func TestDamageCostsOnlyItsRecord(t *testing.T) {
	agent, random := windowtest.NewAgent(t, 1), rand.New(rand.NewPCG(1, 1))
	records := [][]byte{agent.Busy(3).Record, agent.Idle(time.Second).Record, agent.Busy(3).Record}
	for victim, record := range records {
		for at := range record {
			flipped := slices.Clone(record)
			flipped[at] ^= byte(1 + random.IntN(255))
			for _, damage := range [][]byte{flipped, record[:max(at, 1)], make([]byte, at+1)} {
				file := slices.Clone(records)
				file[victim] = damage
				var got [][]byte
				in := iotest.HalfReader(bytes.NewReader(bytes.Join(file, nil)))
				damaged, err := Scan(in, func(record []byte) { got = append(got, record) })
				if err != nil || damaged != 1 || !slices.EqualFunc(got, slices.Delete(file, victim, victim+1), bytes.Equal) {
					t.Fatalf("byte %d of record %d: %d intact, %d damaged, %v", at, victim, len(got), damaged, err)
				}
			}
		}
	}
}

func FuzzScan(f *testing.F) {
	record := windowtest.NewAgent(f, 1).Idle(time.Second).Record
	f.Add(record[:20], record[5:])
	f.Fuzz(func(t *testing.T, before, after []byte) {
		found := false
		in := iotest.OneByteReader(bytes.NewReader(slices.Concat(before, record, after)))
		if _, err := Scan(in, func(got []byte) { found = found || bytes.Equal(got, record) }); err != nil || !found {
			t.Errorf("the record was lost: %v", err)
		}
	})
}

func BenchmarkIdleAppend(b *testing.B) {
	s := newStream(b, b.TempDir(), 64<<20, 1, &windowtest.Sum{})
	w := s.Idle(time.Minute)
	for b.Loop() {
		s.put(w)
	}
}

// BenchmarkShortStream opens, writes and closes in a folder that thousands have used.
func BenchmarkShortStream(b *testing.B) {
	dir, seed := b.TempDir(), uint64(0)
	for ; seed < 5000; seed++ {
		newStream(b, dir, 64<<20, seed, &windowtest.Sum{}).finish()
	}
	for ; b.Loop(); seed++ {
		newStream(b, dir, 64<<20, seed, &windowtest.Sum{}).finish()
	}
}
