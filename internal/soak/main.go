// Command soak runs a few agents into one collector for a long time, and fails if the memory,
// descriptors or disk of any of them still grow at the end. Run it with make soak.
package main

import (
	"context"
	"errors"
	"flag"
	"fmt"
	"os"
	"os/signal"
	"syscall"
	"time"
)

const sampleEvery = 5 * time.Second

func main() {
	length := flag.Duration("for", time.Hour, "run for this `duration`, in six stretches")
	flag.Parse()
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM, syscall.SIGHUP)
	err := soak(ctx, *length)
	if stop(); err != nil {
		fmt.Fprintln(os.Stderr, "soak:", err)
		os.Exit(1)
	}
	fmt.Println("Memory, descriptors and disk are flat, for the agents and for the collector.")
}

func soak(ctx context.Context, length time.Duration) (err error) {
	if length < time.Minute {
		return errors.New("-for must be a minute at least")
	}
	stretch, y := length/stretches, &yard{}
	defer func() { err = errors.Join(err, y.close()) }()
	if err := y.open(stretch); err != nil {
		return err
	}
	figures, began := &table{stretch: stretch}, time.Now()
	tick := time.NewTicker(sampleEvery)
	defer tick.Stop()
	for told := 0; time.Since(began) < length && err == nil; {
		select {
		case <-tick.C:
			at := min(int(time.Since(began)/stretch), stretches-1)
			err = errors.Join(y.sample(func(name string, u usage) { figures.add(at, name, u) }), y.visit())
			if at > told {
				told = at
				fmt.Fprintf(os.Stderr, "%d of %d stretches are done\n", at, stretches)
			}
		case <-ctx.Done():
			err = errors.New("interrupted")
		}
	}
	if figures.print(os.Stdout); err != nil {
		return err
	}
	return errors.Join(y.finish(), figures.verdict())
}
