package sqlite

import (
	"fmt"
	"math/rand/v2"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/sandprof/sandprof/collector/internal/store"
	"github.com/sandprof/sandprof/internal/windowtest"
	"github.com/sandprof/sandprof/window"
)

var (
	noon  = time.Date(2030, 1, 1, 12, 0, 0, 0, time.UTC)
	roomy = store.Limits{Detail: time.Hour, Retention: 24 * time.Hour, MaxBytes: 1 << 30}
)

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func opened(t *testing.T, limits store.Limits) *Store {
	s, err := Open(t.TempDir(), limits)
	must(t, err)
	t.Cleanup(func() { must(t, s.Close()) })
	return s
}

func entries(sandbox string, received time.Time, all ...windowtest.Stored) (list []store.Entry) {
	for _, s := range all {
		list = append(list, store.Entry{Head: s.Window, Stored: window.Stored{Record: s.Record, Arrival: window.Arrival{Sandbox: sandbox, Received: window.InstantOf(received)}}})
	}
	return list
}

// add returns how many were new.
func add(t *testing.T, s *Store, sandbox string, received time.Time, all ...windowtest.Stored) int {
	t.Helper()
	fresh, err := s.Put(t.Context(), entries(sandbox, received, all...))
	must(t, err)
	return len(slices.DeleteFunc(fresh, func(is bool) bool { return !is }))
}

func read(t *testing.T, s *Store, sandbox string, within store.Range) *window.Stream {
	t.Helper()
	stored, err := s.Windows(t.Context(), sandbox, within)
	must(t, err)
	streams, corrupt, _ := window.Gather(stored, func(*window.Window) bool { return true })
	if len(streams) != 1 || corrupt > 0 {
		t.Fatalf("%d streams, and %d corrupt records", len(streams), corrupt)
	}
	return streams[0]
}

func sumOf(all []windowtest.Stored) (sum windowtest.Sum) {
	for _, s := range all {
		sum.Add(s.Window)
	}
	return sum
}

func TestAnyOrderRepeatsAndRollUpsChangeNoSum(t *testing.T) {
	for seed := range uint64(4) {
		s, agent, random := opened(t, roomy), windowtest.NewAgent(t, seed), rand.New(rand.NewPCG(seed, 1))
		var all []windowtest.Stored
		for range 100 {
			if random.IntN(40) == 0 {
				agent.Pause(time.Minute)
			}
			all = append(all, agent.Busy(3))
		}
		want := sumOf(all)
		random.Shuffle(len(all), func(i, j int) { all[i], all[j] = all[j], all[i] })
		fresh := add(t, s, "box", noon, append(all[3:], all[10:20]...)...)
		must(t, s.Maintain(t.Context(), noon.Add(59*time.Minute)))
		if kept := len(read(t, s, "box", store.Range{}).Windows); kept != 97 {
			t.Errorf("seed %d: %d windows are left before any is old", seed, kept)
		}
		must(t, s.Maintain(t.Context(), noon.Add(2*time.Hour)))
		fresh += add(t, s, "box", noon.Add(2*time.Hour), all...)
		if got := read(t, s, "box", store.Range{}); fresh != 100 || windowtest.SumOf(got.Windows...) != want || len(got.Windows) > 60 || got.Missing > 0 || got.Branches != 1 {
			t.Errorf("seed %d: %d were new, and they read as %d windows with %d missing", seed, fresh, len(got.Windows), got.Missing)
		}
	}
}

func TestARingsBlockDoesNotDisplaceItsParts(t *testing.T) {
	s, agent := opened(t, roomy), windowtest.NewAgent(t, 1)
	first, second := agent.Busy(5), agent.Busy(5)
	block, err := window.Merge(first.Window, second.Window)
	must(t, err)
	record, err := window.Encode(block)
	must(t, err)
	other := opened(t, roomy)
	merged := windowtest.Stored{Window: block, Record: record}
	if whole, part := add(t, s, "whole", noon, first, second, merged), add(t, other, "part", noon, second, merged, merged); whole != 2 || part != 2 {
		t.Errorf("%d were new beside both parts, and %d beside one", whole, part)
	}
	if got := read(t, other, "part", store.Range{}); windowtest.SumOf(got.Windows...) != windowtest.SumOf(block) {
		t.Error("a block and its part count twice")
	}
}

func TestSelection(t *testing.T) {
	s := opened(t, roomy)
	var second windowtest.Stored
	for i, id := range []string{"a%", "ab", "b'"} {
		agent := windowtest.NewAgent(t, uint64(i))
		agent.Sandbox.Labels = map[string]string{"odd": fmt.Sprint(i%2 == 1), "q'": "--"}
		add(t, s, id, noon.Add(time.Duration(i)*time.Hour), agent.Busy(2))
		agent.Sandbox.Labels = nil // a later run need not repeat them
		second = agent.Busy(2)
		add(t, s, id, noon.Add(time.Duration(i)*time.Hour), second)
	}
	for want, filter := range map[string]store.Filter{
		"a% ab b'": {Labels: map[string]string{"q'": "--"}}, "a%": {Prefix: "a%"}, "ab": {After: "a%", Limit: 1}, "a% b'": {Labels: map[string]string{"odd": "false"}},
		"ab b'": {Range: store.Range{From: window.InstantOf(noon.Add(time.Minute)), ByReceipt: true}}, "": {Range: store.Range{From: window.InstantOf(noon)}},
	} {
		found, err := s.Sandboxes(t.Context(), filter)
		must(t, err)
		var ids []string
		for _, one := range found {
			ids = append(ids, one.ID)
		}
		if strings.Join(ids, " ") != want {
			t.Errorf("%+v selects %q, want %q", filter, ids, want)
		}
	}
	if got := read(t, s, "b'", store.Range{From: second.Start + 1}); len(got.Windows) != 1 || got.Missing > 0 || got.Lost.CPU > 0 {
		t.Errorf("a range has %d windows, and takes %d for missing", len(got.Windows), got.Missing)
	}
}

