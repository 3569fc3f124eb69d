package e2e

import (
	"bytes"
	"math"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"unicode/utf8"

	"github.com/google/pprof/profile"

	"github.com/sandprof/sandprof/internal/rig"
	"github.com/sandprof/sandprof/report"
)

var splitFunctions = []string{"first", "second", "third"}

// profileSplit runs split.py until its three functions have 1,000 samples, checks
// their shares, and returns the samples per CPU-second of each stretch of the run.
func profileSplit(t *testing.T, s *rig.Sandbox, flags string, arguments ...string) (rates []float64) {
	// The short idle window makes the agent's progress visible each second.
	p := s.Start(t, profiled("--idle-window 2s "+flags, append([]string{"python3", "split.py"}, arguments...)...)...)
	before := &report.Sandbox{}
	awaitReport(t, s, p, "1,000 samples of the split", func(now *report.Sandbox) bool {
		if cpu := now.CPU.TotalSeconds - before.CPU.TotalSeconds; cpu > 0.5 {
			rates = append(rates, float64(now.Agent.Samples-before.Agent.Samples)/cpu)
			before = now
		}
		var samples int64
		for _, function := range now.Functions {
			if slices.Contains(splitFunctions, function.Name) {
				samples += function.Samples
			}
		}
		return samples >= 1000
	})
	stop(t, s)
	wantStatus(t, p.Wait(t), 0)

	want, got := truth(t, s, "truth"), stacksOf(t, s)
	// Of all the CPU, so that a sample which is lost or torn counts against the split.
	for _, function := range splitFunctions {
		share := 100 * want[function] / want["cpu"]
		wantBetween(t, "percentage in "+function, 100*got.under(function)/sum(got), share-5, share+5)
	}
	wantBetween(t, "percentage in the sleeping thread", 100*got.under("sleeper")/sum(got), 0, 1)
	return rates
}

// stop tells a workload that runs until further notice to end.
func stop(t *testing.T, s *rig.Sandbox) {
	must(t, os.WriteFile(filepath.Join(s.Dir, "stop"), nil, 0o644))
}

func TestSplitAtFixedRate(t *testing.T) {
	t.Parallel()
	withWorkloads(t, func(t *testing.T, s *rig.Sandbox) { profileSplit(t, s, "--rate 200") })
}

func TestSplitAtChangingRate(t *testing.T) {
	t.Parallel()
	withWorkloads(t, func(t *testing.T, s *rig.Sandbox) {
		flags := ""
		if s.Place == rig.Runsc {
			flags = "--cpu-budget 10%" // The default allows 10 samples a second there, and 1,000 are needed.
		}
		rates := profileSplit(t, s, flags, "with-anomalies")
		wantBetween(t, "highest rate over lowest", slices.Max(rates)/slices.Min(rates), 1.5, math.Inf(1))
	})
}

func TestShortRunHasAUsefulProfile(t *testing.T) {
	withWorkloads(t, func(t *testing.T, s *rig.Sandbox) {
		succeed(t, s, profiled("", "python3", "burn.py", "1")...)
		wantBetween(t, "samples", float64(reportOf(t, s, "out").Agent.Samples), 20, math.Inf(1))
		wantBetween(t, "seconds under burn", stacksOf(t, s).under("burn"), 0.8, 1.2)
	})
}

func TestNamesSurviveEveryExport(t *testing.T) {
	t.Parallel()
	withWorkloads(t, func(t *testing.T, s *rig.Sandbox) {
		result := succeed(t, s, profiled("--rate 100 --export file --export stdout --export stderr", "python3", "names.py")...)
		for name, log := range map[string]string{"stdout.log": result.Stdout, "stderr.log": result.Stderr} {
			if !utf8.ValidString(log) {
				t.Errorf("%s is not UTF-8", name)
			}
			must(t, os.WriteFile(filepath.Join(s.Dir, name), []byte(log), 0o644))
		}
		for _, source := range []string{"out", "stdout.log", "stderr.log"} {
			for view, text := range everyView(t, s, source) {
				if !utf8.Valid(text) {
					t.Errorf("%s of %s is not UTF-8", view, source)
				}
				for _, name := range []string{"café", "функция", "计算", "𠮷", "ż💡.py", "in_invalid_file"} {
					if !bytes.Contains(text, []byte(name)) {
						t.Errorf("%s of %s lacks %s", view, source, name)
					}
				}
			}
		}
	})
}

func everyView(t *testing.T, s *rig.Sandbox, source string) map[string][]byte {
	views := map[string][]byte{
		"report":        sandprof(t, s, "report", source),
		"report --json": sandprof(t, s, "report", "--json", source),
	}
	for _, format := range []string{"html", "svg", "folded", "speedscope", "pprof"} {
		views[format] = sandprof(t, s, "flamegraph", "--format", format, "-o", "-", source)
	}
	decoded, err := profile.ParseData(views["pprof"])
	must(t, err)
	views["pprof"] = []byte(decoded.String())
	return views
}

func TestUnknownPythonGetsAccountingAndOneReason(t *testing.T) {
	t.Parallel()
	pythons := rig.OldPythons()
	if len(pythons) == 0 {
		rig.Missing(t, "a python older than 3.8")
	}
	old := pythons[len(pythons)-1]
	withWorkloads(t, func(t *testing.T, s *rig.Sandbox) {
		s.Visible = []string{old.Prefix}
		succeed(t, s, profiled("", measured(old.Path, "-c", "import time\nwhile time.process_time() < 2: sum(range(99999))")...)...)

		got := wantBalancedBooks(t, s)
		wantBetween(t, "CPU of the old interpreter", got.CPU.ByProgram[filepath.Base(old.Path)], 1.9, got.CPU.TotalSeconds)
		if notes := notesOn(got, "stacks"); len(notes) != 1 || !strings.Contains(notes[0].Reason, "3.8") {
			t.Errorf("notes on stacks are %s, want one that gives the supported versions", asJSON(notes))
		}
	})
}
