package clickhouse

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strconv"
	"sync/atomic"
	"testing"
	"time"

	"github.com/sandprof/sandprof/collector/internal/store"
	"github.com/sandprof/sandprof/collector/internal/store/clickhouse/wire"
	"github.com/sandprof/sandprof/internal/rig"
	"github.com/sandprof/sandprof/internal/windowtest"
	"github.com/sandprof/sandprof/window"
)

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

type world struct {
	*Store
	t      *testing.T
	shards rig.ClickHouse
	passed atomic.Int64
}

const oneDay = 24 * time.Hour

func newWorld(t *testing.T) *world {
	shards := rig.StartClickHouse(t, 2)
	return worldOn(t, shards, shards.URLs()...)
}

func worldOn(t *testing.T, shards rig.ClickHouse, urls ...string) *world {
	w := &world{t: t, shards: shards}
	target, err := ParseTarget(urls, "", nil)
	must(t, err)
	w.Store, err = Open(t.Context(), Config{
		Target: target, Dir: t.TempDir(), Limits: store.Limits{Detail: time.Hour, Retention: oneDay, MaxBytes: 1 << 30}, Report: func(error) {}, Say: t.Logf,
		Now: func() time.Time { return windowtest.Origin.Time().Add(time.Duration(w.passed.Load())) },
	})
	must(t, err)
	w.Start(func(*store.Work, *window.Window) func() { return func() {} })
	t.Cleanup(func() { must(t, w.Close()) })
	return w
}

func (w *world) pass(length time.Duration) { w.passed.Add(int64(length)) }

func (w *world) entry(sandbox string, received time.Time, s windowtest.Stored) store.Entry {
	w.t.Helper()
	head, prepared, err := w.Examine(s.Record)
	must(w.t, err)
	return store.Entry{Head: head, Prepared: prepared, Stored: window.Stored{Record: s.Record, Arrival: window.Arrival{Sandbox: sandbox, Received: window.InstantOf(received)}}}
}

func (w *world) send(entries ...store.Entry) error {
	w.t.Helper()
	_, err := w.Put(w.t.Context(), entries)
	must(w.t, err)
	_, err = w.Flush(w.t.Context(), rig.Patience)
	return err
}

func (w *world) put(sandbox string, all ...windowtest.Stored) {
	w.t.Helper()
	for _, s := range all {
		must(w.t, w.send(w.entry(sandbox, w.Now(), s)))
	}
}

// settle makes the full passes that are left.
func (w *world) settle() {
	w.t.Helper()
	var done []store.Work
	must(w.t, w.Unsettled(w.t.Context(), false, w.Now(), func(work *store.Work) bool {
		work.Whole = true
		done = append(done, *work)
		return true
	}))
	must(w.t, w.Save(w.t.Context(), done))
}

// cpu is that of some sandboxes as a report counts it. None of their windows may be corrupt.
func (w *world) cpu(sandboxes ...string) (sum time.Duration) {
	w.t.Helper()
	for _, id := range sandboxes {
		stored, err := w.Windows(w.t.Context(), id, store.Range{})
		must(w.t, err)
		streams, corrupt, err := window.Gather(stored, nil)
		if must(w.t, err); corrupt > 0 {
			w.t.Errorf("%s has %d corrupt windows", id, corrupt)
		}
		for _, stream := range streams {
			sum += windowtest.SumOf(stream.Windows...).CPU
		}
	}
	return sum
}

func (w *world) exec(sql string) {
	w.t.Helper()
	for _, shard := range w.shards {
		_, err := shard.Query(sql)
		must(w.t, err)
	}
}

// count adds up a number from each shard.
func (w *world) count(sql string) (sum int) {
	w.t.Helper()
	for _, shard := range w.shards {
		text, err := shard.Query(sql)
		must(w.t, err)
		n, err := strconv.Atoi(text)
		must(w.t, err)
		sum += n
	}
	return sum
}

func TestAStackIsStoredOnceAndForAsLongAsItIsUsed(t *testing.T) {
	w := newWorld(t)
	waiting := func(seed uint64, function string) windowtest.Stored {
		return windowtest.NewAgent(t, seed).Idle(time.Second, windowtest.Blocked(window.Frame{Function: "sh"}, window.Frame{Function: function}))
	}
	for i := range uint64(8) {
		w.put(fmt.Sprint("box", i), waiting(i, fmt.Sprint("wait", i%2)))
	}
	// There are three frames, and two stacks.
	if terms, shards := w.count("SELECT count() FROM sandprof.terms"), w.count("SELECT count() > 0 FROM sandprof.windows"); terms != 5 || shards != 2 {
		t.Errorf("%d terms are stored, and windows on %d shards", terms, shards)
	}
	w.pass(5 * oneDay)
	w.put("late", waiting(9, "wait1"))
	must(t, w.Maintain(t.Context(), w.Now()))
	must(t, w.shards[0].Until("the deletion", func() bool { return w.count("SELECT uniqExact(key) FROM sandprof.terms") == 3 }))
	stored, err := w.Windows(t.Context(), "late", store.Range{})
	must(t, err)
	if late, err := window.Decode(stored[0].Record); err != nil || late.Stacks == nil || w.count("SELECT count() FROM sandprof.windows") != 1 {
		t.Errorf("what is left reads as %+v: %v", late, err)
	}
}

