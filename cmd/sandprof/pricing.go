package main

import (
	"encoding/json"
	"errors"
	"flag"
	"fmt"
	"io"
	"net/http"
	"net/url"
	"os"
	"slices"
	"strings"

	"github.com/sandprof/sandprof/exporters/source"
	"github.com/sandprof/sandprof/flamegraph"
	"github.com/sandprof/sandprof/internal/routes"
	"github.com/sandprof/sandprof/internal/settings"
	"github.com/sandprof/sandprof/platforms/price"
	"github.com/sandprof/sandprof/window"
)

// priceFlags are the flags that say how sandboxes are priced.
type priceFlags struct {
	card  string
	size  sizeFlags
	terms price.Terms
}

func (p *priceFlags) define(flags *flag.FlagSet) {
	flags.StringVar(&p.card, "price", "", "estimate cost on `CARD`: a name that sandprof cards or the collector lists, or a file (default: the provider's)")
	p.size.define(flags, "a sandbox", " (default: as detected)")
}

// sizeFlags are the flags that give a sandbox's size, as typed and as read.
type sizeFlags struct {
	vcpus, memory, disk string
	parsed              price.Size
}

// define reads each value as it is set, so that an error names the variable or the line that it came from.
func (s *sizeFlags) define(flags *flag.FlagSet, subject, note string) {
	define := func(typed *string, name, what string) {
		flags.Func(name, subject+" has "+what+note, func(text string) (err error) {
			*typed = text
			s.parsed, err = price.ParseSize(s.vcpus, s.memory, s.disk)
			if err != nil {
				return errors.New(strings.TrimPrefix(err.Error(), name+": "))
			}
			return nil
		})
	}
	define(&s.vcpus, "vcpus", "`N` vCPUs")
	define(&s.memory, "memory", "this `SIZE` of memory")
	define(&s.disk, "disk", "this `SIZE` of disk")
}

// load sets terms. Their defaults are those of the first of the sides that is a collector and nothing else.
func (p *priceFlags) load(reader *source.Reader, sides ...[]string) (err error) {
	p.terms.Size = p.size.parsed
	var isCollector bool
	for i := 0; i < len(sides) && !isCollector; i++ {
		if isCollector, err = askCollector(reader, sides[i], routes.CardsPath, nil, p.readDefaults); err != nil {
			return err
		}
	}
	if p.card == "" {
		return nil
	}
	var unlisted error
	if p.terms.Card, unlisted = p.terms.Defaults.Card(p.card); unlisted == nil {
		return nil
	}
	if p.terms.Card, err = price.Load(p.card); err == nil {
		return nil
	} else if _, missing := os.Stat(p.card); isCollector && missing != nil && !strings.ContainsAny(p.card, `./\`) {
		err = unlisted
	}
	return settings.Errorf("%v", err)
}

func (p *priceFlags) readDefaults(_ http.Header, in io.Reader) error {
	var answer struct {
		Size  price.Size
		Files []price.File
	}
	if err := json.NewDecoder(in).Decode(&answer); err != nil {
		return err
	}
	p.terms.Defaults.Size = answer.Size
	for _, file := range answer.Files {
		card, err := price.Parse(file.Name, file.Text)
		if err != nil {
			return fmt.Errorf("the collector's price card: %w", err)
		}
		p.terms.Defaults.Own = append(p.terms.Defaults.Own, card)
	}
	return nil
}

// local reports whether the terms are more than a collector can be told, so that its windows must be priced here.
func (p *priceFlags) local() bool {
	return p.terms.Card != nil && !slices.Contains(p.terms.Defaults.Cards(), p.terms.Card)
}

func (p *priceFlags) query() url.Values {
	return queryOf(nil, "price", p.card, "vcpus", p.size.vcpus, "memory", p.size.memory, "disk", p.size.disk)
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
