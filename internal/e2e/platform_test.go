package e2e

import (
	"encoding/json"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/sandprof/sandprof/internal/rig"
	"github.com/sandprof/sandprof/report"
)

type diagnosis struct {
	OK                          bool
	ID, Tier, Runtime, Provider string
	FlushInterval               float64 `json:"flush_interval_seconds"`
	Deadline                    float64 `json:"deadline_seconds"`
	Stacks, Memory, Exports     []doctorsCheck
	Warnings                    []string
}

type doctorsCheck struct {
	Name, Detail string
	OK           bool
}

func doctor(t *testing.T, s *rig.Sandbox, code int, flags string) (d diagnosis) {
	t.Helper()
	must(t, json.Unmarshal([]byte(wantStatus(t, s.Run(t, strings.Fields("sandprof-agent doctor --json "+flags)...), code).Stdout), &d))
	if d.OK != (code == 0) || slices.ContainsFunc(slices.Concat(d.Stacks, d.Memory, d.Exports), func(c doctorsCheck) bool { return c.Detail == "" }) {
		t.Errorf("%s gives %+v", flags, d)
	}
	return d
}

func working(checks []doctorsCheck) string {
	var names []string
	for _, c := range checks {
		if c.OK {
			names = append(names, c.Name)
		}
	}
	return strings.Join(names, "; ")
}

func TestTheDoctorSaysWhatWorksInEachPlace(t *testing.T) {
	t.Parallel()
	withWorkloads(t, func(t *testing.T, s *rig.Sandbox) {
		d := doctor(t, s, 0, "--out out")
		place := map[rig.Place]string{rig.Native: d.Tier + " " + d.Runtime, rig.Runc: "container runc", rig.Runsc: "gvisor runsc"}[s.Place]
		if d.Tier+" "+d.Runtime != place || working(d.Exports) != "file" ||
			!strings.HasPrefix(working(d.Stacks), "Python, from memory; Python, through the hook") || s.Place != rig.Native && strings.Contains(working(d.Stacks), "perf") ||
			!strings.Contains(working(d.Memory), "heap held; heap in use") || strings.Contains(working(d.Memory), "PSS") == (s.Place == rig.Runsc) {
			t.Errorf("it says %+v", d)
		}
		if left, _ := os.ReadDir(filepath.Join(s.Dir, "out")); len(left) > 0 {
			t.Errorf("it left %v", left)
		}
	})
}

func TestTheDoctorDeliversAndFailsIfThatDoes(t *testing.T) {
	t.Parallel()
	s, server := rig.New(t, rig.Native), newReceiver(t, nil)
	s.Env = []string{"PATH=" + s.Tools[0], "E2B_SANDBOX=true", "E2B_SANDBOX_ID=i1"}
	d := doctor(t, s, 0, "--endpoint "+server.URL+" --pyroscope "+server.URL+" --token t --serve "+rig.FreeAddress(t))
	if working(d.Exports) != "file; otlp; pyroscope; serve" || server.delivered() != 1 || d.Provider != "e2b" || d.ID != "i1" || d.Deadline == 0 ||
		len(d.Warnings) != 2 || !strings.Contains(d.Warnings[0], "blocks private addresses") || strings.Contains(working(d.Stacks), "Python") {
		t.Errorf("it says %+v", d)
	}
	d = doctor(t, s, 1, "--provider blaxel --id mine --tier gvisor --out /proc/absent --export stderr --endpoint http://"+rig.FreeAddress(t))
	if working(d.Exports) != "stderr" || len(d.Exports) != 3 || d.ID != "mine" || d.Tier != "gvisor" || d.FlushInterval != 7.5 || d.Deadline != 0 || len(d.Warnings) > 0 {
		t.Errorf("with settings it says %+v", d)
	}
}

