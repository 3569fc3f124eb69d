// Command dashboard fills a collector with the example workloads, and serves until it is interrupted. Run it with make dashboard.
package main

import (
	"context"
	"errors"
	"flag"
	"fmt"
	"os"
	"os/signal"
	"path/filepath"
	"strconv"
	"syscall"

	"github.com/sandprof/sandprof/internal/rig"
)

func main() {
	listen := flag.String("listen", "127.0.0.1:4318", "serve the dashboard at this `address`, on loopback")
	short := flag.Bool("short", false, "run only three brief workloads")
	bin := flag.String("bin", filepath.Dir(os.Args[0]), "the `folder` of sandprof and sandprof-agent")
	flag.Parse()
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM, syscall.SIGHUP)
	jobs := allJobs
	if *short {
		jobs = shortJobs
	}
	err := run(ctx, *listen, *bin, jobs)
	if stop(); err != nil {
		fmt.Fprintln(os.Stderr, "dashboard:", err)
		os.Exit(1)
	}
}

func run(ctx context.Context, listen, bin string, jobs []job) (err error) {
	var y yard
	if y.root, err = rig.Root(); err != nil {
		return err
	}
	if y.bin, err = filepath.Abs(bin); err != nil {
		return err
	}
	if y.dir, err = rig.TempDir(); err != nil {
		return err
	}
	defer func() { err = errors.Join(err, os.RemoveAll(y.dir)) }()

	// Before the collector starts, or it would list these trials.
	y.settle(jobs)

	// The size is for sandboxes that show none. The probes keep to this program's children.
	collector, err := y.sandbox(rig.Native).Launch("sh", "-c", `exec "$@" 2>&1`, "sh", "sandprof", "collect", "--data", "data", "--listen", listen, "--ingest", y.endpoint(),
		"--probe", strconv.Itoa(os.Getpid()), "--metrics-label", "team", "--vcpus", "2", "--memory", "2GiB")
	if err != nil {
		return err
	}
	defer func() { err = errors.Join(err, collector.Close()) }()
	if collector.UntilPrinted("listening at") != nil {
		return fmt.Errorf("the collector did not start; -listen chooses another address\n%s", collector.Stdout.String())
	}
	fmt.Printf("The dashboard is at http://%s/\n", listen)

	if err := y.runAll(ctx, jobs); err != nil || ctx.Err() != nil {
		return err
	}
	fmt.Printf("All have run. The dashboard stays at http://%s/ until Ctrl-C.\n", listen)
	select {
	case <-ctx.Done():
		return nil
	case <-collector.Ended():
		return fmt.Errorf("the collector has ended\n%s", collector.Stdout.String())
	}
}
