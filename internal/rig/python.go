package rig

import (
	"cmp"
	"encoding/json"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"slices"
	"sync"
	"testing"
)

// supportedPythons are the builds that a full test run must cover.
var supportedPythons = []string{"3.8", "3.9", "3.10", "3.11", "3.12", "3.13", "3.13t", "3.14", "3.14t", "3.15"}

// Interpreter is an installed CPython 3.
type Interpreter struct {
	// Path is the real executable, never a shim or a link.
	Path         string
	Minor, Micro int
	FreeThreaded bool
	// Library is the libpython that the executable loads, or empty if it is linked statically.
	Library string
	// Prefix is the installation's root, which a copy of the executable needs as PYTHONHOME.
	Prefix string
	// Include is the folder of the C headers, which may not be installed.
	Include string
}

// Build names the version, such as "3.12" or, free-threaded, "3.14t".
func (i Interpreter) Build() string {
	if i.FreeThreaded {
		return fmt.Sprintf("3.%dt", i.Minor)
	}
	return fmt.Sprintf("3.%d", i.Minor)
}

// String is a name for a subtest, such as "3.12.1-shared".
func (i Interpreter) String() string {
	name := fmt.Sprintf("3.%d.%d", i.Minor, i.Micro)
	if i.FreeThreaded {
		name += "t"
	}
	if i.Library != "" {
		return name + "-shared"
	}
	return name + "-static"
}

func (i Interpreter) supported() bool {
	return slices.Contains(supportedPythons, fmt.Sprintf("3.%d", i.Minor))
}

// Python returns the executable of one supported interpreter that has the GIL:
// python3 on the PATH if that is one, else the newest.
func Python(t testing.TB) string {
	t.Helper()
	ordinary := func(i Interpreter) bool { return i.supported() && !i.FreeThreaded }
	if python, ok := defaultPython(); ok && ordinary(python) {
		return python.Path
	}
	for _, python := range slices.Backward(installedPythons()) {
		if ordinary(python) {
			return python.Path
		}
	}
	Missing(t, "python3")
	return ""
}

// Pythons returns every supported interpreter on the PATH, under pyenv, and in
// TEST_PYTHONS, a colon-separated list of executables; oldest first. Each
// supported build that is absent becomes a subtest that calls Missing.
func Pythons(t testing.TB) []Interpreter {
	t.Helper()
	found := slices.DeleteFunc(slices.Clone(installedPythons()), func(i Interpreter) bool { return !i.supported() })
	if len(found) == 0 {
		Missing(t, "python3")
	}
	test, ok := t.(*testing.T)
	for _, build := range supportedPythons {
		if ok && !slices.ContainsFunc(found, func(i Interpreter) bool { return i.Build() == build }) {
			test.Run(build, func(t *testing.T) { Missing(t, "python"+build) })
		}
	}
	return found
}

// OldPythons returns the installed interpreters from before the supported range.
func OldPythons() []Interpreter {
	return slices.DeleteFunc(slices.Clone(installedPythons()), func(i Interpreter) bool { return i.Minor >= 8 })
}

var defaultPython = sync.OnceValues(func() (Interpreter, bool) { return describePython("python3") })

var installedPythons = sync.OnceValue(func() []Interpreter {
	var found []Interpreter
	known := func(path string) bool {
		return slices.ContainsFunc(found, func(i Interpreter) bool { return i.Path == path })
	}
	for _, candidate := range pythonCandidates() {
		if path, err := filepath.EvalSymlinks(candidate); err != nil || known(path) {
			continue
		}
		if python, ok := describePython(candidate); ok && !known(python.Path) {
			found = append(found, python)
		}
	}
	slices.SortStableFunc(found, func(a, b Interpreter) int {
		return cmp.Or(cmp.Compare(a.Minor, b.Minor), cmp.Compare(a.Micro, b.Micro))
	})
	return found
})

var pythonName = regexp.MustCompile(`^python3(\.\d+t?)?$`)

func pythonCandidates() []string {
	candidates := filepath.SplitList(os.Getenv("TEST_PYTHONS"))
	pyenv := cmp.Or(os.Getenv("PYENV_ROOT"), filepath.Join(os.Getenv("HOME"), ".pyenv"))
	folders, _ := filepath.Glob(filepath.Join(pyenv, "versions", "*", "bin"))
	for _, folder := range append(folders, filepath.SplitList(os.Getenv("PATH"))...) {
		if folder == filepath.Join(pyenv, "shims") {
			continue // slow to start, and they lead to the same interpreters
		}
		entries, _ := os.ReadDir(folder)
		for _, entry := range entries {
			if pythonName.MatchString(entry.Name()) {
				candidates = append(candidates, filepath.Join(folder, entry.Name()))
			}
		}
	}
	return candidates
}

const describeScript = `
import json, os, sys, sysconfig
assert sys.implementation.name == "cpython"
maps = open("/proc/self/maps").read().splitlines() if os.path.exists("/proc/self/maps") else []
print(json.dumps({
    "Path": os.path.realpath(sys.executable),
    "Minor": sys.version_info.minor,
    "Micro": sys.version_info.micro,
    "FreeThreaded": bool(sysconfig.get_config_var("Py_GIL_DISABLED")),
    "Library": next((line.split(None, 5)[5] for line in maps if "/libpython3." in line), ""),
    "Prefix": sys.base_prefix,
    "Include": sysconfig.get_path("include"),
}))`

func describePython(program string) (python Interpreter, ok bool) {
	output, err := exec.Command(program, "-I", "-c", describeScript).Output()
	if err != nil || json.Unmarshal(output, &python) != nil {
		return Interpreter{}, false
	}
	return python, true
}
