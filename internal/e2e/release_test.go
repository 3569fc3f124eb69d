//go:build release

package e2e

import (
	"debug/elf"
	"debug/macho"
	"os"
	"path/filepath"
	"runtime"
	"strings"
	"testing"

	"github.com/sandprof/sandprof/internal/rig"
)

// mainJob profiles a program with the programs on PATH, away from any checkout, and prints where its CPU went.
const mainJob = `cd "$(mktemp -d -p "$PWD")"
printf 'import time\ndef spin():\n    while time.process_time() < 0.7: pass\nspin()\n' >job.py
sandprof-agent run --out profile -- /usr/bin/python3 job.py
sandprof flamegraph -o flame.html profile; test -s flame.html
sandprof-agent --version; sandprof report --price e2b profile`

func wantMainJob(t *testing.T, output string) {
	t.Helper()
	if !strings.Contains(output, "spin") || !strings.Contains(output, "e2b") {
		t.Errorf("the report lacks the function or the price:\n%s", output)
	}
}

// clone returns a clone of what is committed.
func clone(t *testing.T, name string) string {
	root, err := rig.Root()
	must(t, err)
	dir := filepath.Join(t.TempDir(), name)
	shell(t, root, `git init -q "$1"; git -C "$1" fetch -q --tags "file://$PWD" HEAD; git -C "$1" checkout -q FETCH_HEAD`, dir)
	return dir
}

func TestReleaseFromAClone(t *testing.T) {
	source, work := clone(t, "sandprof"), t.TempDir()
	// The second make has no Go on its path, as under sudo.
	shell(t, source, `make build; PATH=/usr/bin:/bin make install PREFIX="$1/made"; GOBIN="$1/plain" GOFLAGS= go install ./cmd/...; rm -rf "$PWD"`, work)
	for _, bin := range []string{"made/bin", "plain"} {
		wantMainJob(t, shell(t, work, `PATH=$PWD/$1:/usr/bin:/bin; `+mainJob, bin))
	}
	// What docs/install.md says that go install lacks.
	const ignored = `trap '' HUP PIPE; "$@" grep SigIgn /proc/self/status`
	bare := shell(t, work, ignored, "env")
	for bin, same := range map[string]bool{"made/bin": true, "plain": false} {
		if got := shell(t, work, ignored, bin+"/sandprof-agent", "run", "--out", "out", "--"); (got == bare) != same {
			t.Errorf("%s: the workload has %q, and %q without an agent", bin, got, bare)
		}
	}
}

func TestReleasePackages(t *testing.T) {
	first, second := clone(t, "sandprof"), clone(t, "another folder")
	shell(t, first, "make dist")
	// Nothing is shared with the first build: not even Go's cache.
	shell(t, second, `umask 077; chmod -R go= .; find . -exec touch -d 2001-02-03 {} +
		TZ=Asia/Tokyo GOAMD64=v3 GOCACHE="$1" GOGC=400 make dist`, t.TempDir())
	dist := first + "/dist"
	if sums := shell(t, dist, `sha256sum --check "$1"`, second+"/dist/SHA256SUMS"); strings.Count(sums, ": OK\n") != 7 {
		t.Errorf("the builds have these in common:\n%s", sums)
	}
	work := t.TempDir()
	shell(t, work, `for p in {linux,darwin}_{amd64,arm64}; do mkdir $p; tar -C $p --strip-components=1 -xzf "$1"/sandprof_*_$p.tar.gz; done`, dist)

	t.Run("archives", func(t *testing.T) {
		wantMachines(t, work)
		wantMainJob(t, shell(t, work, `PATH=$PWD/linux_$1/bin:/usr/bin:/bin; test -s linux_$1/share/zsh/site-functions/_sandprof; `+mainJob, runtime.GOARCH))
	})
	t.Run("deb", func(t *testing.T) {
		// dpkg installs into a root of its own.
		wantMainJob(t, shell(t, work, `mkdir -p root/var/lib/dpkg/{info,updates}; touch root/var/lib/dpkg/status
			dpkg=(dpkg --root="$PWD/root" --log=/dev/null --force-not-root --force-bad-path); "${dpkg[@]}" --install "$1"/sandprof_*_$2.deb >/dev/null
			test -z "$("${dpkg[@]}" --verify)"; test -s root/usr/share/zsh/vendor-completions/_sandprof
			(PATH=$PWD/root/usr/bin:/usr/bin:/bin; `+mainJob+`)
			"${dpkg[@]}" --purge sandprof >/dev/null; test ! -e root/usr`, dist, runtime.GOARCH))
	})
	t.Run("Dockerfile", func(t *testing.T) {
		const user = "FROM scratch\nCOPY --from=localhost/sandprof /sandprof-agent /sandprof /usr/local/bin/\n"
		must(t, os.WriteFile(work+"/Dockerfile", []byte(user), 0o644))
		wantMainJob(t, shell(t, work, `buildah=("$2" --root "$PWD/images" --runroot "$PWD/run" --storage-driver vfs)
			build() { "${buildah[@]}" build --quiet --isolation chroot --pull-never "$@" >/dev/null; }
			build --platform linux/arm64 --output type=local,dest=arm64 "$1"; cmp arm64/sandprof-agent linux_arm64/bin/sandprof-agent
			build --tag sandprof "$1"; mkdir context; build --file Dockerfile --output type=local,dest=image context
			PATH=$PWD/image/usr/local/bin:/usr/bin:/bin; `+mainJob, dist, rig.Need(t, "buildah")))
	})
}

func wantMachines(t *testing.T, unpacked string) {
	for arch, want := range map[string]struct {
		linux elf.Machine
		macOS macho.Cpu
	}{"amd64": {elf.EM_X86_64, macho.CpuAmd64}, "arm64": {elf.EM_AARCH64, macho.CpuArm64}} {
		for _, program := range []string{"sandprof", "sandprof-agent"} {
			file, err := elf.Open(unpacked + "/linux_" + arch + "/bin/" + program)
			must(t, err)
			if file.Machine != want.linux || file.Section(".interp") != nil || file.Section(".dynamic") != nil {
				t.Errorf("%s is not a static program for %s", program, arch)
			}
			must(t, file.Close())
		}
		file, err := macho.Open(unpacked + "/darwin_" + arch + "/bin/sandprof")
		must(t, err)
		if file.Cpu != want.macOS {
			t.Errorf("the program for macOS on %s is for %v", arch, file.Cpu)
		}
		must(t, file.Close())
	}
}
