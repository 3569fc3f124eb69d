package collector

import (
	"cmp"
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"io"
	"log"
	"net"
	"net/http"
	"regexp"
	"sync"
	"time"

	"github.com/sandprof/sandprof/collector/internal/access"
	"github.com/sandprof/sandprof/collector/internal/api"
	"github.com/sandprof/sandprof/collector/internal/dashboard"
	"github.com/sandprof/sandprof/collector/internal/fleet"
	"github.com/sandprof/sandprof/collector/internal/ingest"
	"github.com/sandprof/sandprof/collector/internal/outside"
	"github.com/sandprof/sandprof/collector/internal/publish"
	"github.com/sandprof/sandprof/collector/internal/store"
	"github.com/sandprof/sandprof/collector/internal/store/clickhouse"
	"github.com/sandprof/sandprof/platforms"
	"github.com/sandprof/sandprof/platforms/host"
	"github.com/sandprof/sandprof/window"
)

const (
	storing  = "storing windows"
	sending  = "sending windows on"
	exitWait = 5 * time.Second
)

// Collector is one that runs.
type Collector struct {
	config   Config
	troubles *troubles
	store    store.Store
	gate     *ingest.Gate
	books    *outside.Books
	metrics  *publish.Metrics
	prices   *fleet.Prices
	keeper   *fleet.Keeper
	// onward and prober are nil unless they were asked for.
	onward *publish.Onward
	prober *host.Prober

	server *http.Server
	tls    *tls.Config
	crowd  crowd

	stop  context.CancelFunc
	loops sync.WaitGroup
}

// Start returns once the collector listens at all its addresses.
func Start(config Config) (_ *Collector, err error) {
	if err := config.Check(); err != nil {
		return nil, err
	}
	if config.Now == nil {
		config.Now = time.Now
	}
	ctx, stop := context.WithCancel(context.Background())
	c := &Collector{
		config: config, stop: stop, crowd: crowd{byPeer: map[string]int{}},
		troubles: &troubles{log: cmp.Or(config.Log, io.Discard), now: config.Now, each: map[string]*trouble{}},
	}
	if err := c.start(ctx); err != nil {
		return nil, errors.Join(err, c.Close())
	}
	return c, nil
}

func (c *Collector) start(ctx context.Context) (err error) {
	config := &c.config
	if c.tls, err = config.serverTLS(); err != nil {
		return err
	}
	if config.Forward != "" {
		if c.onward, err = publish.NewOnward(ctx, config.Forward, config.ForwardGRPC); err != nil {
			return fmt.Errorf("--forward: %w", err)
		}
	}
	if config.Probe {
		if c.prober, err = host.New(host.Config{Under: config.ProbeUnder, Wasm: config.Wasm, NoEBPF: !config.EBPF}); err != nil {
			return fmt.Errorf("--probe: %w", err)
		}
	}
	if c.store, err = c.openStore(ctx); err != nil {
		return err
	}
	c.metrics, c.prices = publish.NewMetrics(config.MetricsLabel, c.store, config.Now), fleet.NewPrices(config.Cards, config.Size)
	c.keeper = fleet.NewKeeper(c.store, c.prices, c.metrics.Spend, time.Now)
	if shared, ok := c.store.(*clickhouse.Store); ok {
		c.keeper.Hurry(3) // a pass there also waits for the servers, and roll-ups wait for it
		shared.Start(c.keeper.Follower())
	}
	c.books = outside.NewBooks(c.store, config.Now, c.publish)
	c.gate = ingest.NewGate(ingest.Config{
		Store: c.store, Now: config.Now, Identify: c.identify, Stored: c.stored, Counted: c.metrics.Count,
		Broken: func(err error) { c.troubles.report(storing, err) },
	})
	c.server = c.newServer()
	doors, _ := config.doors() // Check has seen them
	for _, d := range doors {
		if _, err := c.open(d); err != nil {
			return err
		}
	}
	c.startLoops(ctx)
	return nil
}

