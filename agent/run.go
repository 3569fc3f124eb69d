package agent

import (
	"encoding/json"
	"math/rand/v2"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"

	"golang.org/x/sys/unix"

	"github.com/sandprof/sandprof/agent/internal/control"
	"github.com/sandprof/sandprof/agent/internal/supervise"
	"github.com/sandprof/sandprof/platforms"
)

const orderVariable = "SANDPROF_SAMPLER_ORDER"

// order is what the supervisor tells the sampler.
type order struct {
	Config    Config
	Program   string
	Address   string
	WhyNoHook string
}

// Run runs a command under the profiler, and ends this process as the command
// ended. It returns only with Check's error. If profiling cannot start, the command runs without it.
//
// It must be called on the main thread, by a program whose main function first
// calls RunSampler.
func Run(config Config, args []string) error {
	workload := supervise.Workload{Args: args, Env: withoutSecrets(os.Environ())}
	// First, since a run inside another has lost the secrets that its settings need.
	if joinOuterAgent(config, args) {
		supervise.Exec(workload)
	}
	if err := config.Check(); err != nil {
		return err
	}
	mountProc()
	address := control.WellKnown + "/" + strconv.FormatUint(rand.Uint64(), 16) //nolint:gosec // a name, not a secret
	wrapped := workload
	var whyNoHook string
	wrapped.Env, whyNoHook = withHook(config, withVariable(workload.Env, control.Variable, address))
	wrapped.Env = withNodeHook(config, wrapped.Env, args)

	text, err := json.Marshal(order{Config: config, Program: filepath.Base(args[0]), Address: address, WhyNoHook: whyNoHook})
	if err == nil {
		config.conceal(len(args))
		gVisor := platforms.IsGVisor(os.DirFS("/"))
		err = supervise.Launch(wrapped, append(samplerEnvironment(workload.Env), orderVariable+"="+string(text)), gVisor)
	}
	warn(os.Stderr, "not profiling: %v", err)
	supervise.Exec(workload)
	return nil
}

// mountProc does it for a machine whose kernel has started the agent, so that nothing else could.
func mountProc() {
	if os.Getpid() == 1 && unix.Access("/proc/self", unix.F_OK) != nil {
		_ = os.Mkdir("/proc", 0o555)
		_ = unix.Mount("proc", "/proc", "proc", unix.MS_NOSUID|unix.MS_NODEV|unix.MS_NOEXEC, "") // Launch says if it is absent
	}
}

func withVariable(env []string, name, value string) []string {
	others := slices.DeleteFunc(slices.Clone(env), func(entry string) bool { return strings.HasPrefix(entry, name+"=") })
	return append(others, name+"="+value)
}

// samplerEnvironment leaves out the settings for Go's runtime, which are meant for the workload.
func samplerEnvironment(env []string) []string {
	kept := slices.DeleteFunc(slices.Clone(env), func(entry string) bool {
		return strings.HasPrefix(entry, "GO") || strings.HasPrefix(entry, control.Variable+"=")
	})
	return append(kept, "GOMAXPROCS=1")
}
