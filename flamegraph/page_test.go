package flamegraph_test

import (
	"cmp"
	"fmt"
	"io"
	"strings"
	"testing"
	"time"

	"github.com/chromedp/chromedp"
	"github.com/chromedp/chromedp/kb"

	"github.com/sandprof/sandprof/flamegraph"
	"github.com/sandprof/sandprof/internal/rig/browser"
	"github.com/sandprof/sandprof/window"
)

const (
	programLight, programDark = "#c4bcf5", "#554aa3"
	unknownLight              = "#dfe2e7"
)

var (
	tooltip  = browser.TextOf(".flame-tooltip:not([hidden])")
	zoomed   = browser.TextOf(".flame-zoomed")
	matched  = browser.TextOf(".flame-matched")
	firstRow = browser.TextOf(".flame-table tbody tr:first-child")
)

func TestPage(t *testing.T) {
	shared := newGraphTab(t)
	for _, c := range []struct {
		name  string
		graph *flamegraph.Graph
		steps func(*graphTab)
	}{
		{"figures", graphOf(t, "box", session()), checkFigures},
		{"zoom", graphOf(t, "box", session()), checkZoom},
		{"search", graphOf(t, "box", session()), checkSearch},
		{"keyboard", graphOf(t, "box", session()), checkKeyboard},
		{"diff", diff(t, session(), laterSession(), false), checkDiff},
		{"names", graphOf(t, "<b>box</b>", awkwardSession()), checkNames},
		{"empty", graphOf(t, "box", nil), checkEmpty},
		{"large", build(t, largeRecording(t), flamegraph.Selection{}), checkLarge},
		{"timeline", build(t, markedRecording(t), flamegraph.Selection{Tool: "search"}), checkTimeline},
		{"allocations", build(t, markedRecording(t), flamegraph.Selection{Type: flamegraph.Alloc}), checkAllocations},
		{"theme and size", graphOf(t, "box", session()), checkThemeAndSize},
	} {
		t.Run(c.name, func(t *testing.T) {
			b := &graphTab{shared.For(t), shared.dir}
			b.Do(chromedp.MouseClickXY(1, 1))
			b.open(c.graph, flamegraph.HTML)
			c.steps(b)
		})
	}
	shared.open(graphOf(t, "box", awkwardSession()), flamegraph.SVG)
	shared.Expect(`document.querySelectorAll("svg > g").length`, fmt.Sprint(1+len(awkwardNames)))
}

func checkFigures(b *graphTab) {
	b.Expect(`/^default-src 'none'; script-src 'sha256-[^ ]+'; style-src 'sha256-[^ ]+';/.test(document.querySelector("meta[http-equiv]").content)`, "true")
	b.Expect(browser.TextOf("#title, #facts"), "box|CPU|10.0 s|Samples|1,000|Span|10.0 s|Time|2026-03-04 09:30:00 – 09:30:10 UTC")
	b.Expect(browser.TextOf(".flame-legend"), "Program|User code|Library code|Stack unknown")
	b.Expect(firstRow, "4.00 s|40.0%|4.00 s|40.0%|parse|/app/parser.py") // its recursion counts once
	b.point(0.2, 3)
	b.Expect(tooltip, "parse|/app/parser.py:21 (hottest line)|Total|4.00 s|40.0%|Self|3.00 s|30.0%|Samples|400")
	b.point(0.9, 4)
	b.Expect(tooltip, "")
	b.Do(chromedp.Click(chromedp.CSS("th:nth-child(2) button")))
	b.Expect(firstRow, "0 s|0%|8.00 s|80.0%|python3")
}

