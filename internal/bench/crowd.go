package main

import (
	"cmp"
	_ "embed"
	"encoding/json"
	"errors"
	"fmt"
	"net/http"
	"os"
	"path/filepath"
	"syscall"
	"time"

	"github.com/prometheus/procfs"

	"github.com/sandprof/sandprof/collector"
	"github.com/sandprof/sandprof/internal/rig"
)

//go:embed turns.py
var turnsScript []byte

const crowdSize = 200

// The figures of the crowd's trial.
const (
	crowdCPU = iota
	crowdWorkingCPU
	crowdWaitingCPU
	crowdAnonymous
	crowdPSS
	crowdMissing
)

func crowdRows() []row {
	t := &trial{name: "200 agents", run: (*bench).crowd}
	reported := func(name, what, unit string, index int) row {
		return row{name: "crowd-" + name, what: what, unit: unit, untargeted: true, ours: figure{trial: t, index: index}}
	}
	return []row{
		reported("cpu", "200 agents at once: CPU of them all", ofACore, crowdCPU),
		reported("working", "the same: one whose workload takes turns", ofACore, crowdWorkingCPU),
		reported("waiting", "the same: one whose workload waits", ofACore, crowdWaitingCPU),
		reported("anonymous", "the same: anonymous memory of them all", " MiB", crowdAnonymous),
		reported("pss", "the same: PSS of them all", " MiB", crowdPSS),
		{name: "crowd-missing", what: "the same: sandboxes that the collector lacks a window of", limit: 0, ours: figure{trial: t, index: crowdMissing}},
	}
}

// crowd runs real agents, which send to one collector.
func (b *bench) crowd() ([]float64, error) {
	return b.withCollector(nil, func(c collecting) (figures []float64, err error) {
		var members []*rig.Process
		defer func() {
			for _, p := range members {
				err = errors.Join(err, p.Close())
			}
		}()
		err = os.WriteFile(filepath.Join(c.sandbox.Dir, "turns.py"), turnsScript, 0o644)
		for i := 0; i < crowdSize && err == nil; i++ {
			var p *rig.Process
			if p, err = b.launchMember(c, i); err == nil {
				members, err = append(members, p), p.UntilPrinted("ready")
			}
		}
		if err = cmp.Or(err, b.sleep(b.scaled(idleSettle))); err != nil {
			return nil, err
		}
		if figures, err = b.weighCrowd(members); err != nil {
			return nil, err
		}
		for _, p := range members {
			err = cmp.Or(err, p.Signal(syscall.SIGTERM), p.UntilEnded())
		}
		whole, countErr := c.wholeSandboxes()
		figures[crowdMissing] = float64(crowdSize - whole)
		return figures, errors.Join(err, countErr)
	})
}

// works is true of a fifth of the crowd.
func works(member int) bool { return member%busyShare == 0 }

func (b *bench) launchMember(c collecting, i int) (*rig.Process, error) {
	// The working ones take 0.8 of a core together, so that the agents do not wait for the processor.
	id, turn := fmt.Sprint("member", i), "0"
	if works(i) {
		turn = "0.2"
	}
	offset := oneWindow * time.Duration(i) / crowdSize
	return c.sandbox.Launch("sandprof-agent", "run", "--id", id, "--out", id, "--endpoint", c.url,
		"--header", "authorization=Bearer "+collector.SandboxToken(fleetToken, id), "--", b.python, "turns.py", turn, fmt.Sprint(offset.Seconds()))
}

func (b *bench) weighCrowd(members []*rig.Process) ([]float64, error) {
	var pids []int
	agents := make([][]procfs.Proc, len(members))
	for i, p := range members {
		var err error
		if agents[i], err = agentProcesses(p); err != nil {
			return nil, err
		}
		for _, process := range agents[i] {
			pids = append(pids, process.PID)
		}
	}
	shares, err := b.coreShares(pids, b.scaled(time.Minute))
	if err != nil {
		return nil, err
	}
	const working = crowdSize / busyShare
	figures := make([]float64, crowdMissing+1)
	for i := range agents {
		for _, process := range agents[i] {
			percent := 100 * shares[process.PID]
			if figures[crowdCPU] += percent; works(i) {
				figures[crowdWorkingCPU] += percent / working
			} else {
				figures[crowdWaitingCPU] += percent / (crowdSize - working)
			}
			memory, err := process.ProcSMapsRollup()
			if err != nil {
				return nil, err
			}
			figures[crowdAnonymous] += float64(memory.Anonymous) / mebibyte
			figures[crowdPSS] += float64(memory.Pss) / mebibyte
		}
	}
	return figures, nil
}

// wholeSandboxes counts those that have ended, and lack no window.
func (c collecting) wholeSandboxes() (whole int, err error) {
	var report struct {
		Sandboxes []struct {
			ExitCode *int `json:"exit_code"`
			Delivery struct{ Missing int }
		}
	}
	answer, err := c.do(http.MethodGet, "/api/v1/report", fleetToken, nil)
	if err == nil {
		err = json.Unmarshal(answer, &report)
	}
	for _, s := range report.Sandboxes {
		if s.ExitCode != nil && s.Delivery.Missing == 0 {
			whole++
		}
	}
	return whole, err
}
