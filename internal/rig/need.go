// Package rig runs real programs and real sandboxes for tests and benchmarks.
package rig

import (
	"fmt"
	"os"
	"os/exec"
	"testing"
)

// Missing skips the test for want of something, which make test then names.
// With TEST_REQUIRE_TOOLS set, as in CI, it fails the test instead.
func Missing(t testing.TB, what string) {
	t.Helper()
	if os.Getenv("TEST_REQUIRE_TOOLS") != "" {
		t.Fatalf("missing: %s", what)
	}
	if path := os.Getenv("TEST_SKIP_LOG"); path != "" {
		if err := appendLine(path, what); err != nil {
			t.Fatal(err)
		}
	}
	t.Skipf("missing: %s", what)
}

// Need returns the path of a program that the test cannot do without.
func Need(t testing.TB, program string) string {
	t.Helper()
	path, err := exec.LookPath(program)
	if err != nil {
		Missing(t, program)
	}
	return path
}

func appendLine(path, line string) error {
	log, err := os.OpenFile(path, os.O_WRONLY|os.O_APPEND|os.O_CREATE, 0o600)
	if err != nil {
		return err
	}
	defer log.Close()
	_, err = fmt.Fprintln(log, line)
	return err
}
