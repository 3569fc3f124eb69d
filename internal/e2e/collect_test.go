package e2e

import (
	"encoding/json"
	"fmt"
	"math"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/prometheus/procfs"

	"github.com/sandprof/sandprof/internal/rig"
	"github.com/sandprof/sandprof/report"
	"github.com/sandprof/sandprof/window"
)

// collecting is sandprof collect, in a folder of its own. It probes nothing unless a flag says so.
type collecting struct {
	*rig.Process
	s   *rig.Sandbox
	url string
}

func startCollector(t *testing.T, flags ...string) collecting {
	t.Helper()
	c := collecting{s: rig.New(t, rig.Native), url: "http://" + rig.FreeAddress(t)}
	c.start(t, "", flags...)
	return c
}

// start runs a line of shell first.
func (c *collecting) start(t *testing.T, before string, flags ...string) {
	t.Helper()
	c.Process = c.s.Start(t, append([]string{"sh", "-ec", before + "\n" + `exec sandprof collect --data data --probe none --listen "$0" "$@" 2>&1`, c.url}, flags...)...)
	c.Await(t, "listening at")
}

// await returns the report on a sandbox once it shows what is described.
func (c collecting) await(t *testing.T, id, what string, shows func(*report.Sandbox) bool) *report.Sandbox {
	t.Helper()
	var latest *report.Sandbox
	var unreadable error
	if err := c.Until(what, func() bool {
		time.Sleep(200 * time.Millisecond) // Each look starts a process, which competes with the workload.
		latest, unreadable = tryReport(c.s, "", "--sandbox", id, c.url)
		return unreadable == nil && shows(latest)
	}); err != nil {
		t.Fatalf("%v, %v\nlatest report: %s", err, unreadable, asJSON(latest))
	}
	return latest
}

func hasEnded(s *report.Sandbox) bool { return s.ExitCode != nil && s.Delivery.Missing == 0 }

func TestEveryWayInGivesTheSameReport(t *testing.T) {
	t.Parallel()
	s := rig.New(t, rig.Native)
	addWorkloads(t, s)
	// The agent speaks to a stock Collector, which passes all four signals on. The other ways get the same windows.
	relayed, watched, logged, imported := startCollector(t), startCollector(t, "--watch", s.Dir+"/out"), startCollector(t, "--watch", s.Dir+"/log"), startCollector(t)
	relay := rig.StartRelay(t, relayed.url, "json")
	const script = "sandprof-agent mark run tool one -- python3 burn.py 0.3; sandprof-agent flush; sandprof-agent mark run tool two -- python3 burn.py 0.2"
	result := succeed(t, s, profiled("--id box --label team=ml --export stdout --protocol grpc --endpoint http://"+relay.GRPC, "sh", "-c", script)...)
	must(t, os.WriteFile(filepath.Join(s.Dir, "log"), []byte(result.Stdout), 0o644))
	for range 2 {
		sandprof(t, s, "import", "--to", imported.url, "out", "log")
	}
	relay.Stop(t)
	if strings.Contains(relay.Log(), "\terror\t") || strings.Contains(relay.Log(), "Partial success") {
		t.Errorf("the stock Collector logged:\n%s", relay.Log())
	}
	same := func(source, folder string) {
		for _, view := range [][]string{{"report", "--json"}, {"report"}, {"flamegraph", "--format", "folded"}, {"flamegraph", "--format", "folded", "--tool", "two", "--lines"}} {
			if got, want := sandprof(t, s, append(view, source)...), sandprof(t, s, append(view, folder)...); string(got) != string(want) {
				t.Errorf("%s of %s:\n%s\nand of the folder:\n%s", view, source, got, want)
			}
		}
	}
	same("log", "out")
	for _, c := range []collecting{relayed, watched, logged, imported} {
		c.await(t, "box", "the last window", hasEnded)
		same(c.url, "out")
	}

	direct := startCollector(t)
	for _, protocol := range []string{"http/protobuf", "grpc"} {
		succeed(t, s, "sandprof-agent", "run", "--out", "direct", "--id", "box", "--protocol", protocol, "--endpoint", direct.url, "--", "sh", "-c", script)
	}
	same(direct.url, "direct")
}

// holdsMemory reads a line before each of its steps, so that the host's figures can be compared between them.
const holdsMemory = `
import sys, time
import sandprof
sandprof.ready()
while time.process_time() < 1: pass
print("small", flush=True); sys.stdin.readline()
held = b"x" * (200 << 20)
print("large", flush=True); sys.stdin.readline()
`

