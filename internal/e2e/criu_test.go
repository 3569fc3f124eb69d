package e2e

import (
	"bytes"
	"cmp"
	"encoding/base64"
	"os"
	"os/exec"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"testing"

	"github.com/sandprof/sandprof/internal/rig"
	"github.com/sandprof/sandprof/report"
)

// Debian's CRIU does not start on kernels much newer than itself, so it runs in a machine with Debian's kernel.
func TestCRIUSavesTheAgentWithItsWorkload(t *testing.T) {
	t.Parallel()
	script, err := os.ReadFile("testdata/criu.sh")
	must(t, err)
	console := rig.VM{
		Programs: []string{"criu"},
		Modules:  strings.Fields("inet_diag unix_diag tcp_diag udp_diag netlink_diag af_packet_diag veth tun nfnetlink libcrc32c nf_tables"),
	}.Run(t, string(script))
	printed, packed, _ := strings.Cut(console, "profile ")
	own := map[string]float64{}
	for _, found := range regexp.MustCompile(`truth (\w+) (\d+)`).FindAllStringSubmatch(printed, -1) {
		ticks, _ := strconv.Atoi(found[2])
		own[found[1]] = float64(ticks) / 100
	}
	if t.Log(printed); len(own) != 3 {
		t.Fatal("the job was not restored twice")
	}
	s := rig.New(t, rig.Native)
	archive, err := base64.StdEncoding.DecodeString(strings.Fields(packed)[0])
	must(t, err)
	unpack := exec.Command("tar", "-x", "-C", s.Dir)
	unpack.Stdin = bytes.NewReader(archive)
	must(t, unpack.Run())

	got := reportOf(t, s, "out")
	if d := got.Delivery; d.Branches != 2 || d.Missing != 0 || d.Unfinished != 0 || len(got.BranchTree) != 3 {
		t.Fatalf("delivery is %s with the tree %s, want a past and two whole branches", asJSON(d), asJSON(got.BranchTree))
	}
	slices.SortFunc(got.BranchTree[1:], func(a, b report.Segment) int { return cmp.Compare(a.CPUSeconds, b.CPUSeconds) })
	for i, name := range []string{"past", "left", "right"} {
		// The job goes on waiting, in short processes, after it has read its clock.
		wantBetween(t, "CPU of the "+name, got.BranchTree[i].CPUSeconds, own[name]*0.95, own[name]*1.2+0.3)
	}
	wantNear(t, "CPU of the call that spans them", toolOf(t, got, "job").CPUSeconds, got.CPU.TotalSeconds, 0.15)
}
