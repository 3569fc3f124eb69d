package jvm

import (
	"cmp"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"

	"golang.org/x/sys/unix"

	"github.com/sandprof/sandprof/internal/proc"
)

// Check says how the java on the PATH would give stacks, or why it would not. It starts no JVM.
func Check() (string, error) {
	java, err := exec.LookPath("java")
	if err != nil {
		return "", errors.New("there is no java on the PATH to try")
	}
	if err := unix.Access("/"+tmp, unix.W_OK); err != nil {
		return "", fmt.Errorf("attaching to a JVM needs a writable /tmp: %w", err)
	}
	for _, name := range []string{"JAVA_TOOL_OPTIONS", "JDK_JAVA_OPTIONS", "_JAVA_OPTIONS"} {
		if strings.Contains(os.Getenv(name), "-XX:+DisableAttachMechanism") {
			return "", fmt.Errorf("%s has -XX:+DisableAttachMechanism", name)
		}
	}
	resolved, _ := filepath.EvalSymlinks(java)
	return checkHome(filepath.Dir(filepath.Dir(cmp.Or(resolved, java))), findAsyncProfiler())
}

func checkHome(home, asyncProfiler string) (string, error) {
	release, _ := os.ReadFile(filepath.Join(home, "release"))
	value := func(key string) string {
		return strings.Trim(string(proc.Line(release, key+"=")), `"`)
	}
	name, modules := strings.TrimSpace("Java "+value("JAVA_VERSION")), value("MODULES")
	switch {
	case strings.Contains(strings.ToLower(value("JVM_VARIANT")), "openj9"):
		return "", errOpenJ9
	case modules == "":
		return name + ", through JFR if it has that", nil
	case strings.Contains(" "+modules+" ", " jdk.jfr "):
		return name + ", through JFR", nil
	case asyncProfiler != "":
		return name + ", through " + asyncProfiler + " if the JVM loads it without a warning", nil
	}
	return "", errors.New(name + " lacks the jdk.jfr module; add that, or install async-profiler")
}
