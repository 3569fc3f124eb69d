package e2e

import (
	"io/fs"
	"os"
	"path/filepath"
	"testing"

	"github.com/sandprof/sandprof/internal/rig"
	"github.com/sandprof/sandprof/report"
)

func TestClosedWindowsSurviveSIGKILLAndTearing(t *testing.T) {
	t.Parallel()
	withWorkloads(t, func(t *testing.T, s *rig.Sandbox) {
		p := s.Start(t, profiled("--idle-window 1s --export file --export stdout", "python3", "burn.py")...)
		seen := awaitReport(t, s, p, "five windows", func(now *report.Sandbox) bool { return now.Delivery.Windows >= 5 })
		p.Kill()

		// The log is a second witness of what was closed; the kill may fall between the two exports.
		logged, err := tryReport(s, p.Stdout.String(), "-")
		must(t, err)
		killed := reportOf(t, s, "out")
		if d := killed.Delivery; d.Windows < max(seen.Delivery.Windows, logged.Delivery.Windows-1) || d.Missing != 0 || d.Unfinished != 1 {
			t.Fatalf("delivery is %s; before the kill it was %s, and the log has %s", asJSON(d), asJSON(seen.Delivery), asJSON(logged.Delivery))
		}
		if killed.ExitCode != nil || killed.CPU.TotalSeconds < seen.CPU.TotalSeconds || stacksOf(t, s).under("burn") == 0 {
			t.Errorf("want no exit code, and the CPU and stacks of before; got %s", asJSON(killed))
		}

		path, size := newestFile(t, filepath.Join(s.Dir, "out"))
		must(t, os.Truncate(path, size-20))
		if d := reportOf(t, s, "out").Delivery; d.Windows != killed.Delivery.Windows-1 || d.Corrupt != 1 || d.Missing != 0 {
			t.Errorf("after tearing one of %d windows delivery is %s", killed.Delivery.Windows, asJSON(d))
		}
	})
}

// newestFile returns the file with contents that was written last.
func newestFile(t *testing.T, dir string) (path string, size int64) {
	var newest fs.FileInfo
	must(t, filepath.Walk(dir, func(candidate string, info fs.FileInfo, err error) error {
		if err == nil && info.Mode().IsRegular() && info.Size() > 0 && (newest == nil || info.ModTime().After(newest.ModTime())) {
			path, newest = candidate, info
		}
		return err
	}))
	return path, newest.Size()
}
