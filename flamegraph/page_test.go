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
	"github.com/sandprof/sandprof/window"
)

const (
	programLight, programDark = "#c4bcf5", "#554aa3"
	unknownLight              = "#dfe2e7"
)

var (
	tooltip  = textOf(".flame-tooltip:not([hidden])")
	zoomed   = textOf(".flame-zoomed")
	matched  = textOf(".flame-matched")
	firstRow = textOf(".flame-table tbody tr:first-child")
)

func TestPage(t *testing.T) {
	shared := newBrowser(t)
	for _, c := range []struct {
		name  string
		graph *flamegraph.Graph
		steps func(*browser)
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
			b := &browser{t, shared.ctx, shared.dir}
			b.do(chromedp.MouseClickXY(1, 1))
			b.open(c.graph, flamegraph.HTML)
			c.steps(b)
		})
	}
	shared.open(graphOf(t, "box", awkwardSession()), flamegraph.SVG)
	shared.expect(`document.querySelectorAll("svg > g").length`, fmt.Sprint(1+len(awkwardNames)))
}

func checkFigures(b *browser) {
	b.expect(`/^default-src 'none'; script-src 'sha256-[^ ]+'; style-src 'sha256-[^ ]+';/.test(document.querySelector("meta[http-equiv]").content)`, "true")
	b.expect(textOf("#title, #facts"), "box|CPU|10.0 s|Samples|1,000|Span|10.0 s|Time|2026-03-04 09:30:00 – 09:30:10 UTC")
	b.expect(textOf(".flame-legend"), "Program|User code|Library code|Stack unknown")
	b.expect(firstRow, "4.00 s|40.0%|4.00 s|40.0%|parse|/app/parser.py") // its recursion counts once
	b.point(0.2, 3)
	b.expect(tooltip, "parse|/app/parser.py:21 (hottest line)|Total|4.00 s|40.0%|Self|3.00 s|30.0%|Samples|400")
	b.point(0.9, 4)
	b.expect(tooltip, "")
	b.do(chromedp.Click(chromedp.CSS("th:nth-child(2) button")))
	b.expect(firstRow, "0 s|0%|8.00 s|80.0%|python3")
}

func checkTimeline(b *browser) {
	b.expect(textOf(".timeline-legend"), "Sandbox, up to 400 MiB|RSS, up to 200 MiB|Heap held, up to 100 MiB|Heap in use, up to 50.0 MiB")
	b.expect(textOf(".timeline-label"), "Memory|0 – 400 MiB|CPU|0 – 1.0 cores|Phases|Tools|Events")
	// The hour's pause takes no room, and the call that runs across two windows is one.
	b.expect(textOf(".timeline-ticks"), "0 s|7.50 s|15.0 s|22.5 s|30.0 s")
	b.expect(`[...document.querySelectorAll(".timeline-marks div:not(.timeline-dimmed)")].map((bar) => bar.title)`, "tool search (8.00 s)")
	b.expect(`document.querySelectorAll(".timeline b").length`, "0")

	b.eval(`document.querySelector(".timeline-rows").focus()`)
	b.press(kb.Home, strings.Repeat(kb.ArrowRight, 20))
	b.expect(textOf(".timeline-readout"),
		"At 12.0 s|0.60 cores|Sandbox 400 MiB|RSS 200 MiB|Heap held 100 MiB|Heap in use 50.0 MiB|phase <b>act</b> (20.0 s)|tool search (8.00 s)")
	b.do(chromedp.Click(chromedp.CSS(".timeline-legend button")))
	b.expect(textOf(".timeline-label:first-child"), "Memory|0 – 200 MiB")
	b.expect(`document.querySelectorAll(".timeline-memory path").length`, "3")
}

func checkAllocations(b *browser) {
	b.expect(textOf("h1 small, #facts div:first-child"), "Allocation flame graph|Still held|7.00 MiB")
	b.expect(firstRow, "7.00 MiB|100.0%|7.00 MiB|100.0%|remember|/app/cache.py")
}

func checkZoom(b *browser) {
	b.expect(fillAt(0.9, 2), unknownLight)
	b.expect(fillAt(0.9, 3), "none")
	b.click(0.2, 2)
	b.expect(zoomed, "main|7.00 s, 70.0% of all")
	b.expect(fillAt(0.9, 1), "dimmed")
	b.click(0.9, 3)
	b.expect(zoomed, "dumps|3.00 s, 30.0% of all")
	b.expect(firstRow, "3.00 s|100.0%|3.00 s|100.0%|dumps|/usr/lib/python3.12/json/__init__.py")

	b.do(chromedp.Reload())
	b.expect(zoomed, "dumps|3.00 s, 30.0% of all")
	b.eval("history.back()")
	b.expect(zoomed, "main|7.00 s, 70.0% of all")
	b.click(0.5, 1)
	b.expect(zoomed, "python3|8.00 s, 80.0% of all")
	b.do(chromedp.Click(chromedp.CSS(".flame-reset")))
	b.expect(zoomed+" + location.hash", "")
	b.expect(fillAt(0.9, 2), unknownLight)

	b.eval(`location.hash = "zoom=%%%&theme=pink&order=x"`)
	b.expect(firstRow, "4.00 s|40.0%|4.00 s|40.0%|parse|/app/parser.py")
}

