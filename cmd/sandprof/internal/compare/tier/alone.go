package tier

import (
	"context"
	"time"

	"github.com/sandprof/sandprof/internal/units"
)

// Life is a run of the workload with no shell around it. Its times include the launcher's start.
type Life struct {
	// FirstOutput is 0 if it printed nothing.
	FirstOutput, Wall, CPU time.Duration
}

// StartAlone starts the workload itself in a prepared instance, and returns the launcher's pid.
func (in *Instance) StartAlone() (pid int, err error) {
	if err := in.launch(in.tier.driver.command(in, in.tier.job.Command)); err != nil {
		return 0, err
	}
	in.busy = true
	_ = in.process.stdin.Close() // The workload has no input.
	return in.process.cmd.Process.Pid, nil
}

// AwaitAlone waits for that workload, which must end within limit and with the status want.
func (in *Instance) AwaitAlone(ctx context.Context, limit time.Duration, want int) (life Life, err error) {
	p := in.process
	select {
	case <-p.drained:
	case <-time.After(limit):
		return life, &RunError{"the command took over " + units.Duration(limit), p.output()}
	case <-ctx.Done():
		return life, ctx.Err()
	}
	if p.status() != want {
		return life, in.wrongStatus("the command", p.status())
	}
	if len(p.spoke) > 0 {
		life.FirstOutput = (<-p.spoke).Sub(p.started)
	}
	life.Wall, life.CPU = p.endedAt.Sub(p.started), p.cmd.ProcessState.UserTime()+p.cmd.ProcessState.SystemTime()
	return life, nil
}
