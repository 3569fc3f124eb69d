package main

import (
	"flag"
	"net/url"
	"slices"

	"github.com/sandprof/sandprof/flamegraph"
	"github.com/sandprof/sandprof/internal/settings"
	"github.com/sandprof/sandprof/platforms/price"
	"github.com/sandprof/sandprof/window"
)

// priceFlags are the flags that say how sandboxes are priced.
type priceFlags struct {
	card, vcpus, memory, disk string
	terms                     price.Terms
}

func (p *priceFlags) define(flags *flag.FlagSet) {
	flags.StringVar(&p.card, "price", "", "estimate cost on `CARD`: a name that sandprof cards lists, or a file (default: the provider's)")
	flags.StringVar(&p.vcpus, "vcpus", "", "a sandbox has `N` vCPUs (default: as detected)")
	flags.StringVar(&p.memory, "memory", "", "a sandbox has this `SIZE` of memory (default: as detected)")
	flags.StringVar(&p.disk, "disk", "", "a sandbox has this `SIZE` of disk (default: as detected)")
}

// load sets terms.
func (p *priceFlags) load() (err error) {
	if p.terms.Size, err = price.ParseSize(p.vcpus, p.memory, p.disk); err != nil {
		return settings.Errorf("--%v", err)
	}
	if p.card != "" {
		if p.terms.Card, err = price.Load(p.card); err != nil {
			return settings.Errorf("%v", err)
		}
	}
	return nil
}

// local reports whether the terms are more than a collector can be told, so that its windows must be priced here.
func (p *priceFlags) local() bool {
	return p.terms.Card != nil && !slices.Contains(price.Builtins(), p.terms.Card)
}

func (p *priceFlags) query() url.Values {
	return queryOf(nil, "price", p.card, "vcpus", p.vcpus, "memory", p.memory, "disk", p.disk)
}

// asking makes a cost that is unknown a mistake in the call, since a flag would give it.
func asking(pricer flamegraph.Pricer) flamegraph.Pricer {
	return func(streams []*window.Stream) (lines map[string]int64, card string, err error) {
		if lines, card, err = pricer(streams); err != nil {
			err = settings.Errorf("%v", err)
		}
		return lines, card, err
	}
}
