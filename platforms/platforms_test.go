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

func TestDetectTier(t *testing.T) {
	for name, c := range map[string]struct {
		root fs.FS
		want Tier
	}{
		"a host":                  {machine(firstPIDNamespace, "proc/version", "Linux version 6.12.0"), None},
		"a machine from an image": {machine(firstPIDNamespace, ".dockerenv", ""), None},
		"a container":             {machine("pid:[4026532301]"), Container},
		"gVisor of 2022":          {machine("pid:[158]", "proc/version", "Linux version 4.4.0 #1 SMP Sun Jan 10 15:06:54 PST 2016"), GVisor},
		"gVisor of 2026":          {machine("pid:[2]", "proc/version", "Linux version 4.19.0-gvisor #1 SMP"), GVisor},
		"no proc":                 {fstest.MapFS{}, None},
	} {
		if got := DetectTier(c.root); got != c.want {
			t.Errorf("%s is %q, want %q", name, got, c.want)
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
