package flamegraph_test

import (
	"encoding/json"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/sandprof/sandprof/flamegraph"
	"github.com/sandprof/sandprof/internal/web"
	"github.com/sandprof/sandprof/window"
)

// inGVisor counts 8 s of CPU. Its host is absent if it measured nothing.
func inGVisor(t *testing.T, id string, agent, host time.Duration) *flamegraph.Graph {
	windows := record(t, id, busy("node", 8*time.Second))
	w := windows[0]
	if w.Sandbox.Tier, w.Agent.CPU = "gvisor", agent; host > 0 {
		windows = append(windows, &window.Window{
			ID: window.ID{1}, Sandbox: w.Sandbox, Link: window.Link{Stream: "host"}, Start: w.Start, Wall: w.Wall,
			Host: &window.Host{Source: window.SourceHost, Guest: window.Part{CPU: host}},
		})
	}
	return build(t, windows, flamegraph.Selection{})
}

func TestTheHeadingWarnsOfGVisorsClock(t *testing.T) {
	sound, belied, suspect := inGVisor(t, "a", time.Second, 7*time.Second), inGVisor(t, "b", 0, time.Second), inGVisor(t, "c", time.Second, 0)
	if text := render(t, sound, flamegraph.Options{Format: flamegraph.SVG}); strings.Contains(string(text), "overstated") {
		t.Errorf("a clock that the host bears out is doubted:\n%s", text)
	}
	wantWords(t, belied, web.DataFormat, "clock overstated CPU in 1 sandbox")
	changed, err := flamegraph.Diff(belied, sound, false)
	if err != nil {
		t.Fatal(err)
	}
	wantWords(t, changed, flamegraph.SVG, "Base warning: ")
	wantWords(t, suspect, web.DataFormat, "may have overstated CPU in 1 sandbox")
}

func TestTheTimelineLeavesOutTheCPUOfUnobservedTime(t *testing.T) {
	windows := record(t, "box", busy("cc1", 4*windowWall))
	w := windows[0]
	w.AfterBreak, w.Unobserved, w.Memory.RSS = true, 3*windowWall, &window.Gauge{Peak: 1 << 20}
	var data struct {
		Timeline struct {
			Cores []float64 `json:"cores"`
		} `json:"timeline"`
	}
	if err := json.Unmarshal(render(t, build(t, windows, flamegraph.Selection{}), flamegraph.Options{Format: web.DataFormat}), &data); err != nil {
		t.Fatal(err)
	}
	if most := slices.Max(data.Timeline.Cores); most != 1 {
		t.Errorf("one core's work is drawn as %v", most)
	}
}