func TestRealSandboxesAreJoinedWithTheirOwnOverhead(t *testing.T) {
	rig.Need(t, "runsc")
	// Not in parallel: the collector probes all of this process's sandboxes.
	gVisor, container, bare := rig.New(t, rig.Runsc), rig.New(t, rig.Runc), rig.New(t, rig.Runc)
	gVisor.HostSockets = true
	const vmName, vmScript = "vm-joined", `sandprof-agent run --id vm-joined --idle-window 2s --export stdout -- sh -c '
		sandprof-agent mark event ready; i=0; while [ $i -lt 2000 ]; do i=$((i+1)); done
		echo small; read _; dd if=/dev/zero of=held bs=1M count=200; echo large; read _'; read _`
	vm := rig.VM{Name: vmName}.Start(t, vmScript)
	// The emulator's own memory grows while it boots.
	vm.Await(t, "small")
	c := startCollector(t, "--probe", strconv.Itoa(os.Getpid()), "--watch", vmName+"="+vm.Console,
		"--ingest", "unix://"+gVisor.Dir+"/sock", "--ingest", "unix://"+container.Dir+"/sock")

	type guest struct {
		*rig.Process
		await               func(testing.TB, string)
		id, tier, machinery string
		small               *report.Sandbox
	}
	guests := []*guest{{Process: vm.Process, await: vm.Await, id: vmName, tier: "microvm", machinery: "VMM"}}
	for s, kind := range map[*rig.Sandbox][2]string{gVisor: {"gvisor", "Sentry"}, container: {"container", "runc"}} {
		addWorkloads(t, s)
		// It claims to be the VM, and the socket knows better.
		p := s.Start(t, profiled("--id "+vmName+" --endpoint unix://"+s.Dir+"/sock", "python3", "-c", holdsMemory)...)
		guests = append(guests, &guest{Process: p, await: p.Await, id: p.ID(), tier: kind[0], machinery: kind[1]})
	}
	agentless := bare.Start(t, "cat")

	afresh := func(c collecting, g *guest, since time.Time, shows func(*report.Sandbox) bool) *report.Sandbox {
		return c.await(t, g.id, "the host's figures", func(s *report.Sandbox) bool {
			return s.Host != nil && s.Host.GuestMemory != nil && s.Host.Started.Add(time.Duration(s.Host.WallSeconds*1e9)).After(since) && shows(s)
		})
	}
	for _, g := range guests {
		g.await(t, "small")
	}
	since := time.Now()
	for _, g := range guests {
		g.small = afresh(c, g, since, func(*report.Sandbox) bool { return true })
		fmt.Fprintln(g.Stdin)
	}
	for _, g := range guests {
		g.await(t, "large")
	}
	// A collector tells the guest's pages from the machinery's only now and then, and a new one does so at once.
	later := startCollector(t, "--probe", strconv.Itoa(os.Getpid()))
	for _, g := range guests {
		// A VM reuses pages that its boot has touched.
		large := afresh(later, g, time.Time{}, func(s *report.Sandbox) bool {
			return s.Host.GuestMemory.LastBytes > g.small.Host.GuestMemory.LastBytes+120*mebibyte
		})
		// Its shared pages are divided with other tests' sandboxes, which come and go.
		wantBetween(t, g.tier+": MiB that the overhead moved", mebibytes(lastOverhead(large)-lastOverhead(g.small)), -25, 25)
		// The kernel's own count is in ticks, and goes on between the readings.
		before := treeSeconds(g.Pid())
		settled := afresh(later, g, time.Now(), func(*report.Sandbox) bool { return true })
		wantBetween(t, g.tier+": the host's CPU", *settled.CPU.HostSeconds, before-0.1, treeSeconds(g.Pid())+0.2)
		fmt.Fprintln(g.Stdin)
	}
	for _, g := range guests {
		c.await(t, g.id, "the agent's end", hasEnded)
		fmt.Fprintln(g.Stdin)
		s := c.await(t, g.id, "the sandbox's end", func(s *report.Sandbox) bool { return !s.Host.Running })
		t.Logf("%s\n%s", g.tier, sandprof(t, c.s, "report", "--sandbox", g.id, c.url))
		wantJoined(t, s, g.tier, g.machinery)
		graph := stacksOf(t, c.s, "--sandbox", g.id, c.url)
		wantNear(t, "the flame graph", sum(graph), s.CPU.TotalSeconds+s.Overhead.CPUSeconds, 1e-6)
		if _, shown := graph[window.OverheadProgram+";"+g.machinery]; !shown {
			t.Errorf("the flame graph lacks the %s: %v", g.machinery, graph)
		}
	}
	if s := c.await(t, agentless.ID(), "a sandbox without an agent", func(s *report.Sandbox) bool { return s.Host != nil }); s.Runs != 0 || s.Tier != "container" {
		t.Errorf("without an agent: %s", asJSON(s))
	}
}

