package main

import (
	"context"
	"fmt"
	"os/exec"
	"slices"
	"time"

	"github.com/chromedp/chromedp"

	"github.com/sandprof/sandprof/internal/rig/browser"
	"github.com/sandprof/sandprof/window"
)

const largeFrames = 100_000

func pageRows() []row {
	t := &trial{name: "a large graph", run: (*bench).largeGraph}
	return []row{
		{name: "page-zoom", what: "the dashboard, a graph of 100,000 frames: a zoom", unit: " ms", limit: 100, ours: figure{trial: t}},
		{name: "page-search", what: "the same: a key of a search", unit: " ms", limit: 100, ours: figure{trial: t, index: 1}},
		{name: "page-open", what: "the same: opening the view", unit: " ms", limit: 5000, ours: figure{trial: t, index: 2}},
	}
}

// largeWindows branch ten ways at each of five levels, among 10,000 functions.
func largeWindows(like *window.Window) (windows []*window.Window) {
	const perWindow = 1000
	for first := 0; first < largeFrames; first += perWindow {
		stacks := window.NewStackBuilder()
		for leaf := first; leaf < first+perWindow; leaf++ {
			stack := []window.Frame{{Function: "python3"}}
			for level := largeFrames / 10; level > 0; level /= 10 {
				id := leaf / level % 10_000
				stack = append(stack, window.Frame{Function: fmt.Sprint("function", id), File: fmt.Sprintf("/app/module%d.py", id%100), Line: 1 + id})
			}
			stacks.Add(stack, 1, int64(time.Millisecond))
		}
		w := *like
		w.Stacks, w.Programs = stacks.Profile(), map[string]window.Program{"python3": {CPU: perWindow * time.Millisecond}}
		windows = append(windows, &w)
	}
	return windows
}

// Each script acts as a user would, and returns the milliseconds until the result has been painted.
const (
	painted = `const painted = () => new Promise((done) => requestAnimationFrame(() => setTimeout(done)));
		const timed = async (act) => { await painted(); const start = performance.now(); act(); await painted(); return performance.now() - start; };`
	openScript = `while (!document.querySelector(".flame-table .flame-name")) await painted();
		await painted();
		return [performance.now()];`
	framesScript = `const answer = await fetch("dashboard/sandbox?sandbox=large", { headers: { Authorization: "Bearer ` + fleetToken + `" } });
		return [(await answer.json()).cpu.data.nodes.depth.length];`
	zoomScript = `const canvas = document.querySelector("canvas"), times = [];
		canvas.scrollIntoView();
		for (let i = 0; i < 20; i++) {
			const { left, top, width } = canvas.getBoundingClientRect(), before = location.hash;
			times.push(await timed(() => canvas.dispatchEvent(new MouseEvent("click", { clientX: left + width / 4, clientY: top + (i % 2 ? 10 : 30) }))));
			if (location.hash === before) throw new Error("the click did not zoom");
		}
		return times;`
	searchScript = `const input = document.querySelector(".flame-toolbar input"), times = [];
		for (const key of "function1234") times.push(await timed(() => { input.value += key; input.dispatchEvent(new Event("input")); }));
		if (!document.querySelector(".flame-matched").value.startsWith("Matched")) throw new Error("the search found nothing");
		return times;`
)

func (b *bench) largeGraph() ([]float64, error) {
	chromium, err := exec.LookPath("chromium")
	if err != nil {
		return nil, err
	}
	s, err := b.record()
	if err != nil {
		return nil, err
	}
	return b.withCollector(nil, func(c collecting) ([]float64, error) {
		v := veteran{Sandbox: window.Sandbox{ID: "large"}, link: window.Link{Stream: "large"}, end: window.InstantOf(time.Now().Add(-time.Hour))}
		for some := range slices.Chunk(largeWindows(s.busy[0]), 10) {
			r, err := v.request(some...)
			if err == nil {
				err = c.send(b, []request{r}, 1, false)
			}
			if err != nil {
				return nil, err
			}
		}
		tab, stop := browser.Launch(b.interrupted, chromium)
		defer stop()
		return timeLargeGraph(tab, c.url)
	})
}

func timeLargeGraph(tab context.Context, url string) (figures []float64, err error) {
	evaluate := func(script string) (values []float64) {
		if err == nil {
			values, err = chromedp.Run(tab, chromedp.Evaluate[[]float64]("(async () => {"+painted+script+"})()", chromedp.EvalAwaitPromise))
		}
		return values
	}
	err = chromedp.Do(tab, chromedp.EmulateViewport(1440, 900), chromedp.Navigate(url+"/healthz"))
	evaluate(`localStorage.setItem("sandprof.session", "` + fleetToken + `"); return [];`)
	if err == nil {
		err = chromedp.Do(tab, chromedp.Navigate(url+"/#/sandbox?id=large"))
	}
	open, zooms, keys, frames := evaluate(openScript), evaluate(zoomScript), evaluate(searchScript), evaluate(framesScript)
	if err != nil {
		return nil, err
	} else if frames[0] < largeFrames {
		return nil, fmt.Errorf("the graph has only %.0f frames", frames[0])
	}
	return []float64{median(zooms), median(keys), open[0]}, nil
}
