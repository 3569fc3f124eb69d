package compat

import (
	"encoding/json"
	"fmt"
	"maps"
	"math"
	"slices"
	"strconv"
	"strings"
	"testing"
)

// figures are what a source shows, by the path of each in its JSON or by its stack. They leave out estimates, which a release may improve.
type figures map[string]string

// shownByAll are the figures of a report that every form of one run must agree on.
var shownByAll = []string{
	"id", "tier", "labels", "program", "exit_code", "wall_seconds", "idle_seconds", "cpu.total_seconds", "cpu.agent_seconds", "cpu.by_program",
	"programs.processes", "programs.peak_rss_bytes", "memory.rss_peak_bytes", "memory.pss_peak_bytes", "memory.sandbox_peak_bytes",
	"memory.heap_held_bytes", "memory.rss.mean_bytes", "io_calls", "histograms.tool_call_seconds.count", "agent.samples", "checkpoints.count",
	"tools.calls", "tools.cpu_seconds", "tools.wall_seconds", "tools.retained_bytes", "phases.cpu_seconds", "waits.wall_seconds",
	"delivery.windows", "delivery.missing", "delivery.corrupt", "delivery.branches", "delivery.unfinished",
}

// shownBySome come from a folder's due files, or from a host's windows.
var shownBySome = []string{"delivery.waiting", "delivery.dropped", "cpu.host_seconds", "overhead.cpu_seconds", "overhead.memory_bytes", "host.wall_seconds"}

// readFigures returns those that all forms of a sample share, and those of this form alone.
func readFigures(t *testing.T, source string) (shared, own figures) {
	t.Helper()
	shared, own = figures{}, figures{}
	var report struct{ Sandboxes []any }
	if must(t, json.Unmarshal([]byte(run(t, "sandprof", "report", "--json", source)), &report)); len(report.Sandboxes) != 1 {
		t.Fatalf("%s has %d sandboxes", source, len(report.Sandboxes))
	}
	shared.pick("report ", "", report.Sandboxes[0], shownByAll)
	own.pick("report ", "", report.Sandboxes[0], shownBySome)

	for name, flags := range map[string][]string{
		"cpu": {"--lines"}, "wall": {"--type", "wall"}, "alloc": {"--type", "alloc"}, "tool": {"--tool", "compile"}, "phase": {"--phase", "build"},
	} {
		for line := range strings.Lines(run(t, "sandprof", slices.Concat([]string{"flamegraph", "--format", "folded"}, flags, []string{source})...)) {
			at, into := strings.LastIndexByte(line, ' '), shared
			if strings.HasPrefix(line, "[sandbox overhead]") {
				into = own
			}
			into[name+" "+line[:at]] = strings.TrimSpace(line[at:])
		}
	}
	return shared, own
}

// addStore adds what a collector keeps beside the windows. It waits until that is up to date with them.
func (f figures) addStore(t *testing.T, c served) {
	t.Helper()
	until(t, "the fleet's figures are up to date", func() bool {
		return strings.Contains(c.get(t, "/api/v1/fleet"), `"pending":{"figures":0,`)
	})
	for path, wanted := range map[string][]string{
		"sandboxes?label=team=ml": {"sandboxes.start", "sandboxes.end", "sandboxes.first_received", "sandboxes.last_received"},
		"fleet":                   {"totals.sandboxes", "totals.wall_seconds", "totals.idle_seconds", "totals.cpu_seconds", "totals.memory_gib_hours", "tiers.agent_cpu_seconds", "tiers.overhead"},
		"job":                     {"percentiles"},
	} {
		var answer any
		must(t, json.Unmarshal([]byte(c.get(t, "/api/v1/"+path)), &answer))
		route, _, _ := strings.Cut(path, "?")
		f.pick(route+" ", "", answer, wanted)
	}
}

// pick takes the values at or under the wanted paths. Those pass through lists, whose entries go by their names.
func (f figures) pick(name, path string, value any, wanted []string) {
	switch value := value.(type) {
	case map[string]any:
		for key, inner := range value {
			f.pick(name+"."+key, path+key+".", inner, wanted)
		}
	case []any:
		for i, entry := range value {
			object, _ := entry.(map[string]any)
			if label, named := object["name"].(string); named {
				f.pick(name+"["+label+"]", path, entry, wanted)
			} else {
				f.pick(fmt.Sprintf("%s[%d]", name, i), path, entry, wanted)
			}
		}
	default:
		if slices.ContainsFunc(wanted, func(one string) bool { return strings.HasPrefix(path, one+".") }) {
			text, _ := json.Marshal(value) // it came from JSON
			f[strings.Replace(name, " .", " ", 1)] = string(text)
		}
	}
}

// String has a line for each, with a tab before its value.
func (f figures) String() string {
	var text strings.Builder
	for _, name := range slices.Sorted(maps.Keys(f)) {
		fmt.Fprintf(&text, "%s\t%s\n", name, f[name])
	}
	return text.String()
}

func parseFigures(text string) figures {
	f := figures{}
	for line := range strings.Lines(text) {
		name, value, _ := strings.Cut(strings.TrimSuffix(line, "\n"), "\t")
		f[name] = value
	}
	return f
}

// differences allows a key that a later release adds to JSON, but no stack that it adds to a graph.
func (f figures) differences(recorded figures) (lines []string) {
	for name, want := range recorded {
		if got, has := f[name]; !has || !sameValue(got, want) {
			lines = append(lines, fmt.Sprintf("%s is %q, and was %s", name, got, want))
		}
	}
	for name, got := range f {
		if _, was := recorded[name]; !was && strings.Contains(name, ";") {
			lines = append(lines, fmt.Sprintf("%s is %s, and was absent", name, got))
		}
	}
	slices.Sort(lines)
	return lines
}

// sameValue lets fractions be added in another order.
func sameValue(a, b string) bool {
	x, errA := strconv.ParseFloat(a, 64)
	y, errB := strconv.ParseFloat(b, 64)
	return a == b || errA == nil && errB == nil && math.Abs(x-y) <= 1e-12*math.Abs(y)
}