func checkTimeline(b *graphTab) {
	b.Expect(browser.TextOf(".timeline-legend"), "Sandbox, up to 400 MiB|RSS, up to 200 MiB|Heap held, up to 100 MiB|Heap in use, up to 50.0 MiB")
	b.Expect(browser.TextOf(".timeline-label"), "Memory|0 – 400 MiB|CPU|0 – 1.0 cores|Phases|Tools|Events")
	// The hour's pause takes no room, and the call that runs across two windows is one.
	b.Expect(browser.TextOf(".timeline-ticks"), "0 s|7.50 s|15.0 s|22.5 s|30.0 s")
	b.Expect(`[...document.querySelectorAll(".timeline-marks div:not(.timeline-dimmed)")].map((bar) => bar.title)`, "tool search (8.00 s)")
	b.Expect(`document.querySelectorAll(".timeline b").length`, "0")

	b.Eval(`document.querySelector(".timeline-rows").focus()`)
	b.Press(kb.Home, strings.Repeat(kb.ArrowRight, 20))
	b.Expect(browser.TextOf(".timeline-readout"),
		"At 12.0 s|0.60 cores|Sandbox 400 MiB|RSS 200 MiB|Heap held 100 MiB|Heap in use 50.0 MiB|phase <b>act</b> (20.0 s)|tool search (8.00 s)")
	b.Do(chromedp.Click(chromedp.CSS(".timeline-legend button")))
	b.Expect(browser.TextOf(".timeline-label:first-child"), "Memory|0 – 200 MiB")
	b.Expect(`document.querySelectorAll(".timeline-memory path").length`, "3")
}

func checkAllocations(b *graphTab) {
	b.Expect(browser.TextOf("h1 small, #facts div:first-child"), "Allocation flame graph|Still held|7.00 MiB")
	b.Expect(firstRow, "7.00 MiB|100.0%|7.00 MiB|100.0%|remember|/app/cache.py")
}

func checkZoom(b *graphTab) {
	b.Expect(fillAt(0.9, 2), unknownLight)
	b.Expect(fillAt(0.9, 3), "none")
	b.click(0.2, 2)
	b.Expect(zoomed, "main|7.00 s, 70.0% of all")
	b.Expect(fillAt(0.9, 1), "dimmed")
	b.click(0.9, 3)
	b.Expect(zoomed, "dumps|3.00 s, 30.0% of all")
	b.Expect(firstRow, "3.00 s|100.0%|3.00 s|100.0%|dumps|/usr/lib/python3.12/json/__init__.py")

	b.Reload()
	b.Expect(zoomed, "dumps|3.00 s, 30.0% of all")
	b.Eval("history.back()")
	b.Expect(zoomed, "main|7.00 s, 70.0% of all")
	b.click(0.5, 1)
	b.Expect(zoomed, "python3|8.00 s, 80.0% of all")
	b.Do(chromedp.Click(chromedp.CSS(".flame-reset")))
	b.Expect(zoomed+" + location.hash", "")
	b.Expect(fillAt(0.9, 2), unknownLight)

	b.Eval(`location.hash = "zoom=%%%&theme=pink&order=x"`)
	b.Expect(firstRow, "4.00 s|40.0%|4.00 s|40.0%|parse|/app/parser.py")
}

func checkSearch(b *graphTab) {
	for query, want := range map[string]string{
		"PARSE":         "Matched 4.00 s, 40.0% of all",
		"/app/cli":      "Matched 7.00 s, 70.0% of all",
		"/^(cc1|dump)/": "Matched 5.00 s, 50.0% of all",
		`"python"`:      "No matches",
		"/(/":           "Not a valid regular expression",
	} {
		b.Press("/", query)
		b.Expect(matched, want)
		b.Press(kb.Escape)
		b.Expect(matched, "")
	}
	b.Press("/", "cc1", kb.Enter)
	b.Expect(fillAt(0.9, 1), programLight)
	b.Expect(fillAt(0.5, 1), "dimmed")
	b.Press(kb.Escape)

	b.Do(chromedp.Click(chromedp.CSS("tbody tr:first-child button")))
	b.click(0.5, 1)
	b.Reload()
	b.Expect(`document.querySelector("input").value`, `"parse (/app/parser.py)"`)
	b.Expect(matched, "Matched 4.00 s, 50.0% of this view")
}

func checkKeyboard(b *graphTab) {
	b.Press(kb.ArrowDown, kb.ArrowDown, kb.ArrowRight)
	b.Expect(tooltip, "cc1|Total|2.00 s|20.0%|Self|0 s|0%|Samples|200")
	b.Press(kb.ArrowLeft, kb.ArrowDown, kb.ArrowDown, kb.Enter)
	b.Expect(zoomed, "parse|4.00 s, 40.0% of all")
	b.Press(kb.Escape)
	b.Expect(zoomed, "main|7.00 s, 70.0% of all")
	b.Press("0")
	b.Expect(zoomed, "")
}

