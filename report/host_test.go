package report_test

import (
	"io"
	"strings"
	"testing"
	"time"

	"github.com/sandprof/sandprof/report"
	"github.com/sandprof/sandprof/window"
)

const hostStart = window.Instant(1_800_000_000 * time.Second)

func outside(source string, wall, idle, guest, sentry time.Duration) *window.Window {
	return &window.Window{
		ID: window.ID{byte(len(source))}, Sandbox: window.Sandbox{ID: "box", Tier: "gvisor"}, Link: window.Link{Stream: source, Last: true, Totals: window.Totals{Wall: wall}},
		Start: hostStart, Wall: wall, Idle: idle,
		Host: &window.Host{
			Source: source, Started: hostStart, Guest: window.Part{CPU: guest}, Counts: map[string]int64{"unimplemented_syscalls": 3},
			Overhead: map[string]window.Part{"Sentry": {CPU: sentry, Memory: &window.Gauge{Peak: 9 << 20, Last: 9 << 20, ByteSeconds: 6 << 20 * int64(wall.Seconds())}}},
		},
	}
}

// inside starts some time after its host, and is ready at an offset from then.
func inside(after, ready time.Duration, timeline ...window.Slice) *window.Window {
	w := &window.Window{
		ID: window.ID{99}, Sandbox: window.Sandbox{ID: "box", Tier: "none"}, Link: window.Link{Stream: "agent", Last: true}, Start: hostStart.Add(after),
		Programs: map[string]window.Program{"python3": {CPU: 4 * time.Second}}, Agent: window.Agent{CPU: time.Second}, Timeline: timeline,
		Marks: window.Marks{Spans: []window.Span{{Mark: window.Mark{Kind: window.KindReady}, Offset: ready, Calls: 1}}},
	}
	for _, slice := range timeline {
		w.Wall, w.Idle = w.Wall+slice.Wall, w.Idle+slice.Idle
	}
	return w
}

func TestTheJoinShowsWhatDoesNotAddUp(t *testing.T) {
	const second = time.Second
	r := report.Build([]*window.Window{
		inside(0, 0, window.Slice{Wall: 10 * second}), outside(window.SourceHost, 10*second, 0, 3*second, 2*second), outside("e2b", 10*second, 0, 77*second, 0),
	}, 0)
	s := r.Sandboxes[0]
	if *s.CPU.HostSeconds != 5 || s.Overhead.CPUSeconds != 2 || *s.Host.DisagreementSeconds != -2 || s.Overhead.MemoryBytes != 6<<20 || s.Tier != "gvisor" || s.Runs != 1 {
		t.Errorf("the host has %v, with %+v and %+v", *s.CPU.HostSeconds, s.Overhead, s.Host)
	}
	var text strings.Builder
	if err := r.WriteText(&text); err != nil {
		t.Fatal(err)
	}
	for _, want := range []string{"2.00 s that the guest counted over", "Sentry 2.00 s and 6.00 MiB", "unimplemented syscalls 3"} {
		if !strings.Contains(strings.Join(strings.Fields(text.String()), " "), want) {
			t.Errorf("the text lacks %q:\n%s", want, &text)
		}
	}
}

func TestAGuestClockThatTheHostBeliesIsSaidBesideTheTotal(t *testing.T) {
	for guest, want := range map[time.Duration]bool{time.Second: true, 4 * time.Second: false} {
		var text strings.Builder
		r := report.Build([]*window.Window{inside(0, 0, window.Slice{Wall: 10 * time.Second}), outside(window.SourceHost, 10*time.Second, 0, guest, time.Second/2)}, 0)
		if err := r.WriteText(&text); err != nil {
			t.Fatal(err)
		}
		if got := strings.Contains(text.String(), "on average; too high"); got != want || strings.Contains(text.String(), "may be too high") {
			t.Errorf("the guest counted 5 s, and the host %v:\n%s", guest, &text)
		}
	}
}

func TestTheOverviewMarksAGuestClockThatTheHostBelies(t *testing.T) {
	for guest, want := range map[time.Duration]bool{time.Second: true, 4 * time.Second: false} {
		box, other := inside(0, 0, window.Slice{Wall: 10 * time.Second}), inside(0, 0, window.Slice{Wall: 10 * time.Second})
		other.ID, other.Sandbox.ID, other.Stream = window.ID{98}, "other", "other"
		var text strings.Builder
		if err := report.Build([]*window.Window{box, other, outside(window.SourceHost, 10*time.Second, 0, guest, time.Second/2)}, 0).WriteText(&text); err != nil {
			t.Fatal(err)
		}
		words := strings.Join(strings.Fields(text.String()), " ")
		if strings.Contains(words, "box *4.00 s") != want || strings.Contains(words, "* gVisor's clock overstated CPU in 1 sandbox") != want || !strings.Contains(words, "other 4.00 s") {
			t.Errorf("the guest counted 5 s, and the host %v:\n%s", guest, &text)
		}
	}
}

