package remote

import (
	"cmp"
	"context"
	"errors"
	"strconv"
	"time"

	"github.com/sandprof/sandprof/platforms"
	"github.com/sandprof/sandprof/window"
)

// e2b reads the samples that E2B stores. Only connect, resume, refreshes and timeout move a sandbox's end.
type e2b struct{ *client }

func openE2B(config Config) (provider, error) {
	key := config.key("E2B_API_KEY")
	if key == "" {
		return nil, errors.New("it needs a key in E2B_API_KEY")
	}
	address := cmp.Or(config.URL, config.Getenv("E2B_API_URL"), "https://api."+cmp.Or(config.Getenv("E2B_DOMAIN"), "e2b.app"))
	c, err := newClient(config, address, "X-API-Key", key)
	return e2b{c}, err
}

type e2bSandbox struct {
	SandboxID, TemplateID, Alias string
	StartedAt                    time.Time
	CPUCount, MemoryMB           float64
	Metadata                     map[string]string
}

func (s e2bSandbox) entry() entry {
	return entry{
		Sandbox: window.Sandbox{
			Tier: string(platforms.MicroVM), Runtime: platforms.Firecracker,
			Labels: withLabel(s.Metadata, "template", cmp.Or(s.Alias, s.TemplateID)),
		},
		key: s.SandboxID, started: s.StartedAt, cpuLimit: s.CPUCount, memoryLimit: s.MemoryMB * (1 << 20),
	}
}

func (p e2b) list(ctx context.Context, found func(entry) error) error {
	return p.pages(func(cursor string) (string, error) {
		var page []e2bSandbox
		header, err := p.getJSON(ctx, "/v2/sandboxes", query("state", "running", "limit", "100", "nextToken", cursor), &page)
		if err != nil {
			return "", err
		}
		return header.Get("X-Next-Token"), each(page, found)
	})
}

// measure does not use the route for many sandboxes at once: it gives only each one's latest
// sample, and so one in six.
func (p e2b) measure(ctx context.Context, r *round, sandboxes []*sandbox) error {
	return readHistories(ctx, r, sandboxes, p.Now, p.history)
}

type e2bMetric struct {
	TimestampUnix                           int64
	CPUUsedPct, MemUsed                     *float64
	CPUCount, MemCache, DiskUsed, DiskTotal float64
}

func (p e2b) history(ctx context.Context, s *sandbox, from, to time.Time) ([]sample, error) {
	unix := func(t time.Time) string { return strconv.FormatInt(t.Unix(), 10) }
	var metrics []e2bMetric
	if _, err := p.getJSON(ctx, "/sandboxes/"+s.key+"/metrics", query("start", unix(from), "end", unix(to)), &metrics); err != nil {
		return nil, err
	}
	const step = 5 * time.Second
	if len(metrics) > int(2*longestHistory/step) {
		return nil, p.unexpected("it has more samples than the time allows")
	}
	var samples []sample
	for _, m := range metrics {
		if m.CPUCount <= 0 {
			continue // a sample that is only partly stored has zeros
		}
		samples = append(samples, sample{
			// A sample is dated by the start of its step, and its percentage is of all the processors.
			at: time.Unix(m.TimestampUnix, 0).Truncate(step).Add(step), step: step, cores: known(m.CPUUsedPct) / 100 * m.CPUCount,
			memory: known(m.MemUsed), memorySource: "guest meminfo, without page cache",
			levels: map[string]float64{"page_cache_bytes": m.MemCache, "disk_used_bytes": m.DiskUsed, window.LevelDiskLimit: m.DiskTotal},
		})
	}
	return samples, nil
}
