package tier

import (
	"context"
	"errors"
	"os/exec"
	"slices"
	"strings"
	"time"
)

// Launcher is a tier that its user describes. Cleanup, if any, is run after each instance.
type Launcher struct {
	Name           string
	Start, Cleanup Template
}

// OpenLauncher tries a launcher once, to see whether a shell in it takes orders.
func OpenLauncher(ctx context.Context, launcher Launcher, job Job) (*Tier, error) {
	if program := launcher.Start[0]; !placeholder.MatchString(program) {
		if _, err := exec.LookPath(program); err != nil {
			return nil, &UnavailableError{program + " is not installed"}
		}
	}
	t := &Tier{
		job: job, driver: launcher, External: true, Opaque: !slices.Contains(launcher.Start, wholeCommand),
		Named: slices.ContainsFunc(launcher.Start, func(word string) bool { return strings.Contains(word, "{id}") }),
	}
	why := "it runs a program of its own"
	if !t.Opaque {
		err := t.try(ctx, stepLimit)
		if err == nil || ctx.Err() != nil {
			return t, ctx.Err()
		}
		t.Opaque, why = true, "it does not run /bin/sh with standard input attached"
	}
	t.Notes = []string{why + ", so run and CPU time include the start, CPU is that of the launcher's own processes, " +
		"cold start is the time to the command's first output, one at a time, and memory is a WebAssembly runtime's own, in mid-run"}
	return t, nil
}

// try starts an instance, and sees that it answers.
func (t *Tier) try(ctx context.Context, limit time.Duration) error {
	in, err := t.Prepare()
	if err != nil {
		return err
	}
	if _, err = in.startWithin(ctx, limit); err == nil {
		_, err = in.await(ctx, "an answer", in.order("ping"), 30*time.Second, 0)
	}
	return errors.Join(err, in.Close())
}

func (l Launcher) values(in *Instance) map[string]string {
	return map[string]string{"{id}": in.ID, "{dir}": in.tier.job.Dir, "{tmp}": in.dir}
}

func (l Launcher) command(in *Instance, argv []string) (*exec.Cmd, error) {
	argv = l.Start.expand(argv, l.values(in))
	cmd := exec.Command(argv[0], argv[1:]...)
	cmd.Dir, cmd.Env = in.tier.job.Dir, in.tier.job.Env
	return cmd, nil
}

func (l Launcher) remove(in *Instance) error {
	if l.Cleanup == nil {
		return nil
	}
	err := in.control(context.Background(), l.Cleanup.expand(in.tier.job.Command, l.values(in))...)
	if _, ran := errors.AsType[*RunError](err); ran {
		return nil // There is usually nothing left for it to remove.
	}
	return err
}

// onHost is the tier none where files cannot be kept private.
func onHost(job Job, why string) *Tier {
	return &Tier{
		job: job, driver: Launcher{Start: Template{wholeCommand}},
		Notes: []string{"the command ran on the host's own files, and what it wrote stays, since " + why},
	}
}