func TestTheOverviewDoesNotCutOffTheOverhead(t *testing.T) {
	unfinished := inside(0, 0, window.Slice{Wall: 10 * time.Second})
	unfinished.Sandbox.ID, unfinished.Last = "other", false
	var text strings.Builder
	r := report.Build([]*window.Window{unfinished, outside(window.SourceHost, 10*time.Second, 0, time.Second, 2*time.Second)}, 0)
	if err := r.WriteText(&text); err != nil {
		t.Fatal(err)
	}
	if words := strings.Join(strings.Fields(text.String()), " "); !strings.Contains(words, "1 unfinished") || !strings.Contains(words, "machinery 2.00 s") {
		t.Errorf("got:\n%s", &text)
	}
}

func TestASandboxWithoutAnAgentHasItsHostsFigures(t *testing.T) {
	span := inside(time.Second, 0, window.Slice{Wall: time.Second})
	span.Programs, span.Agent, span.Foreign = nil, window.Agent{}, "otlp"
	s := report.Build([]*window.Window{span, outside(window.SourceHost, time.Minute, 0, 3*time.Second, 2*time.Second)}, 0).Sandboxes[0]
	if s.CPU.ByProgram[window.UnprofiledProgram] != 3 || *s.CPU.HostSeconds != 5 || s.WallSeconds != 60 || s.Runs != 0 || s.Host.DisagreementSeconds != nil || s.OOMKilled != nil {
		t.Errorf("it has %+v", s)
	}
}

func TestCPUThatAProviderDoesNotGiveIsAbsent(t *testing.T) {
	listed := outside("opensandbox", time.Minute, 0, 0, 0)
	listed.Host.Overhead, listed.Host.Counts = nil, map[string]int64{window.CountUnmeasured: int64(time.Minute)}
	r := report.Build([]*window.Window{listed, inside(0, 0, window.Slice{Wall: time.Minute})}, 0)
	if s := r.Sandboxes[0]; s.CPU.HostSeconds != nil || s.Host.DisagreementSeconds != nil || s.Overhead != nil || r.WriteText(io.Discard) != nil {
		t.Errorf("it has %+v", s.Host)
	}
}

func TestABacklogThatIsGoneFromTheFolderIsDropped(t *testing.T) {
	ended := inside(0, 0, window.Slice{Wall: time.Second})
	d := report.Build([]*window.Window{ended}, 0, window.Backlog{Export: "otlp", Stream: ended.Stream, End: 1}, window.Backlog{Export: "otlp", Stream: "evicted", End: 3}).Sandboxes[0].Delivery
	if d.Waiting["otlp"] != 1 || d.Dropped["otlp"] != 3 {
		t.Errorf("the report has %+v", d)
	}
}

func TestAWarmPoolIsNoPartOfTheColdStart(t *testing.T) {
	const second = time.Second
	busy, pooled, brief := window.Slice{Wall: 2 * second}, window.Slice{Wall: 60 * second, Idle: 60 * second}, window.Slice{Wall: second, Idle: second}
	idleHost := outside(window.SourceHost, 70*second, 60*second, second, second)
	idleHost.Timeline = []window.Slice{{Wall: second}, pooled, {Wall: 9 * second}}
	busyHost := outside(window.SourceHost, 70*second, 0, second, second)
	for name, c := range map[string]struct {
		host, guest *window.Window
		cold, pool  float64
	}{
		"no pool":              {busyHost, inside(second, 4*second, busy, brief, busy), 5, 0},
		"before the agent":     {idleHost, inside(61*second, 2*second, busy, busy), 3, 60},
		"before ready":         {busyHost, inside(second, 63*second, busy, pooled, busy), 4, 60},
		"after ready":          {busyHost, inside(second, 2*second, busy, pooled, busy, pooled), 3, 60},
		"after the first work": {busyHost, inside(second, 2*second, busy, busy, pooled), 3, 0},
	} {
		if h := report.Build([]*window.Window{c.host, c.guest}, 0).Sandboxes[0].Host; h.ColdStartSeconds == nil || *h.ColdStartSeconds != c.cold || h.WarmPoolSeconds != c.pool {
			t.Errorf("%s gives %+v", name, h)
		}
	}
}
