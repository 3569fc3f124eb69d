package collector

import (
	"bytes"
	"fmt"
	"net/http"
	"net/url"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/chromedp/chromedp"
	"github.com/chromedp/chromedp/kb"

	"github.com/sandprof/sandprof/internal/rig"
	"github.com/sandprof/sandprof/internal/rig/browser"
	"github.com/sandprof/sandprof/platforms/price"
	"github.com/sandprof/sandprof/report"
	"github.com/sandprof/sandprof/window"
)

const hottest = ".flame-table tbody tr :is(td:first-child, .flame-name)"

func TestDashboard(t *testing.T) {
	t.Parallel()
	terms := price.Terms{Card: ourCard(t), Size: price.Size{VCPUs: 1, MemoryBytes: 1 << 30}} // $11 a second
	s, guarded, dir := serve(t, Config{Cards: []*price.Card{terms.Card}, Size: terms.Size}), serve(t, Config{Token: allToken, ReadToken: readToken, WriteToken: writeToken}), t.TempDir()
	s.now.Store(afterThree.UnixNano())
	jobs := serveJob(t)
	front := frontOf(t, jobs)
	tab := browser.New(t, s.url, guarded.url, jobs.url, front.URL, "file://"+dir)

	live := dashboardTab{tab, s.url + "/"}
	live.open("")
	live.shows("main h1, main pre:first-of-type", "No sandbox has sent anything yet|sandprof-agent run --endpoint "+s.url+" -- python3 job.py")
	s.send(threeSandboxes(t)...)
	live.shows(".tiles div:nth-child(3)", "Sandboxes|3")
	s.overview("")

	for _, c := range []struct {
		name  string
		steps func(dashboardTab)
	}{
		{"fleet", checkFleet}, {"fleet chart", checkFleetChart}, {"list", checkList}, {"sandbox", checkSandbox}, {"bill", checkBill},
		{"compare", checkCompare}, {"names", checkNames}, {"theme", checkTheme}, {"mistakes", checkMistakes},
		{"updates", func(d dashboardTab) { checkUpdates(d, s) }},
		{"periods", func(d dashboardTab) { checkPeriods(d, s) }},
		{"job", func(d dashboardTab) { checkJob(d, jobs) }},
		{"unpriced", func(d dashboardTab) { checkUnpriced(d, jobs) }},
		{"partial", func(d dashboardTab) { checkPartial(d, front) }},
		{"sign-in", func(d dashboardTab) { checkSignIn(d, guarded) }},
		{"file", func(d dashboardTab) { checkFile(d, dir, terms) }},
	} {
		t.Run(c.name, func(t *testing.T) { c.steps(dashboardTab{tab.For(t), live.url}) })
	}
}

func checkFleet(d dashboardTab) {
	d.open("")
	d.shows(".tiles div:first-child", "Estimated spend|$1,650.00")
	d.shows("#groups tbody :is(td:first-child, td:nth-child(4))", "container|$1,320.00|gvisor|$330.00")
	d.shows("#dearest tbody :is(a, td:last-child)", "ml-1|$1,100.00|web-1|$330.00|"+markup+"|$220.00")
	d.shows("#wasteful tbody tr:first-child a", "ml-1")
	d.shows("#findings li:first-child :is(.badge, a)", "Out of memory|web-1")
	d.shows("#gaps tbody", markup+"|1|5.00 s")
	d.shows("#tiers tbody td:nth-child(-n+3)", "container|2|–|gvisor|1|–")
	d.shows("#bill .remark", "Estimates on ours (2027-01-01).")

	d.set("[data-param=by]", "l")
	d.shows("#groups :is(h2, a)", "By team|ml|web|"+markup)
	d.follow("#groups a", "web")
	d.shows(".tiles div:first-child dd, .chip", "team=web| ×|$330.00")
	d.set("[data-param=vcpus]", "2")
	d.shows(".tiles div:first-child dd", "$360.00")
	d.Expect("location.hash", "#/?by=label%3Ateam&label=team%3Dweb&vcpus=2")
	d.Reload()
	d.shows(".tiles div:first-child dd", "$360.00")
	d.follow("#dearest a", "web-1")
	d.shows("h1, .tiles div:first-child dd", "web-1|$360.00|on ours")
	d.Eval("history.back()")
	d.follow(".chip", "")
	d.shows(".tiles div:nth-child(3) dd", "3")
	d.set("[data-adds]", "m")
	d.shows(".tiles div:first-child dd, .chip", "team=ml| ×|$1,200.00")
}

