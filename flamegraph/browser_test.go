package flamegraph_test

import (
	"context"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/chromedp/cdproto/emulation"
	"github.com/chromedp/cdproto/input"
	"github.com/chromedp/cdproto/log"
	"github.com/chromedp/cdproto/network"
	"github.com/chromedp/cdproto/runtime"
	"github.com/chromedp/chromedp"
	"github.com/chromedp/chromedp/kb"

	"github.com/sandprof/sandprof/flamegraph"
	"github.com/sandprof/sandprof/internal/rig"
)

// rowHeight is ROW_HEIGHT in chart.js.
const rowHeight = 20

// browser is a headless Chromium. Its test fails on any console message, and on
// any request but for the pages that it was told to open.
type browser struct {
	t   testing.TB
	ctx context.Context
	dir string
}

func newBrowser(t testing.TB) *browser {
	t.Helper()
	options := append(chromedp.DefaultExecAllocatorOptions[:], chromedp.ExecPath(rig.Need(t, "chromium")), chromedp.DisableGPU,
		chromedp.Flag("disable-quic", true), chromedp.Flag("disable-component-update", true),
		chromedp.Flag("host-resolver-rules", "MAP * ~NOTFOUND"))
	if os.Geteuid() == 0 {
		options = append(options, chromedp.NoSandbox)
	}
	b := &browser{t: t, dir: t.TempDir()}
	ctx, stopProcess := chromedp.NewExecAllocator(context.WithoutCancel(t.Context()), options...)
	t.Cleanup(stopProcess)
	ctx, closeTab := chromedp.NewContext(ctx)
	t.Cleanup(closeTab)
	b.ctx = ctx

	var lock sync.Mutex
	var faults []string
	sawRequests := false
	b.must(chromedp.Listen(ctx, func(event any) {
		lock.Lock()
		defer lock.Unlock()
		_, isRequest := event.(*network.EventRequestWillBeSent)
		sawRequests = sawRequests || isRequest
		if fault := b.fault(event); fault != "" {
			faults = append(faults, fault)
		}
	}))
	t.Cleanup(func() {
		lock.Lock()
		defer lock.Unlock()
		for _, fault := range faults {
			t.Error(fault)
		}
		if !sawRequests {
			t.Error("requests are not being watched: even the page's own was missed")
		}
	})
	b.do(chromedp.EmulateViewport(1200, 800))
	b.prefer("light")
	return b
}

func (b *browser) fault(event any) string {
	switch event := event.(type) {
	case *runtime.EventExceptionThrown:
		return "exception: " + event.ExceptionDetails.Exception.Description
	case *runtime.EventConsoleAPICalled:
		return fmt.Sprint("console.", event.Type)
	case *log.EventEntryAdded:
		return "browser log: " + event.Entry.Text
	case *network.EventRequestWillBeSent:
		if url := event.Request.URL; url != "data:," && !strings.HasPrefix(url, "file://"+b.dir) {
			return "request for " + url
		}
	}
	return ""
}

func (b *browser) must(err error) {
	b.t.Helper()
	if err != nil {
		b.t.Fatal(err)
	}
}

func (b *browser) do(steps ...chromedp.Action[chromedp.Void]) {
	b.t.Helper()
	ctx, cancel := context.WithTimeout(b.ctx, 2*time.Minute)
	defer cancel()
	b.must(chromedp.Do(ctx, steps...))
}

func (b *browser) open(graph *flamegraph.Graph, format flamegraph.Format) {
	b.t.Helper()
	path := filepath.Join(b.dir, fmt.Sprint(time.Now().UnixNano(), format.Extension()))
	b.must(os.WriteFile(path, render(b.t, graph, flamegraph.Options{Format: format}), 0o600))
	b.do(chromedp.Navigate("file://" + path))
	// The graph learns its width with the first frame, and keys cannot move among frames that have none.
	b.eval("0")
	b.eval("0")
}

func (b *browser) prefer(scheme string) {
	b.t.Helper()
	_, err := chromedp.Call(b.ctx, emulation.SetEmulatedMedia, emulation.SetEmulatedMediaParams{
		Features: []*emulation.MediaFeature{{Name: "prefers-color-scheme", Value: scheme}},
	})
	b.must(err)
}

// eval returns an expression's value as text, once pending painting is done.
func (b *browser) eval(expression string) string {
	b.t.Helper()
	value, err := chromedp.Run(b.ctx, chromedp.Evaluate[string](
		`new Promise((done) => requestAnimationFrame(() => setTimeout(done))).then(() => String(`+expression+`))`, chromedp.EvalAwaitPromise))
	b.must(err)
	return value
}

// expect waits until an expression has the wanted value.
func (b *browser) expect(expression, want string) {
	b.t.Helper()
	for deadline := time.Now().Add(30 * time.Second); ; {
		got := b.eval(expression)
		if got == want {
			return
		}
		if time.Now().After(deadline) {
			b.t.Fatalf("%s\n got %q\nwant %q", expression, got, want)
		}
	}
}

// textOf is an expression for the text nodes under a selector, joined by "|".
func textOf(selector string) string {
	return fmt.Sprintf(`[...document.querySelectorAll(%q)].flatMap(function leaves(node) {
		return node.nodeType === Node.TEXT_NODE ? [node.data] : [...node.childNodes].flatMap(leaves);
	}).filter(Boolean).join("|")`, selector)
}

// fillAt is an expression for the colour at a share of the chart's width, in a row, above its text.
func fillAt(share float64, row int) string {
	return fmt.Sprintf(`((canvas) => {
		const copy = new OffscreenCanvas(1, 1).getContext("2d");
		copy.drawImage(canvas, -Math.round(canvas.width * %f), -%d * devicePixelRatio);
		const [r, g, b, alpha] = copy.getImageData(0, 0, 1, 1).data;
		return alpha === 0 ? "none" : alpha < 255 ? "dimmed" : "#" + (1 << 24 | r << 16 | g << 8 | b).toString(16).slice(1);
	})(document.querySelector("canvas"))`, share, row*rowHeight+2)
}

// point moves the mouse to a share of the chart's width, in a row, and returns where that is.
func (b *browser) point(share float64, row int) (x, y float64) {
	b.t.Helper()
	var left, top, width float64
	_, err := fmt.Sscan(b.eval(`((box) => [box.left, box.top, box.width].join(" "))(document.querySelector("canvas").getBoundingClientRect())`), &left, &top, &width)
	b.must(err)
	x, y = left+share*width, top+(float64(row)+0.5)*rowHeight
	b.do(chromedp.MouseEvent(input.DispatchMouseEventTypeMouseMoved, x, y))
	return x, y
}

func (b *browser) click(share float64, row int) {
	b.t.Helper()
	b.do(chromedp.MouseClickXY(b.point(share, row)))
}

// press types as a keyboard does. chromedp.KeyEvent sends a character even if its key's default was prevented.
func (b *browser) press(keys ...string) {
	b.t.Helper()
	for _, r := range strings.Join(keys, "") {
		key := kb.Keys[r]
		down := input.DispatchKeyEventParams{Type: input.DispatchKeyEventTypeKeyDown, Key: key.Key, Text: key.Text}
		up := input.DispatchKeyEventParams{Type: input.DispatchKeyEventTypeKeyUp, Key: key.Key}
		for _, event := range []input.DispatchKeyEventParams{down, up} {
			_, err := chromedp.Call(b.ctx, input.DispatchKeyEvent, event)
			b.must(err)
		}
	}
}
