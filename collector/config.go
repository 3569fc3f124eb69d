// Package collector takes in guests' windows, joins them with what their hosts measure, stores them and answers queries.
package collector

import (
	"cmp"
	"errors"
	"fmt"
	"io"
	"slices"
	"strings"
	"time"

	"github.com/sandprof/sandprof/collector/internal/access"
	"github.com/sandprof/sandprof/collector/internal/store"
	"github.com/sandprof/sandprof/collector/internal/watch"
	"github.com/sandprof/sandprof/platforms/price"
)

const (
	// DefaultListen is the address of a Config without Listen.
	DefaultListen = "127.0.0.1:4318"
	// MinBytes is the least MaxBytes.
	MinBytes = 32 << 20

	defaultDetail    = time.Hour
	defaultRetention = 7 * 24 * time.Hour
	defaultMaxBytes  = 10 << 30
)

// Config has the settings of sandprof collect, which docs/collector.md describes. Only Data is required.
type Config struct {
	Data string
	// ClickHouse, if set, is the store, and Data only a buffer. It has the URL of one server, or of each shard.
	ClickHouse         []string
	ClickHousePassword string
	// Listen are the addresses that serve everything, and Ingest those that only take windows: each ADDRESS or ID=ADDRESS.
	Listen, Ingest []string
	// Watch are folders and logs: each PATH, ID=PATH or FOLDER/*.
	Watch []string

	// Token reads and writes.
	Token, ReadToken, WriteToken string
	TLSCert, TLSKey              string

	Detail, Retention time.Duration
	MaxBytes          int64

	// Probe turns the host's probes on, for the descendants of ProbeUnder if that is set. Wasm are runtimes' pids.
	Probe      bool
	ProbeUnder int
	Wasm       []int
	// EBPF also counts host system calls, which slows every one on the machine a little.
	EBPF bool
	// VsockPort, if set, is served on the socket of each VM that the probes find.
	VsockPort uint32
	// Poll are providers: each NAME or NAME=URL. CAFiles are trusted for them, and for ClickHouse.
	Poll, CAFiles []string

	// Cards can be named in queries, beside the built-in ones. The first, and Size, price sandboxes that show no provider or size.
	Cards []*price.Card
	Size  price.Size

	// MetricsLabel is the label by which /metrics groups sandboxes.
	MetricsLabel string
	// Forward is an OTLP server for the merged figures.
	Forward      string
	ForwardGRPC  bool
	ForwardEvery time.Duration

	// Log gets a line when something starts or stops failing.
	Log io.Writer
	// Now is time.Now if it is nil.
	Now func() time.Time
}

// SandboxToken returns a token that writes only as one sandbox, to a collector that has key as its Token or WriteToken.
func SandboxToken(key, id string) string { return access.ForSandbox(key, id) }

func (c *Config) tokens() access.Tokens {
	return access.Tokens{All: c.Token, Read: c.ReadToken, Write: c.WriteToken}
}

func (c *Config) limits() store.Limits {
	return store.Limits{Detail: cmp.Or(c.Detail, defaultDetail), Retention: cmp.Or(c.Retention, defaultRetention), MaxBytes: max(cmp.Or(c.MaxBytes, defaultMaxBytes), MinBytes)}
}

// Check reports a setting that is malformed, lacks another, or would leave the data open. It touches nothing.
func (c *Config) Check() error {
	switch {
	case c.Data == "":
		return errors.New("--data is needed: the folder in which the collector keeps its windows")
	case c.TLSCert == "" && c.TLSKey != "":
		return errors.New("--tls-key needs --tls-cert")
	case c.VsockPort != 0 && !c.Probe:
		return errors.New("--vsock-port needs --probe, which finds the VMs; or name each socket with --ingest ID=unix:///PATH_PORT")
	}
	for _, text := range c.Watch {
		if _, err := watch.ParseSource(text); err != nil {
			return fmt.Errorf("--watch: %w", err)
		}
	}
	for i, card := range c.Cards {
		if slices.ContainsFunc(c.Cards[:i], func(earlier *price.Card) bool { return strings.EqualFold(earlier.Name, card.Name) }) {
			return fmt.Errorf("--price: two cards are named %q", card.Name)
		}
	}
	if _, err := c.target(); err != nil {
		return err
	}
	_, err := c.doors()
	if err == nil {
		_, err = c.pollers()
	}
	return cmp.Or(c.tokens().Check(), err)
}