func TestAWindowIsWrittenBeforeTheDeadline(t *testing.T) {
	t.Parallel()
	s := rig.New(t, rig.Native)
	p := s.Start(t, profiled("--deadline 8s", "cat")...)
	got := awaitReport(t, s, p, "a window from near the end", func(got *report.Sandbox) bool { return got.WallSeconds+got.PausedSeconds > 5.9 })
	wantBetween(t, "seconds on record, of which the next window would have 21", got.WallSeconds, 0, 15)
}

func TestASandboxMadeFromASnapshotGetsItsOwnName(t *testing.T) {
	t.Parallel()
	s := rig.New(t, rig.Native)
	s.Isolated = true
	succeed(t, s, "sh", "-ec", `
		mount -t tmpfs none /run; mkdir /run/e2b; touch /run/e2b/.E2B_SANDBOX; echo template >/run/e2b/.E2B_SANDBOX_ID
		sandprof-agent run --provider e2b --out out -- sh -c 'sandprof-agent flush; echo clone >/run/e2b/.E2B_SANDBOX_ID; sandprof-agent flush'`)
	template, clone := reportOf(t, s, "--sandbox", "template", "out"), reportOf(t, s, "--sandbox", "clone", "out")
	if wantWhole(t, template); wantWhole(t, clone) < 2 || clone.Provider != "e2b" || clone.ExitCode == nil {
		t.Errorf("the clone is %s", asJSON(clone))
	}
}

func TestTheAgentIsAMicroVMsFirstProcess(t *testing.T) {
	t.Parallel()
	console := rig.VM{Init: strings.Fields("/bin/sandprof-agent run --export stdout /bin/busybox sh /script")}.Run(t, `
		echo "first is $(/bin/busybox cat /proc/1/comm)"
		/bin/sandprof-agent mark begin tool count
		i=0; while [ $i -lt 20000 ]; do i=$((i + 1)); done
		/bin/sandprof-agent mark end tool count
		/bin/sandprof-agent flush
		exit 4`)
	got, err := tryReport(rig.New(t, rig.Native), console, "-")
	if err != nil || !strings.Contains(console, "first is sandprof-agent") {
		t.Fatalf("%v, from the console:\n%s", err, console)
	}
	wantExitCode(t, got, 4)
	if wantWhole(t, got) < 2 || got.Tier != "microvm" || got.Runtime != "qemu" || toolOf(t, got, "count").CPUSeconds == 0 || got.Memory.SandboxPeakBytes == 0 {
		t.Errorf("the report is %s", asJSON(got))
	}
}

func TestVsockInsideAGuest(t *testing.T) {
	t.Parallel()
	s := rig.New(t, rig.Native)
	sink := filepath.Join(s.Dir, "sink")
	build := exec.Command("go", "build", "-o", sink, "./testdata/sink")
	build.Env = append(os.Environ(), "CGO_ENABLED=0")
	if output, err := build.CombinedOutput(); err != nil {
		t.Fatalf("%v: %s", err, output)
	}
	// Context 1 is the guest itself.
	console := rig.VM{
		Modules: strings.Fields("vsock vmw_vsock_virtio_transport_common vsock_loopback"),
		Files:   map[string]string{"/bin/sink": sink, "/bin/sandprof": filepath.Join(s.Tools[0], "sandprof")},
	}.Run(t, `
		sink arrived &
		until [ -e arrived ]; do sleep 0.1; done
		sandprof-agent run --id sent --endpoint vsock://1:4318 --serve vsock://:7000 --token t -- \
			sh -c 'sandprof-agent flush; sandprof report --token t vsock://1:7000 | sed "s/^/pulled /"'
		sandprof report --json arrived | tr -d ' \n' | sed 's/^/arrived /'`)
	for _, want := range []string{"pulled Sandbox sent (qemu microvm", `arrived {"sandboxes":[{"id":"sent"`, `"exit_code":0`, `"missing":0`} {
		if !strings.Contains(console, want) {
			t.Fatalf("the console lacks %s:\n%s", want, console)
		}
	}
}
