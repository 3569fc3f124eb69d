package e2e

import (
	"cmp"
	"encoding/json"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/sandprof/sandprof/internal/rig"
	"github.com/sandprof/sandprof/report"
)

const nodeScripts = "runtimes/node/"

// nodeSandbox has Node and testdata's scripts at hand.
func nodeSandbox(t *testing.T, place rig.Place) *rig.Sandbox {
	s := rig.New(t, place)
	addWorkloads(t, s)
	program, err := filepath.EvalSymlinks(rig.Need(t, "node"))
	must(t, err)
	if !strings.HasPrefix(program, "/usr/bin/") {
		s.Tools = append(s.Tools, filepath.Dir(program))
	}
	return s
}

func TestNodeKnownSplit(t *testing.T) {
	for _, place := range []rig.Place{rig.Native, rig.Runc, rig.Runsc} {
		t.Run(string(place), func(t *testing.T) {
			s := nodeSandbox(t, place)
			s.Favoured = true
			wantStatus(t, s.Run(t, profiled("", measured("node", nodeScripts+"split.cjs")...)...), 7)
			wantBalancedBooks(t, s)

			text, err := os.ReadFile(filepath.Join(s.Dir, "split"))
			must(t, err)
			all, want, got := stacksOf(t, s), map[string]float64{}, map[string]float64{}
			for line := range strings.Lines(string(text)) {
				function, seconds, _ := strings.Cut(strings.TrimSpace(line), " ")
				want[function], err = strconv.ParseFloat(seconds, 64)
				must(t, err)
				got[function] = all.under(function)
			}
			// Starting a child and being signalled do take CPU, above all in gVisor.
			for _, function := range []string{"sleeps", "waitsForChild"} {
				wantBetween(t, "CPU of "+function, got[function], 0, want[function]+0.15)
				delete(got, function)
				delete(want, function)
			}
			for function := range want {
				points := 100 * want[function] / sum(want)
				wantBetween(t, "points of "+function, 100*got[function]/sum(got), points-5, points+5)
			}
			wantBetween(t, "share of their CPU that the functions got", sum(got)/sum(want), 0.7, 1.3)
			if all.under("exits") == 0 {
				t.Error("the work before process.exit is in no stack")
			}
			if folded := strings.Join(slices.Collect(maps.Keys(all)), "\n"); !strings.Contains(folded, "inWorker ("+filepath.Join(s.Dir, nodeScripts, "split.cjs")) {
				t.Errorf("no frame has the script's path:\n%s", folded)
			}
		})
	}
}

func TestNodeKeepsItsNameUnderATitleInGVisor(t *testing.T) {
	t.Parallel()
	s := nodeSandbox(t, rig.Runsc)
	// Each flush makes the agent look. The shell starts first, since a later child would be born with the title.
	const script = `const sh = require("child_process").spawn("sh")
		const flush = () => new Promise(done => { sh.stdout.once("data", done); sh.stdin.write("sandprof-agent flush >&2; echo\n") })
		flush().then(() => { process.title = "bundler" }).then(flush)
			.then(() => { for (let i = 0; i < 3e7; i++); }).then(flush).then(() => sh.stdin.end())`
	wantStatus(t, s.Run(t, profiled("--quiet", "node", "-e", script)...), 0)
	if folded := strings.Join(slices.Collect(maps.Keys(stacksOf(t, s))), "\n"); strings.Contains(folded, "bundler") || !strings.Contains(folded, "node;") {
		t.Errorf("the stacks are:\n%s", folded)
	}
}

