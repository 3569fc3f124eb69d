package ring

import (
	"encoding/hex"
	"errors"
	"math/rand/v2"
	"os"
	"path/filepath"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/sandprof/sandprof/internal/windowtest"
	"github.com/sandprof/sandprof/window"
)

func TestAMonthFitsTheSmallestRing(t *testing.T) {
	t.Parallel()
	dir, sum := t.TempDir(), &windowtest.Sum{}
	s := newStream(t, dir, MinBytes, 1, sum).watchBound()
	// Each hour has ten seconds of work, and each day holds 10 MiB more than the last.
	// BenchmarkMonth does the same with a window every minute.
	const day, step = 24 * time.Hour, 10 << 20
	level := func(at time.Duration) int64 { return 100<<20 + step*int64(at/day) }
	for sum.Wall < 30*day {
		s.put(s.Busy(6, windowtest.Spike(level(sum.Wall), "python3")))
		if sum.Wall/time.Hour == 50 {
			s.put(s.Idle(0, windowtest.Spike(8<<30, "ld")))
		}
		s.put(s.Idle(3590*time.Second, windowtest.Spike(level(sum.Wall), "python3")))
	}
	s.finish()

	v := readBack(t, dir)
	v.mustHoldAll(t, *sum)
	windows := v.streams[0].Windows
	if first := windows[0]; first.Level < 8 || first.Memory.RSS.PeakProgram != "ld" || len(first.Stacks.Sample) < 50 {
		t.Errorf("the oldest block has level %d, peak %+v and %d stacks", first.Level, first.Memory.RSS, len(first.Stacks.Sample))
	}
	for _, w := range windows[len(windows)-10:] {
		if w.Merged > 0 {
			t.Errorf("window %d is recent, but was merged", w.Seq)
		}
	}
	var at time.Duration
	for _, w := range windows[:len(windows)-1] {
		for _, slice := range w.Timeline {
			at += slice.Wall
			if slice.Wall > day || slice.RSS != level(at-1) && slice.RSS != 8<<30 {
				t.Errorf("the trend is lost at %v: %+v", at, slice)
			}
		}
	}
}

func TestDetailFallsWithAge(t *testing.T) {
	t.Parallel()
	const maxBytes = 512 << 10
	dir, sum := t.TempDir(), &windowtest.Sum{}
	s := newStream(t, dir, maxBytes, 1, sum)
	// Many small packs, as the default ring has.
	s.packBytes = 16 << 10
	for range 1500 {
		s.put(s.Idle(time.Minute))
	}
	v := readBack(t, dir)
	v.mustHoldAll(t, *sum)
	for _, w := range v.streams[0].Windows {
		if age := sum.Originals - w.NextSeq(); w.Originals() > 1+age/8 {
			t.Errorf("%d windows were merged at an age of %d", w.Originals(), age)
		}
	}
	if used, _ := usage(t, dir); used > maxBytes || used < maxBytes/2 {
		t.Errorf("the folder takes %d bytes of %d", used, maxBytes)
	}
}

func TestStacksAreFoldedBeforeAnythingIsEvicted(t *testing.T) {
	t.Parallel()
	dir, sum := t.TempDir(), &windowtest.Sum{}
	for seed := range uint64(30) {
		s := newStream(t, dir, MinBytes, seed, sum).watchBound()
		s.put(s.Busy(120))
		s.finish()
	}
	s := newStream(t, dir, MinBytes, 99, sum).watchBound()
	huge := s.Busy(4000)
	if s.put(huge); s.written > s.largest/2 || s.written >= int64(len(huge.Record)) {
		t.Errorf("a record of %d bytes was stored in %d", len(huge.Record), s.written)
	}
	readBack(t, dir).mustHoldAll(t, *sum)
}

