package remote

import (
	"cmp"
	"context"
	"errors"
	"slices"
	"strings"
	"time"

	"github.com/sandprof/sandprof/internal/transport"
	"github.com/sandprof/sandprof/platforms"
	"github.com/sandprof/sandprof/window"
)

// kubernetes reads pods and the resource metrics API. The kubelet has exact counters, but the
// right to proxy to a node is also the right to run commands in its pods.
type kubernetes struct {
	*client
	// pods is the end of both paths.
	pods, selector string
}

type podMetadata struct {
	Name, Namespace, UID string
	Labels               map[string]string
}

type podResources struct{ CPU, Memory string }

type podContainer struct {
	RestartPolicy string
	Env           []struct{ Name, Value string }
	Resources     struct{ Limits podResources }
}

type pod struct {
	Metadata podMetadata
	Spec     struct {
		Hostname, RuntimeClassName string
		HostNetwork                bool
		Containers, InitContainers []podContainer
		Resources                  struct{ Limits podResources }
	}
	Status struct{ StartTime time.Time }
}

func (p pod) entry() entry {
	e := entry{
		Sandbox: window.Sandbox{Labels: withLabel(p.Metadata.Labels, "namespace", p.Metadata.Namespace)},
		scope:   p.Metadata.Namespace, key: p.Metadata.Name, incarnation: p.Metadata.UID, started: p.Status.StartTime,
	}
	// The kubelet cuts a host name to 63 bytes.
	if hostname := cmp.Or(p.Spec.Hostname, p.Metadata.Name); !p.Spec.HostNetwork {
		e.hostname = strings.TrimRight(hostname[:min(len(hostname), 63)], "-.")
	}
	switch class := p.Spec.RuntimeClassName; {
	case strings.Contains(class, "gvisor"), strings.Contains(class, "runsc"):
		e.Tier, e.Runtime = string(platforms.GVisor), platforms.Runsc
	case strings.Contains(class, "kata"):
		e.Tier, e.Runtime = string(platforms.MicroVM), platforms.Kata
	case class == "":
		e.Tier = string(platforms.Container)
	}

	// Of init containers only sidecars are still running. One without a limit makes the sum NaN.
	running := slices.DeleteFunc(p.Spec.InitContainers, func(c podContainer) bool { return c.RestartPolicy != "Always" })
	ids := map[string]string{}
	for _, c := range append(running, p.Spec.Containers...) {
		e.cpuLimit += quantity(c.Resources.Limits.CPU)
		e.memoryLimit += quantity(c.Resources.Limits.Memory)
		for _, variable := range c.Env {
			if !strings.Contains(variable.Value, "$(") {
				ids[variable.Name] = cmp.Or(ids[variable.Name], variable.Value)
			}
		}
	}
	if whole := quantity(p.Spec.Resources.Limits.CPU); whole > 0 {
		e.cpuLimit = whole
	}
	if whole := quantity(p.Spec.Resources.Limits.Memory); whole > 0 {
		e.memoryLimit = whole
	}
	e.ID = cmp.Or(ids["SANDPROF_ID"], ids["OPENSANDBOX_ID"], p.Metadata.Labels["opensandbox.io/id"])
	return e
}

func (p kubernetes) list(ctx context.Context, found func(entry) error) error {
	return p.pages(func(cursor string) (string, error) {
		var page kubernetesList[pod]
		values := query("labelSelector", p.selector, "fieldSelector", "status.phase=Running", "limit", "100", "continue", cursor)
		if _, err := p.getJSON(ctx, "/api/v1"+p.pods, values, &page); err != nil {
			return "", err
		}
		if page.Kind != "PodList" {
			return "", p.unexpected("it is no list of pods")
		}
		return page.Metadata.Continue, each(page.Items, found)
	})
}

type kubernetesList[T any] struct {
	Kind     string
	Metadata struct{ Continue string }
	Items    []T
}

type podMetrics struct {
	Metadata   podMetadata
	Timestamp  time.Time
	Containers []struct{ Usage podResources }
}

var kubernetesNotes = []string{"CPU is estimated from the rates that the metrics API gives, which can miss a burst"}

func (m podMetrics) sample() sample {
	// Only the latest rate can be had, and it has to stand for all the time since the last one.
	x := sample{at: m.Timestamp, step: 90 * time.Second, memorySource: "working set of the containers", notes: kubernetesNotes}
	for _, c := range m.Containers {
		x.cores += quantity(c.Usage.CPU)
		x.memory += quantity(c.Usage.Memory)
	}
	return x
}

func (p kubernetes) measure(ctx context.Context, r *round, sandboxes []*sandbox) error {
	if len(sandboxes) == 0 {
		return nil
	}
	pods := map[[2]string]*sandbox{}
	for _, s := range sandboxes {
		pods[[2]string{s.scope, s.key}] = s
	}
	err := p.pages(func(cursor string) (string, error) {
		var page kubernetesList[podMetrics]
		values := query("labelSelector", p.selector, "limit", "500", "continue", cursor)
		if _, err := p.getJSON(ctx, "/apis/metrics.k8s.io/v1beta1"+p.pods, values, &page); err != nil {
			return "", err
		}
		for _, m := range page.Items {
			if s := pods[[2]string{m.Metadata.Namespace, m.Metadata.Name}]; s != nil && len(m.Containers) > 0 {
				x := m.sample()
				x.at = earlier(x.at, r.now) // it may be newer than the round, or its node's clock ahead
				s.integrate(r, x)
			}
		}
		return page.Metadata.Continue, nil
	})
	if failure, is := errors.AsType[*transport.Error](err); is && failure.Unserved {
		failure.Advice = "install metrics-server, or another server of metrics.k8s.io"
	}
	for _, s := range sandboxes {
		s.giveUp(r)
	}
	return err
}
