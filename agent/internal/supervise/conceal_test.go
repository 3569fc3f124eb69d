package supervise

import (
	"io"
	"os"
	"strings"
	"testing"
)

func TestConcealReachesEveryVariable(t *testing.T) {
	if os.Getenv("CONCEAL") != "" {
		Conceal(nil, 0, func(entry string) bool { return strings.HasPrefix(entry, "SECRET") })
		shown, _ := os.ReadFile("/proc/self/environ")
		_, _ = os.Stdout.Write(shown)
		return
	}
	self, err := os.Executable()
	if err != nil {
		t.Fatal(err)
	}
	output, input, err := os.Pipe()
	if err != nil {
		t.Fatal(err)
	}
	defer output.Close()
	// Package exec would drop the repeats.
	env := []string{"CONCEAL=1", "A=1", "A=2", "", "bare", "bare", "SECRET=hush", "SECRET2=hush", "SECRET=hush"}
	child, err := os.StartProcess(self, []string{self, "-test.run=^" + t.Name() + "$"}, &os.ProcAttr{Env: env, Files: []*os.File{nil, input, input}})
	if _ = input.Close(); err != nil {
		t.Fatal(err)
	}
	shown, _ := io.ReadAll(output)
	_, _ = child.Wait()
	if want := strings.ReplaceAll(strings.Join(env, "\x00"), "hush", "****"); !strings.HasPrefix(string(shown), want) {
		t.Errorf("the kernel shows %q, want %q", shown, want)
	}
}
