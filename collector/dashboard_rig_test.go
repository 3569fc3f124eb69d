package collector

import (
	"fmt"
	"testing"
	"time"

	"github.com/chromedp/cdproto/input"
	"github.com/chromedp/chromedp"

	"github.com/sandprof/sandprof/internal/rig/browser"
	"github.com/sandprof/sandprof/internal/windowtest"
	"github.com/sandprof/sandprof/window"
)

// markup would run, or make an element, if any page took it for more than text.
const markup = `"><img src=x onerror=console.log(1)></script>&amp;'#?`

// dashboardTab shows the dashboard at an address.
type dashboardTab struct {
	*browser.Tab
	url string
}

func (d dashboardTab) open(hash string) {
	d.T.Helper()
	d.Do(chromedp.Navigate("about:blank"), chromedp.Navigate(d.url+hash))
	d.settle()
}

func (d dashboardTab) settle() {
	d.T.Helper()
	d.Expect(`document.querySelector("main").ariaBusy`, "false")
}

func (d dashboardTab) shows(selector, want string) {
	d.T.Helper()
	d.Expect(browser.TextOf(selector), want)
}

// focus takes the element under a selector whose text or parameter is name, once it is no longer the last view's.
func (d dashboardTab) focus(selector, name string) {
	d.T.Helper()
	d.settle()
	d.Expect(fmt.Sprintf(`((found) => (found?.focus(), found === document.activeElement))(
		[...document.querySelectorAll(%q)].find((one) => %[2]q === "" || one.textContent === %[2]q))`, selector, name), "true")
}

// follow presses Enter on a link or a button.
func (d dashboardTab) follow(selector, text string) {
	d.T.Helper()
	d.focus(selector, text)
	d.Press("\r")
}

// set types into a field, or picks from a list by typing.
func (d dashboardTab) set(selector, text string) {
	d.T.Helper()
	d.focus(selector, "")
	d.Eval(`document.activeElement.select?.()`)
	d.Press(text, "\t")
}

// drag goes from one share of an element's width to another.
func (d dashboardTab) drag(selector string, from, to float64) {
	d.T.Helper()
	d.Eval(fmt.Sprintf(`document.querySelector(%q).scrollIntoView({block: "center"})`, selector))
	left, top, width := d.Box(selector)
	for _, step := range []struct {
		kind  input.DispatchMouseEventType
		share float64
	}{{input.DispatchMouseEventTypeMousePressed, from}, {input.DispatchMouseEventTypeMouseMoved, to}, {input.DispatchMouseEventTypeMouseReleased, to}} {
		d.Do(chromedp.MouseEvent(step.kind, left+step.share*width, top+5, chromedp.ButtonLeft, chromedp.ClickCount(1)))
	}
}

// calling closes a window of ten seconds in which one call of a tool spent so many in one function.
func calling(agent *windowtest.Agent, tool, function string, seconds int, edits ...func(*window.Window)) windowtest.Stored {
	mark, cpu := window.Mark{Kind: window.KindTool, Name: tool}, time.Duration(seconds)*time.Second
	return agent.Idle(10*time.Second, append(edits, func(w *window.Window) {
		stacks := window.NewStackBuilder()
		stacks.Add([]window.Frame{{Function: "python3"}, {Function: function, File: "/app/tools.py", Line: 1}}, 100, int64(cpu), mark)
		w.Idle, w.Stacks, w.Programs = 0, stacks.Profile(), map[string]window.Program{"python3": {CPU: cpu}}
		w.Marks = window.Marks{
			Activities: []window.Activity{{Mark: mark, Calls: 1, Wall: w.Wall, CPU: cpu}}, Spans: []window.Span{{Mark: mark, Wall: w.Wall, Calls: 1}},
		}
	})...)
}

// afterThree is five minutes after threeSandboxes start.
var afterThree = time.Unix(1.8e9+300, 0)

// threeSandboxes last 100, 20 and 30 seconds. The second lacks a window and has only markup for names, and the third forked and ran out of memory.
func threeSandboxes(t *testing.T) []windowtest.Stored {
	ml, odd, web := agentOf(t, 0, "ml-1", "team", "ml"), agentOf(t, 10, markup, "team", markup), agentOf(t, 20, "web-1", "team", "web")
	web.Sandbox.Tier = "gvisor"
	all := []windowtest.Stored{calling(ml, "search", "grep", 4), calling(ml, "edit", "patch", 6), ml.Idle(80*time.Second, windowtest.Last)}
	all = append(all, calling(odd, markup, markup, 1))
	odd.Idle(5 * time.Second)
	all = append(all, odd.Idle(5*time.Second, windowtest.Last), calling(web, "search", "grep", 9))
	killed := func(w *window.Window) { w.OOMKills = []window.OOMKill{{At: w.Start, Count: 1, Program: "python3"}} }
	return append(all, calling(web.Clone(1), "edit", "patch", 1), calling(web, "edit", "patch", 2, killed, windowtest.Last))
}
