package main

import (
	"bytes"
	"compress/gzip"
	"os"
	"path/filepath"
	"strings"
	"testing"
)

func TestOtherToolsProfilesAreSources(t *testing.T) {
	const folded = "main;parse (a.py:3) 2\nmain;print 1\n"
	var zipped bytes.Buffer
	w := gzip.NewWriter(&zipped)
	if _, err := w.Write([]byte(folded)); err != nil || w.Close() != nil {
		t.Fatal(err)
	}
	dir := t.TempDir()
	for name, text := range map[string]string{
		"plain": folded, "zipped": zipped.String(), "cut": zipped.String()[:20], "other": "main;parse (a.py:3) 5\n", "idle": "a;b 0\n",
		"utf16": "\xff\xfe" + strings.Join(strings.Split(folded, ""), "\x00") + "\x00",
	} {
		if err := os.WriteFile(filepath.Join(dir, name), []byte(text), 0o600); err != nil {
			t.Fatal(err)
		}
	}
	t.Chdir(dir)
	const graph, once = "flamegraph --format folded ", "program;main;parse (a.py) 20000000\nprogram;main;print 10000000\n"
	for _, c := range []struct{ line, out, complaint string }{
		{graph + "-", once, "100 Hz"},
		{graph + "plain zipped utf16 -", once, ""},
		{graph + "--unit 1ms plain other", "parse (a.py) 7000000\n", ""},
		{graph + "--unit bytes --type alloc plain", "parse (a.py) 2\n", ""},
		{graph + "--diff plain other", "parse (a.py) 20000000 50000000\n", ""},
		{"report --as-sandbox box plain other", "Sandbox box", ""},
		{"report --json zipped", "100 Hz", ""},
		{"report plain", "Wall     30 ms\n", ""},
		{"report cut", "", "cut short"},
		{"report idle", "", "no samples"},
		{"report .", "", "no windows in this folder"},
		{"report --unit apples plain", "", "99Hz"},
	} {
		status, out, complaint := invoke(t, folded, strings.Fields(c.line)...)
		if (status == 0) != (c.out != "") || !strings.Contains(out, c.out) || !strings.Contains(complaint, c.complaint) {
			t.Errorf("%s gives status %d, %q and %q", c.line, status, out, complaint)
		}
	}
}

func TestOwnExportsReadBack(t *testing.T) {
	_, want, _ := invoke(t, logOf(t, "web"), "flamegraph", "--format", "folded", "-")
	for _, format := range []string{"folded", "pprof", "speedscope"} {
		_, exported, _ := invoke(t, logOf(t, "web"), "flamegraph", "--format", format, "-")
		if _, got, complaint := invoke(t, exported, "flamegraph", "--format", "folded", "-"); got != want || want == "" {
			t.Errorf("%s gives %q and %q, want %q", format, got, complaint, want)
		}
	}
}
