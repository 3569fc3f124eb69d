package main

import (
	"bytes"
	"encoding/json"
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"testing"
	"time"

	"github.com/sandprof/sandprof/exporters/stdout"
	"github.com/sandprof/sandprof/internal/settings"
	"github.com/sandprof/sandprof/report"
	"github.com/sandprof/sandprof/window"
)

// logOf returns a captured log in which each sandbox used one second of CPU.
func logOf(t *testing.T, sandboxes ...string) string {
	log := bytes.NewBufferString("the workload's own output")
	for _, id := range sandboxes {
		w := &window.Window{
			Sandbox:  window.Sandbox{ID: id},
			Link:     window.Link{Stream: id, Last: true, Totals: window.Totals{Wall: 2 * time.Second, CPU: time.Second}},
			Wall:     2 * time.Second,
			Programs: map[string]window.Program{"cc1": {CPU: time.Second}},
		}
		record, err := window.Encode(w)
		if err == nil {
			err = stdout.New(log).Export(w, record)
		}
		if err != nil {
			t.Fatal(err)
		}
	}
	return log.String()
}

func invoke(t *testing.T, stdin string, args ...string) (status int, out, complaint string) {
	if os.Getenv("SANDPROF_CONFIG") == "" {
		t.Setenv("SANDPROF_CONFIG", os.DevNull)
	}
	var stdout, stderr strings.Builder
	return run(args, strings.NewReader(stdin), &stdout, &stderr), stdout.String(), stderr.String()
}

func TestCommandsThatSucceed(t *testing.T) {
	version = "v1.2.3"
	t.Cleanup(func() { version = "" })
	log := logOf(t, "web", "web-2", "worker")
	for line, want := range map[string]string{
		"--version":                "sandprof v1.2.3\n",
		"--help":                   "Commands:\n  report ",
		"help --help":              "Commands:\n  report ",
		"help help":                "Commands:\n  report ",
		"report --version":         "sandprof v1.2.3\n",
		"help report":              "Usage: sandprof report",
		"report - -h":              "Examples:",
		"report -":                 "3 sandboxes used 3.00 s of CPU",
		"report - --sandbox web":   "Sandbox web\n",
		"report --sandbox=wor -":   "Sandbox worker\n",
		"report - --json":          `"id": "web-2"`,
		"report --json=false -- -": "3 sandboxes",

		"flamegraph - --format folded":                "[not sampled] 3000000000\n",
		"flamegraph - --format folded --sandbox web":  "[not sampled] 1000000000\n",
		"flamegraph - --format folded --sandbox web-": "[not sampled] 1000000000\n",
	} {
		if status, out, complaint := invoke(t, log, strings.Fields(line)...); status != 0 || complaint != "" || !strings.Contains(out, want) {
			t.Errorf("sandprof %s: status %d, stderr %q, and %q is not in:\n%s", line, status, complaint, want, out)
		}
	}
}

func TestCommandsThatFailSayWhyInOneLine(t *testing.T) {
	log := logOf(t, "web", "web-2", "a", "b", "c")
	for line, want := range map[string]struct {
		status int
		cause  string
	}{
		"":                       {2, "no command given"},
		"reprot":                 {2, `did you mean "report"?`},
		"frobnicate":             {2, "the commands are report, flamegraph"},
		"run -- ls":              {2, "a command of sandprof-agent"},
		"--json report -":        {2, "expected a command"},
		"report":                 {2, "needs a SOURCE"},
		"report - -jsno":         {2, "unknown flag --jsno; did you mean --json?"},
		"report /no/such/folder": {1, "/no/such/folder"},
		"report " + os.DevNull:   {1, os.DevNull},
		"report - --sandbox we":  {1, `ambiguous: it fits "web", "web-2"`},
		"report - --sandbox x":   {1, `the source has "a", "b", "c", "web" and 1 more`},

		"flamegraph - --sandbox we": {1, `ambiguous: it fits "web", "web-2"`},
		"flamegraph - --sandbox x":  {1, `no sandbox's id starts with "x"`},
	} {
		status, out, complaint := invoke(t, log, strings.Fields(line)...)
		if status != want.status || out != "" || strings.Count(complaint, "\n") != 1 || !strings.Contains(complaint, want.cause) {
			t.Errorf("sandprof %s: status %d, stdout %q, stderr %q; want %+v", line, status, out, complaint, want)
		}
	}
}

func TestReportSharesAConfigFileWithTheAgent(t *testing.T) {
	path := filepath.Join(t.TempDir(), "sandprof.conf")
	if err := os.WriteFile(path, []byte("max-disk = 1g\njson = true\nsandbox = a\n"), 0o600); err != nil {
		t.Fatal(err)
	}
	t.Setenv("SANDPROF_CONFIG", path)
	t.Setenv("SANDPROF_SANDBOX", "b")
	_, out, complaint := invoke(t, logOf(t, "a", "b"), "report", "-")
	var got report.Report
	if err := json.Unmarshal([]byte(out), &got); err != nil {
		t.Fatal(err, complaint)
	}
	if len(got.Sandboxes) != 1 || got.Sandboxes[0].ID != "b" || got.Sandboxes[0].CPU.ByProgram["cc1"] != 1 {
		t.Errorf("got %s", out)
	}
}

func TestABadSizeNamesWhereItWasSet(t *testing.T) {
	path := filepath.Join(t.TempDir(), "sandprof.conf")
	if err := os.WriteFile(path, []byte("vcpus = 2\nmemory = lots\n"), 0o600); err != nil {
		t.Fatal(err)
	}
	for _, command := range []string{"report", "flamegraph", "collect"} {
		if status, _, complaint := invoke(t, "", command, "--config", path); status != 2 || !strings.Contains(complaint, path+`:2: memory: "lots" is not a size`) {
			t.Errorf("%s: status %d, stderr %q", command, status, complaint)
		}
	}
}

// Help lists flags by name, so none can lean on the one that is defined before it.
func TestEachHelpHasExamplesAndFlagsThatStandAlone(t *testing.T) {
	leaning := regexp.MustCompile(`(?m)^  -.*  (and|or|its|likewise) .*`)
	for _, c := range commands() {
		status, help, _ := invoke(t, "", c.name, "--help")
		if _, examples, _ := strings.Cut(help, "\nExamples:\n"); status != 0 || !strings.Contains(examples, "sandprof "+c.name) {
			t.Errorf("%s has no example of itself:\n%s", c.name, help)
		}
		if lines := leaning.FindAllString(help, -1); lines != nil {
			t.Errorf("%s: %q", c.name, lines)
		}
	}
}

func TestReportFlagsAreConfigKeys(t *testing.T) {
	_, help, _ := invoke(t, "", "report", "--help")
	checked := 0
	for line := range strings.Lines(help) {
		if rest, ok := strings.CutPrefix(line, "  --"); ok && !strings.HasPrefix(rest, "config ") {
			if checked++; !settings.IsKey(strings.Fields(rest)[0]) {
				t.Errorf("other commands would refuse the key of %s", line)
			}
		}
	}
	if checked == 0 {
		t.Errorf("found no flags in %s", help)
	}
}