func checkFleetChart(d dashboardTab) {
	d.open("#/fleet")
	d.focus(".series", "")
	d.Press(kb.Home, strings.Repeat(kb.ArrowRight, 5))
	d.shows("#over-time h2, .series-readout span + span", "Spend in each 2 s|All $44.00|container $44.00")
	d.Press("\r", strings.Repeat(kb.ArrowRight, 4), "\r")
	d.shows(".tiles div:first-child dd", "$220.00") // from 10 s to 20 s
	d.follow(".chip", "")
	d.follow("#over-time a", "CPU")
	d.shows("#over-time h2, .series-scale :first-child", "CPU in use|1 core")
	d.drag(".series-columns", 0.51, 0.99)
	d.shows(".tiles div:first-child dd, .tiles div:nth-child(3) dd", "$550.00|1")
}

func checkUnpriced(d dashboardTab, s served) {
	d.url = s.url + "/"
	d.open("#/fleet")
	d.shows("#over-time :is(h2, [aria-current=true])", "CPU in use|CPU")
	d.follow("#over-time a", "Spend")
	d.shows("#over-time [aria-current=true]", "Spend")
}

func checkList(d dashboardTab) {
	d.open("")
	d.follow("#bar a", "Sandboxes")
	d.shows("#list td:first-child", markup+"|ml-1|web-1")
	d.set("[data-param=sandbox]", "w")
	d.shows("#list td:first-child", "web-1")
	d.follow("#list a", "web-1")
	d.shows("#findings li:first-child .badge", "Out of memory")
	d.shows("#branches td:nth-child(3)", "in a fork|with its run|abandoned, or unfinished")
	d.Expect(`document.querySelectorAll(".timeline [data-kind=branch]").length`, "3")
	d.shows(hottest, "9.00 s|grep|3.00 s|patch")
	d.follow("#branches a", "")
	d.shows(hottest, "9.00 s|grep")
}

func checkSandbox(d dashboardTab) {
	d.open("#/sandbox?id=ml-1")
	d.shows(".tiles div:nth-child(2)", "Time|1m 40s|80.0% of it waiting")
	d.shows("#tools td:is(:first-child, :nth-child(5))", "edit|6.00 s|search|4.00 s")
	d.shows(hottest, "6.00 s|patch|4.00 s|grep")
	checkRanges(d)

	d.follow("#tools a", "search")
	d.shows(hottest, "4.00 s|grep")
	d.follow("#graph .chip", "")
	d.Press("/", "pat")
	d.shows(".flame-matched", "Matched 6.00 s, 60.0% of all")
	d.Reload()
	d.shows(".flame-matched", "Matched 6.00 s, 60.0% of all")
}

// checkRanges needs the view of ml-1, live or in a file.
func checkRanges(d dashboardTab) {
	d.drag(".timeline-memory", 0.102, 0.5)
	d.shows(".flame-table tbody .flame-name", "patch")
	d.Reload()
	d.shows(".flame-table tbody .flame-name", "patch")
	d.focus(".timeline-rows", "")
	d.Press(kb.Home, "\r", strings.Repeat(kb.ArrowRight, 4), "\r")
	d.shows(".flame-table tbody .flame-name", "grep")
	d.Press(kb.Escape)
	d.shows(hottest, "6.00 s|patch|4.00 s|grep")
	d.follow("#graph a", "Cost")
	d.shows(".facts div:first-child dd", "$1,100.00")
	d.follow("#graph a", "CPU")
	d.shows(hottest, "6.00 s|patch|4.00 s|grep")
}

func checkBill(d dashboardTab) {
	d.open("#/sandbox?id=ml-1")
	d.shows("#bill tbody tr:first-child, #bill dd:first-of-type", "[waiting]|$880.00|80.0%|$1,100.00 on ours (2027-01-01)")
	d.shows("#advice li:first-child .saving", "70.0%|$770.00") // the idle 80 s, less the 10 s that the tools were blocked
	d.follow("#bill a", "Tool")
	d.shows("#bill tbody td:first-child :not(.muted)", "edit|search")
	d.shows("#what-if tbody tr:last-child", "ours|2027-01-01|$1,100.00|$28,908,000.00")
	d.set("[data-param=concurrency]", "3")
	d.shows("#what-if tbody tr:last-child td:last-child", "$86,724,000.00")

	d.Eval(`(URL.createObjectURL = (blob) => (blob.text().then((text) => (window.saved = text)), "data:,"), HTMLAnchorElement.prototype.click = () => {})`)
	d.follow("#bill button", "Download CSV")
	d.Expect(`/BilledCost[^]*ml-1/.test(window.saved)`, "true")

	const lacksDisk = `document.querySelector("#what-if details").textContent.includes("daytona: without disk")`
	d.Expect(lacksDisk, "true")
	d.set("[data-param=disk]", "20GiB")
	d.Expect(lacksDisk, "false")
	d.Expect(browser.TextOf("#bill .terms")+`.includes("GiB of disk (given)")`, "true")
}

