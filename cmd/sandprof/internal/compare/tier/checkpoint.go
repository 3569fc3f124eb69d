package tier

import (
	"context"
	"errors"
	"io/fs"
	"os"
	"path/filepath"
	"time"

	"github.com/sandprof/sandprof/internal/units"
)

// stillRunning is the shell's answer in the midst of the workload.
const stillRunning = -1

// Cycle is one checkpoint and the restore from it.
type Cycle struct {
	Save, Restore time.Duration
	Bytes         int64
}

// Midway asks for a checkpoint At that time into the workload, which must then end as Run demands.
// With no time, the instance is saved while it is idle.
type Midway struct {
	At, Limit time.Duration
	Want      int
}

// Cycle starts a prepared instance, saves it, and restores it. A restore lasts until the shell answers.
func (in *Instance) Cycle(ctx context.Context, midway Midway) (cycle Cycle, err error) {
	driver, ok := in.tier.driver.(saver)
	if !ok {
		return cycle, errors.New("this tier has no checkpoints")
	}
	if in.bare = driver.savesOnlyBare(); in.bare && midway.At > 0 {
		return cycle, errors.New("a VM that shares the host's files cannot be saved, so --checkpoint-at does not apply")
	}
	image := filepath.Join(in.dir, "image")
	if err := os.Mkdir(image, 0o700); err != nil {
		return cycle, err
	}
	if _, err := in.Start(ctx); err != nil {
		return cycle, err
	}
	if err := in.runUntil(ctx, midway.At); err != nil {
		return cycle, err
	}
	began := time.Now()
	err = driver.save(ctx, in, image)
	cycle.Save, cycle.Bytes = time.Since(began), sizeOf(image)
	if len(in.process.answers) > 0 {
		return cycle, endedBefore(midway.At)
	} else if err != nil {
		return cycle, err
	}
	if err := in.stop(); err != nil {
		return cycle, err
	}
	if err := in.launch(driver.restoreCommand(in, image), nil); err != nil {
		return cycle, err
	}
	if in.order("ping"); midway.At == 0 {
		cycle.Restore, err = in.await(ctx, "the restore", in.process.started, stepLimit, 0)
		return cycle, err
	}
	in.busy = true
	got, err := in.answer(ctx, "the restore", stepLimit)
	if err != nil {
		return cycle, err
	} else if got.status != stillRunning {
		return cycle, errors.New("the command ended just as it was restored; try an earlier --checkpoint-at")
	}
	cycle.Restore = got.at.Sub(in.process.started)
	_, err = in.await(ctx, "the restored command", began, midway.Limit, midway.Want)
	return cycle, err
}

func (in *Instance) runUntil(ctx context.Context, at time.Duration) error {
	if at == 0 {
		return nil
	}
	in.order("midway")
	select {
	case <-time.After(at):
		return nil
	case <-in.process.answers:
		return endedBefore(at)
	case <-ctx.Done():
		return ctx.Err()
	}
}

func endedBefore(at time.Duration) error {
	return errors.New("the command ended before its checkpoint at " + units.Duration(at))
}

func sizeOf(folder string) (size int64) {
	_ = fs.WalkDir(os.DirFS(folder), ".", func(_ string, entry fs.DirEntry, err error) error {
		if err != nil {
			return err // The restore will fail too.
		}
		if info, err := entry.Info(); err == nil && info.Mode().IsRegular() {
			size += info.Size()
		}
		return nil
	})
	return size
}
