package tier

import (
	"bytes"
	"compress/gzip"
	"errors"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/klauspost/compress/zstd"

	"github.com/sandprof/sandprof/internal/rig"
)

func TestFindKernel(t *testing.T) {
	boot := t.TempDir()
	if _, err := findKernel(boot, "6.1"); err == nil || !strings.Contains(err.Error(), "--kernel") {
		t.Errorf("in an empty folder: %v", err)
	}
	for i, name := range []string{"vmlinuz-6.1", "vmlinuz-6.9", "vmlinuz-6.12", "initrd.img-6.12"} {
		path, at := filepath.Join(boot, name), time.Unix(int64(1000+i), 0)
		if err := errors.Join(os.WriteFile(path, nil, 0o600), os.Chtimes(path, at, at)); err != nil {
			t.Fatal(err)
		}
	}
	for running, want := range map[string]string{"6.1": "vmlinuz-6.1", "7.0": "vmlinuz-6.12"} {
		if got, err := findKernel(boot, running); err != nil || filepath.Base(got) != want {
			t.Errorf("under %s: %s and %v, want %s", running, got, err, want)
		}
	}
}

func TestCompressedModulesComeAfterThoseTheyNeed(t *testing.T) {
	kernel := rig.Kernel(t)
	image, err := os.ReadFile(kernel)
	if err != nil {
		t.Fatal(err)
	}
	files := moduleFiles(kernel, releaseOf("unnamed", image))
	code, err := os.ReadFile(files["virtiofs"])
	if err != nil {
		t.Fatal(err)
	}
	var zipped bytes.Buffer
	writer := gzip.NewWriter(&zipped)
	_, _ = writer.Write(code)
	_ = writer.Close()
	for extension, packed := range map[string][]byte{".gz": zipped.Bytes(), ".zst": zstd.EncodeTo(nil, code)} {
		path := filepath.Join(t.TempDir(), "virtiofs.ko"+extension)
		if err := os.WriteFile(path, packed, 0o600); err != nil {
			t.Fatal(err)
		}
		modules, err := addModules(nil, map[string]string{"virtiofs": path, "fuse": files["fuse"]}, "busybox", "virtiofs", "built_in", "fuse")
		if err != nil || len(modules) != 2 || modules[0].name != "fuse" || !slices.Equal(modules[1].code, code) {
			t.Errorf("%s: %d modules, and %v", extension, len(modules), err)
		}
	}
}
