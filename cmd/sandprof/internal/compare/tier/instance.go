package tier

import (
	"context"
	"crypto/rand"
	_ "embed"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"time"

	"github.com/sandprof/sandprof/internal/units"
)

//go:embed shell.sh
var shellScript string

const (
	// stepLimit bounds all but the workload, and patience each stage of an ending.
	stepLimit, patience = 5 * time.Minute, 3 * time.Second
	// consoleFile, in an instance's folder, may say why it died.
	consoleFile = "console"
)

// Instance is one sandbox, in which a shell waits for orders. All its times are taken on the host.
// It is for one goroutine at a time, and must be closed.
type Instance struct {
	ID string

	tier       *Tier
	token, dir string
	view       *view
	process    *process
	// busy means that the workload may be running.
	busy bool
	// bare is a microVM without the host's files, and monitor is its end of QMP.
	bare    bool
	monitor *os.File
}

// Prepare makes an instance's files, which is no part of its start.
func (t *Tier) Prepare() (*Instance, error) {
	token := strings.ToLower(rand.Text()[:12])
	in := &Instance{ID: "sandprof-" + token, tier: t, token: token, dir: filepath.Join(t.job.Scratch, token)}
	err := os.Mkdir(in.dir, 0o700)
	if err == nil && t.private {
		in.view, err = newView(filepath.Join(in.dir, "view"))
	}
	if err != nil {
		return nil, errors.Join(err, in.Close())
	}
	return in, nil
}

// Start returns the time from running the launcher to the shell's first word.
func (in *Instance) Start(ctx context.Context) (time.Duration, error) {
	return in.startWithin(ctx, stepLimit)
}

func (in *Instance) startWithin(ctx context.Context, limit time.Duration) (time.Duration, error) {
	dir := ""
	if in.view != nil && !in.bare {
		dir = in.tier.job.Dir
	}
	argv := append([]string{"/bin/sh", "-c", shellScript, "sh", in.token, dir}, in.tier.job.Command...)
	if err := in.launch(in.tier.driver.command(in, argv)); err != nil {
		return 0, err
	}
	return in.await(ctx, "the start", in.process.started, limit, 0)
}

func (in *Instance) launch(cmd *exec.Cmd, err error) error {
	if err == nil {
		in.process, err = startProcess(cmd, in.token, in.view.start)
	}
	return err
}

// Run runs the workload, which must end within limit and with the status want.
func (in *Instance) Run(ctx context.Context, limit time.Duration, want int) (time.Duration, error) {
	return in.await(ctx, "the command", in.order("run"), limit, want)
}

// ProbeFiles times a fixed piece of file I/O.
func (in *Instance) ProbeFiles(ctx context.Context) (time.Duration, error) {
	return in.await(ctx, "the file probe", in.order("files"), stepLimit, 0)
}

func (in *Instance) order(step string) time.Time {
	in.busy = step != "ping"
	sent := time.Now()
	_, _ = in.process.stdin.WriteString(step + "\n") // If the launcher is gone, await says so.
	return sent
}

func (in *Instance) await(ctx context.Context, what string, since time.Time, limit time.Duration, want int) (time.Duration, error) {
	got, err := in.answer(ctx, what, limit)
	if err != nil {
		return 0, err
	} else if in.busy = false; got.status != want {
		return 0, in.wrongStatus(what, got.status)
	}
	return got.at.Sub(since), nil
}

func (in *Instance) answer(ctx context.Context, what string, limit time.Duration) (answer, error) {
	p := in.process
	select {
	case got := <-p.answers:
		return got, nil
	case <-p.drained:
		if len(p.answers) > 0 {
			return <-p.answers, nil
		}
		return answer{}, in.failure(fmt.Sprintf("the launcher ended with status %d during %s", p.status(), what))
	case <-time.After(limit):
		return answer{}, in.failure(what + " took over " + units.Duration(limit))
	case <-ctx.Done():
		return answer{}, ctx.Err()
	}
}

func (in *Instance) failure(reason string) error {
	console, _ := os.ReadFile(filepath.Join(in.dir, consoleFile)) // Only a microVM has one.
	return &RunError{reason, append(lastLines(console), in.process.output()...)}
}

// wrongStatus lets the instance end first, since its standard error may be still on the way.
func (in *Instance) wrongStatus(what string, status int) error {
	if _ = in.process.stdin.Close(); in.process.endsWithin(patience) {
		<-in.process.drained
	}
	return &RunError{fmt.Sprintf("%s ended with status %d", what, status), in.process.output()}
}

// control runs one of the runtime's own commands, with the files that the instance sees.
func (in *Instance) control(ctx context.Context, argv ...string) error {
	ctx, cancel := context.WithTimeout(ctx, stepLimit)
	defer cancel()
	cmd := exec.Command(argv[0], argv[1:]...)
	p, err := startProcess(cmd, in.token, in.view.start)
	if err != nil {
		return err
	}
	_ = p.stdin.Close()
	select {
	case <-p.drained:
	case <-ctx.Done():
		p.kill(patience)
		return ctx.Err()
	}
	if p.status() != 0 {
		return &RunError{fmt.Sprintf("%s ended with status %d", filepath.Base(argv[0]), p.status()), p.output()}
	}
	return nil
}

// stop lets an idle shell end by itself, so that its launcher cleans up as it usually does.
func (in *Instance) stop() error {
	p := in.process
	if p == nil {
		return nil
	}
	if _ = p.stdin.Close(); !in.busy {
		p.endsWithin(patience)
	}
	err := in.tier.driver.remove(in)
	p.kill(patience)
	in.process = nil
	return err
}

// Close ends the instance, and removes its files.
func (in *Instance) Close() error {
	err := in.stop()
	_ = in.monitor.Close() // Most have none.
	in.view.close()
	// A file probe that was cut short outside a view has left the second.
	return errors.Join(err, os.RemoveAll(in.dir), os.RemoveAll(filepath.Join(os.TempDir(), in.ID)))
}