func TestARepeatThatIsReadBackTakesNoStackFromTheWindowsAfterIt(t *testing.T) {
	w := newWorld(t)
	blocked := windowtest.Blocked(window.Frame{Function: "sh"}, window.Frame{Function: "wait"})
	first := windowtest.NewAgent(t, 1).Idle(time.Second, blocked)
	unknown := w.entry("box", w.Now(), first).Prepared.Weight()
	if w.put("box", first); w.entry("box", w.Now(), first).Prepared.Weight() >= unknown {
		t.Error("a window's new stacks weigh nothing")
	}
	w.exec("TRUNCATE TABLE sandprof.terms")
	w.known.forget()
	entries := []store.Entry{w.entry("box", w.Now(), first), w.entry("other", w.Now(), windowtest.NewAgent(t, 2).Idle(time.Second, blocked))}
	entries[0].Prepared, entries[1].Prepared = nil, nil
	must(t, w.send(entries...))
	if w.cpu("other"); w.count("SELECT count() FROM sandprof.terms") != 3 || w.count("SELECT count() FROM sandprof.windows") != 2 {
		t.Error("there are not two frames, one stack and two windows")
	}
}

func TestASurveyOfSeveralBatchesVisitsEachSandboxOnce(t *testing.T) {
	w := newWorld(t)
	var entries []store.Entry
	var want, got []string
	for i := range uint64(2*listedAtOnce + 1) {
		want = append(want, fmt.Sprintf("box%04d", i))
		entries = append(entries, w.entry(want[i], w.Now(), windowtest.NewAgent(t, i).Idle(time.Second)))
	}
	must(t, w.send(entries...))
	must(t, w.Survey(t.Context(), store.Survey{}, func(d *store.Digest) { got = append(got, d.ID) }))
	if slices.Sort(got); !slices.Equal(got, want) {
		t.Errorf("%d sandboxes were visited, %d of them different, want %d", len(got), len(slices.Compact(got)), len(want))
	}
	ctx, cancel := context.WithCancel(t.Context())
	if err := w.Survey(ctx, store.Survey{}, func(*store.Digest) { cancel() }); !errors.Is(err, context.Canceled) {
		t.Errorf("one that is given up ends with %v", err)
	}
	cancel()
}

func TestLightStacksCountUnderTheirPrograms(t *testing.T) {
	lightStacksCountUnderTheirPrograms(t, newWorld(t), 20)
}

// Each shard gives 20 rows, of which two are the sums of the programs.
func lightStacksCountUnderTheirPrograms(t *testing.T, w *world, wantNamed int) {
	want := map[string]int64{}
	for i := range uint64(6) {
		one := windowtest.NewAgent(t, i).Busy(60)
		for name, program := range one.Programs {
			want[name] += int64(program.CPU)
		}
		w.put(fmt.Sprint("box", i), one)
	}
	sum, err := w.sumStacks(t.Context(), store.StackQuery{}, 20)
	must(t, err)
	got, named := map[string]int64{}, 0
	for frames, values := range sum.Stacks {
		if cpu := values[window.ValueCPU]; cpu > 0 {
			got[frames[0].Function] += cpu
			named += int(bit(frames[1].Function != window.FrameTruncated))
		}
	}
	if !maps.Equal(got, want) || named != wantNamed {
		t.Errorf("%d stacks are named, and the programs have %v, want %v", named, got, want)
	}
}

func TestAnUpgradeGoesOnWhereItStopped(t *testing.T) {
	w := newWorld(t)
	w.put("box", windowtest.NewAgent(t, 1).Busy(3))
	server, next := w.cluster.Load().shards[0], wire.SQL("CREATE TABLE IF NOT EXISTS more (x UInt8) ENGINE = Log")
	s, err := readSchema(t.Context(), server)
	must(t, err)
	if err := s.upgrade(t.Context(), server, "sandprof", append(slices.Clip(migrations), []wire.SQL{next, "nonsense"})); err == nil {
		t.Error("a broken upgrade passes")
	}
	again, err := readSchema(t.Context(), server)
	must(t, err)
	must(t, again.upgrade(t.Context(), server, "sandprof", append(slices.Clip(migrations), []wire.SQL{next})))
	if newer, err := readSchema(t.Context(), server); err == nil || newer.version != len(migrations)+1 || newer.seed != s.seed {
		t.Errorf("the schema was %+v, and is %+v: %v", s, newer, err)
	}
	if stored, err := w.Windows(t.Context(), "box", store.Range{}); err != nil || len(stored) != 1 {
		t.Errorf("%d windows are left: %v", len(stored), err)
	}
}

func TestAnyBytesAreOneValue(t *testing.T) {
	server, every := newWorld(t).cluster.Load().shards[0], make([]byte, 256)
	for i := range every {
		every[i] = byte(i)
	}
	for _, text := range []string{string(every), "", `\`, `\x41`, "' OR '1'='1", "?"} {
		var got []string
		must(t, server.Query(t.Context(), wire.Format("SELECT ?, ?", text, "end"), func(a *wire.Answer) error {
			got = append(got, a.Text(), a.Text())
			return nil
		}))
		if !slices.Equal(got, []string{text, "end"}) {
			t.Errorf("%q comes back as %q", text, got)
		}
	}
}
