package compare

import (
	"bytes"
	"encoding/xml"
	"errors"
	"io"
	"math"
	"regexp"
	"strings"
	"testing"
)

func upTo(n int) (samples []float64) {
	for ; n > 0; n-- {
		samples = append(samples, float64(n))
	}
	return samples
}

func TestSummarize(t *testing.T) {
	for n, want := range map[int]struct{ p50, p99 float64 }{1: {1, 1}, 4: {2.5, 4}, 99: {50, 99}, 100: {50.5, 99}, 1000: {500.5, 990}} {
		got := summarize(upTo(n))
		if got.N != n || got.P50 != want.p50 || got.P99 != want.p99 || got.Min != 1 || got.Max != float64(n) || (got.StdDev == nil) != (n == 1) {
			t.Errorf("of 1 to %d: %+v, want %+v", n, got, want)
		}
	}
	if got := *summarize([]float64{1, 2, 3}).StdDev; math.Abs(got-1) > 1e-12 {
		t.Errorf("the deviation is %v, want 1", got)
	}
}

func example(starts int) *Result {
	ran := func(name string, seconds float64) *Row {
		return &Row{
			Name: name, Status: Ran, Emulated: name == "qemu", Unknown: map[Metric]string{Checkpoint: "it <refused>", Restore: "it <refused>"},
			Figures: map[Metric]*Figure{RunTime: summarize([]float64{0.9 * seconds, seconds, 1.1 * seconds}), ColdStart: summarize(upTo(starts))},
		}
	}
	r := &Result{Command: []string{"sh", "-c", "a <b> & \x1b[2J"}, Concurrency: 4, Tiers: []*Row{
		ran("none", 2), ran("qemu", 50), {Name: "runsc", Status: Failed, Reason: "status 7", Output: []string{"</svg> ]]>"}},
	}}
	r.relateTo(r.Tiers[0])
	return r
}

func TestTable(t *testing.T) {
	text := regexp.MustCompile(" +").ReplaceAllString(example(20).Table(), " ")
	for _, want := range []string{
		"qemu (emulated) ran 50.0 s ±10% 25.0× - - - -\n", "runsc failed - - - - - -\n", "runsc status 7\n | </svg>",
		"20 starts, 4 at a time; with so few, p99 is the slowest", "no checkpoint or restore: it <refused>", "sh -c 'a <b> & [2J'",
	} {
		if !strings.Contains(text, want) {
			t.Errorf("%q is not in:\n%s", want, text)
		}
	}
	if text := example(100).Table(); strings.Contains(text, "so few") {
		t.Errorf("100 starts are not few:\n%s", text)
	}
}

func TestChartKeepsTextAsText(t *testing.T) {
	var text strings.Builder
	for decoder := xml.NewDecoder(bytes.NewReader(example(20).Chart())); ; {
		token, err := decoder.Token()
		if errors.Is(err, io.EOF) {
			break
		} else if err != nil {
			t.Fatal(err)
		} else if data, ok := token.(xml.CharData); ok {
			text.Write(data)
		}
	}
	for _, want := range []string{"a <b> &", "</svg> ]]>", "qemu (emulated)", "25.0×", "p99 20.0 s", "with so few", "failed", "not measured"} {
		if !strings.Contains(text.String(), want) {
			t.Errorf("%q is not in:\n%s", want, &text)
		}
	}
}

func TestAFigureThatFailedOnceIsAbsent(t *testing.T) {
	c := newContender("runc", nil, nil, nil)
	c.record(t.Context(), RunTime, 1, nil)
	c.record(t.Context(), CPU, 0.01, nil)
	c.record(t.Context(), Restore, 1, nil)
	c.record(t.Context(), Restore, 0, errors.New("it hung"))
	row := c.finish()
	if len(row.Figures) != 1 || len(row.Unknown) != len(metrics)-1 || row.Unknown[Restore] != "it hung" || !strings.Contains(row.Unknown[CPU], "under 50 ms") {
		t.Errorf("got %+v", row)
	}
}
