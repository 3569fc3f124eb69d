package tier

import (
	"os/exec"
	"slices"
	"strings"
	"testing"
)

var awkward = []string{"my program", "", "{id}", "it's", `$(reboot) "x" \`, "line\nbreak", "*"}

func TestTemplatesKeepArguments(t *testing.T) {
	for text, want := range map[string][]string{
		`run --name={id} {cmd} last`:  slices.Concat([]string{"run", "--name=a b"}, awkward, []string{"last"}),
		` run  'x  y' "" z\ w `:       slices.Concat([]string{"run", "x  y", "", "z w"}, awkward),
		`run "a\"\n" '${id}\' {args}`: slices.Concat([]string{"run", `a"\n`, `${id}\`}, awkward[1:]),
	} {
		template, err := ParseTemplate(text)
		if err != nil {
			t.Fatal(err)
		}
		if got := template.WithCommand().expand(awkward, map[string]string{"{id}": "a b"}); !slices.Equal(got, want) {
			t.Errorf("%s gives %q, want %q", text, got, want)
		}
	}
}

func TestBadTemplates(t *testing.T) {
	for text, want := range map[string]string{
		" ": "empty", "run 'x": "never closed", `run \`: "backslash", "{args}": "start with a program",
		"run {command}": "{command} is not one of", `sh -c "time {cmd}"`: "a word by itself",
	} {
		if _, err := ParseTemplate(text); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%s: %v, want %q", text, err, want)
		}
	}
}

func TestAShellReadsQuoteBack(t *testing.T) {
	output, err := exec.Command("sh", "-c", `printf '%s|' `+Quote(awkward...)).Output()
	if want := strings.Join(awkward, "|") + "|"; err != nil || string(output) != want {
		t.Errorf("got %q and %v, want %q", output, err, want)
	}
}

func TestTailIsBounded(t *testing.T) {
	var end tail
	for range 1000 {
		_, _ = end.Write([]byte(strings.Repeat("x", 999) + "\n\n"))
	}
	_, _ = end.Write([]byte("\x1b[1;31mlast\x1b[0m\a\r\n"))
	if lines := end.lines(); len(end.kept) > 2*tailBytes || len(lines) != tailLines || lines[4] != "last" || len([]rune(lines[3])) != lineLength {
		t.Errorf("%d bytes are kept, as %q", len(end.kept), lines)
	}
}