func TestNodeReportsDuringASynchronousLoop(t *testing.T) {
	t.Parallel()
	for _, place := range []rig.Place{rig.Native, rig.Runsc} {
		t.Run(string(place), func(t *testing.T) {
			s := nodeSandbox(t, place)
			p := s.Start(t, profiled("--idle-window 4s", "node", nodeScripts+"until.cjs")...)
			got := awaitReport(t, s, p, "the loop and its heap", func(r *report.Sandbox) bool {
				return r.Memory.HeapLiveBytes >= 32*mebibyte && stacksOf(t, s).under("endless") > 0
			})
			wantBetween(t, "MiB of heap in use", mebibytes(got.Memory.HeapLiveBytes), 32, 128)
			if got.Memory.HeapHeldBytes < 32*mebibyte {
				t.Errorf("too little heap is held: %s", asJSON(got.Memory))
			}
			must(t, p.Until("the allocation site", func() bool {
				time.Sleep(500 * time.Millisecond)
				folded, _ := trySandprof(s, "", "flamegraph", "--type", "alloc", "--format", "folded", "out")
				return strings.Contains(string(folded), ";endless (")
			}))
			must(t, os.WriteFile(filepath.Join(s.Dir, "stop"), nil, 0o644))
			wantStatus(t, p.Wait(t), 0)
		})
	}
}

func TestNodeWaitsUnderItsCaller(t *testing.T) {
	t.Parallel()
	s := nodeSandbox(t, rig.Native)
	const script = `(function waits() { require("child_process").execSync("until [ -e stop ]; do sleep 1; done") })()`
	p := s.Start(t, profiled("--idle-window 4s", "node", "-e", script)...)
	awaitReport(t, s, p, "the wait", func(*report.Sandbox) bool {
		folded, _ := trySandprof(s, "", "flamegraph", "--type", "wall", "--format", "folded", "out")
		return strings.Contains(string(folded), ";waits ([eval]);execSync (")
	})
	must(t, os.WriteFile(filepath.Join(s.Dir, "stop"), nil, 0o644))
	wantStatus(t, p.Wait(t), 0)
}

func TestNodeIsNotSampledWhileItRests(t *testing.T) {
	t.Parallel()
	s := nodeSandbox(t, rig.Native)
	succeed(t, s, profiled("", "node", nodeScripts+"rests.cjs")...)
	wantBetween(t, "CPU after the rest", stacksOf(t, s).under("afterRest"), 0.2, 60)
}

// V8 optimises the loop before the sampler starts, and then leaves it out of stacks unless the hook sees to it.
func TestNodeNamesALoopFromTheFirstLine(t *testing.T) {
	t.Parallel()
	s := nodeSandbox(t, rig.Native)
	const script = `function hot() {
			while (process.cpuUsage().user < 1.2e6) for (let i = 0; i < 1e7; i++);
		}
		hot()`
	succeed(t, s, profiled("", "node", "-e", "\n"+script)...)
	wantBetween(t, "CPU in the loop", stacksOf(t, s).under("hot"), 0.3, 1.5)
}

func TestNodeBehavesAsWithoutTheHook(t *testing.T) {
	t.Parallel()
	const script = nodeScripts + "manners.cjs"
	for name, command := range map[string]string{
		"an exception":      "node --frozen-intrinsics " + script + " throw",
		"a signal":          "exec node --pending-deprecation " + script + " signal",
		"its own profiler":  "node " + script + " profile",
		"--cpu-prof":        "node --cpu-prof --cpu-prof-dir $$ " + script + "; ls $$ | wc -l; rm -r $$",
		"the permissions":   "node $(node --help | grep -Eom1 -e --experimental-permission -e --permission) -p 1",
		"--prof":            "mkdir $$; cd $$; node --prof ../" + script + "; ls | wc -l",
		"terminations":      "NODE_OPTIONS=${NODE_OPTIONS%--no-warnings*} node " + nodeScripts + "terminated.cjs",
		"few descriptors":   "ulimit -n 22; node -p 1",
		"no agent any more": "SANDPROF_AGENT=@sandprof/gone node " + script,
	} {
		t.Run(name, func(t *testing.T) {
			s := nodeSandbox(t, rig.Native)
			s.Env = []string{"NODE_OPTIONS=--no-warnings --title=theirs"}
			plain, hooked := s.Run(t, "sh", "-c", command), s.Run(t, profiled("--quiet", "sh", "-c", command)...)
			if hooked != plain || plain.Stdout == "" {
				t.Errorf("it gives\n%+v, and without the agent\n%+v", hooked, plain)
			}
		})
	}
}

