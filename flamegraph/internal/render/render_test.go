package render

import (
	"math"
	"strconv"
	"testing"

	"github.com/sandprof/sandprof/window"
)

func TestLibraryPaths(t *testing.T) {
	for path, want := range map[string]int{
		"/usr/lib/python3.12/json/decoder.py":         kindLibrary,
		"/opt/lib/python3.14t/threading.py":           kindLibrary,
		".venv/lib/python3.12/site-packages/a/b.py":   kindLibrary,
		"/usr/lib/python3/dist-packages/a.py":         kindLibrary,
		"/tmp/x/pip-23.2-py3-none-any.whl/pip/cli.py": kindLibrary,
		"<frozen importlib._bootstrap>":               kindLibrary,
		"/app/lib/parser.py":                          kindUser,
		"/app/my-site-packages/a.py":                  kindUser,
		"<string>":                                    kindUser,
	} {
		if got := paintFile(path).swatch; got != want {
			t.Errorf("%s is %s", path, kindPalette[got].Label)
		}
	}
}

func TestFit(t *testing.T) {
	for _, c := range []struct {
		text    string
		columns int
		want    string
	}{{"parse", 5, "parse"}, {"parse", 4, "par…"}, {"parse", 2, ""}, {"ld", 2, "ld"}, {"ld", -1, ""}, {"计算𠮷", 5, "计算…"}, {"计算𠮷", 4, "计…"}} {
		if got := fit(c.text, c.columns); got != c.want {
			t.Errorf("fit(%q, %d) = %q, want %q", c.text, c.columns, got, c.want)
		}
	}
}

// luminance is WCAG's relative luminance of a colour written #rrggbb.
func luminance(colour string) (sum float64) {
	for i, weight := range []float64{0.2126, 0.7152, 0.0722} {
		channel, _ := strconv.ParseUint(colour[1+2*i:3+2*i], 16, 8)
		sum += weight * math.Pow((float64(channel)/255+0.055)/1.055, 2.4)
	}
	return sum
}

func TestANarrowFrameDropsItsImportPath(t *testing.T) {
	const name = "cmd/compile/ssa.Sort[a/b.T]"
	for columns, want := range map[int]string{27: name, 26: "ssa.Sort[a/b.T]", 9: "ssa.Sort…"} {
		if got := caption(window.Frame{Function: name}, columns); got != want {
			t.Errorf("in %d columns: got %q, want %q", columns, got, want)
		}
	}
}

func TestLabelsCanBeReadOnEveryTone(t *testing.T) {
	const lightInk, darkInk, leastContrast = "#1b1f27", "#f1f3f7", 4.5
	for _, swatch := range append(kindPalette, diffPalette...) {
		for _, tone := range swatch.Tones {
			light := (luminance(tone.Light) + 0.05) / (luminance(lightInk) + 0.05)
			dark := (luminance(darkInk) + 0.05) / (luminance(tone.Dark) + 0.05)
			if min(light, dark) < leastContrast {
				t.Errorf("%s %v has contrasts %.1f and %.1f", swatch.Label, tone, light, dark)
			}
		}
	}
}
