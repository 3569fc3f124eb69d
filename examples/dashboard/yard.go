package main

import (
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"os/exec"
	"path/filepath"
	"slices"
	"sync"
	"time"

	"github.com/sandprof/sandprof/internal/rig"
)

// yard is where the jobs run: the checkout, its binaries, and a scratch folder that holds the collector's socket.
type yard struct{ root, bin, dir string }

func (y *yard) endpoint() string { return "unix://" + filepath.Join(y.dir, "ingest.sock") }

func (y *yard) sandbox(place rig.Place) *rig.Sandbox {
	return &rig.Sandbox{
		Place: place, Dir: y.dir, Tools: []string{y.bin}, Visible: []string{y.root}, HostSockets: true,
		Env: []string{"PYTHONPATH=" + filepath.Join(y.root, "agent/mark/python"), "PYTHONDONTWRITEBYTECODE=1"},
	}
}

// settle moves each job whose place does not work here, or lacks its program, out of any sandbox.
func (y *yard) settle(jobs []job) {
	works := map[[2]string]bool{}
	for i, j := range jobs {
		key := [2]string{string(j.place), j.argv[0]}
		if _, tried := works[key]; !tried {
			works[key] = j.place == rig.Native || y.finds(j.place, j.argv[0])
		}
		if !works[key] {
			jobs[i].place = rig.Native
		}
	}
}

func (y *yard) finds(place rig.Place, program string) bool {
	s := y.sandbox(place)
	if s.Lacks() != "" {
		return false
	}
	p, err := s.Launch("sh", "-c", `command -v "$0"`, program)
	if err != nil {
		return false
	}
	found := p.UntilEnded() == nil && p.Result().Code == 0
	return p.Close() == nil && found
}

func (y *yard) runAll(ctx context.Context, jobs []job) error {
	var all sync.WaitGroup
	failures := make([]error, len(jobs))
	for i, j := range jobs {
		all.Go(func() {
			select {
			case <-time.After(j.after):
				failures[i] = y.run(ctx, j)
			case <-ctx.Done():
			}
		})
	}
	all.Wait()
	return errors.Join(failures...)
}

func (y *yard) run(ctx context.Context, j job) (err error) {
	id := fmt.Sprintf("%s-%06x", j.task, rand.N(1<<24))
	if _, absent := exec.LookPath(j.argv[0]); absent != nil {
		fmt.Printf("%-18s is left out, for want of %s\n", id, j.argv[0])
		return nil
	}
	s := y.sandbox(j.place)
	if s.Name = id; j.place == rig.Runc {
		s.MemoryLimit = j.memory
	}
	// A provider's name would otherwise imply its kind of isolation.
	tier := map[rig.Place]string{rig.Native: "none", rig.Runc: "container", rig.Runsc: "gvisor"}[j.place]
	p, err := s.Launch(slices.Concat([]string{
		"sandprof-agent", "run", "--id", id, "--out", id, "--endpoint", y.endpoint(), "--provider", j.provider, "--tier", tier, "--idle-window", "10s",
		"--label", "team=" + j.team, "--label", "task=" + j.task, "--label", "image=" + j.image,
		"--", j.argv[0], filepath.Join(y.root, "examples", j.argv[1]),
	}, j.argv[2:])...)
	if err != nil {
		return err
	}
	defer func() { err = errors.Join(err, p.Close()) }()
	select {
	case <-ctx.Done():
		return nil
	case <-p.Ended():
	}
	if result := p.Result(); result.Code != 0 {
		return fmt.Errorf("%s ended with status %d\n%s%s", id, result.Code, result.Stdout, result.Stderr)
	}
	fmt.Printf("%-18s has run %s (%s), priced as on %s\n", id, j.argv[1], j.place, j.provider)
	return nil
}
