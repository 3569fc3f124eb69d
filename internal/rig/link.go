package rig

import (
	"fmt"
	"strconv"
	"testing"
)

// The addresses at the two ends of a Link.
const (
	NearAddress = "192.0.2.1"
	FarAddress  = "192.0.2.2"
)

// Link makes two network namespaces that are joined to each other and to
// nothing else, and returns their paths, for Sandbox.Network.
func Link(t testing.TB) (near, far string) {
	t.Helper()
	Need(t, "ip")
	Need(t, "nsenter")
	dir := Dir(t)
	// A namespace lasts as long as the process that holds it.
	hold := func() int {
		holder := (&Sandbox{Place: Native, Dir: dir, PID1: true}).Start(t, "sh", "-c", "echo held; exec cat")
		holder.Await(t, "held")
		return holder.Pid()
	}
	nearPid, farPid := hold(), hold()
	near, far = fmt.Sprintf("/proc/%d/ns/net", nearPid), fmt.Sprintf("/proc/%d/ns/net", farPid)

	configure := func(namespace, script string) {
		if result := (&Sandbox{Place: Native, Dir: dir, Network: namespace}).Run(t, "sh", "-ec", script); result.Code != 0 {
			t.Fatalf("%s: %s", script, result.Stderr)
		}
	}
	configure(near, "ip link add eth0 type veth peer name eth0 netns "+strconv.Itoa(farPid))
	for namespace, address := range map[string]string{near: NearAddress, far: FarAddress} {
		configure(namespace, "ip address add "+address+"/24 dev eth0; ip link set eth0 up; ip link set lo up")
	}
	return near, far
}
