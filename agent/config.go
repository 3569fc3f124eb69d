// Package agent is the part of sandprof that runs in the guest. It looks at a
// workload at an adaptive rate, sums what it sees into windows, and exports them.
package agent

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"strconv"
	"syscall"
	"time"
)

// The names of the exports.
const (
	ExportFile   = "file"
	ExportStdout = "stdout"
	ExportStderr = "stderr"
)

// The values of Config.Trace.
const (
	// TraceOnGrowth, the default, adds short bursts to what is requested.
	TraceOnGrowth  = "growth"
	TraceOnRequest = "request"
	TraceAlways    = "always"
)

// DefaultCPUBudget is the share of one core that the agent may use unless told otherwise.
const DefaultCPUBudget = 0.02

// Config holds the agent's settings. A zero field means its default.
type Config struct {
	// Out is the folder of the file export. Naming one turns that export on.
	Out     string
	Exports []string
	MaxDisk int64

	// ID names the sandbox.
	ID     string
	Labels map[string]string

	// IdleWindow is how long the platform lets a sandbox idle before it freezes it.
	IdleWindow time.Duration
	// Rate fixes the stack rate, in hertz.
	Rate      float64
	CPUBudget float64
	// NoCPUTimers keeps timers off the CPU clocks of a quiet workload, which they make coarser.
	NoCPUTimers bool
	// Checkpoints is window.CheckpointsFull or window.CheckpointsIncremental.
	Checkpoints string
	// NoPythonHook keeps the hook out of the workload's Python processes.
	NoPythonHook bool
	// Trace says when the hook traces allocations.
	Trace string
	// Quiet turns off the summary that is printed to a terminal.
	Quiet bool
}

// outFolder returns the folder of the file export.
func (c *Config) outFolder() string {
	if c.Out != "" {
		return c.Out
	}
	return filepath.Join(os.TempDir(), "sandprof-"+strconv.Itoa(os.Geteuid()))
}

// makePrivate creates a folder in a place that others can write, and makes sure
// that it is not one that somebody else put there.
func makePrivate(folder string) error {
	if err := os.Mkdir(folder, 0o700); err != nil && !errors.Is(err, fs.ErrExist) {
		return err
	}
	info, err := os.Lstat(folder)
	if err != nil {
		return err
	}
	if stat, ok := info.Sys().(*syscall.Stat_t); !ok || !info.IsDir() || int(stat.Uid) != os.Geteuid() {
		return fmt.Errorf("%s is not a folder of this user's", folder)
	}
	return nil
}
