package remote

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"math"
	"slices"
	"strings"
	"time"

	"github.com/sandprof/sandprof/platforms"
	"github.com/sandprof/sandprof/platforms/host"
	"github.com/sandprof/sandprof/window"
)

// cube scrapes one node. Its Cubelet answers from a cache, and so touches no sandbox.
type cube struct {
	*client
	// scrape is the latest, which is both the listing and the figures.
	scrape map[string]*cubeCounters
}

func openCube(config Config) (provider, error) {
	if config.URL == "" {
		return nil, errors.New("it needs the address of a node, as in cubesandbox=http://NODE:9998")
	}
	// A Cubelet asks for no key, but a proxy before it may.
	c, err := newClient(config, config.URL, "Authorization", bearer(strings.TrimSpace(config.Key)))
	if err != nil {
		return nil, err
	}
	c.server = withPath(c.server, "/v1/metrics/resource")
	return &cube{client: c}, nil
}

// cubeScope holds the series of one cgroup, by what follows the scope in their names.
type cubeScope map[string]float64

const (
	cubeCPU, cubeCPULimit       = "cpu_usage_seconds_total", "cpu_limit_cores"
	cubeMemory, cubeMemoryLimit = "memory_current_bytes", "memory_limit_bytes"
	cubeThrottled, cubePeriods  = "cpu_throttled_seconds_total", "cpu_throttled_periods_total"
	cubeFailures                = "memory_failures_total"
	cubeEpoch, cubeEpochStart   = "metrics_epoch", "metrics_epoch_start_time_seconds"
)

var cubeSeries = []string{cubeCPU, cubeCPULimit, cubeMemory, cubeMemoryLimit, cubeThrottled, cubePeriods, cubeFailures, cubeEpoch, cubeEpochStart}

// cubeCounters has the host's cgroup, which holds the VMM, and the workload's in the guest. One may be nil.
type cubeCounters struct{ host, guest cubeScope }

func (c *cubeCounters) inner() cubeScope {
	if c.guest != nil {
		return c.guest
	}
	return c.host
}

func decodeCube(body []byte) (map[string]*cubeCounters, error) {
	scrape := map[string]*cubeCounters{}
	err := eachSeries(string(body), "sandbox_id", func(metric, id string, value float64) error {
		series, onHost := strings.CutPrefix(metric, "cubesandbox_host_sandbox_")
		series, inGuest := strings.CutPrefix(series, "cubesandbox_guest_workload_")
		at := slices.Index(cubeSeries, series)
		if onHost == inGuest || at < 0 || !(value >= 0 && value <= mostBytes) {
			return nil
		}
		if scrape[id] == nil {
			if len(scrape) == mostSandboxes {
				return fmt.Errorf("it has more than %d sandboxes", mostSandboxes)
			}
			scrape[strings.Clone(id)] = &cubeCounters{} // or it would keep the whole answer
		}
		scope := &scrape[id].host
		if inGuest {
			scope = &scrape[id].guest
		}
		if *scope == nil {
			*scope = cubeScope{}
		}
		(*scope)[cubeSeries[at]] = value
		return nil
	})
	maps.DeleteFunc(scrape, func(_ string, c *cubeCounters) bool {
		for _, scope := range []*cubeScope{&c.host, &c.guest} {
			if _, has := (*scope)[cubeCPU]; !has {
				*scope = nil
			}
		}
		return c.inner() == nil
	})
	return scrape, err
}

func (p *cube) list(ctx context.Context, found func(entry) error) error {
	_, err := p.get(ctx, "", nil, func(body []byte) (err error) {
		p.scrape, err = decodeCube(body)
		return err
	})
	if err != nil {
		return err
	}
	return p.listScraped(found)
}

func (p *cube) listScraped(found func(entry) error) error {
	for _, id := range slices.Sorted(maps.Keys(p.scrape)) {
		c := p.scrape[id]
		err := found(entry{
			Sandbox: window.Sandbox{Tier: string(platforms.MicroVM)}, key: id,
			// A rollback or a resume begins an epoch, and with it the guest's counters.
			incarnation: fmt.Sprint(c.host != nil, c.guest != nil, c.guest[cubeEpoch], c.guest[cubeEpochStart]),
			cpuLimit:    c.inner()[cubeCPULimit], memoryLimit: cmp.Or(c.guest[cubeMemoryLimit], c.host[cubeMemoryLimit]),
		})
		if err != nil {
			return err
		}
	}
	return nil
}

func (p *cube) measure(_ context.Context, r *round, sandboxes []*sandbox) error {
	for _, s := range sandboxes {
		if now := p.scrape[s.key]; now != nil && s.seen.Equal(r.now) && !r.now.Before(s.last.At) {
			if s.counters != nil && (now.host[cubeCPU] < s.counters.host[cubeCPU] || now.guest[cubeCPU] < s.counters.guest[cubeCPU]) {
				s.end(r)
				s.begin(s.entry, r.now)
			}
			s.takeCounters(r, now)
		}
	}
	return nil
}

// baseline returns what a sandbox's first counters are counted from. The host's go on after a
// pause, so a newcomer may have been counted before. The guest's are new if their epoch is.
func (s *sandbox) baseline(r *round, first *cubeCounters) *cubeCounters {
	epoch := time.Unix(0, 0).Add(seconds(first.guest[cubeEpochStart]))
	if epoch.After(s.last.Since) && !epoch.After(r.now) {
		s.begin(s.entry, epoch)
		return &cubeCounters{}
	}
	s.begin(s.entry, r.now)
	return first
}

func (s *sandbox) takeCounters(r *round, now *cubeCounters) {
	before := s.counters
	if before == nil {
		before = s.baseline(r, now)
	}
	s.counters = now
	gain := func(series string) float64 { return max(now.inner()[series]-before.inner()[series], 0) }
	s.last.Guest.CPU = plus(s.last.Guest.CPU, seconds(gain(cubeCPU)))
	for series, count := range cubeCounts {
		if _, has := now.inner()[series]; has {
			s.last.Counts[count.name] = plus(s.last.Counts[count.name], int64(min(gain(series)*count.scale, 1<<61)))
		}
	}
	if now.guest != nil && before.host != nil {
		// The two are sampled apart, so their difference can dip. That is made up before it rises again.
		s.excess = plus(s.excess, seconds(now.host[cubeCPU]-before.host[cubeCPU])-seconds(gain(cubeCPU)))
		s.last.Overhead = map[string]host.Usage{cubeOverhead: {CPU: max(s.excess, s.last.Overhead[cubeOverhead].CPU)}}
	}

	x := sample{at: r.now, memory: math.NaN(), memorySource: "guest cgroup, with page cache"}
	if memory, has := now.inner()[cubeMemory]; has {
		x.memory = memory
	}
	switch {
	case now.guest == nil:
		x.memorySource, x.notes = "host cgroup, with the VMM and shim", []string{"CPU and memory include the VMM and shim, since the node exports no guest_workload figures"}
	case now.host != nil:
		x.levels = map[string]float64{"host_cgroup_bytes": now.host[cubeMemory]}
		x.notes = []string{"the overhead's memory is unknown, since the host's and the guest's cgroups count shared pages differently"}
	}
	s.record(r, x)
}

const cubeOverhead = "vmm and shim"

var cubeCounts = map[string]struct {
	name  string
	scale float64
}{cubeThrottled: {"throttled_nanoseconds", 1e9}, cubePeriods: {"throttled_periods", 1}, cubeFailures: {"memory_limit_hits", 1}}
