package platforms

import (
	"io/fs"
	"strings"
	"testing"
	"testing/fstest"
)

func machine(namespace string, files ...string) fstest.MapFS {
	root := fstest.MapFS{"proc/self/ns/pid": {Data: []byte(namespace), Mode: fs.ModeSymlink}}
	for i := 0; i < len(files); i += 2 {
		root[files[i]] = &fstest.MapFile{Data: []byte(files[i+1])}
	}
	return root
}

func TestDetect(t *testing.T) {
	const own, mounts = "pid:[4026532301]", "proc/self/mountinfo"
	for want, roots := range map[string][]fs.FS{
		"none ": {
			machine(firstPIDNamespace, "proc/version", "Linux version 6.12.0", ".dockerenv", ""), fstest.MapFS{},
			machine(firstPIDNamespace, "sys/class/dmi/id/sys_vendor", "Amazon EC2", mounts, "1 2 0:3 / /x rw - fuse sysboxfs rw"),
		},
		"container ":       {machine(own, acpiTable, "FIRECK")},
		"container runc":   {machine(own, mounts, "9 8 0:5 /sys /proc/sys ro,nosuid - proc proc rw")},
		"container sysbox": {machine(own, mounts, "9 8 0:5 /proc/sys /proc/sys ro,nosuid - fuse sysboxfs rw")},
		"gvisor runsc": {
			machine("pid:[158]", "proc/version", "Linux version 4.4.0 #1 SMP Sun Jan 10 15:06:54 PST 2016"),
			machine("pid:[2]", "proc/version", "Linux version 4.19.0-gvisor #1 SMP"),
		},
		"microvm kata": {
			machine(own, "proc/cmdline", "reboot=k systemd.unit=kata-containers.target"), machine(own, mounts, "9 8 0:5 / / rw - virtiofs kataShared rw"),
		},
		"microvm firecracker": {machine(firstPIDNamespace, acpiTable, "FACP\x14\x01FIRECKFCVMFADT"), machine(firstPIDNamespace, "proc/cmdline", "reboot=k pci=off")},
		"microvm cloud-hypervisor": {
			machine(firstPIDNamespace, acpiTable, "FACP\x14\x01CLOUDHCHFACP"),
			machine(firstPIDNamespace, "sys/class/dmi/id/sys_vendor", "Cloud Hypervisor\n", "proc/cmdline", "reboot=k"),
		},
		"microvm qemu": {machine(firstPIDNamespace, acpiTable, "FACPBOCHS BXPC"), machine(firstPIDNamespace, "sys/class/dmi/id/sys_vendor", "QEMU")},
	} {
		for i, root := range roots {
			if got := Detect(root); string(got.Tier)+" "+got.Runtime != want || IsGVisor(root) != (got.Tier == GVisor) {
				t.Errorf("case %d is %+v, want %s", i, got, want)
			}
		}
	}
}

func TestDetectProvider(t *testing.T) {
	seen := map[string]bool{"agentcore": true, "agent-sandbox": true, "cubesandbox": true} // they have no sign
	for _, c := range []struct{ has, runtime, provider, id string }{
		{"E2B_SANDBOX=true E2B_SANDBOX_ID=old /run/e2b/.E2B_SANDBOX_ID=new", Firecracker, "e2b", "new"},
		{"/.e2b=x E2B_SANDBOX_ID=i1", "", "e2b", "i1"},
		{"E2B_SANDBOX=true", CloudHypervisor, "", "box-"},
		{"E2B_SANDBOX=false E2B_SANDBOX_ID=elsewhere", "", "", "box-"},
		{"DAYTONA_SANDBOX_USER=u DAYTONA_SANDBOX_ID=d1", Sysbox, "daytona", "d1"},
		{"MODAL_TASK_ID=ta MODAL_SANDBOX_ID=sb", Runsc, "modal", "sb"},
		{"/vercel/sandbox=x HOME=/home/vercel-sandbox", "", "vercel", "box-"},
		{"/vercel/sandbox=x HOME=/root", "", "", "box-"},
		{"CLOUDFLARE_APPLICATION_ID=a CLOUDFLARE_DURABLE_OBJECT_ID=o", "", "cloudflare", "o"},
		{"NF_PROJECT_ID=p NF_OBJECT_ID=web", Kata, "northflank", "web-box-"},
		{"BL_WORKSPACE=w BL_NAME=n", "", "blaxel", "n"},
		{"BL_WORKSPACE=w", "", "", "box-"},
		{"/opt/opensandbox/execd=x OPENSANDBOX_ID=s", "", "opensandbox", "s"},
		{"FLY_APP_NAME=a FLY_REGION=r FLY_MACHINE_ID=m", "", "fly", "m"},
		{"FLY_APP_NAME=a FLY_REGION=r /.sprite/api.sock=x", "", "sprites", "box-"},
	} {
		root, variables := machine(firstPIDNamespace, "proc/sys/kernel/hostname", "box"), map[string]string{}
		for word := range strings.FieldsSeq(c.has) {
			if name, value, _ := strings.Cut(word, "="); name[0] == '/' {
				root[name[1:]] = &fstest.MapFile{Data: []byte(value + "\n")}
			} else {
				variables[name] = value
			}
		}
		getenv := func(name string) string { return variables[name] }
		p, _ := DetectProvider(root, getenv, c.runtime)
		if id := p.SandboxID(root, getenv); p.Name != c.provider || id != c.id && (!strings.HasSuffix(c.id, "-") || !strings.HasPrefix(id, c.id)) {
			t.Errorf("%s gives %q with the id %q", c.has, p.Name, id)
		}
		seen[p.Name] = true
	}
	for _, p := range Providers() {
		if !seen[p.Name] {
			t.Errorf("%s has no case", p.Name)
		}
	}
}

func TestSandboxIDTellsSandboxesOfOneNameApart(t *testing.T) {
	id := func(boot, namespace, started string) string {
		stat := "1 (a) b) S" + strings.Repeat(" 0", 18) + " " + started + " 0 0"
		return SandboxID(machine(namespace, "proc/sys/kernel/hostname", "box\n", "proc/sys/kernel/random/boot_id", boot, "proc/1/stat", stat))
	}
	first := id("a", "pid:[1]", "7")
	if again := id("a", "pid:[1]", "7"); again != first || !strings.HasPrefix(first, "box-") {
		t.Errorf("one sandbox is named %q and %q", first, again)
	}
	for _, other := range []string{id("b", "pid:[1]", "7"), id("a", "pid:[2]", "7"), id("a", "pid:[1]", "8")} {
		if other == first {
			t.Errorf("two sandboxes are both named %q", first)
		}
	}
}
