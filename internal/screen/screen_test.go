package screen

import (
	"maps"
	"slices"
	"testing"
)

func TestText(t *testing.T) {
	for _, c := range []struct{ got, want string }{
		{Safe("a\x1b[0m\r\n\u009b\u202e\xffé"), `a\x1b[0m\r\n\u009b\u202e\xffé`},
		{Safe("e\u0301\u0301\u0301\u0301\u0301"), "e\u0301\u0301\u0301\u0301" + `\u0301`},
		{Clip("计算计算", 8), "计算计算"},
		{Clip("计算计算", 6), "计算…"},
		{ClipStart("src/计算.py", 7), "…算.py"},
		{ClipStart("abcdef", 4), "…def"},
		{ClipBytes("计算计算", 10), "计算…"},
		{Sparkline([]float64{0, 0.001, 4, 8, 99}, 8), "·▁▄██"},
		{Bar(0.55, 10), "█████▌"},
	} {
		if c.got != c.want {
			t.Errorf("got %q, want %q", c.got, c.want)
		}
	}
}

func TestWrapBreaksAtSpacesAndClipsTheLastLine(t *testing.T) {
	got := Wrap("one two three abcdefghijkl and so on", 9, 4)
	if want := []string{"one two", "three", "abcdefghi", "jkl and …"}; !slices.Equal(got, want) {
		t.Errorf("got %q, want %q", got, want)
	}
}

func TestWrapKeepsAFigureWhole(t *testing.T) {
	got := Wrap("minus 1m 46s and 12.5 MiB more", 13, 4)
	if want := []string{"minus 1m 46s", "and 12.5 MiB", "more"}; !slices.Equal(got, want) {
		t.Errorf("got %q, want %q", got, want)
	}
	got = Wrap("minus 1m 46s and 12.5 MiB more", 11, 4)
	if want := []string{"minus", "1m 46s and", "12.5 MiB", "more"}; !slices.Equal(got, want) {
		t.Errorf("got %q, want %q", got, want)
	}
}

func TestTableLinesUpWideAndCombiningCharacters(t *testing.T) {
	got := Table([]Column{{Title: "Name"}, {Title: "Empty"}, {Title: "N", Right: true}}, [][]string{{"𠮷💡x", "", "1"}, {"cafe\u0301", "", "22"}})
	if want := []string{"Name    N", "𠮷💡x   1", "cafe\u0301   22"}; !slices.Equal(got, want) {
		t.Errorf("got %q, want %q", got, want)
	}
}

func TestShortPathsStayApart(t *testing.T) {
	want := map[string]string{
		"/x/a/pkg/util.py": "a/pkg/util.py",
		"/x/b/pkg/util.py": "b/pkg/util.py",
		"pkg/util.py":      "pkg/util.py",
		"/x/y/z/main.py":   "z/main.py",
		"/top.py":          "/top.py",
		"<string>":         "<string>",
	}
	if got := ShortPaths(slices.Collect(maps.Keys(want))); !maps.Equal(got, want) {
		t.Errorf("got %q, want %q", got, want)
	}
}
