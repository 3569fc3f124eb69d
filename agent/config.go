// Package agent is the part of sandprof that runs in the guest. It looks at a
// workload at an adaptive rate, sums what it sees into windows, and exports them.
package agent

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"syscall"
	"time"
)

// The names of the exports.
const (
	ExportFile   = "file"
	ExportStdout = "stdout"
	ExportStderr = "stderr"
	// These deliver from the output folder, so they turn the file export on.
	ExportOTLP      = "otlp"
	ExportPyroscope = "pyroscope"
)

// NoProvider is the Config.Provider that turns the detection of one off.
const NoProvider = "none"

// NoDeadline is the Config.Deadline that turns the provider's off.
const NoDeadline time.Duration = -1

// TraceparentVariable holds the place in a trace from which a run or a mark is made.
const TraceparentVariable = "TRACEPARENT"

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

	// Endpoint turns the OTLP export on. It and the rest of this group take the place of the OTEL_* variables.
	Endpoint, Protocol, Compression string
	Signals                         []string
	// Headers are NAME=VALUE.
	Headers []string

	// Pyroscope is a server's URL, and turns that export on.
	Pyroscope, PyroscopeUser, PyroscopePassword, PyroscopeTenant string
	PyroscopeHeaders                                             []string

	// These serve both.
	CAFiles                      []string
	ClientCert, ClientKey, Proxy string
	Timeout                      time.Duration

	// Serve is an address at which those who have Token can pull the profile.
	Serve, Token string

	// ID names the sandbox. It, Provider and Tier take the place of what is detected.
	ID, Provider, Tier string
	Labels             map[string]string

	// IdleWindow is how long the platform lets a sandbox idle before it freezes it.
	IdleWindow time.Duration
	// Deadline is how long from now the platform lets the sandbox live.
	Deadline time.Duration
	// Rate fixes the stack rate, in hertz.
	Rate      float64
	CPUBudget float64
	// NoCPUTimers keeps timers off the CPU clocks of a quiet workload, which they make coarser.
	NoCPUTimers bool
	// Checkpoints is window.CheckpointsFull or window.CheckpointsIncremental.
	Checkpoints string
	// NoPythonHook keeps the hook out of the workload's Python processes.
	NoPythonHook bool
	// NoNodeHook does the same for Node, and NoJVM keeps the agent from attaching to a JVM.
	NoNodeHook, NoJVM bool
	// NoPerf turns perf events off, and eBPF with them. NoEBPF turns only that off.
	NoPerf, NoEBPF bool
	// Ptrace allows brief stops of native code, where perf events are missing.
	Ptrace bool
	// GoPprof lists addresses at which Go programs of the workload serve net/http/pprof.
	GoPprof []string
	// Uploads is a further address at which Pyroscope SDKs in the sandbox can upload.
	Uploads string
	// Trace says when the hook traces allocations.
	Trace string
	// Quiet turns off the summary that is printed to a terminal.
	Quiet bool
}

func (c *Config) usesFolder() bool {
	return len(c.Exports) == 0 || c.wants(ExportFile, c.Out) || c.usesNetwork()
}

// outFolder returns the folder of the file export.
func (c *Config) outFolder() string {
	if c.Out != "" {
		return c.Out
	}
	return filepath.Join(os.TempDir(), "sandprof-"+strconv.Itoa(os.Geteuid()))
}

func (c *Config) wants(export, address string) bool {
	return address != "" || slices.Contains(c.Exports, export)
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