func TestNodeStartsAfterTheWorkloadHasTidiedUp(t *testing.T) {
	t.Parallel()
	s := nodeSandbox(t, rig.Native)
	rig.Need(t, "mount")
	s.Isolated = true
	// The mounts keep all this from the machine's own folders.
	const script = `set -e; mount -t tmpfs none /var/tmp
		sandprof-agent run --quiet --out out -- sh -ec 'rm -rf /var/tmp/*; mount -t tmpfs none /dev/shm; node -p 1
			echo "$NODE_OPTIONS" >options; rm -r /var/tmp/.sandprof-node-*'
		NODE_OPTIONS=$(cat options) SANDPROF_AGENT=@sandprof/gone node -p 2`
	if result := succeed(t, s, "sh", "-c", script); result.Stdout != "1\n2\n" || result.Stderr != "" {
		t.Errorf("it gives %+v", result)
	}
}

func TestNodeHookCanBeSwitchedOff(t *testing.T) {
	t.Parallel()
	s := nodeSandbox(t, rig.Native)
	result := succeed(t, s, profiled("--no-node-hook", "node", "-p", "process.env.NODE_OPTIONS")...)
	if result.Stdout != "undefined\n" {
		t.Errorf("NODE_OPTIONS is %s", result.Stdout)
	}
}

// Both profilers watch the same run. No single function of tsc has more than a few samples, so callers count too.
func TestNodeAgreesWithCPUProfOnTsc(t *testing.T) {
	s := nodeSandbox(t, rig.Native)
	s.Favoured = true
	tsc := rig.Need(t, "tsc")
	must(t, os.WriteFile(filepath.Join(s.Dir, "one.ts"), []byte("export const one = [1].map(String);\n"), 0o644))
	command := measured("node", "--cpu-prof", "--cpu-prof-name=tsc.json", nodeScripts+"beside.cjs", tsc, "--noEmit", "--lib", "es2020,dom", "one.ts")
	succeed(t, s, profiled("--rate 200", command...)...)
	wantBalancedBooks(t, s)

	const whole = "executeCommandLine"
	theirs, ours := samplesUnder(t, filepath.Join(s.Dir, "tsc.json")), stacksOf(t, s)
	top := slices.SortedFunc(maps.Keys(theirs), func(a, b string) int { return cmp.Compare(theirs[b], theirs[a]) })
	for _, function := range top[:30] {
		if points := 100 * theirs[function] / theirs[whole]; points <= 100 {
			// Theirs is a profile of wall time, which a busy machine stretches unevenly.
			wantBetween(t, "points of "+function, 100*ours.under(function)/ours.under(whole), points-15, points+15)
		}
	}
}

// samplesUnder counts the samples of a .cpuprofile that pass through each named function of a script.
func samplesUnder(t *testing.T, path string) map[string]float64 {
	var profile struct {
		Nodes []struct {
			ID        int
			Children  []int
			CallFrame struct{ FunctionName, URL string }
		}
		Samples []int
	}
	data, err := os.ReadFile(path)
	must(t, err)
	must(t, json.Unmarshal(data, &profile))
	parents, names, counts := map[int]int{}, map[int]string{}, map[string]float64{}
	for _, node := range profile.Nodes {
		if strings.HasPrefix(node.CallFrame.URL, "file:") {
			names[node.ID] = node.CallFrame.FunctionName
		}
		for _, child := range node.Children {
			parents[child] = node.ID
		}
	}
	for _, id := range profile.Samples {
		for passed := map[string]bool{"": true}; id != 0; id = parents[id] {
			if !passed[names[id]] {
				passed[names[id]] = true
				counts[names[id]]++
			}
		}
	}
	return counts
}