func TestAThousandStreamsAreKeptOrCounted(t *testing.T) {
	t.Parallel()
	dir, sum := t.TempDir(), &windowtest.Sum{}
	watcher := newStream(t, dir, MinBytes, 9999, sum).watchBound()
	for seed := range uint64(rounds(1100, 400)) {
		s := newStream(t, dir, MinBytes, seed, sum)
		switch seed % 5 {
		case 0: // killed
			s.put(s.Busy(1))
		case 1:
			watcher.put(watcher.Idle(time.Minute))
			fallthrough
		default:
			s.finish()
		}
		if used, files := usage(t, dir); used > MinBytes || files > 64 {
			t.Fatalf("after %d streams the folder has %d bytes in %d files", seed, used, files)
		}
	}
	v := readBack(t, dir)
	v.mustAccountFor(t, *sum)
	if v.missing == 0 || len(v.streams) < 50 {
		t.Errorf("%d streams are left and %d windows missing", len(v.streams), v.missing)
	}
	for _, s := range v.streams {
		if s.ID == watcher.Stream() && s.Missing > 0 {
			t.Errorf("short streams pushed out %d windows of the long one", s.Missing)
		}
	}
}

func TestSmallFilesAreGatheredLongBeforeTheRingIsFull(t *testing.T) {
	t.Parallel()
	dir, sum := t.TempDir(), &windowtest.Sum{}
	for seed := range uint64(300) {
		newStream(t, dir, 64<<20, seed, sum).finish()
	}
	if _, files := usage(t, dir); files > 40 {
		t.Errorf("%d files", files)
	}
	readBack(t, dir).mustHoldAll(t, *sum)
}

func TestAThousandBreaksAreKeptOrCounted(t *testing.T) {
	t.Parallel()
	dir, sum := t.TempDir(), &windowtest.Sum{}
	s := newStream(t, dir, MinBytes, 1, sum)
	s.put(s.Idle(time.Second, windowtest.Spike(8<<30, "ld")))
	for i := range rounds(1100, 450) {
		s.Pause(time.Minute)
		for range 1 + i%3/2 {
			s.put(s.Idle(time.Second))
		}
	}
	v := readBack(t, dir)
	v.mustAccountFor(t, *sum)
	if used, _ := usage(t, dir); used > MinBytes || v.missing == 0 {
		t.Errorf("the folder takes %d bytes, with %d windows missing", used, v.missing)
	}
}

func TestClonesShareAFolder(t *testing.T) {
	t.Parallel()
	dir, sum := t.TempDir(), &windowtest.Sum{}
	s := newStream(t, dir, MinBytes, 1, sum)
	for range 21 {
		s.put(s.Busy(5))
	}
	clone := &stream{s.Clone(2), new(*s.Writer), t, sum}
	s.Pause(time.Second)
	clone.Pause(time.Hour)
	for range rounds(200, 160) {
		s.put(s.Busy(5))
		clone.put(clone.Busy(5))
	}
	v := readBack(t, dir)
	v.mustHoldAll(t, *sum)
	if got := v.streams[0]; got.Branches != 2 || len(got.Windows) > 300 {
		t.Errorf("%d branches in %d windows", got.Branches, len(got.Windows))
	}
}

func TestEveryStateOfTheFolderReadsRight(t *testing.T) {
	t.Parallel()
	dir, sum := t.TempDir(), &windowtest.Sum{}
	crash := errors.New("crash")
	// Notes cannot be folded away, so they soon lead to eviction.
	bulky := func(w *window.Window) {
		noise := make([]byte, 500)
		random := rand.NewChaCha8([32]byte{})
		for range 3 {
			_, _ = random.Read(noise)
			w.Notes = append(w.Notes, window.Note{Reason: hex.EncodeToString(noise)})
		}
	}
	// Each compaction is cut short one change later than the last, and then done again.
	crashes, evicted := 0, false
	for seed := uint64(0); crashes < 9 && seed < 1000; seed++ {
		s := newStream(t, dir, MinBytes, seed, sum)
		changes, crashed := 0, false
		s.beforeChange = func() error {
			if changes == 0 && len(only(unfinishedFile, mustList(t, dir))) == 0 {
				return nil
			}
			if changes++; changes <= 6 {
				v := readBack(t, dir)
				v.mustAccountFor(t, *sum)
				evicted = evicted || v.missing > 0
			}
			if evicted && changes == 1+crashes%6 {
				crashes++
				crashed = true
			}
			if crashed {
				return crash
			}
			return nil
		}
		for _, w := range []windowtest.Stored{s.Busy(2, bulky), s.Busy(2, windowtest.Last)} {
			for err := crash; err != nil; {
				if err = s.Append(w.Window, w.Record); err != nil && !errors.Is(err, crash) {
					t.Fatal(err)
				}
				crashed = false
			}
			sum.Add(w.Window)
		}
	}
	readBack(t, dir).mustAccountFor(t, *sum)
	if crashes < 9 {
		t.Errorf("only %d crashes", crashes)
	}
}

