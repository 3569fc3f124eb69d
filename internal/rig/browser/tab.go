package browser

import (
	"context"
	"fmt"
	"slices"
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

	"github.com/sandprof/sandprof/internal/rig"
)

const patience = 2 * time.Minute

// Tab is a page under test. Its test fails on any console message, and on any request that it was not told to allow.
type Tab struct {
	T       testing.TB
	Context context.Context
	watch   *watch
}

type watch struct {
	sync.Mutex
	allowed, faults []string
	sawRequests     bool
}

// New starts a browser that may ask for the URLs which start with one of allowed.
func New(t testing.TB, allowed ...string) *Tab {
	t.Helper()
	ctx, stop := Launch(context.WithoutCancel(t.Context()), rig.Need(t, "chromium"))
	t.Cleanup(stop)
	b := &Tab{T: t, Context: ctx, watch: &watch{allowed: append(allowed, "data:,")}}
	b.Must(chromedp.Listen(ctx, b.watch.hear))
	t.Cleanup(func() {
		for _, fault := range b.TakeFaults() {
			t.Error(fault)
		}
		b.watch.Lock()
		defer b.watch.Unlock()
		if !b.watch.sawRequests {
			t.Error("requests are not being watched: even the page's own was missed")
		}
	})
	b.Do(chromedp.EmulateViewport(1200, 800))
	b.Prefer("light")
	return b
}

func (w *watch) hear(event any) {
	w.Lock()
	defer w.Unlock()
	switch event := event.(type) {
	case *runtime.EventExceptionThrown:
		w.faults = append(w.faults, "exception: "+event.ExceptionDetails.Exception.Description)
	case *runtime.EventConsoleAPICalled:
		w.faults = append(w.faults, fmt.Sprint("console.", event.Type))
	case *log.EventEntryAdded:
		w.faults = append(w.faults, "browser log: "+event.Entry.Text)
	case *network.EventRequestWillBeSent:
		w.sawRequests = true
		if url := event.Request.URL; !slices.ContainsFunc(w.allowed, func(start string) bool { return strings.HasPrefix(url, start) }) {
			w.faults = append(w.faults, "request for "+url)
		}
	}
}

// For returns the same tab for a subtest.
func (b *Tab) For(t testing.TB) *Tab { return &Tab{t, b.Context, b.watch} }

// TakeFaults returns those so far, which then no longer fail the test.
func (b *Tab) TakeFaults() (faults []string) {
	b.watch.Lock()
	defer b.watch.Unlock()
	faults, b.watch.faults = b.watch.faults, nil
	return faults
}

// Must ends the test on an error.
func (b *Tab) Must(err error) {
	b.T.Helper()
	if err != nil {
		b.T.Fatal(err)
	}
}

// Do takes the steps.
func (b *Tab) Do(steps ...chromedp.Action[chromedp.Void]) {
	b.T.Helper()
	ctx, cancel := context.WithTimeout(b.Context, patience)
	defer cancel()
	b.Must(chromedp.Do(ctx, steps...))
}

// Prefer sets the system's colour scheme.
func (b *Tab) Prefer(scheme string) {
	b.T.Helper()
	_, err := chromedp.Call(b.Context, emulation.SetEmulatedMedia, emulation.SetEmulatedMediaParams{
		Features: []*emulation.MediaFeature{{Name: "prefers-color-scheme", Value: scheme}},
	})
	b.Must(err)
}

// Eval returns an expression's value as text, once pending painting is done.
func (b *Tab) Eval(expression string) string {
	b.T.Helper()
	value, err := b.evaluate(expression)
	b.Must(err)
	return value
}

func (b *Tab) evaluate(expression string) (string, error) {
	return chromedp.Run(b.Context, chromedp.Evaluate[string](
		`new Promise((done) => requestAnimationFrame(() => setTimeout(done))).then(() => String(`+expression+`))`, chromedp.EvalAwaitPromise))
}

// Expect waits until an expression has the wanted value. Until then it may fail, as it does before its element is there.
func (b *Tab) Expect(expression, want string) {
	b.T.Helper()
	for deadline := time.Now().Add(rig.Patience); ; time.Sleep(20 * time.Millisecond) {
		got, err := b.evaluate(expression)
		if err == nil && got == want {
			return
		}
		if time.Now().After(deadline) || b.Context.Err() != nil {
			b.T.Fatalf("%s\n got %q, %v\nwant %q", expression, got, err, want)
		}
	}
}

// Reload waits for the new page. chromedp.Reload alone can return while the old one is still there.
func (b *Tab) Reload() {
	b.T.Helper()
	b.Eval("window.beforeReload = true")
	b.Do(chromedp.Reload())
	b.Expect(`!window.beforeReload && document.readyState`, "complete")
}

// TextOf is an expression for the text nodes under a selector, joined by "|".
func TextOf(selector string) string {
	return fmt.Sprintf(`[...document.querySelectorAll(%q)].flatMap(function leaves(node) {
		return node.nodeType === Node.TEXT_NODE ? [node.data] : [...node.childNodes].flatMap(leaves);
	}).filter(Boolean).join("|")`, selector)
}

// Box returns where an element is in the viewport.
func (b *Tab) Box(selector string) (left, top, width float64) {
	b.T.Helper()
	_, err := fmt.Sscan(b.Eval(fmt.Sprintf(`((box) => [box.left, box.top, box.width].join(" "))(document.querySelector(%q).getBoundingClientRect())`, selector)), &left, &top, &width)
	b.Must(err)
	return left, top, width
}

// Press types as a keyboard does. chromedp.KeyEvent sends a character even if its key's default was prevented.
func (b *Tab) Press(keys ...string) {
	b.T.Helper()
	for _, r := range strings.Join(keys, "") {
		key := kb.Keys[r]
		down := input.DispatchKeyEventParams{Type: input.DispatchKeyEventTypeKeyDown, Key: key.Key, Text: key.Text, WindowsVirtualKeyCode: key.Windows}
		up := input.DispatchKeyEventParams{Type: input.DispatchKeyEventTypeKeyUp, Key: key.Key}
		for _, event := range []input.DispatchKeyEventParams{down, up} {
			_, err := chromedp.Call(b.Context, input.DispatchKeyEvent, event)
			b.Must(err)
		}
	}
}
