package perf

import (
	"errors"
	"fmt"
	"time"

	"github.com/sandprof/sandprof/agent/internal/stacks"
	"github.com/sandprof/sandprof/agent/internal/stacks/ebpf"
)

// CheckEvents starts and stops a Feed, and says how it would sample.
func CheckEvents(config Config) (how string, err error) {
	f := New(config)
	if err := f.Start(stacks.Moment{}, nil); err != nil {
		return "", err
	}
	defer f.Stop()
	how = fmt.Sprintf("up to %d samples a second, with %d KiB of stack each", time.Second/f.sampler.Period, f.sampler.Stack>>10)
	if f.sampler.UserOnly {
		how += "; " + noteUserOnly
	}
	return how, nil
}

// CheckEBPF loads and attaches every program, and says what they would do.
func CheckEBPF(config Config) (how string, err error) {
	f := New(config)
	if err := f.Start(stacks.Moment{}, nil); err != nil {
		return "", errors.New("it works on perf events, which cannot be had")
	}
	defer f.Stop()
	if f.probes, err = ebpf.Load(config.FS.Root()); err != nil {
		return "", err
	}
	trial, err := f.sampler.Follow(0, f.rings.all[0].processor)
	if err == nil {
		defer trial.Close()
		err = trial.Filter(f.probes.Filter())
	}
	if err != nil {
		return "", fmt.Errorf("the kernel would not run a program on a perf event: %w", err)
	}
	if err := f.probes.Account(); err != nil {
		return fmt.Sprintf("counts stacks; exits are estimated and waits sampled, since %v", err), nil
	}
	if err := f.probes.TimeWaits(); err != nil {
		return fmt.Sprintf("counts stacks and each process's CPU; waits are sampled, since %v", err), nil
	}
	return "counts stacks, each process's CPU, and waits", nil
}
