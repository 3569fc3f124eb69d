package rig

import (
	"fmt"
	"io/fs"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"sync"
	"testing"
)

// Root returns the top folder of the checkout that holds the working directory.
var Root = sync.OnceValues(func() (string, error) {
	output, err := exec.Command("go", "env", "GOMOD").Output()
	if err != nil {
		return "", fmt.Errorf("find the module: %w", err)
	}
	return filepath.Dir(strings.TrimSpace(string(output))), nil
})

// Build runs make build, which alone knows the flags, with dir as its output folder.
// With arguments, such as agent GOARCH=arm64, it makes those instead.
func Build(dir string, arguments ...string) error {
	if len(arguments) == 0 {
		arguments = []string{"build"}
	}
	root, err := Root()
	if err != nil {
		return err
	}
	cmd := exec.Command("make", append([]string{"-C", root, "BIN=" + dir}, arguments...)...)
	cmd.Env = append(os.Environ(), "MAKEFLAGS=", "GOFLAGS=")
	if output, err := cmd.CombinedOutput(); err != nil {
		return fmt.Errorf("make build: %w\n%s", err, output)
	}
	return nil
}

// binDir is set by Main.
var binDir string

// Main is the TestMain of a package that uses Bin or New.
func Main(m *testing.M) {
	var err error
	if binDir, err = TempDir(); err != nil {
		panic(err)
	}
	m.Run()
	_ = os.RemoveAll(binDir) // The tests' result stands either way.
}

var buildOnce = sync.OnceValue(func() error {
	if err := Build(binDir); err != nil {
		return err
	}
	return declareSources()
})

// Bin returns the folder that holds sandprof-agent and sandprof, built once for all of a package's tests.
func Bin(t testing.TB) string {
	t.Helper()
	if binDir == "" {
		t.Fatal("the package's TestMain must call rig.Main")
	}
	Need(t, "make")
	if err := buildOnce(); err != nil {
		t.Fatal(err)
	}
	return binDir
}

// declareSources stats every source file. The go command caches a test's result
// until a file that it looked at changes, and cannot see what make read.
func declareSources() error {
	root, err := Root()
	if err != nil {
		return err
	}
	return filepath.WalkDir(root, func(path string, entry fs.DirEntry, err error) error {
		if err != nil {
			return err
		}
		switch entry.Name() {
		case ".git", "bin", "dist", "out", "node_modules":
			if entry.IsDir() {
				return filepath.SkipDir
			}
		}
		_, _ = os.Stat(path)
		return nil
	})
}

// TempDir makes a temporary folder that every user in a sandbox may use.
func TempDir() (string, error) {
	dir, err := os.MkdirTemp("", "sandprof-rig-")
	if err != nil {
		return "", err
	}
	return dir, os.Chmod(dir, os.ModeSticky|0o777)
}
