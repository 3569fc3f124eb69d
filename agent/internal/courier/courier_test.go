package courier

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"math/rand/v2"
	"slices"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/sandprof/sandprof/internal/duefile"
	"github.com/sandprof/sandprof/internal/transport"
	"github.com/sandprof/sandprof/internal/windowtest"
	"github.com/sandprof/sandprof/window"
	"github.com/sandprof/sandprof/window/ring"
)

var (
	errAway    = &transport.Error{Temporary: true}
	errRefused = errors.New("refused")
	errHangs   = errors.New("hangs")
)

// server answers as the test says.
type server struct {
	mu     sync.Mutex
	answer error
	tries  []time.Time
	taken  map[string]int
	open   bool
}

func (s *server) set(answer error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.answer = answer
}

func (s *server) Send(ctx context.Context, record []byte, _ func(string, error)) error {
	if ctx.Err() != nil {
		return errAway
	}
	s.mu.Lock()
	answer := s.answer
	if s.tries, s.open = append(s.tries, time.Now()), true; answer == nil {
		s.taken[string(record)]++
	}
	s.mu.Unlock()
	if errors.Is(answer, errHangs) {
		select {
		case <-ctx.Done():
		case <-time.After(10 * time.Second):
		}
		return errAway
	}
	return answer
}

func (s *server) Reached() bool {
	s.mu.Lock()
	defer s.mu.Unlock()
	return len(s.taken) > 0
}

func (s *server) HangUp() {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.open = false
}

// run is one start of an agent.
type run struct {
	*Courier
	t        *testing.T
	agent    *windowtest.Agent
	ring     *ring.Writer
	warnings int
	// told is what its last window says was dropped.
	told uint64
}

func start(t *testing.T, dir string, seed uint64, s *server, deadlines ...time.Time) *run {
	r := &run{t: t, agent: windowtest.NewAgent(t, seed)}
	var err error
	if r.ring, err = ring.Open(dir, r.agent.Stream(), ring.MinBytes); err != nil {
		t.Fatal(err)
	}
	r.Courier = New(Config{
		Name: "otlp", Folder: dir, Owner: fmt.Sprint("agent", seed), Lives: func(owner string) bool { return owner == "alive" },
		Spread: time.Second, ExitWait: 3 * time.Second, Random: rand.New(rand.NewPCG(seed, 5)).Float64,
		Failed: func(string, error) { r.warnings++ }, Rested: func() {}, Deadlines: deadlines,
	}, s)
	return r
}

func (r *run) write(padding int) {
	r.told = r.Dropped(r.agent.Stream())["otlp"]
	stored := r.agent.Idle(time.Second, func(w *window.Window) {
		w.Totals.Dropped = r.Dropped(w.Stream)
		for i := range padding {
			noise := make([]byte, 400)
			_, _ = rand.NewChaCha8([32]byte{byte(i)}).Read(noise)
			w.Notes = append(w.Notes, window.Note{Reason: fmt.Sprintf("%x", noise)})
		}
	})
	if err := errors.Join(r.ring.Append(stored.Window, stored.Record), r.Export(stored.Window, stored.Record)); err != nil {
		r.t.Fatal(err)
	}
}

func newServer(answer error) *server { return &server{answer: answer, taken: map[string]int{}} }

func inFolder(dir string) (waiting, dropped uint64) {
	for _, due := range duefile.List(dir) {
		waiting, dropped = waiting+due.Waiting(), dropped+due.Dropped
	}
	return waiting, dropped
}

