package e2e

import (
	"encoding/json"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/sandprof/sandprof/internal/rig"
)

func TestBadInputGetsOneLineThatNamesTheCause(t *testing.T) {
	t.Parallel()
	s := rig.New(t, rig.Native)
	must(t, os.Mkdir(filepath.Join(s.Dir, "empty"), 0o755))
	must(t, os.WriteFile(filepath.Join(s.Dir, "prose.txt"), []byte("no window here\n"), 0o644))
	succeed(t, s, profiled("", "true")...)

	for command, cause := range map[string]string{
		"sandprof-agent dance":                               "dance",
		"sandprof-agent run":                                 "command",
		"sandprof-agent run --colour -- echo ran":            "colour",
		"sandprof-agent run --rate fast -- echo ran":         "fast",
		"sandprof-agent run --rate -5 -- echo ran":           "rate",
		"sandprof-agent run --max-disk lots -- echo ran":     "lots",
		"sandprof-agent run --idle-window soon -- echo ran":  "soon",
		"sandprof-agent run --export pigeon -- echo ran":     "pigeon",
		"sandprof-agent run --label novalue -- echo ran":     "novalue",
		"env SANDPROF_RATE=x sandprof-agent run -- echo ran": "SANDPROF_RATE",
		"sandprof-agent watch --pid me":                      "pid",
		"sandprof-agent watch --pid 99999999":                "99999999",
		"sandprof dance":                                     "dance",
		"sandprof report --colour out":                       "colour",
		"sandprof report absent":                             "absent",
		"sandprof report empty":                              "empty",
		"sandprof report prose.txt":                          "prose.txt",
		"sandprof flamegraph absent":                         "absent",
		"sandprof flamegraph --format gif out":               "gif",
	} {
		got := s.Run(t, strings.Fields(command)...)
		if got.Code == 0 || got.Stdout != "" || strings.Count(got.Stderr, "\n") != 1 || !strings.Contains(got.Stderr, cause) {
			t.Errorf("%s: got %+v, want a failure and one line with %q", command, got, cause)
		}
	}
}

func TestFlushWithoutAnAgentFails(t *testing.T) {
	t.Parallel()
	s := rig.New(t, rig.Native)
	s.Isolated = true // It must not find one that is not the test's.
	if got := s.Run(t, "sandprof-agent", "flush"); got.Code == 0 || strings.Count(got.Stderr, "\n") != 1 {
		t.Errorf("got %+v, want a failure and one line", got)
	}
}

func TestRunReportsOnATerminal(t *testing.T) {
	t.Parallel()
	withWorkloads(t, func(t *testing.T, s *rig.Sandbox) {
		s.Terminal = true
		if screen := succeed(t, s, profiled("", "python3", "burn.py", "0.5")...).Stdout; !strings.Contains(screen, "python3") || !strings.Contains(screen, "CPU") {
			t.Errorf("the terminal shows no report:\n%s", screen)
		}
	})
}

// Scripts rely on these names, so they are checked as text and not through the report's types.
func TestJSONReportKeepsItsContract(t *testing.T) {
	t.Parallel()
	withWorkloads(t, func(t *testing.T, s *rig.Sandbox) {
		const secret = "not-for-the-record"
		s.Env = []string{"TOKEN=" + secret}
		succeed(t, s, profiled("--id box --label team=red", "python3", "burn.py", "0.5", "--password="+secret)...)
		text := sandprof(t, s, "report", "--json", "out")
		var whole map[string][]any
		must(t, json.Unmarshal(text, &whole))
		lookUp := func(path string) any {
			value := whole["sandboxes"][0]
			for key := range strings.SplitSeq(path, ".") {
				object, _ := value.(map[string]any)
				value = object[key]
			}
			return value
		}

		for path := range strings.FieldsSeq(`tier wall_seconds idle_seconds cpu.total_seconds cpu.by_program.python3 cpu.agent_seconds
			memory.rss_peak_bytes memory.sandbox_peak_bytes memory.heap_held_bytes tools findings delivery.windows`) {
			if lookUp(path) == nil {
				t.Errorf("%s is absent", path)
			}
		}
		want := map[string]any{"id": "box", "labels.team": "red", "exit_code": 0.0, "delivery.missing": 0.0, "delivery.corrupt": 0.0, "delivery.branches": 1.0}
		if tier, known := map[rig.Place]string{rig.Runc: "container", rig.Runsc: "gvisor"}[s.Place]; known {
			want["tier"] = tier
		}
		for path, value := range want {
			if got := lookUp(path); got != value {
				t.Errorf("%s is %v, want %v", path, got, value)
			}
		}
		if strings.Contains(string(text), secret) {
			t.Errorf("the report holds a secret:\n%s", text)
		}
	})
}
