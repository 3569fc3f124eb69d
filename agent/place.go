package agent

import (
	"cmp"
	"io/fs"
	"os"
	"strconv"
	"strings"
	"time"

	"github.com/sandprof/sandprof/adaptive"
	"github.com/sandprof/sandprof/platforms"
	"github.com/sandprof/sandprof/window"
)

// place is where the agent runs: what was detected, with the settings laid over it.
type place struct {
	// Isolation is as detected, and decides how things are measured.
	platforms.Isolation
	provider platforms.Provider
	// providerSign is empty if the provider was named.
	providerSign string
	sandbox      window.Sandbox
	idleWindow   time.Duration
	// ends are the times from now at which the platform may end the sandbox.
	ends []time.Duration
	// currentID is nil unless the id can change.
	currentID func() string
}

func locate(config *Config, root fs.FS, getenv func(string) string) place {
	p := place{Isolation: platforms.Detect(root), provider: platforms.ProviderNamed(config.Provider)}
	if config.Provider == "" {
		p.provider, p.providerSign = platforms.DetectProvider(root, getenv, p.Runtime)
	}
	p.idleWindow = cmp.Or(config.IdleWindow, p.provider.IdleWindow)
	p.sandbox = window.Sandbox{
		ID: config.ID, Tier: string(p.Tier), Runtime: p.Runtime, Provider: p.provider.Name, Labels: config.Labels, Checkpoints: config.Checkpoints,
	}
	tier := platforms.Tier(config.Tier)
	if p.Tier != platforms.GVisor {
		tier = cmp.Or(tier, p.provider.Tier) // a container there lies in a machine of its own
	}
	if tier != "" && tier != p.Tier {
		p.sandbox.Tier, p.sandbox.Runtime = string(tier), ""
	}
	if config.ID == "" {
		if p.sandbox.ID = p.provider.SandboxID(root, getenv); p.provider.Name != "" {
			p.currentID = func() string { return p.provider.CurrentID(root) }
		}
	}
	if lifetime := p.provider.Lifetime; config.Deadline > 0 {
		p.ends = []time.Duration{config.Deadline}
	} else if config.Deadline == 0 && lifetime > 0 {
		// A guest is not told when its life began. It was when it booted, unless that was in a template.
		p.ends = []time.Duration{lifetime}
		if left := lifetime - uptime(root); left > 0 && left < lifetime {
			p.ends = []time.Duration{left, lifetime}
		}
	}
	return p
}

func here(config *Config) place { return locate(config, os.DirFS("/"), os.Getenv) }

func uptime(root fs.FS) time.Duration {
	text, _ := fs.ReadFile(root, "proc/uptime")
	first, _, _ := strings.Cut(string(text), " ")
	seconds, _ := strconv.ParseFloat(first, 64)
	return time.Duration(seconds * float64(time.Second))
}

// flusher spreads its flushes if a server gets them.
func (p *place) flusher(spread bool) *adaptive.Flusher {
	f := adaptive.NewFlusher(p.idleWindow)
	for _, end := range p.ends {
		f.Before(end)
	}
	if spread {
		f.Spread(randomShare)
	}
	return f
}

// privateBlocked is the way out for a private endpoint, if the provider blocks those.
func (p *place) privateBlocked() string {
	if !p.provider.BlocksPrivate {
		return ""
	}
	return p.provider.Name + " blocks private addresses, and loopback is the sandbox itself, so give a public endpoint"
}
