package watch

import (
	"bytes"
	"context"
	"errors"
	"maps"
	"math/rand/v2"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/sandprof/sandprof/exporters/stdout"
	"github.com/sandprof/sandprof/internal/windowtest"
)

// spy notes, by record, the sandbox that it was offered as.
type spy struct {
	Watcher
	got             map[string]string
	offers, damaged int
	refusing        bool
}

func newSpy(source Source) *spy {
	s := &spy{got: map[string]string{}}
	s.Watcher = Watcher{Source: source, Since: func() time.Time { return time.Time{} }, Damaged: func(count int) { s.damaged += count }}
	s.Admit = func(_ context.Context, sandbox string, records [][]byte) bool {
		for i := 0; i < len(records) && !s.refusing; i++ {
			s.got[string(records[i])] = sandbox
			s.offers++
		}
		return !s.refusing
	}
	return s
}

func (s *spy) settle(t testing.TB) {
	t.Helper()
	for rounds, more := 0, true; more; rounds++ {
		var err error
		if more, err = s.Round(t.Context()); err != nil || rounds > 99 {
			t.Fatalf("after %d rounds: %v", rounds, err)
		}
	}
}

func lines(t testing.TB, all ...windowtest.Stored) []byte {
	var log bytes.Buffer
	for _, s := range all {
		log.WriteString("the workload's own line\n")
		if err := stdout.New(&log).Export(s.Window, s.Record); err != nil {
			t.Fatal(err)
		}
	}
	return log.Bytes()
}

func TestFilesThatGrowByAnyStepsGiveEachRecord(t *testing.T) {
	agent := windowtest.NewAgent(t, 1)
	var all []windowtest.Stored
	var segment []byte
	for i := range 8 {
		all = append(all, agent.Busy(1+i*i*10))
		segment = append(segment, all[i].Record...)
	}
	for name, contents := range map[string][]byte{"run.log": lines(t, all...), "1.open.spw": segment} {
		for seed := range uint64(5) {
			dir, random := t.TempDir(), rand.New(rand.NewPCG(seed, 2))
			s := newSpy(Source{Path: dir})
			for size := 0; size < len(contents); {
				size = min(size+random.IntN(5000), len(contents))
				if err := os.WriteFile(filepath.Join(dir, name), contents[:size], 0o600); err != nil {
					t.Fatal(err)
				}
				s.refusing = random.IntN(4) == 0
				s.settle(t)
			}
			s.refusing = false
			if s.settle(t); len(s.got) != len(all) || s.offers > 3*len(all) {
				t.Errorf("%s, seed %d: %d of %d records came, in %d offers", name, seed, len(s.got), len(all), s.offers)
			}
		}
	}
}

func TestALogThatIsDamagedAndThenReplaced(t *testing.T) {
	path, agent := filepath.Join(t.TempDir(), "log"), windowtest.NewAgent(t, 1)
	s, torn := newSpy(Source{Path: path, Sandbox: "box"}), lines(t, agent.Busy(600))
	s.settle(t)
	for i, contents := range [][]byte{
		slices.Concat(torn[:len(torn)/2], lines(t, agent.Busy(2))), lines(t, agent.Busy(2)), lines(t, agent.Busy(700)),
		slices.Concat(bytes.Repeat([]byte("noise\n"), roundBytes/4), lines(t, agent.Busy(2))),
	} {
		if err := os.WriteFile(path, contents, 0o600); err != nil {
			t.Fatal(err)
		}
		if s.settle(t); len(s.got) != i+1 || s.damaged != 1 {
			t.Fatalf("after %d logs, %d records came and %d were damaged", i+1, len(s.got), s.damaged)
		}
	}
}

func TestAGuestsLinksAndPipesAreLeftAlone(t *testing.T) {
	top, elsewhere, agent := t.TempDir(), t.TempDir(), windowtest.NewAgent(t, 1)
	own, secret := filepath.Join(top, "box"), filepath.Join(elsewhere, "secret.spw")
	if err := errors.Join(
		os.WriteFile(secret, agent.Busy(2).Record, 0o600), os.MkdirAll(own+"/deeper", 0o700), os.WriteFile(own+"/deeper/1.spw", agent.Busy(2).Record, 0o600),
		os.WriteFile(top+"/vm.log", lines(t, agent.Busy(2)), 0o600),
		os.Symlink(secret, own+"/link.spw"), os.Symlink(elsewhere, own+"/folder"), os.Symlink(elsewhere, top+"/other"), syscall.Mkfifo(own+"/pipe.spw", 0o600),
	); err != nil {
		t.Fatal(err)
	}
	s := newSpy(Source{Path: top, Each: true})
	if s.settle(t); !slices.Equal(slices.Sorted(maps.Values(s.got)), []string{"box", "vm"}) {
		t.Errorf("records came from %q", slices.Collect(maps.Values(s.got)))
	}
	for _, path := range []string{own + "/link.spw", own + "/pipe.spw", own + "/folder"} {
		if s := newSpy(Source{Path: path}); func() bool { _, err := s.Round(t.Context()); return err == nil }() || len(s.got) > 0 {
			t.Errorf("%s was read", path)
		}
	}
}

