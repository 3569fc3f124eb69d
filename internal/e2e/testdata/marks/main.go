// Command marks marks as overlap.py does, with the helper for Go.
package main

import (
	"context"
	"fmt"
	"syscall"
	"time"

	"github.com/sandprof/sandprof/agent/mark"
)

func spin(length time.Duration) {
	used := func() time.Duration {
		var usage syscall.Rusage
		_ = syscall.Getrusage(syscall.RUSAGE_SELF, &usage)
		return time.Duration(usage.Utime.Nano() + usage.Stime.Nano())
	}
	for end := used() + length; used() < end; {
		continue
	}
}

func during(ctx context.Context, kind mark.Kind, name string, work func(context.Context)) {
	ctx, call := mark.Begin(ctx, kind, name)
	defer call.End()
	work(ctx)
}

func main() {
	ctx := context.Background()
	mark.Event(mark.Ready, "")
	during(ctx, mark.Phase, "nesting", func(ctx context.Context) {
		during(ctx, mark.Tool, "outer_200", func(ctx context.Context) {
			spin(200 * time.Millisecond)
			during(ctx, mark.Tool, "inner_400", func(context.Context) { spin(400 * time.Millisecond) })
		})
	})
	_, model := mark.Begin(ctx, mark.Wait, "model")
	time.Sleep(300 * time.Millisecond)
	model.AddCost(0.25)
	model.End()
	during(ctx, mark.Tool, "failing", func(context.Context) {})
	during(ctx, mark.Checkpoint, "save", func(context.Context) {})
	for range 2000 {
		during(ctx, mark.Tool, "quick", func(context.Context) {})
	}
	mark.Begin(ctx, mark.Tool, "unclosed")
	mark.Flush()
	fmt.Println("done")
}