func checkSearch(b *browser) {
	for query, want := range map[string]string{
		"PARSE":         "Matched 4.00 s, 40.0% of all",
		"/app/cli":      "Matched 7.00 s, 70.0% of all",
		"/^(cc1|dump)/": "Matched 5.00 s, 50.0% of all",
		`"python"`:      "No matches",
		"/(/":           "Not a valid regular expression",
	} {
		b.press("/", query)
		b.expect(matched, want)
		b.press(kb.Escape)
		b.expect(matched, "")
	}
	b.press("/", "cc1", kb.Enter)
	b.expect(fillAt(0.9, 1), programLight)
	b.expect(fillAt(0.5, 1), "dimmed")
	b.press(kb.Escape)

	b.do(chromedp.Click(chromedp.CSS("tbody tr:first-child button")))
	b.click(0.5, 1)
	b.do(chromedp.Reload())
	b.expect(`document.querySelector("input").value`, `"parse (/app/parser.py)"`)
	b.expect(matched, "Matched 4.00 s, 50.0% of this view")
}

func checkKeyboard(b *browser) {
	b.press(kb.ArrowDown, kb.ArrowDown, kb.ArrowRight)
	b.expect(tooltip, "cc1|Total|2.00 s|20.0%|Self|0 s|0%|Samples|200")
	b.press(kb.ArrowLeft, kb.ArrowDown, kb.ArrowDown, kb.Enter)
	b.expect(zoomed, "parse|4.00 s, 40.0% of all")
	b.press(kb.Escape)
	b.expect(zoomed, "main|7.00 s, 70.0% of all")
	b.press("0")
	b.expect(zoomed, "")
}

func checkThemeAndSize(b *browser) {
	const paper = "getComputedStyle(document.body).backgroundColor"
	b.expect(fillAt(0.5, 1), programLight)
	b.prefer("dark")
	b.expect(fillAt(0.5, 1), programDark)
	b.expect(paper, "rgb(20, 23, 28)")
	b.do(chromedp.Click(chromedp.CSS("#theme")), chromedp.Reload())
	b.expect(fillAt(0.5, 1), programLight)
	b.expect(paper, "rgb(255, 255, 255)")
	b.press("t")
	b.expect(fillAt(0.5, 1), programDark)

	b.do(chromedp.EmulateViewport(440, 800, chromedp.EmulateScale(2)))
	b.expect(`document.querySelector("canvas").width`, "800")
	b.expect(`document.documentElement.scrollWidth`, "440")
	b.click(0.9, 1)
	b.expect(zoomed, "cc1|2.00 s, 20.0% of all")
}

func checkDiff(b *browser) {
	b.expect(textOf("#title, #facts div:first-child"), "before → after|CPU|10.0 s → 5.00 s (-50.0%)")
	b.expect(firstRow, "1.00 s|−3.00 s (−75.0%)|1.00 s|−3.00 s (−75.0%)|parse|/app/parser.py")
	b.expect(fillAt(0.85, 1), "#6ea4f0")
	b.expect(fillAt(0.97, 1), "#f17c72")
	b.point(0.85, 1)
	b.expect(tooltip, "cc1|Total|2.00 s → 0 s|−2.00 s (gone)|Self|0 s → 0 s|no change")
}

func checkNames(b *browser) {
	b.expect(textOf("#title"), "<b>box</b>")
	shown := b.eval(textOf("tbody button"))
	for _, name := range awkwardNames {
		if want := cmp.Or(spelledOut[name], name) + "|" + awkwardFile; !strings.Contains(shown, want) {
			b.t.Errorf("the table lacks %q: %q", want, shown)
		}
	}
	b.expect(`document.querySelectorAll("img, b").length`, "0")
}

func checkEmpty(b *browser) {
	b.expect(textOf(".flame-empty h2"), "Nothing to draw")
	b.press("/", kb.ArrowDown, kb.Enter, kb.Escape, "t")
	b.expect("document.documentElement.style.colorScheme", "dark")
}

func checkLarge(b *browser) {
	b.press("/", "/^f7 /", kb.Enter)
	b.expect(matched, "Matched 42.0 s, 21.0% of all") // 1 − 0.9⁵ of the wide half, and 1 s at the end of the deep one
	b.press(kb.Escape)
	b.click(0.25, 1)
	b.expect(zoomed, "deep|1m 40s, 50.0% of all")
	b.eval(`document.querySelector(".flame-chart").scrollTop = 1e6`)
	b.point(0.005, 23) // the last of the 24 rows in view
	b.expect(tooltip, "f7|/app/a.py:1 (hottest line)|Total|1.00 s|0.5%|Self|1.00 s|0.5%|Samples|100")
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

// BenchmarkPage times each action on the large recording until its frame has been painted.
func BenchmarkPage(b *testing.B) {
	page := newBrowser(b)
	page.open(build(b, largeRecording(b), flamegraph.Selection{}), flamegraph.HTML)
	page.click(0.75, 1)
	wide := page.eval("location.hash")
	for _, c := range []struct {
		name   string
		hashes [2]string
	}{{"zoom", [2]string{"#", wide}}, {"search", [2]string{"#search=f1", "#search=f2"}}} {
		b.Run(c.name, func(b *testing.B) {
			for step := 0; b.Loop(); step++ {
				_, err := chromedp.Run(page.ctx, chromedp.Evaluate[bool](fmt.Sprintf(`new Promise((done) => {
					addEventListener("hashchange", () => requestAnimationFrame(() => setTimeout(done, 0, true)), { once: true });
					location.hash = %q;
				})`, fmt.Sprint(c.hashes[step%2], "&step=", step)), chromedp.EvalAwaitPromise))
				page.must(err)
			}
		})
	}
	b.Run("load", func(b *testing.B) {
		for b.Loop() {
			page.do(chromedp.Reload())
			page.eval("0")
		}
	})
}