func TestARecordThatRotationCutsInTwoIsJoined(t *testing.T) {
	agent := windowtest.NewAgent(t, 1)
	first, cut, last := lines(t, agent.Busy(2)), lines(t, agent.Busy(300)), lines(t, agent.Busy(2))
	at := bytes.LastIndex(cut, []byte("\n{"))
	for _, seenBefore := range []bool{true, false} {
		path := filepath.Join(t.TempDir(), "json.log")
		s := newSpy(Source{Path: filepath.Dir(path)})
		err := os.WriteFile(path, slices.Concat(first, cut[:at]), 0o600)
		if seenBefore {
			s.settle(t)
		}
		err = errors.Join(err, os.Rename(path, path+".1"), os.WriteFile(path, slices.Concat(cut[at:], last), 0o600))
		if s.settle(t); err != nil || len(s.got) != 3 {
			t.Errorf("%d of 3 records came: %v", len(s.got), err)
		}
	}
}

func TestALogThatCannotBeReadIsToldOfOnce(t *testing.T) {
	log := lines(t, windowtest.NewAgent(t, 1).Busy(2))
	for cause, create := range map[string]func(path string) error{
		`"0.log.1" is compressed with gzip`: func(path string) error { return os.WriteFile(path, []byte("\x1f\x8b\x08"), 0o600) },
		`"0.log.1" has no whole window`: func(path string) error {
			return os.WriteFile(path, []byte("sp1.AAAAAAAA.1.1.A…\nsp1.BBBBBBBB.1.1.A…\nsp1.CCCCCCCC.1.1.A…\n"), 0o600)
		},
		`"0.log.1" is a link`: func(path string) error { return os.Symlink("0.log", path) },
	} {
		dir := t.TempDir()
		if err := errors.Join(create(dir+"/0.log.1"), os.WriteFile(dir+"/0.log", log, 0o600)); err != nil {
			t.Fatal(err)
		}
		s := newSpy(Source{Path: dir})
		if _, err := s.Round(t.Context()); err == nil || !strings.HasPrefix(err.Error(), cause) || len(s.got) != 1 {
			t.Errorf("got %d records and %v, want %s", len(s.got), err, cause)
		}
		s.settle(t)
		alone := newSpy(Source{Path: dir + "/0.log.1"})
		for range 2 {
			if _, err := alone.Round(t.Context()); err == nil {
				t.Errorf("a round said nothing of its own path, though %s", cause)
			}
		}
	}
}

func TestOneGuestsBulkDoesNotHoldUpAnother(t *testing.T) {
	top, stored := t.TempDir(), windowtest.NewAgent(t, 1).Busy(300)
	one := lines(t, stored)
	err := errors.Join(os.Mkdir(top+"/a", 0o700), os.WriteFile(top+"/b.log", one, 0o600))
	for _, name := range []string{"1", "2", "3"} {
		err = errors.Join(err, os.WriteFile(top+"/a/"+name, slices.Concat(make([]byte, roundBytes-len(one)*3/2), one, lines(t, windowtest.NewAgent(t, 2).Busy(300))), 0o600))
	}
	s := newSpy(Source{Path: top, Each: true})
	if more, _ := s.Round(t.Context()); err != nil || !more || len(s.files) != 2 {
		t.Fatalf("one round has read %d files: %v", len(s.files), err)
	}
	if s.settle(t); len(s.files) != 4 || len(s.got) != 2 || s.damaged > 0 {
		t.Errorf("in the end %d files gave %d records, and %d damaged", len(s.files), len(s.got), s.damaged)
	}
}

func FuzzTail(f *testing.F) {
	stored := windowtest.NewAgent(f, 1).Busy(3)
	f.Add(lines(f, stored), false)
	f.Add(slices.Concat(stored.Record[:40], stored.Record), true)
	f.Fuzz(func(t *testing.T, contents []byte, isRing bool) {
		own := &tail{unfinished: true}
		for rounds := 0; own.unfinished; rounds++ {
			if own.read(bytes.NewReader(contents), int64(len(contents)), isRing, func(*stdout.Scanner) [][]byte { return nil }, func([][]byte) bool { return true }); rounds > 9 || own.from > int64(len(contents)) {
				t.Fatalf("after %d rounds it is at %d of %d", rounds, own.from, len(contents))
			}
		}
	})
}
