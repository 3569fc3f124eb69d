package ring

import (
	"crypto/rand"
	"path/filepath"
	"slices"
	"strings"

	"github.com/sandprof/sandprof/window"
)

// severalSandboxes is a ledger's sandbox once it has counted for more than one.
const severalSandboxes = "[evicted]"

// ledger is a folder's count of what it gave up; see window.Evicted.
type ledger struct {
	// latest is nil if nothing was ever given up.
	latest *window.Window
	record []byte
	// files are all the ledger files that were read.
	files []entry
	// damaged counts those that could not be read.
	damaged int
}

func readLedger(dir string, entries []entry) (*ledger, error) {
	l := &ledger{files: only(ledgerFile, entries)}
	for _, e := range l.files {
		valid := false
		_, err := readFile(filepath.Join(dir, e.name()), func(record []byte) {
			w, err := window.Decode(record)
			valid = err == nil && w.Evicted != nil
			if valid && (l.latest == nil || w.Seq > l.latest.Seq) {
				l.latest, l.record = w, record
			}
		})
		if err != nil {
			return nil, err
		}
		if !valid {
			l.damaged++
		}
	}
	return l, nil
}

// replaces reports whether a file is one that a crash left behind after the ledger had counted it.
func (l *ledger) replaces(e entry) bool {
	return l.latest != nil && slices.Contains(l.latest.Evicted.Files, e.name())
}

// next returns the record of the ledger that also counts what a batch gave up.
func (l *ledger) next(b *batch) ([]byte, error) {
	next := &window.Window{Evicted: &window.Evicted{}}
	next.Stream, next.Last = "ledger-"+strings.ToLower(rand.Text()[:12]), true
	if l.latest != nil {
		*next = *l.latest
		next.Seq++
	}
	lost := account{next.Evicted.Windows, next.Evicted.Totals}
	lost.add(b.lost)
	next.Evicted = &window.Evicted{Windows: lost.windows, Totals: lost.totals, Damaged: next.Evicted.Damaged + l.damaged + b.damaged}
	for _, e := range slices.Concat(b.files, l.files) {
		next.Evicted.Files = append(next.Evicted.Files, e.name())
	}
	for _, it := range b.evicted {
		if w, err := window.Decode(it.record); err == nil {
			remember(next, w)
		}
	}
	return window.Encode(next)
}

// remember keeps in a ledger the sandbox and the memory peaks of an evicted window.
func remember(ledger, w *window.Window) {
	if ledger.Sandbox.ID == "" {
		// Labels are left out, to keep the ledger within one block of the disk.
		ledger.Sandbox = w.Sandbox
		ledger.Sandbox.Labels = nil
	} else if ledger.Sandbox.ID != w.Sandbox.ID {
		ledger.Sandbox = window.Sandbox{ID: severalSandboxes}
	}
	ledger.Start = max(ledger.Start, w.End())
	keepPeak(&ledger.Memory.RSS, w.Memory.RSS)
	keepPeak(&ledger.Memory.PSS, w.Memory.PSS)
	keepPeak(&ledger.Memory.Heap, w.Memory.Heap)
	keepPeak(&ledger.Memory.Sandbox, w.Memory.Sandbox)
}

func keepPeak(kept **window.Gauge, gauge *window.Gauge) {
	if gauge != nil && (*kept == nil || gauge.Peak > (*kept).Peak) {
		*kept = &window.Gauge{Source: gauge.Source, Peak: gauge.Peak, PeakProgram: gauge.PeakProgram, Last: gauge.Last}
	}
}
