package file_test

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/sandprof/sandprof/exporters/file"
	"github.com/sandprof/sandprof/exporters/source"
	"github.com/sandprof/sandprof/internal/rig"
	"github.com/sandprof/sandprof/internal/windowtest"
	"github.com/sandprof/sandprof/window"
)

// The tests here run this test binary again, as a writer in a process or sandbox of its own.
const seedVariable = "TEST_WRITER_SEED"

func sandboxFor(t *testing.T, place rig.Place) (s *rig.Sandbox, self string) {
	self, err := os.Executable()
	if err != nil {
		t.Fatal(err)
	}
	s = &rig.Sandbox{Place: place, Dir: rig.Dir(t), Visible: []string{filepath.Dir(self)}}
	if lacks := s.Lacks(); lacks != "" {
		rig.Missing(t, lacks)
	}
	return s, self
}

// writeUntilKilled prints a line for each window that has been exported.
func writeUntilKilled(t *testing.T, seed uint64) {
	agent := windowtest.NewAgent(t, seed)
	exporter, err := file.Open("out", agent.Stream(), file.MinBytes)
	for seq := 0; err == nil && seq < 5000; seq++ {
		w := agent.Busy(8)
		if err = exporter.Export(w.Window, w.Record); err == nil {
			fmt.Println("exported", seq)
		}
	}
	t.Fatal(err)
}

func TestKilledSandboxesSharingAFolderLoseNothing(t *testing.T) {
	if seed, err := strconv.ParseUint(os.Getenv(seedVariable), 10, 64); err == nil {
		writeUntilKilled(t, seed)
	}
	name := t.Name()
	for _, place := range []rig.Place{rig.Native, rig.Runc, rig.Runsc} {
		t.Run(string(place), func(t *testing.T) {
			s, self := sandboxFor(t, place)
			writers := make([]*rig.Process, 2)
			for i := range writers {
				writers[i] = s.Start(t, "env", fmt.Sprint(seedVariable, "=", i), self, "-test.run=^"+name+"$")
			}
			for _, writer := range writers {
				writer.Await(t, "exported 120\n")
				writer.Kill()
			}

			contents, err := source.Reader{}.Read([]string{filepath.Join(s.Dir, "out")})
			if err != nil {
				t.Fatal(err)
			}
			streams := window.Resolve(contents.Windows)
			for i, writer := range writers {
				exported := uint64(strings.Count(writer.Stdout.String(), "exported"))
				at := slices.IndexFunc(streams, func(s *window.Stream) bool { return s.ID == windowtest.NewAgent(t, uint64(i)).Stream() })
				stream := streams[at]
				sum, last := windowtest.SumOf(stream.Windows...), stream.Windows[len(stream.Windows)-1]
				if sum.Originals < exported || sum.CPU != last.Totals.CPU || stream.Missing > 0 || stream.Branches != 1 {
					t.Errorf("writer %d exported %d; read %d, with %d missing, in %d branches", i, exported, sum.Originals, stream.Missing, stream.Branches)
				}
			}
			if len(contents.Windows) >= 240 {
				t.Error("nothing was compacted")
			}
		})
	}
}

func TestAFullOrReadOnlyDiskCostsOnlyItsWindows(t *testing.T) {
	if os.Getenv(seedVariable) == "" {
		s, self := sandboxFor(t, rig.Native)
		if s.Isolated = true; s.Lacks() != "" {
			rig.Missing(t, s.Lacks())
		}
		if result := s.Run(t, "env", seedVariable+"=1", self, "-test.run=^"+t.Name()+"$"); result.Code != 0 {
			t.Fatal(result.Stdout, result.Stderr)
		}
		return
	}

	// This part has a mount namespace of its own.
	dir, _ := filepath.Abs("disk")
	mount := func(flags uintptr, options string) {
		if err := errors.Join(os.MkdirAll(dir, 0o755), syscall.Mount("tmpfs", dir, "tmpfs", flags, options)); err != nil {
			t.Fatal(err)
		}
	}
	mount(0, "size=16k")
	agent := windowtest.NewAgent(t, 1)
	exporter, err := file.Open(dir, agent.Stream(), file.DefaultMaxBytes)
	if err != nil {
		t.Fatal(err)
	}
	failures := map[syscall.Errno]uint64{}
	export := func(count int) {
		for range count {
			w := agent.Idle(time.Minute)
			if err := exporter.Export(w.Window, w.Record); err != nil {
				cause, _ := errors.AsType[syscall.Errno](err)
				failures[cause]++
			}
		}
	}
	export(200)
	files, _ := os.ReadDir(dir)
	mount(syscall.MS_REMOUNT|syscall.MS_RDONLY, "")
	export(3)
	if _, err := file.Open(dir, "other", file.MinBytes); !errors.Is(err, syscall.EROFS) {
		t.Errorf("opening a read-only folder gives %v", err)
	}
	mount(syscall.MS_REMOUNT, "size=1m")
	export(5)

	contents, err := source.Reader{}.Read([]string{dir})
	if err != nil {
		t.Fatal(err)
	}
	missing := window.Resolve(contents.Windows)[0].Missing
	if failures[syscall.EROFS] != 3 || missing != failures[syscall.ENOSPC]+3 || missing < 100 || contents.Corrupt > 0 || len(files) > 3 {
		t.Errorf("%v failed; %d are missing and %d corrupt; the full disk had %d files", failures, missing, contents.Corrupt, len(files))
	}
}
