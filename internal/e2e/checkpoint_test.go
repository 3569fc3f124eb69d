package e2e

import (
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/sandprof/sandprof/internal/rig"
)

func TestX(t *testing.T) {
	for _, mode := range []string{"busy", "idle"} {
		s := rig.New(t, rig.Runsc)
		addWorkloads(t, s)
		p := s.Start(t, profiled("", "python3", "branching.py", mode)...)
		must(t, p.Until("w", func() bool { return strings.Contains(p.Stderr.String(), "waiting") }))
		time.Sleep(time.Second)
		t0 := time.Now()
		snap := p.Checkpoint(t)
		t.Log(time.Since(t0))
		for _, name := range []string{"left", "right"} {
			must(t, os.WriteFile(filepath.Join(s.Dir, "orders"), []byte(name), 0o644))
			r := snap.Restore(t).Wait(t)
			t.Log(r, time.Since(t0))
			t.Log(truth(t, s, name))
		}
		t.Log(string(sandprof(t, s, "report", "out")))
		exec.Command("cp", "-r", s.Dir+"/out", "/tmp/br-"+mode).Run()
	}
}