func (c *Collector) newServer() *http.Server {
	mux, queries := http.NewServeMux(), &api.API{Store: c.store, Tokens: c.config.tokens(), Refresh: c.refresh, Prices: c.prices, Version: c.keeper.Version, Now: c.config.Now}
	c.gate.Routes(mux, c.config.tokens())
	queries.Routes(mux)
	dashboard.Routes(mux, c.config.tokens())
	mux.Handle("GET /metrics", queries.Guard(c.metrics.Handler()))
	mux.HandleFunc("GET /healthz", func(w http.ResponseWriter, _ *http.Request) {
		// It stays 200 on a full disk: a restart would not help, and a balancer that stopped sending would never learn of the cure.
		switch {
		case c.troubles.failing(storing):
			fmt.Fprintln(w, "up, but windows cannot be stored")
		case c.troubles.failing(sending):
			fmt.Fprintln(w, "up, but windows wait for ClickHouse")
		default:
			fmt.Fprintln(w, "ok")
		}
	})
	server := &http.Server{
		Handler: mux, Protocols: new(http.Protocols), ErrorLog: log.New(io.Discard, "", 0),
		ReadHeaderTimeout: 10 * time.Second, ReadTimeout: 30 * time.Second, IdleTimeout: 30 * time.Second, MaxHeaderBytes: 16 << 10,
		HTTP2:       &http.HTTP2Config{MaxConcurrentStreams: 32, MaxReceiveBufferPerConnection: 128 << 10, MaxReceiveBufferPerStream: 128 << 10, MaxReadFrameSize: 16 << 10},
		ConnContext: func(ctx context.Context, conn net.Conn) context.Context { return access.WithPeer(ctx, peerOf(conn)) },
	}
	server.Protocols.SetHTTP1(true)
	server.Protocols.SetHTTP2(true)
	server.Protocols.SetUnencryptedHTTP2(true)
	return server
}

func (c *Collector) refresh(ctx context.Context, id string) error {
	err := c.books.Flush(ctx, id)
	if err == nil && (c.prober != nil || len(c.config.Poll) > 0) {
		_, err = c.store.CatchUp(ctx)
	}
	return err
}

// stored follows each new window of a guest's.
func (c *Collector) stored(ctx context.Context, w *window.Window) {
	c.publish(w)
	// The agent waits for its answer, so this is the last moment at which the sandbox is sure to be there.
	if w.Last && w.Foreign == "" && c.prober != nil {
		if reading, ok := c.prober.Read(w.Sandbox.ID); ok {
			c.record(ctx, []host.Reading{reading}, true)
		}
	}
}

func (c *Collector) publish(w *window.Window) {
	if c.metrics.Observe(w); c.onward != nil {
		c.onward.Observe(w, c.config.Now())
	}
}

// defaultID is what an agent calls itself, on a host name that is as long as Docker's. A shorter one, such as localhost, may be many sandboxes'.
var defaultID = regexp.MustCompile(`^(.{12,})-[0-9a-f]{8}$`)

// identify finds the one container whose id starts with an agent's host name. It asks the store, so the match outlasts both it and this collector.
func (c *Collector) identify(ctx context.Context, claimed string) string {
	if parts := defaultID.FindStringSubmatch(claimed); parts != nil {
		if found, _ := c.store.Sandboxes(ctx, store.Filter{Prefix: parts[1], Measured: true, Limit: 2}); len(found) == 1 && found[0].Tier != string(platforms.MicroVM) {
			return found[0].ID
		}
	}
	return claimed
}

// Close lets the requests under way finish, and stores what the probes have measured.
func (c *Collector) Close() (err error) {
	ctx, cancel := context.WithTimeout(context.Background(), exitWait)
	defer cancel()
	if c.server != nil && c.server.Shutdown(ctx) != nil {
		err = c.server.Close()
	}
	c.stop()
	c.loops.Wait()
	ctx, cancel = context.WithTimeout(context.Background(), exitWait)
	defer cancel()
	if c.store != nil {
		err = errors.Join(err, c.books.Flush(ctx, ""), c.store.Close())
	}
	if c.prober != nil {
		err = errors.Join(err, c.prober.Close())
	}
	if c.onward != nil {
		c.troubles.report("--forward", errors.Join(c.onward.Send(ctx, c.config.Now()), c.onward.Close(ctx)))
	}
	return err
}