func checkCompare(d dashboardTab) {
	const changes = ".flame-table tbody :is(td:nth-child(2), .flame-name)"
	d.open("#/sandbox?id=web-1")
	d.follow("a", "Compare…")
	d.follow("#start a", "Two sandboxes: web-1 against ml-1")
	d.shows(changes, "+5.00 s (+125.0%)|grep|−3.00 s (−50.0%)|patch")
	d.follow("a", "Swap sides")
	d.shows(changes, "−5.00 s (−55.6%)|grep|+3.00 s (+100.0%)|patch")

	d.open("#/compare")
	d.set("[data-param=base-label]", "team=ml")
	d.set("[data-param=label]", "team=web")
	d.follow("#graph a", "Equal totals")
	d.shows(changes, "+4.20 s (+87.5%)|grep|−4.20 s (−58.3%)|patch")

	d.open("#/compare?sandbox=ml-1&from=10s&base-sandbox=ml-1&base-to=10s")
	d.shows(changes, "+6.00 s (new)|patch|−4.00 s (gone)|grep")
}

func checkNames(d dashboardTab) {
	d.open("#/fleet?by=label:team")
	d.follow("#dearest a", markup)
	d.shows("h1, .heading .tag, .flame-table tbody .flame-name, #tools a", strings.Join([]string{markup, "team=" + markup, markup, markup}, "|"))
	d.Expect("document.title", markup+" · sandprof")
	d.follow("#tools a", markup)
	d.shows("#graph .chip, "+hottest, "tool "+markup+"| ×|1.00 s|"+markup)
	d.follow(".heading .tag", "")
	d.shows("#dearest a", markup)
	d.Expect(`document.querySelectorAll("img").length`, "0")
}

func checkTheme(d dashboardTab) {
	const ground, light, dark = "getComputedStyle(document.body).backgroundColor", "rgb(243, 244, 247)", "rgb(14, 16, 20)"
	d.open("#/sandbox?id=ml-1")
	d.Expect(ground, light)
	d.Prefer("dark")
	d.Expect(ground, dark)
	d.follow("#bar button", "Light theme")
	d.Reload()
	d.Expect(ground, light)
	d.Prefer("light")

	d.Do(chromedp.EmulateViewport(400, 800))
	for _, hash := range []string{"#/fleet", "#/job", "#/sandboxes", "#/sandbox?id=ml-1", "#/compare?sandbox=ml-1&base-sandbox=web-1"} {
		d.open(hash)
		d.Expect("document.documentElement.scrollWidth <= innerWidth", "true")
	}
	d.Do(chromedp.EmulateViewport(1200, 800))
}

// excuse takes back the browser's own line about a refused request.
func (d dashboardTab) excuse(status int) {
	d.T.Helper()
	d.Eval("0")
	for _, fault := range d.TakeFaults() {
		if !strings.Contains(fault, fmt.Sprint("the server responded with a status of ", status)) {
			d.T.Error(fault)
		}
	}
}

func checkMistakes(d dashboardTab) {
	d.open("#/sandbox?id=nobody")
	d.shows("[role=alert]", `No sandbox's id starts with "nobody".`)
	d.excuse(http.StatusNotFound)
	d.open("#/fleet?memory=" + url.QueryEscape("a lot"))
	d.Expect(browser.TextOf("[role=alert]")+`.includes('"a lot"')`, "true")
	d.follow("main a", "start afresh")
	d.shows("h1", "Fleet")
	d.excuse(http.StatusBadRequest)
	d.open("#/elsewhere")
	d.shows("[role=alert]", "There is no view named elsewhere.")
	d.open("#/fleet?label=team%3Dnone")
	d.shows(".nothing", "No sandbox fits these filters in this period. |Show all that is kept")
}