func checkThemeAndSize(b *graphTab) {
	const paper = "getComputedStyle(document.body).backgroundColor"
	b.Expect(fillAt(0.5, 1), programLight)
	b.Prefer("dark")
	b.Expect(fillAt(0.5, 1), programDark)
	b.Expect(paper, "rgb(20, 23, 28)")
	b.Do(chromedp.Click(chromedp.CSS("#theme")))
	b.Reload()
	b.Expect(fillAt(0.5, 1), programLight)
	b.Expect(paper, "rgb(255, 255, 255)")
	b.Press("t")
	b.Expect(fillAt(0.5, 1), programDark)

	b.Do(chromedp.EmulateViewport(440, 800, chromedp.EmulateScale(2)))
	b.Expect(`document.querySelector("canvas").width`, "800")
	b.Expect(`document.documentElement.scrollWidth`, "440")
	b.click(0.9, 1)
	b.Expect(zoomed, "cc1|2.00 s, 20.0% of all")
}

func checkDiff(b *graphTab) {
	b.Expect(browser.TextOf("#title, #facts div:first-child"), "before → after|CPU|10.0 s → 5.00 s (-50.0%)")
	b.Expect(firstRow, "1.00 s|−3.00 s (−75.0%)|1.00 s|−3.00 s (−75.0%)|parse|/app/parser.py")
	b.Expect(fillAt(0.85, 1), "#6ea4f0")
	b.Expect(fillAt(0.97, 1), "#f17c72")
	b.point(0.85, 1)
	b.Expect(tooltip, "cc1|Total|2.00 s → 0 s|−2.00 s (gone)|Self|0 s → 0 s|no change")
}

func checkNames(b *graphTab) {
	b.Expect(browser.TextOf("#title"), "<b>box</b>")
	shown := b.Eval(browser.TextOf("tbody button"))
	for _, name := range awkwardNames {
		if want := cmp.Or(spelledOut[name], name) + "|" + awkwardFile; !strings.Contains(shown, want) {
			b.T.Errorf("the table lacks %q: %q", want, shown)
		}
	}
	b.Expect(`document.querySelectorAll("img, b").length`, "0")
}

func checkEmpty(b *graphTab) {
	b.Expect(browser.TextOf(".flame-empty h2"), "Nothing to draw")
	b.Press("/", kb.ArrowDown, kb.Enter, kb.Escape, "t")
	b.Expect("document.documentElement.style.colorScheme", "dark")
}

func checkLarge(b *graphTab) {
	b.Press("/", "/^f7 /", kb.Enter)
	b.Expect(matched, "Matched 42.0 s, 21.0% of all") // 1 − 0.9⁵ of the wide half, and 1 s at the end of the deep one
	b.Press(kb.Escape)
	b.click(0.25, 1)
	b.Expect(zoomed, "deep|1m 40s, 50.0% of all")
	b.Eval(`document.querySelector(".flame-chart").scrollTop = 1e6`)
	b.point(0.005, 23) // the last of the 24 rows in view
	b.Expect(tooltip, "f7|/app/a.py:1 (hottest line)|Total|1.00 s|0.5%|Self|1.00 s|0.5%|Samples|100")
}

// largeRecording has over 100,000 frames: a wide program, ten ways at each of five levels, and a deep one.
func largeRecording(t testing.TB) []*window.Window {
	const perWindow = 1000
	contents := make([][]stack, 100)
	for leaf := range len(contents) * perWindow {
		frames := []string{"wide"}
		for _, digit := range fmt.Sprintf("%05d", leaf) {
			frames = append(frames, fmt.Sprintf("f%c /app/a.py 1", digit))
		}
		contents[leaf/perWindow] = append(contents[leaf/perWindow], call(time.Millisecond, frames...))
	}
	deep := []string{"deep"}
	for range 500 {
		deep = append(deep, "descend /app/b.py 1")
	}
	contents[0] = append(contents[0], call(99*time.Second, deep...), call(time.Second, append(deep, "f7 /app/a.py 1")...))
	return record(t, "box", contents...)
}

func BenchmarkBuildAndWrite(b *testing.B) {
	streams := window.Resolve(largeRecording(b))
	for _, format := range allFormats {
		b.Run(string(format), func(b *testing.B) {
			for b.Loop() {
				graph, err := flamegraph.Build(streams, flamegraph.Selection{})
				if err == nil {
					err = graph.Write(io.Discard, flamegraph.Options{Format: format})
				}
				if err != nil {
					b.Fatal(err)
				}
			}
		})
	}
}
