package remote

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"fmt"
	"math"
	"net/url"
	"slices"
	"strings"
	"time"

	"github.com/sandprof/sandprof/platforms"
	"github.com/sandprof/sandprof/window"
)

const daytonaAPI, daytonaAnalytics = "https://app.daytona.io/api", "https://analytics.app.daytona.io"

// daytona reads the samples that a sandbox's daemon has pushed to Daytona. The toolbox has fresher
// ones, but each call to it restarts the idle timer.
type daytona struct {
	*client
	// analytics is nil where the API itself serves telemetry.
	analytics *client
}

func openDaytona(config Config) (provider, error) {
	key := config.key("DAYTONA_API_KEY")
	if key == "" {
		return nil, errors.New("it needs a key in DAYTONA_API_KEY")
	}
	headers := []string{"Authorization", bearer(key), "X-Daytona-Organization-ID", config.Getenv("DAYTONA_ORGANIZATION_ID")}
	address, analytics := cmp.Or(config.URL, config.Getenv("DAYTONA_API_URL"), daytonaAPI), config.Getenv("DAYTONA_ANALYTICS_URL")
	// The API can name its analytics server, but the key goes to no host that an answer chose.
	if strings.TrimSuffix(address, "/") == daytonaAPI {
		analytics = cmp.Or(analytics, daytonaAnalytics)
	}
	var p daytona
	var err error
	if p.client, err = newClient(config, address, headers...); err != nil || analytics == "" {
		return p, err
	}
	if p.analytics, err = newClient(config, analytics, headers...); err != nil {
		return nil, fmt.Errorf("DAYTONA_ANALYTICS_URL: %w", err)
	}
	return p, nil
}

func (p daytona) hangUp() {
	if p.client.hangUp(); p.analytics != nil {
		p.analytics.hangUp()
	}
}

type daytonaSandbox struct {
	ID, OrganizationID, SandboxClass, Snapshot string
	CreatedAt                                  time.Time
	CPU, Memory                                float64
	Labels                                     map[string]string
}

func (s daytonaSandbox) entry() entry {
	tiers := map[string]platforms.Tier{"container": platforms.Container, "linux-vm": platforms.MicroVM}
	return entry{
		Sandbox: window.Sandbox{Tier: string(tiers[s.SandboxClass]), Labels: withLabel(s.Labels, "snapshot", s.Snapshot)},
		scope:   s.OrganizationID, key: s.ID, hostname: s.ID, created: s.CreatedAt, cpuLimit: s.CPU, memoryLimit: s.Memory * (1 << 30),
	}
}

func (p daytona) list(ctx context.Context, found func(entry) error) error {
	return p.pages(func(cursor string) (string, error) {
		var page struct {
			Items      []daytonaSandbox
			NextCursor string
		}
		if _, err := p.getJSON(ctx, "/sandbox", query("states", "started", "limit", "200", "cursor", cursor), &page); err != nil {
			return "", err
		}
		if page.Items == nil {
			return "", p.unexpected("it has no items")
		}
		return page.NextCursor, each(page.Items, found)
	})
}

func (p daytona) measure(ctx context.Context, r *round, sandboxes []*sandbox) error {
	return readHistories(ctx, r, sandboxes, p.Now, p.history)
}

const (
	daytonaCPU      = "daytona.sandbox.cpu.utilization"
	daytonaCPULimit = "daytona.sandbox.cpu.limit"
	daytonaMemory   = "daytona.sandbox.memory.usage"
	daytonaDisk     = "daytona.sandbox.filesystem.usage"
	daytonaDiskSize = "daytona.sandbox.filesystem.total"
)

var daytonaMetrics = []string{daytonaCPU, daytonaCPULimit, daytonaMemory, daytonaDisk, daytonaDiskSize}

func (p daytona) history(ctx context.Context, s *sandbox, from, to time.Time) (samples []sample, err error) {
	server, path := p.client, "/sandbox/"+s.key+"/telemetry/metrics"
	values := url.Values{"from": {from.UTC().Format(time.RFC3339)}, "to": {to.UTC().Format(time.RFC3339)}, "metricNames": daytonaMetrics}
	if p.analytics != nil {
		server, path = p.analytics, "/organization/"+s.scope+path
		values.Set("metricNames", strings.Join(daytonaMetrics, ","))
	}
	_, err = server.get(ctx, path, values, func(body []byte) (err error) {
		samples, err = decodeDaytonaSamples(body, s.cpuLimit)
		return err
	})
	return samples, err
}

type daytonaPoint struct {
	MetricName, Timestamp string
	Value                 *float64
}

// decodeDaytonaPoints reads the API's series, or the analytics server's flat list.
func decodeDaytonaPoints(body []byte) (points []daytonaPoint, err error) {
	if bytes.HasPrefix(bytes.TrimSpace(body), []byte("[")) {
		err = decodeJSON(body, &points)
		return points, err
	}
	var answer struct {
		Series []struct {
			MetricName string
			DataPoints []daytonaPoint
		}
	}
	err = decodeJSON(body, &answer)
	for _, series := range answer.Series {
		for _, point := range series.DataPoints {
			points = append(points, daytonaPoint{series.MetricName, point.Timestamp, point.Value})
		}
	}
	return points, err
}

func decodeDaytonaSamples(body []byte, cpus float64) (samples []sample, err error) {
	points, err := decodeDaytonaPoints(body)
	if err != nil {
		return nil, err
	}
	minutes := map[int64]map[string]float64{}
	for _, point := range points {
		if point.Value == nil || !slices.Contains(daytonaMetrics, point.MetricName) {
			continue
		}
		at, err := time.Parse(time.RFC3339, point.Timestamp)
		if err != nil {
			// The API passes on its database's form, which has no zone.
			if at, err = time.Parse(time.DateTime, point.Timestamp); err != nil {
				return nil, errors.New("a sample has no proper time")
			}
		}
		end := at.Truncate(time.Minute).Add(time.Minute).Unix()
		if minutes[end] == nil {
			minutes[end] = map[string]float64{daytonaCPU: math.NaN(), daytonaMemory: math.NaN(), daytonaCPULimit: cpus}
		}
		if minutes[end][point.MetricName] = *point.Value; len(minutes) > int(2*longestHistory/time.Minute) {
			return nil, errors.New("it has more samples than the time allows")
		}
	}
	for end, figures := range minutes {
		samples = append(samples, sample{
			at: time.Unix(end, 0), step: time.Minute, cores: figures[daytonaCPU] / 100 * cmp.Or(figures[daytonaCPULimit], math.NaN()),
			memory: figures[daytonaMemory], memorySource: "cgroup, with page cache",
			levels: map[string]float64{"disk_used_bytes": figures[daytonaDisk], window.LevelDiskLimit: figures[daytonaDiskSize]},
		})
	}
	return samples, nil
}
