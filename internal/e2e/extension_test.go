package e2e

import (
	"os"
	"os/exec"
	"path"
	"regexp"
	"strconv"
	"strings"
	"testing"

	"github.com/sandprof/sandprof/internal/rig"
)

func TestNumPyShowsUnderItsPythonCaller(t *testing.T) {
	t.Parallel()
	if exec.Command(rig.Need(t, systemPython), "-c", "import numpy").Run() != nil {
		rig.Missing(t, "python3-numpy")
	}
	rig.EachPlace(t, func(t *testing.T, s *rig.Sandbox) {
		must(t, os.CopyFS(s.Dir, os.DirFS("testdata/runtimes/extension")))
		s.Env = append(s.Env, "OPENBLAS_NUM_THREADS=1")
		job := []string{systemPython, "job.py", splitSeconds(s)}
		if s.Place == rig.Native {
			// Both profilers see the same run.
			job = append([]string{rig.Need(t, "perf"), "record", "-q", "-N", "-B", "-e", "cpu-clock:u", "-F", "499", "-o", "perf.data", "--"}, job...)
		}
		succeed(t, s, profiled("--rate 100", job...)...)

		got, want, inJob := stacksOf(t, s), truth(t, s, "split"), stacks{}
		for stack, cpu := range got {
			if strings.HasPrefix(stack, "python3") {
				inJob[stack] = cpu
			}
		}
		for function, seconds := range want {
			share := 100 * seconds / sum(want)
			wantBetween(t, "percentage in "+function, 100*got.under(function)/got.under("spend"), share-5, share+5)
		}
		if s.Place == rig.Native {
			wantNativeFrames(t, inJob)
			wantLeavesAsPerfHasThem(t, s, inJob)
		}
		if t.Failed() {
			t.Log(asJSON(got))
		}
	})
}

func wantNativeFrames(t *testing.T, got stacks) {
	for caller, library := range map[string]string{"sorting": "_multiarray_umath", "multiplying": "blas"} {
		below, native := regexp.MustCompile(`;`+caller+` \(.*`+library+`[^;]*\.so`), 0.0
		for stack, cpu := range got {
			if below.MatchString(stack) {
				native += cpu
			}
		}
		wantBetween(t, "share of "+caller+" in "+library, native/got.under(caller), 0.85, 1.0001)
	}
	wantBetween(t, "seconds under the interpreter's loop", got.under("_PyEval_EvalFrameDefault"), 0, 0.05*sum(got))
}

// wantLeavesAsPerfHasThem compares each library's share, and that of each function that has a name.
func wantLeavesAsPerfHasThem(t *testing.T, s *rig.Sandbox, got stacks) {
	ours, leaf := map[string]float64{}, regexp.MustCompile(`;([^;]*) \(([^;#]*)[^;]*\)$`)
	for stack, cpu := range got {
		if match := leaf.FindStringSubmatch(stack); match != nil {
			library := path.Base(match[2])
			ours[library] += 100 * cpu / sum(got)
			ours[library+" "+match[1]] += 100 * cpu / sum(got)
		}
	}
	theirs := map[string]float64{}
	report := succeed(t, s, "perf", "report", "-i", "perf.data", "--stdio", "--sort", "dso,symbol").Stdout
	for _, row := range regexp.MustCompile(`(?m)^ *([\d.]+)% +(\S+) +\[\.\] (\S+)`).FindAllStringSubmatch(report, -1) {
		percent, err := strconv.ParseFloat(row[1], 64)
		must(t, err)
		if theirs[row[2]] += percent; !strings.HasPrefix(row[3], "0x") {
			theirs[row[2]+" "+row[3]] += percent
		}
	}
	compared := 0
	for name, percent := range theirs {
		if percent > 10 && !strings.HasPrefix(name, "python") {
			wantBetween(t, "percentage in "+name, ours[name], percent-5, percent+5)
			compared++
		}
	}
	if compared < 3 {
		t.Errorf("perf found too little to compare:\n%.2000s", report)
	}
}