func TestClosedFilesNeverChange(t *testing.T) {
	t.Parallel()
	dir := t.TempDir()
	s := newStream(t, dir, MinBytes, 1, &windowtest.Sum{})
	contents := map[string]string{}
	for i := range 300 {
		s.put(s.Busy(5))
		if entries, _ := list(dir); i%10 == 0 {
			for _, e := range only(closedFile, entries) {
				data, _ := os.ReadFile(filepath.Join(dir, e.name()))
				if before, known := contents[e.name()]; known && before != string(data) || int64(len(data)) != e.size {
					t.Fatalf("%s changed", e.name())
				}
				contents[e.name()] = string(data)
			}
		}
	}
}

func TestWorkDoneTwiceLeavesOnePack(t *testing.T) {
	dir, sum := t.TempDir(), &windowtest.Sum{}
	for seed := range uint64(3) {
		newStream(t, dir, MinBytes, seed, sum).finish()
	}
	f, files := newStream(t, dir, MinBytes, 9, sum).folder, mustList(t, dir)
	b, err := f.load(files)
	must(t, err)
	must(t, f.publish(closedFile, b.records(), files))
	must(t, f.replace(b, &ledger{}))
	if err := f.publish(closedFile, b.records()[:1], files); !errors.Is(err, os.ErrNotExist) || len(mustList(t, dir)) != 1 {
		t.Errorf("a late writer got %v, and left %v", err, mustList(t, dir))
	}
	readBack(t, dir).mustHoldAll(t, *sum)
}

func TestWritersAndAReaderAtOnce(t *testing.T) {
	t.Parallel()
	for name, patience := range map[string]time.Duration{"locked": time.Hour, "with no lock": 0} {
		t.Run(name, func(t *testing.T) {
			writeAndReadAtOnce(t, patience)
		})
	}
}

func writeAndReadAtOnce(t *testing.T, patience time.Duration) {
	const writers = 5
	dir := t.TempDir()
	var appended atomic.Uint64
	progress := make(chan bool)
	var running sync.WaitGroup
	sums := make([]windowtest.Sum, writers)
	for i := range sums {
		s := newStream(t, dir, MinBytes, uint64(i), &sums[i])
		s.patience = patience
		running.Go(func() {
			for range rounds(100, 64) {
				s.put(s.Busy(3))
				if appended.Add(1)%50 == 0 {
					progress <- true
				}
			}
		})
	}
	go func() {
		running.Wait()
		close(progress)
	}()
	for range progress {
		before := appended.Load()
		if v := readBack(t, dir); v.sum.Originals < before || v.missing > 0 {
			t.Errorf("read %d of at least %d windows, with %d missing", v.sum.Originals, before, v.missing)
		}
	}
	merged := false
	for i, s := range readBack(t, dir).streams {
		merged = merged || s.Windows[0].Merged > 0
		if got := windowtest.SumOf(s.Windows...); got != sums[i] || s.Branches != 1 {
			t.Errorf("stream %d has %d branches\ngot  %+v\nwant %+v", i, s.Branches, got, sums[i])
		}
	}
	if used, _ := usage(t, dir); used > MinBytes || !merged {
		t.Errorf("the folder takes %d bytes; it had to merge windows: %v", used, merged)
	}
}

// BenchmarkMonth writes a month of one window a minute, a fifth of them busy.
func BenchmarkMonth(b *testing.B) {
	for b.Loop() {
		dir, sum := b.TempDir(), &windowtest.Sum{}
		s := newStream(b, dir, 8<<20, 1, sum)
		for sum.Wall < 30*24*time.Hour {
			s.put(s.Busy(20, func(w *window.Window) { w.Wall = time.Minute }))
			for range 4 {
				s.put(s.Idle(time.Minute))
			}
		}
		v := readBack(b, dir)
		v.mustHoldAll(b, *sum)
		b.ReportMetric(float64(len(v.streams[0].Windows)), "windows-left")
	}
}
