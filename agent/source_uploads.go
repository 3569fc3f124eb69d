package agent

import (
	"errors"
	"fmt"
	"net"
	"strconv"
	"strings"

	"github.com/sandprof/sandprof/agent/internal/stacks"
	"github.com/sandprof/sandprof/agent/internal/stacks/upload"
	"github.com/sandprof/sandprof/internal/transport"
)

// uploads returns the runtimes of programs that profile themselves. They work even if it also returns an error.
func (g *ground) uploads() ([]stacks.Runtime, error) {
	receiver := upload.NewReceiver(g.fs.Root())
	serve := func(listener net.Listener) {
		g.closers = append(g.closers, func() { _ = listener.Close() })
		go receiver.Serve(listener)
	}
	// If the name is taken so is the agent's own, which is reported.
	if listener, err := net.Listen("unix", g.address+upload.SocketSuffix); err == nil {
		serve(listener)
	}
	runtimes := []stacks.Runtime{receiver}
	targets, err := g.config.goTargets()
	if len(targets) > 0 {
		runtimes = append(runtimes, upload.Scraper{ProcRoot: g.fs.Root(), Targets: targets, FromStart: g.wrapping})
	}
	if g.config.Uploads == "" || err != nil {
		return runtimes, err
	}
	listener, err := g.config.listenForUploads()
	if err == nil {
		serve(listener)
	}
	return runtimes, err
}

func (c *Config) goTargets() (targets []upload.Target, err error) {
	for _, text := range c.GoPprof {
		target, err := upload.ParseTarget(text)
		if err != nil {
			return nil, fmt.Errorf("--go-pprof: %w", err)
		}
		targets = append(targets, target)
	}
	return targets, nil
}

// uploadAddress takes a port without a host to be on loopback.
func (c *Config) uploadAddress() (transport.Address, error) {
	text := strings.TrimPrefix(strings.TrimSpace(c.Uploads), "http://")
	if _, err := strconv.Atoi(strings.TrimPrefix(text, ":")); err == nil {
		text = "127.0.0.1:" + strings.TrimPrefix(text, ":")
	}
	address, err := transport.ParseAddress(text)
	if _, local := address.Local(); err != nil || !local {
		return address, errors.New("--uploads: it must look like 127.0.0.1:4040 or unix:///PATH")
	}
	return address, nil
}

func (c *Config) listenForUploads() (net.Listener, error) {
	address, err := c.uploadAddress()
	if err != nil {
		return nil, err
	}
	listener, err := address.Listen()
	if err != nil {
		return nil, fmt.Errorf("--uploads: %w", err)
	}
	return listener, nil
}

func (c *Config) checkUploadSettings() error {
	_, err := c.goTargets()
	if err == nil && c.Uploads != "" {
		_, err = c.uploadAddress()
	}
	return err
}

func checkUploads(config Config) []check {
	scraping := check{"Go, from net/http/pprof", false, "not asked for; --go-pprof ADDRESS turns it on"}
	if len(config.GoPprof) > 0 {
		_, err := config.goTargets()
		scraping = checkOf(scraping.Name, "once a process of the workload listens at "+strings.Join(config.GoPprof, " or "), err)
	}
	sdks := check{"Pyroscope SDKs", false, "no port is open; --uploads 127.0.0.1:4040 opens one"}
	if config.Uploads != "" {
		listener, err := config.listenForUploads()
		if sdks = checkOf(sdks.Name, "they can upload to "+config.Uploads, err); err == nil {
			_ = listener.Close()
		}
	}
	return []check{{"Go, by goprofile", true, "for programs that import it; see docs/go.md"}, scraping, sdks}
}