func TestAClonesPastIsNotCountedAgain(t *testing.T) {
	s, agent := opened(t, roomy), windowtest.NewAgent(t, 1)
	first, shared := agent.Busy(9), agent.Busy(9)
	add(t, s, "template", noon, first, shared)
	if fresh := add(t, s, "clone", noon, shared, agent.Clone(2).Busy(9)) + add(t, s, "alias", noon, first, shared); fresh != 1 {
		t.Errorf("%d windows were new under other names", fresh)
	}
	if got := read(t, s, "clone", store.Range{}); got.Missing > 0 || got.Lost.CPU > 0 {
		t.Errorf("the clone is charged %v of its template's", got.Lost.CPU)
	}
}

func TestRetentionGoesByReceipt(t *testing.T) {
	s, agent := opened(t, roomy), windowtest.NewAgent(t, 1)
	add(t, s, "gone", noon, windowtest.NewAgent(t, 2).Busy(2))
	add(t, s, "box", noon, agent.Busy(2))
	kept := agent.Busy(2)
	add(t, s, "box", noon.Add(2*time.Hour), kept)
	must(t, s.Maintain(t.Context(), noon.Add(25*time.Hour)))
	left, err := s.Sandboxes(t.Context(), store.Filter{})
	must(t, err)
	if got := read(t, s, "box", store.Range{}); len(left) != 1 || left[0].Start != kept.Start || left[0].Bytes != int64(len(kept.Record)) || len(got.Windows) != 1 || got.Missing > 0 {
		t.Errorf("%+v are left, with %d windows and %d missing", left, len(got.Windows), got.Missing)
	}
}

func TestAFloodGivesUpItsOwnWindowsForRoom(t *testing.T) {
	limits := store.Limits{Detail: time.Hour, Retention: time.Hour, MaxBytes: logBytes + 6<<20}
	dir, flood := t.TempDir(), windowtest.NewAgent(t, 2)
	s, err := Open(dir, limits)
	must(t, err)
	add(t, s, "quiet", noon, windowtest.NewAgent(t, 1).Busy(2))
	bulky := func() windowtest.Stored {
		one := flood.Idle(time.Second)
		one.Record = slices.Concat(one.Record, make([]byte, 100<<10))
		return one
	}
	for err == nil {
		_, err = s.Put(t.Context(), entries("flood", noon, bulky()))
	}
	for range 100 {
		must(t, s.Maintain(t.Context(), noon))
		add(t, s, "flood", noon, bulky())
	}
	status, err := s.Status(t.Context())
	if read(t, s, "quiet", store.Range{}); err != nil || status.Evicted < 100 || status.Bytes > 6<<20 {
		t.Errorf("the status is %+v, and %v", status, err)
	}
	must(t, s.Close())

	limits.MaxBytes -= 3 << 20
	s, err = Open(dir, limits)
	must(t, err)
	must(t, s.Maintain(t.Context(), noon))
	must(t, s.Close())
	if info, err := os.Stat(filepath.Join(dir, FileName)); err != nil || info.Size() > 3<<20 {
		t.Errorf("under a lower limit the file has %d bytes: %v", info.Size(), err)
	}
}

func TestSchemas(t *testing.T) {
	dir := filepath.Join(t.TempDir(), "a?b#c %41")
	s, err := Open(dir, roomy)
	must(t, err)
	add(t, s, "box", noon, windowtest.NewAgent(t, 1).Busy(2))
	if _, err := Open(dir, roomy); err == nil || !strings.Contains(err.Error(), "another collector") {
		t.Errorf("a second collector gets %v", err)
	}
	const next = "ALTER TABLE sandboxes ADD COLUMN more TEXT"
	if err := s.writer.migrate(append(slices.Clip(migrations), next, "nonsense")); err == nil {
		t.Error("a broken upgrade passes")
	}
	// It would fail if the broken one had left its first step behind.
	must(t, s.writer.migrate(append(slices.Clip(migrations), next)))
	read(t, s, "box", store.Range{})
	must(t, s.Close())
	if _, err := Open(dir, roomy); err == nil || !strings.Contains(err.Error(), "a newer sandprof") {
		t.Errorf("a newer schema gives %v", err)
	}

	for want, prepare := range map[string]func(path string){
		"not a database": func(path string) { must(t, os.WriteFile(path, []byte(strings.Repeat("text\n", 999)), 0o600)) },
		"another program's": func(path string) {
			db, err := open(path)
			must(t, err)
			_, err = db.Exec("CREATE TABLE theirs (x)")
			must(t, err)
			must(t, db.Close())
		},
	} {
		dir := t.TempDir()
		prepare(filepath.Join(dir, FileName))
		if _, err := Open(dir, roomy); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("got %v, want %q", err, want)
		}
	}
}