// treeSeconds is the CPU of a process and of all that descend from it, or did.
func treeSeconds(pid int) (seconds float64) {
	for _, pid := range rig.Tree(pid) {
		if process, err := procfs.NewProc(pid); err == nil {
			stat, _ := process.Stat()
			seconds += stat.CPUTime() + float64(stat.CUTime+stat.CSTime)/100
		}
	}
	return seconds
}

func lastOverhead(s *report.Sandbox) (bytes int64) {
	for _, part := range s.Overhead.Parts {
		if part.Memory != nil {
			bytes += part.Memory.LastBytes
		}
	}
	return bytes
}

func wantJoined(t *testing.T, s *report.Sandbox, tier, machinery string) {
	t.Helper()
	gap := *s.Host.DisagreementSeconds
	if s.Tier != tier || s.Runs != 1 || s.Host.ColdStartSeconds == nil || !slices.ContainsFunc(s.Overhead.Parts, func(p report.OverheadPart) bool { return p.Name == machinery }) {
		t.Errorf("the %s has %s", tier, asJSON(s))
	}
	wantNear(t, tier+": the parts of the host's CPU", s.CPU.TotalSeconds+s.CPU.AgentSeconds+s.Overhead.CPUSeconds+gap, *s.CPU.HostSeconds, 1e-9)
	wantBetween(t, tier+": the overhead's CPU", s.Overhead.CPUSeconds, 0.001, *s.CPU.HostSeconds-0.1)
	wantBetween(t, tier+": MiB of overhead", mebibytes(s.Overhead.MemoryBytes), 1, 200)
	// Only a container's clocks are the host's own, whatever the load. Its start-up is the rest.
	if tier == "container" {
		wantBetween(t, "seconds of disagreement", gap, -0.02, 0.3)
	} else {
		wantBetween(t, tier+": the guest's CPU by the host", s.Host.GuestCPUSeconds, 0.1, math.Inf(1))
	}
}

func TestMergedFiguresGoOnwardToARealCollector(t *testing.T) {
	t.Parallel()
	s, onward := rig.New(t, rig.Native), rig.StartCollector(t, false, "metrics")
	addWorkloads(t, s)
	for protocol, address := range map[string]string{"http/protobuf": onward.HTTP, "grpc": onward.GRPC} {
		c := startCollector(t, "--forward", "http://"+address, "--forward-protocol", protocol, "--forward-every", "1s")
		succeed(t, s, profiled("--id box --endpoint "+c.url, "sh", "-c", "python3 burn.py 0.1; sandprof-agent flush; python3 burn.py 0.1")...)
		must(t, c.Signal(syscall.SIGTERM))
		wantStatus(t, c.Wait(t), 0)
	}
	onward.Stop(t)
	written, err := os.ReadFile(filepath.Join(onward.Dir, "metrics.json"))
	must(t, err)
	var seconds float64
	for line := range strings.Lines(string(written)) {
		var data struct {
			ResourceMetrics []struct {
				ScopeMetrics []struct {
					Metrics []struct {
						Sum struct {
							DataPoints []struct {
								Attributes json.RawMessage
								AsDouble   float64
							}
						}
					}
				}
			}
		}
		must(t, json.Unmarshal([]byte(line), &data))
		for _, point := range data.ResourceMetrics[0].ScopeMetrics[0].Metrics[0].Sum.DataPoints {
			if text := string(point.Attributes); strings.Contains(text, `"workload"`) && strings.Contains(text, `"box"`) {
				seconds += point.AsDouble
			}
		}
	}
	wantNear(t, "CPU that was forwarded", seconds, reportOf(t, s, "out").CPU.TotalSeconds, 1e-9)
}
