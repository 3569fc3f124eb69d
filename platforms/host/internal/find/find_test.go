package find

import (
	"strings"
	"testing"
)

func TestIdentify(t *testing.T) {
	for line, want := range map[string]claim{
		"runc --root /r run --bundle /b web":              {role: runc, id: "web", stays: true},
		"runc run web -d":                                 {role: runc, id: "web"},
		"runc exec web run":                               {},
		"runsc --network=none do ls":                      {role: runsc, stays: true},
		"containerd-shim-runsc-v1 -id pod":                {role: runscShim, id: "pod", stays: true},
		"conmon -c web --exec":                            {role: containerShim, id: "web"},
		"qemu-system-x86_64 -name a,,b,process=c":         {role: qemu, id: "a,b"},
		"firecracker --api-sock /tmp/fc-i123-x.sock":      {role: firecracker, id: "fc-i123-x"},
		"firecracker-v1.9.0-x86_64 --api-sock=/tmp/api.s": {role: firecracker},
		"firecracker --version":                           {},
		"cloud-hypervisor --api-socket fd=3":              {role: cloudHypervisor},
		"less firecracker":                                {},
	} {
		if got := identify(strings.Fields(line)); got.role != want.role || got.id != want.id || got.stays != want.stays {
			t.Errorf("%s: got %+v, want %+v", line, got, want)
		}
	}
}

func TestContainerIn(t *testing.T) {
	for _, c := range []struct{ branch, likely, id, own string }{
		{"/default/web/child", "web", "web", "/default/web"},
		{"/system.slice/runc-web.scope/init.scope", "", "web", "/system.slice/runc-web.scope"},
		{"/docker-like/syscont-cgroup-root/x", "docker-like", "docker-like", "/docker-like"},
		{"/", "web", "", ""},
	} {
		if id, own := containerIn(c.branch, c.likely); id != c.id || own != c.own {
			t.Errorf("%s: got %q in %q", c.branch, id, own)
		}
	}
}

func FuzzArguments(f *testing.F) {
	f.Add("runc run")
	f.Add("qemu-kvm -name =,,")
	f.Add("/a/docker-b.scope")
	f.Fuzz(func(t *testing.T, text string) {
		identify(strings.Split(text, " "))
		if _, own := containerIn(text, "b"); !strings.HasPrefix(text, own) {
			t.Errorf("%q is not above %q", own, text)
		}
	})
}
