// Command bench measures the agent's overhead beside Austin and py-spy, and the collector's, and prints
// them against the targets. docs/benchmarks.md gives the method.
package main

import (
	"cmp"
	"context"
	"errors"
	"flag"
	"fmt"
	"os"
	"os/signal"
	"regexp"
	"slices"
	"sync"
	"syscall"
	"time"

	"github.com/sandprof/sandprof/internal/rig"
)

// bench is what all trials share.
type bench struct {
	// interrupted ends waits early, so that Ctrl-C still removes what was started.
	interrupted context.Context
	bin, python string
	quick       bool
	// life is the median of the sandboxes that are sent to ClickHouse.
	life time.Duration
	// env is added to that of what is measured.
	env []string
	// kept are the fleet's requests, which take long to make.
	kept [][]request
}

// A trial is one measurement, which several rows may draw on.
type trial struct {
	name string
	run  func(*bench) ([]float64, error)
	// aside marks one that is long and uses no CPU, so it runs once, beside the others.
	aside bool
}

// outcome holds a trial's figures from each round, or why there are none.
type outcome struct {
	rounds [][]float64
	err    error
}

func main() {
	if length, err := time.ParseDuration(os.Getenv(markingVariable)); err == nil {
		markFromGo(length)
		return
	}
	if err := run(); err != nil {
		fmt.Fprintln(os.Stderr, "bench:", err)
		os.Exit(1)
	}
}

func run() (err error) {
	b := &bench{}
	pattern := flag.String("rows", "", "measure only the rows whose name matches this `regexp`")
	rounds := flag.Int("rounds", 0, "repeat each trial this often (default 3, or 1 with -quick)")
	flag.BoolVar(&b.quick, "quick", false, "shorten the trials, for tuning; the figures are not fit to publish")
	flag.StringVar(&b.python, "python", "/usr/bin/python3", "the interpreter to profile; for gVisor it must be under /usr")
	flag.DurationVar(&b.life, "life", usualLife, "the median life of the sandboxes in the fleet-store rows; a shorter one is for a quick look")
	flag.Parse()
	defaultRounds := 3
	if b.quick {
		defaultRounds = 1
	}
	*rounds = cmp.Or(max(*rounds, 0), defaultRounds)

	selected, err := selectRows(*pattern)
	if err != nil {
		return err
	}
	var stop func()
	b.interrupted, stop = signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	defer stop()
	if b.bin, err = rig.TempDir(); err != nil {
		return err
	}
	defer func() { err = errors.Join(err, os.RemoveAll(b.bin)) }()
	if err := rig.Build(b.bin); err != nil {
		return err
	}

	outcomes := b.measure(trialsOf(selected), *rounds)
	if b.interrupted.Err() != nil {
		return errors.New("interrupted")
	}
	b.describeMachine(os.Stdout, *rounds)
	return writeTable(os.Stdout, selected, outcomes)
}

func selectRows(pattern string) ([]row, error) {
	matcher, err := regexp.Compile(pattern)
	if err != nil {
		return nil, fmt.Errorf("-rows: %w", err)
	}
	var selected []row
	var names []string
	for _, r := range rows() {
		names = append(names, r.name)
		if matcher.MatchString(r.name) {
			selected = append(selected, r)
		}
	}
	if len(selected) == 0 {
		return nil, fmt.Errorf("-rows %q matches none of %v", pattern, names)
	}
	return selected, nil
}

func trialsOf(selected []row) (trials []*trial) {
	for _, r := range selected {
		for _, f := range append([]figure{r.ours}, r.peers...) {
			for _, t := range []*trial{f.trial, f.less, f.over} {
				if t != nil && !slices.Contains(trials, t) {
					trials = append(trials, t)
				}
			}
		}
	}
	return trials
}

// measure runs every trial once in each round, so that a drift of the machine touches all alike.
func (b *bench) measure(trials []*trial, rounds int) map[*trial]*outcome {
	outcomes := map[*trial]*outcome{}
	var aside sync.WaitGroup
	for round := range rounds {
		for _, t := range trials {
			if round == 0 {
				outcomes[t] = &outcome{}
			}
			if o := outcomes[t]; !t.aside {
				b.attempt(t, o)
			} else if round == 0 {
				aside.Go(func() { b.attempt(t, o) })
			}
		}
	}
	aside.Wait()
	return outcomes
}

func (b *bench) attempt(t *trial, o *outcome) {
	if o.err != nil || b.interrupted.Err() != nil {
		return
	}
	var figures []float64
	if figures, o.err = t.run(b); o.err != nil {
		o.err = fmt.Errorf("%s: %w", t.name, o.err)
		return
	}
	o.rounds = append(o.rounds, figures)
	fmt.Fprintf(os.Stderr, "round %d, %s: %.4g\n", len(o.rounds), t.name, figures)
}

// scaled shortens a stretch in quick mode.
func (b *bench) scaled(d time.Duration) time.Duration {
	if b.quick {
		return d / 2
	}
	return d
}

func (b *bench) sleep(d time.Duration) error {
	select {
	case <-time.After(d):
		return nil
	case <-b.interrupted.Done():
		return b.interrupted.Err()
	}
}

// inSandbox gives a trial a fresh folder, with the project's binaries on the PATH.
func (b *bench) inSandbox(place rig.Place, use func(*rig.Sandbox) ([]float64, error)) ([]float64, error) {
	s := &rig.Sandbox{Place: place, Tools: []string{b.bin}, Env: b.env}
	if what := s.Lacks(); what != "" {
		return nil, fmt.Errorf("needs %s", what)
	}
	var err error
	if s.Dir, err = rig.TempDir(); err != nil {
		return nil, err
	}
	figures, err := use(s)
	return figures, errors.Join(err, os.RemoveAll(s.Dir))
}

// whileRunning starts a command, and removes it when observe returns.
func whileRunning(s *rig.Sandbox, argv []string, observe func(*rig.Process) ([]float64, error)) ([]float64, error) {
	p, err := s.Launch(argv...)
	if err != nil {
		return nil, err
	}
	figures, err := observe(p)
	return figures, errors.Join(err, p.Close())
}