func checkUpdates(d dashboardTab, s served) {
	agent := agentOf(s.t, 200, "running")
	s.send(calling(agent, "search", "grep", 1))
	d.open("#/sandbox?id=running")
	d.Press("/", "gre")
	s.send(calling(agent, "search", "grep", 2))
	d.shows(".flame-matched", "Matched 3.00 s, 100.0% of all")
	d.Press("p")
	d.Expect("document.activeElement.value", "grep")

	d.follow("#bar button", "Live")
	d.shows(".updates", "Paused")
	s.send(calling(agent, "search", "grep", 4))
	time.Sleep(2 * time.Second) // longer than it waits between questions
	d.shows(hottest, "3.00 s|grep")
	d.follow("#bar button", "Paused")
	d.shows(hottest, "7.00 s|grep")
}

func checkPeriods(d dashboardTab, s served) {
	s.now.Store(afterThree.Add(2 * time.Hour).UnixNano())
	s.send(agentOf(s.t, 2*3600, "late").Idle(10 * time.Second))
	s.overview("")
	d.open("#/fleet?from=-1h")
	d.shows("#dearest a", "late")
	d.open("#/fleet?from=-1h&label=team%3Dml")
	d.shows(".nothing a", "Show all that is kept")

	s.now.Store(afterThree.Add(48 * time.Hour).UnixNano())
	d.open("")
	d.shows("h1, .nothing", "Fleet|No sandbox ran in this period. |Show all that is kept")
	d.follow(".nothing a", "")
	d.shows(".tiles div:nth-child(3) dd", "5")
}

func checkSignIn(d dashboardTab, s served) {
	s.as(writeToken).send(threeSandboxes(s.t)...)
	d.url = s.url + "/"
	d.open("#/sandbox?id=ml-1")
	for token, refusal := range map[string]string{"a guess": "The token is missing or wrong.", writeToken: "This token, or this address, is only for writing."} {
		d.set("#token", token)
		d.follow("main button", "Sign in")
		d.shows("[role=alert]", refusal)
	}
	d.set("#token", allToken)
	d.follow("main button", "Sign in")
	d.shows("h1", "ml-1")
	d.Expect(browser.TextOf("#bill .notice")+`.includes("--price")`, "true")
	d.Reload()
	d.shows(hottest, "6.00 s|patch|4.00 s|grep")

	kept := d.Eval("Object.values(localStorage)")
	if status, _ := s.as(kept).do(http.MethodPost, "/v1/logs", nil); status != http.StatusForbidden {
		d.T.Errorf("what the browser keeps, %q, writes with %d", kept, status)
	}
	d.Eval(`localStorage.setItem("sandprof.session", "lapsed")`)
	d.shows("h1", "Sign in")
	d.excuse(http.StatusUnauthorized)
	d.set("#token", readToken)
	d.follow("main button", "Sign in")
	d.follow("#bar button", "Sign out")
	d.shows("h1", "Sign in")
	d.Reload()
	d.shows("h1", "Sign in")
	d.excuse(http.StatusUnauthorized)
}

func checkFile(d dashboardTab, dir string, terms price.Terms) {
	var windows []*window.Window
	for _, stored := range threeSandboxes(d.T.(*testing.T)) {
		windows = append(windows, stored.Window)
	}
	write := func(name string, windows []*window.Window) string {
		streams := window.Resolve(windows)
		r := report.Metered(streams, 0)
		r.Price(terms)
		var page bytes.Buffer
		d.Must(WriteHTML(&page, r, streams, terms))
		d.Must(os.WriteFile(filepath.Join(dir, name), page.Bytes(), 0o600))
		return "file://" + filepath.Join(dir, name)
	}
	d.url = write("one.html", windows[:3])
	d.open("")
	d.shows("h1, .tiles div:first-child dd", "ml-1|$1,100.00|on ours")
	checkRanges(d)

	d.url = write("three.html", windows)
	d.open("")
	d.shows("#list h2", "3 sandboxes, an estimated $1,650.00")
	d.follow("#list a", markup)
	d.shows(hottest, "1.00 s|"+markup)
}

func TestThePageIsNotServedWhereSandboxesWrite(t *testing.T) {
	address := rig.FreeAddress(t)
	s := serve(t, Config{Ingest: []string{address}})
	for at, want := range map[string]int{s.url: http.StatusOK, "http://" + address: http.StatusForbidden} {
		if status, _ := s.at(at).do(http.MethodGet, "/", nil); status != want {
			t.Errorf("%s answers %d, want %d", at, status, want)
		}
	}
}
