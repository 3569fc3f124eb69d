package ring

import (
	"errors"
	"io/fs"
	"os"
	"testing"
	"time"

	"github.com/sandprof/sandprof/internal/windowtest"
	"github.com/sandprof/sandprof/window"
)

// rounds shortens a loop under the race detector, which makes the ring ten times
// slower. The shorter loop must still overflow the ring.
func rounds(usual, underRace int) int {
	if raceDetector {
		return underRace
	}
	return usual
}

// stream is an agent that writes to a ring.
type stream struct {
	*windowtest.Agent
	*Writer
	t testing.TB
	// sum is of all that was appended, by every stream that shares it.
	sum *windowtest.Sum
}

func newStream(t testing.TB, dir string, maxBytes int64, seed uint64, sum *windowtest.Sum) *stream {
	agent := windowtest.NewAgent(t, seed)
	writer, err := Open(dir, agent.Stream(), maxBytes)
	if err != nil {
		t.Fatal(err)
	}
	writer.patience = time.Hour
	return &stream{agent, writer, t, sum}
}

func (s *stream) put(w windowtest.Stored) {
	s.t.Helper()
	if err := s.Append(w.Window, w.Record); err != nil {
		s.t.Errorf("append window %d: %v", w.Seq, err)
	}
	s.sum.Add(w.Window)
}

func (s *stream) finish() {
	s.put(s.Busy(1, windowtest.Last))
	if err := s.Close(); err != nil {
		s.t.Error(err)
	}
}

// view is what a reader makes of a folder.
type view struct {
	streams []*window.Stream
	sum     windowtest.Sum
	missing uint64
	lost    window.Totals
	damaged int
}

func readBack(t testing.TB, dir string) (v view) {
	t.Helper()
	records, damaged, err := Read(dir)
	if err != nil {
		t.Fatal(err)
	}
	var windows []*window.Window
	for _, record := range records {
		w, err := window.Decode(record)
		if err != nil {
			t.Fatal(err)
		}
		windows = append(windows, w)
	}
	v.streams, v.damaged = window.Resolve(windows), damaged
	for _, s := range v.streams {
		v.sum.Add(s.Windows...)
		if s.Windows[0].Evicted != nil {
			v.sum.Originals--
		}
		v.missing += s.Missing
		v.lost.Wall += s.Lost.Wall
		v.lost.CPU += s.Lost.CPU
	}
	return v
}

func (v view) mustHoldAll(t testing.TB, want windowtest.Sum) {
	t.Helper()
	if v.sum != want || v.missing > 0 || v.damaged > 0 {
		t.Fatalf("%d missing and %d damaged\ngot  %+v\nwant %+v", v.missing, v.damaged, v.sum, want)
	}
}

// mustAccountFor checks that all that was written is either there or counted.
func (v view) mustAccountFor(t testing.TB, want windowtest.Sum) {
	t.Helper()
	if v.sum.Originals+v.missing != want.Originals || v.sum.CPU+v.lost.CPU != want.CPU ||
		v.sum.Wall+v.lost.Wall != want.Wall || v.sum.Peak != want.Peak {
		t.Fatalf("%d missing, which held %+v\ngot  %+v\nwant %+v", v.missing, v.lost, v.sum, want)
	}
}

// usage returns the space that a folder takes on a disk of 4 KiB blocks.
func usage(t testing.TB, dir string) (bytes int64, files int) {
	t.Helper()
	entries, err := os.ReadDir(dir)
	if err != nil {
		t.Error(err)
	}
	for _, e := range entries {
		if info, err := e.Info(); err == nil {
			bytes += footprint(info.Size())
		} else if !errors.Is(err, fs.ErrNotExist) {
			t.Error(err)
		}
	}
	return bytes + blockBytes, len(entries)
}

// watchBound checks the size of the smallest ring in every state that this stream leads it through.
func (s *stream) watchBound() *stream {
	s.beforeChange = func() error {
		if used, _ := usage(s.t, s.dir); used > MinBytes {
			s.t.Errorf("the folder takes %d bytes, over %d", used, MinBytes)
		}
		return nil
	}
	return s
}
