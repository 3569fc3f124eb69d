// Package remote asks sandbox providers what their sandboxes use, for those who own no host.
// It makes no call that wakes a sandbox or puts off its end.
package remote

import (
	"cmp"
	"context"
	"fmt"
	"os"
	"strings"
	"sync"
	"time"

	"github.com/sandprof/sandprof/platforms/host"
)

// Config says whom to ask. Only Provider is required.
type Config struct {
	// Provider is one of Names.
	Provider string
	// URL and Key default to the provider's own variables, and URL then to its usual address.
	URL, Key string
	// CAFiles are trusted as well as the system's roots.
	CAFiles []string
	// RequestsPerSecond bounds the rate, and is 10 by default.
	RequestsPerSecond float64
	// ServiceAccount is the folder of a pod's token, CA and namespace, if not the usual one.
	ServiceAccount string

	// Getenv, Now and Sleep default to the system's.
	Getenv func(string) string
	Now    func() time.Time
	Sleep  func(context.Context, time.Duration) error
}

// A provider is one API.
type provider interface {
	// list passes each running sandbox to found, and fails unless it has passed them all.
	list(ctx context.Context, found func(entry) error) error
	// measure adds readings to the round, for as many of the sandboxes as it can.
	measure(ctx context.Context, r *round, sandboxes []*sandbox) error
	hangUp()
}

var providers = []struct {
	name string
	open func(Config) (provider, error)
}{
	{"e2b", openE2B},
	{"daytona", openDaytona},
	{"cubesandbox", openCube},
	{"opensandbox", openOpenSandbox},
	{"kubernetes", openKubernetes},
}

// Names returns those of the providers that can be polled.
func Names() (names []string) {
	for _, p := range providers {
		names = append(names, p.name)
	}
	return names
}

// Poller follows the sandboxes of one provider. Its rounds run one at a time.
type Poller struct {
	mu       sync.Mutex
	now      func() time.Time
	provider provider
	ledger   ledger
}

// New checks the configuration, and makes no connection.
func New(config Config) (*Poller, error) {
	const defaultRate = 10
	if config.RequestsPerSecond = cmp.Or(config.RequestsPerSecond, defaultRate); !(config.RequestsPerSecond >= 0.1) {
		return nil, fmt.Errorf("polling %s: the rate must be at least 0.1 requests a second", config.Provider)
	}
	if config.Getenv == nil {
		config.Getenv = os.Getenv
	}
	if config.Now == nil {
		config.Now = time.Now
	}
	if config.Sleep == nil {
		config.Sleep = sleep
	}
	for _, p := range providers {
		if p.name == config.Provider {
			opened, err := p.open(config)
			if err != nil {
				return nil, fmt.Errorf("polling %s: %w", p.name, err)
			}
			return &Poller{now: config.Now, provider: opened, ledger: newLedger(p.name, config.Now())}, nil
		}
	}
	// What was given is not repeated: it may be a URL with a password.
	return nil, fmt.Errorf("the provider to poll must be one of %s", strings.Join(Names(), ", "))
}

// Poll makes one round, and is meant to be called about every 30 s. It returns what it got even with an
// error. A sandbox's readings are in time order and share their labels; one that has nothing new has none.
func (p *Poller) Poll(ctx context.Context) ([]host.Reading, error) {
	p.mu.Lock()
	defer p.mu.Unlock()
	defer p.provider.hangUp()

	r := &round{now: p.now().Round(0)}
	listed := 0
	err := p.provider.list(ctx, func(e entry) error {
		listed++
		return p.ledger.see(r, e)
	})
	if err == nil {
		p.ledger.complete(r)
	}
	if err == nil || listed > 0 {
		err = cmp.Or(err, p.provider.measure(ctx, r, p.ledger.all()))
	}
	if p.ledger.close(r); r.full {
		err = cmp.Or(err, errFull)
	}
	if err != nil {
		err = fmt.Errorf("polling %s: %w", p.ledger.source, err)
	}
	return r.readings, err
}

func sleep(ctx context.Context, length time.Duration) error {
	select {
	case <-ctx.Done():
		return ctx.Err()
	case <-time.After(length):
		return nil
	}
}