func TestEveryWindowIsDeliveredWaitingOrDropped(t *testing.T) {
	// In the last run the server is well.
	moods := append(slices.Repeat([][]error{{nil, errAway, errAway, errRefused, errHangs}}, 5), []error{nil})
	for seed := range uint64(6) {
		synctest.Test(t, func(t *testing.T) {
			dir, s, random := t.TempDir(), newServer(nil), rand.New(rand.NewPCG(seed, 4))
			var produced, told uint64
			for runs := range uint64(6) {
				r := start(t, dir, 10*seed+runs, s)
				for range 1 + random.IntN(3) {
					s.set(moods[runs][random.IntN(len(moods[runs]))])
					for range 1 + random.IntN(30) {
						r.write(30 * int(seed%2))
						produced++
						time.Sleep(time.Duration(random.IntN(20)) * time.Second)
						synctest.Wait()
					}
				}
				before := time.Now()
				_, told = r.Close(), told+r.told
				waiting, dropped := inFolder(dir)
				if delivered := uint64(len(s.taken)); produced != delivered+waiting+dropped+told || runs == 5 && waiting > 0 {
					t.Fatalf("seed %d, run %d: of %d, %d were delivered, %d wait and %d were dropped", seed, runs, produced, delivered, waiting, dropped+told)
				}
				if time.Since(before) > 3*time.Second || r.warnings > 2 || s.open {
					t.Errorf("seed %d: it took %v to close, with %d warnings", seed, time.Since(before), r.warnings)
				}
			}
			if times := slices.Max(slices.Collect(maps.Values(s.taken))); times > 1 {
				t.Errorf("seed %d: a window was delivered %d times", seed, times)
			}
		})
	}
}

func TestNoPauseRunsPastADeadline(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		s := newServer(errAway)
		r := start(t, t.TempDir(), 1, s, time.Now().Add(10*time.Minute))
		r.write(0)
		time.Sleep(10*time.Minute - 2*time.Second)
		s.set(nil)
		time.Sleep(1500 * time.Millisecond)
		if !s.Reached() {
			t.Error("a server that came back 2 s before the deadline got nothing")
		}
		_ = r.Close()
	})
}

func TestAStreamCountsOnlyItsOwnDropsAndTheFirstIsTold(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		dir, s := t.TempDir(), newServer(errAway)
		r := start(t, dir, 1, s)
		for _, answer := range []error{errAway, errRefused, errRefused} {
			s.set(answer)
			r.write(0)
			<-r.Hurry()
		}
		told := r.told
		r.agent = windowtest.NewAgent(t, 2)
		r.write(0)
		_ = r.Close()
		if _, untold := inFolder(dir); r.told != 0 || told+untold != 4 || r.warnings != 2 {
			t.Errorf("of 4 drops, the streams tell %d and %d and the folder %d, with %d warnings", told, r.told, untold, r.warnings)
		}
	})
}

func TestPausesGrowAndDiffer(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var thirds []time.Duration
		for seed := range uint64(10) {
			s, began := newServer(errAway), time.Now()
			r := start(t, t.TempDir(), seed, s)
			r.write(0)
			time.Sleep(time.Hour)
			_ = r.Close()
			if first := s.tries[1].Sub(s.tries[0]); len(s.tries) < 60 || len(s.tries) > 120 || first < firstPause/2 || first > 2*firstPause {
				t.Errorf("it tried %d times in an hour, the second time after %v", len(s.tries), first)
			}
			thirds = append(thirds, s.tries[2].Sub(began))
		}
		if slices.Max(thirds)-slices.Min(thirds) < time.Second {
			t.Errorf("a fleet tries together: %v", thirds)
		}
	})
}

func TestNeitherAFlushNorTheExitCutsShortWhatTheServerAsked(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		dir, s := t.TempDir(), newServer(&transport.Error{Temporary: true, RetryAfter: time.Minute})
		r := start(t, dir, 1, s)
		r.write(0)
		first := <-r.Hurry()
		time.Sleep(30 * time.Second)
		s.set(nil)
		second := <-r.Hurry()
		_ = r.Close()
		if waiting, _ := inFolder(dir); first == nil || second == nil || len(s.tries) != 1 || waiting != 1 {
			t.Errorf("the flushes gave %v and %v, after %d tries", first, second, len(s.tries))
		}
	})
}

func TestBacklogsAreBoundedAndALiveAgentKeepsItsOwn(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		dir := t.TempDir()
		for i := range mostBacklogs + 50 {
			due := duefile.File{Backlog: window.Backlog{Export: "otlp", Stream: fmt.Sprint(i), End: 2}, Owner: "alive"}
			if err := (duefile.File{}).Replace(dir, due); err != nil {
				t.Fatal(err)
			}
		}
		r := start(t, dir, 1, newServer(nil))
		r.write(0)
		_ = r.Close()
		if waiting, dropped := inFolder(dir); waiting+dropped != 2*(mostBacklogs+50) || waiting != 2*mostBacklogs*7/8 {
			t.Errorf("%d wait and %d were dropped", waiting, dropped)
		}
	})
}
