package agent

import (
	"cmp"
	"errors"
	"fmt"
	"hash/crc32"
	"net/http"
	"net/url"
	"os"
	"strings"
	"unicode"

	"github.com/sandprof/sandprof/agent/internal/courier"
	"github.com/sandprof/sandprof/exporters/otlp"
	"github.com/sandprof/sandprof/exporters/pyroscope"
	"github.com/sandprof/sandprof/internal/transport"
)

// server is an export that goes to one.
type server struct {
	name string
	sender
}

type sender interface {
	courier.Sender
	Endpoints() []string
}

// servers are the exports that use the network, checked and not yet connected.
type servers struct {
	each []server
	// traces means that calls are to be kept as spans, and switchedOff that the OTEL_* variables leave OTLP out.
	traces, switchedOff bool
	serve               *transport.Address
}

func (c *Config) usesNetwork() bool {
	return c.wants(ExportOTLP, c.Endpoint) || c.wants(ExportPyroscope, c.Pyroscope) || c.Serve != ""
}

// serverTags lets two agents compare their addresses, which may hold secrets.
func (c *Config) serverTags() (tags string) {
	var text []byte
	for _, address := range []string{c.Endpoint, c.Pyroscope, c.Serve} {
		if address != "" {
			text = fmt.Appendf(text, ",%08x", crc32.ChecksumIEEE([]byte(address)))
		}
	}
	return string(text)
}

// Check reports a setting that is malformed or lacks another. Its error repeats no secret.
func (c *Config) Check() error {
	if _, err := c.servers(&place{}); err != nil {
		return err
	}
	return c.checkUploadSettings()
}

func (c *Config) servers(p *place) (s servers, err error) {
	if c.wants(ExportOTLP, c.Endpoint) {
		exporter, err := c.otlp(p)
		if s.switchedOff = errors.Is(err, otlp.ErrDisabled); err != nil && !s.switchedOff {
			return s, err
		} else if err == nil {
			s.each, s.traces = append(s.each, server{ExportOTLP, exporter}), exporter.Traces()
		}
	}
	if c.wants(ExportPyroscope, c.Pyroscope) {
		exporter, err := c.pyroscope(p)
		if err != nil {
			return s, err
		}
		s.each = append(s.each, server{ExportPyroscope, exporter})
	}
	if c.Serve != "" {
		s.serve, err = c.serveAddress()
	}
	return s, err
}

func (c *Config) transport(p *place, flag string, headers []string) (transport.Options, error) {
	options := transport.Options{
		Headers: http.Header{}, CAFiles: c.CAFiles, CertFile: c.ClientCert, KeyFile: c.ClientKey, Proxy: c.Proxy, Timeout: c.Timeout,
		PrivateBlocked: p.privateBlocked(),
	}
	// Platforms that intercept TLS tell other runtimes of their CA by these.
	for _, path := range []string{p.provider.CAFile, os.Getenv("NODE_EXTRA_CA_CERTS"), os.Getenv("REQUESTS_CA_BUNDLE")} {
		if path != "" {
			options.OptionalCAFiles = append(options.OptionalCAFiles, path)
		}
	}
	if p.provider.Egress != "" {
		options.Blocked = "if " + p.provider.Name + " blocks it, " + p.provider.Egress
	}
	for _, header := range headers {
		if err := transport.AddHeader(options.Headers, header); err != nil {
			return options, fmt.Errorf("%s: %w", flag, err)
		}
	}
	return options, nil
}

func (c *Config) otlp(p *place) (*otlp.Exporter, error) {
	options, err := c.transport(p, "--header", c.Headers)
	if err != nil {
		return nil, err
	}
	return otlp.New(otlp.Config{
		Endpoint: c.Endpoint, Protocol: c.Protocol, Compression: c.Compression, Signals: c.Signals, Transport: options, Getenv: os.Getenv,
	})
}

func (c *Config) pyroscope(p *place) (*pyroscope.Exporter, error) {
	address := c.Pyroscope
	if address == "" {
		return nil, errors.New("the pyroscope export has no default server; give --pyroscope URL")
	}
	if (c.PyroscopeUser == "") != (c.PyroscopePassword == "") {
		return nil, errors.New("--pyroscope-user and --pyroscope-password go together")
	}
	options, err := c.transport(p, "--pyroscope-header", c.PyroscopeHeaders)
	if err != nil {
		return nil, err
	}
	config := pyroscope.Config{URL: address, Tenant: c.PyroscopeTenant, Service: os.Getenv("OTEL_SERVICE_NAME"), Transport: options}
	if c.PyroscopeUser != "" {
		config.User = url.UserPassword(c.PyroscopeUser, c.PyroscopePassword)
	}
	config.Service = cmp.Or(c.Labels["service_name"], config.Service)
	return pyroscope.New(config)
}

func (c *Config) serveAddress() (*transport.Address, error) {
	address, err := transport.ParseAddress(c.Serve)
	switch {
	case err != nil:
		return nil, fmt.Errorf("--serve: %w", err)
	case c.Token == "":
		return nil, errors.New("--serve needs a token; set SANDPROF_TOKEN")
	case strings.ContainsFunc(c.Token, unicode.IsControl) || strings.TrimSpace(c.Token) != c.Token:
		return nil, errors.New("--token: it cannot have a control character, or a space at either end")
	}
	return &address, nil
}
