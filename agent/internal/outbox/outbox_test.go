package outbox

import (
	"errors"
	"slices"
	"sync/atomic"
	"testing"
	"time"

	"github.com/sandprof/sandprof/window"
)

type exporter struct {
	export func() error
	got    []uint64
	closed bool
}

func (e *exporter) open() (Exporter, error) { return e, nil }

func (e *exporter) Export(w *window.Window, _ []byte) error {
	if e.export != nil {
		if err := e.export(); err != nil {
			return err
		}
	}
	e.got = append(e.got, w.Seq)
	return nil
}

func (e *exporter) Close() error {
	e.closed = true
	return nil
}

func numbered(seq uint64) *window.Window { return &window.Window{Link: window.Link{Seq: seq}} }

func TestStuckExporterDelaysNobodyAndItsLossIsCounted(t *testing.T) {
	release, arrived := make(chan struct{}), make(chan struct{})
	defer close(release)
	stuck := &exporter{export: func() error { <-release; return nil }}
	sound := &exporter{export: func() error { arrived <- struct{}{}; return nil }}
	box := New(func(string, error) { t.Error("an export failed") })
	box.Add("stuck", stuck.open)
	box.Add("sound", sound.open)
	const windows = 20
	for seq := range uint64(windows) {
		box.Send(numbered(seq), make([]byte, maxWaitingBytes/4))
		<-arrived
	}
	if dropped := box.Dropped(); len(dropped) != 1 || dropped["stuck"] != windows-4 {
		t.Errorf("dropped: %v", dropped)
	}
	if lost := box.Close(time.After(0)); lost["stuck"] != windows {
		t.Errorf("lost: %v", lost)
	}
}

func TestFailedWindowsWaitAndOneWarningIsGiven(t *testing.T) {
	var full atomic.Bool
	var warnings atomic.Int32
	full.Store(true)
	disk := &exporter{export: func() error {
		if full.Load() {
			return errors.New("no space left")
		}
		return nil
	}}
	box := New(func(string, error) { warnings.Add(1) })
	box.Add("file", disk.open)
	for seq := range uint64(3) {
		box.Send(numbered(seq), []byte("record"))
		if err := box.Barrier()(); err == nil {
			t.Error("a flush to a full disk succeeded")
		}
	}
	if failed, delivered := box.History("file"); !failed || delivered {
		t.Errorf("on a full disk it has failed %v and delivered %v", failed, delivered)
	}
	full.Store(false)
	box.Send(numbered(3), []byte("record"))
	if lost := box.Close(nil); len(lost) > 0 || !slices.Equal(disk.got, []uint64{0, 1, 2, 3}) || !disk.closed || warnings.Load() != 1 {
		t.Errorf("lost %v, delivered %v, closed %v, with %d warnings", lost, disk.got, disk.closed, warnings.Load())
	}
}
