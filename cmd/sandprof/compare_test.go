package main

import (
	"flag"
	"io"
	"os"
	"strings"
	"testing"

	"github.com/sandprof/sandprof/internal/settings"
)

func TestCompareRefusesBadCalls(t *testing.T) {
	for line, cause := range map[string]string{
		"":                                     "needs a command",
		"--repeats 0 true":                     "--repeats must be between 1 and",
		"--concurrency -1 true":                "--concurrency must be between 1 and",
		"--tiers kata true":                    `"kata" is not one of none, runc`,
		"--kernel /no/such true":               "is not a file",
		"--chart /no/such/chart.svg true":      "there is no folder",
		"--chart chart.png true":               "must end in .svg",
		"--launcher env true":                  "write NAME=TEMPLATE",
		"--launcher runc=env true":             `there is a tier "runc" already`,
		"--launcher a={command} true":          "{command} is not one of",
		"--launcher-cleanup absent=rmdir true": `there is no --launcher "absent"`,
	} {
		status, out, complaint := invoke(t, "", strings.Fields("compare "+line)...)
		if status != 2 || out != "" || strings.Count(complaint, "\n") != 1 || !strings.Contains(complaint, cause) {
			t.Errorf("compare %s: status %d, stdout %q, stderr %q; want %q", line, status, out, complaint, cause)
		}
	}
}

func TestCompareFailsIfTheCommandRunsNowhere(t *testing.T) {
	for line, want := range map[string]struct {
		status int
		text   string
	}{
		"false":                       {1, "the command ended with status 1"},
		"no-such-program":             {1, "no-such-program"},
		"--run-timeout 50ms sleep 60": {1, "the command took over 50 ms"},
		"--exit-code 1 false":         {0, "1 run. 1 start, 1 at a time"},
	} {
		status, out, complaint := invoke(t, "", strings.Fields("compare --tiers none --repeats 1 --starts 1 "+line)...)
		if status != want.status || !strings.Contains(out, want.text) {
			t.Errorf("compare %s: status %d, stderr %q, and %q is not in:\n%s", line, status, complaint, want.text, out)
		}
	}
}

func TestCompareSharesSettings(t *testing.T) {
	t.Setenv("SANDPROF_CONFIG", os.DevNull)
	t.Setenv("SANDPROF_CONCURRENCY", "900")
	t.Setenv("SANDPROF_REPEATS", "9")
	var options compareOptions
	flags := flag.NewFlagSet("compare", flag.ContinueOnError)
	if err := options.parse(flags, []string{"ls", "--json"}, io.Discard); err != nil || options.Concurrency != 1 || options.Repeats != 9 || options.json {
		t.Errorf("got %+v and %v", options, err)
	}
	flags.VisitAll(func(f *flag.Flag) {
		if f.Name != "config" && !settings.IsKey(f.Name) {
			t.Errorf("other commands would refuse the key %s", f.Name)
		}
	})
}
