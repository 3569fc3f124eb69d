package otlp

import (
	"cmp"
	"errors"
	"fmt"
	"maps"
	"net/http"
	"net/url"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/sandprof/sandprof/internal/transport"
)

// The protocols.
const (
	ProtocolHTTP = "http/protobuf"
	ProtocolGRPC = "grpc"
)

// The signals. The window record travels as a log.
const (
	SignalLogs     = "logs"
	SignalMetrics  = "metrics"
	SignalTraces   = "traces"
	SignalProfiles = "profiles"
)

// Config holds the settings that take the place of the standard OTEL_* variables.
type Config struct {
	// Endpoint is a base URL, under which each signal has its path.
	Endpoint, Protocol string
	// Compression is gzip or none.
	Compression string
	// Signals is all of them if it is empty.
	Signals   []string
	Transport transport.Options
	Getenv    func(string) string
}

const variablePrefix = "OTEL_EXPORTER_OTLP_"

// ErrDisabled means that the variables switch the export off.
var ErrDisabled = errors.New("the OTEL_* variables switch it off")

// route is where and how one signal goes.
type route struct {
	*signal
	client     *transport.Client
	endpoint   transport.Endpoint
	grpc, gzip bool
	// failure stands for the answer until retryAt, or for good if that is zero.
	failure error
	retryAt time.Time
}

// routes shares one client, and so one connection, among the signals that are set up alike.
func (c *Config) routes() (routes []*route, err error) {
	if c.Endpoint == "" && strings.EqualFold(c.get("OTEL_SDK_DISABLED"), "true") {
		return nil, ErrDisabled
	}
	clients, wanted := map[string]*transport.Client{}, false
	for _, s := range signals {
		off := c.Endpoint == "" && strings.EqualFold(c.get("OTEL_"+strings.ToUpper(s.name)+"_EXPORTER"), "none")
		if len(c.Signals) > 0 && !slices.Contains(c.Signals, s.name) || len(c.Signals) == 0 && off {
			continue
		}
		wanted = true
		r, err := (&signalConfig{Config: c, signal: s}).route(clients)
		if err != nil {
			return nil, err
		}
		if r != nil {
			routes = append(routes, r)
		}
	}
	switch {
	case !wanted:
		return nil, ErrDisabled
	case len(routes) == 0:
		return nil, errors.New("the otlp export has no default endpoint; give --endpoint or " + variablePrefix + "ENDPOINT")
	}
	return routes, nil
}

func (c *Config) get(variable string) string { return strings.TrimSpace(c.Getenv(variable)) }

type signalConfig struct {
	*Config
	signal *signal
}

// isForeign reports whether a variable describes another server than Endpoint, which must not get its secrets.
func (c *signalConfig) isForeign(general bool) bool {
	elsewhere := func(text string) bool {
		return c.Endpoint != "" && text != "" && serverOf(text) != serverOf(c.Endpoint)
	}
	own := func(s *signal) string { return c.get(variablePrefix + strings.ToUpper(s.name) + "_ENDPOINT") }
	if base := c.get(variablePrefix + "ENDPOINT"); base != "" || !general {
		return elsewhere(cmp.Or(own(c.signal), base)) || general && elsewhere(base)
	}
	return slices.ContainsFunc(signals[:], func(s *signal) bool { return elsewhere(own(s)) })
}

// variable returns the signal's own form of a setting, or else the general one.
func (c *signalConfig) variable(key string) (name, value string) {
	name = variablePrefix + strings.ToUpper(c.signal.name) + "_" + key
	general := c.get(name) == ""
	if general {
		name = variablePrefix + key
	}
	if c.isForeign(general) {
		return name, ""
	}
	return name, c.get(name)
}

func (c *signalConfig) value(key string) string {
	_, value := c.variable(key)
	return value
}

// route is nil for a signal without an endpoint.
func (c *signalConfig) route(clients map[string]*transport.Client) (r *route, err error) {
	origin, text := c.variable("ENDPOINT")
	if c.Endpoint != "" {
		origin, text = "--endpoint", c.Endpoint
	}
	if text == "" {
		return nil, nil
	}
	r = &route{signal: c.signal}
	if r.grpc, err = c.choice(c.Protocol, "PROTOCOL", false, ProtocolGRPC, ProtocolHTTP, "http/json"); err != nil {
		return nil, err
	}
	if r.gzip, err = c.choice(c.Compression, "COMPRESSION", true, "gzip", "none"); err != nil {
		return nil, err
	}
	if r.grpc && !strings.Contains(text, "://") && !strings.HasPrefix(text, "unix:") {
		text = map[bool]string{true: "http://", false: "https://"}[strings.EqualFold(c.value("INSECURE"), "true")] + text
	}
	if r.endpoint, err = transport.ParseEndpoint(text); err != nil {
		return nil, fmt.Errorf("%s: %w", origin, err)
	}
	options, err := c.options(r.grpc)
	if err != nil {
		return nil, err
	}
	key := fmt.Sprint(text, options)
	if clients[key] == nil {
		if clients[key], err = transport.NewClient(r.endpoint, options); err != nil {
			return nil, err
		}
	}
	r.client = clients[key]
	switch isBase := origin == "--endpoint" || origin == variablePrefix+"ENDPOINT"; {
	case r.grpc:
		r.endpoint = r.endpoint.At(c.signal.method)
	case isBase && slices.ContainsFunc(signals[:], func(s *signal) bool { return strings.HasSuffix(r.endpoint.Path(), s.path) }):
		return nil, fmt.Errorf("%s: it must be the base URL, without a signal's path such as /v1/traces", origin)
	case isBase || r.endpoint.Host() == "":
		r.endpoint = r.endpoint.Under(c.signal.path)
	}
	return r, nil
}

func serverOf(text string) string {
	if endpoint, err := transport.ParseEndpoint(text); err == nil {
		return endpoint.String()
	}
	return text
}

// choice reports whether a setting, or else a variable, is the first of its choices.
func (c *signalConfig) choice(setting, key string, byDefault bool, choices ...string) (bool, error) {
	name, value := c.variable(key)
	value = strings.ToLower(cmp.Or(setting, value))
	if value != "" && !slices.Contains(choices, value) {
		return false, fmt.Errorf("%s: %.32q is not one of %s", name, value, strings.Join(choices, ", "))
	}
	return value == choices[0] || value == "" && byDefault, nil
}

func (c *signalConfig) options(grpc bool) (transport.Options, error) {
	o := c.Transport
	o.HTTP2, o.Headers = grpc, http.Header{}
	name, text := c.variable("HEADERS")
	pairs, err := splitPairs(text)
	for _, pair := range pairs {
		err = cmp.Or(err, transport.AddHeader(o.Headers, pair[0]+"="+pair[1]))
	}
	if err != nil {
		return o, fmt.Errorf("%s: %w", name, err)
	}
	maps.Copy(o.Headers, c.Transport.Headers)
	if path := c.value("CERTIFICATE"); path != "" {
		o.CAFiles = append(slices.Clip(o.CAFiles), path)
	}
	if o.CertFile == "" && o.KeyFile == "" {
		o.CertFile, o.KeyFile = c.value("CLIENT_CERTIFICATE"), c.value("CLIENT_KEY")
	}
	if name, text := c.variable("TIMEOUT"); text != "" && o.Timeout == 0 {
		milliseconds, err := strconv.ParseUint(text, 10, 31)
		if err != nil {
			return o, fmt.Errorf("%s: %.32q is not a whole number of milliseconds", name, text)
		}
		o.Timeout = time.Duration(milliseconds) * time.Millisecond
	}
	return o, nil
}

// splitPairs reads KEY=VALUE,KEY=VALUE with percent-encoding. Its error repeats none of it.
func splitPairs(text string) (pairs [][2]string, err error) {
	for i, item := range strings.Split(text, ",") {
		if strings.TrimSpace(item) == "" {
			continue
		}
		key, value, ok := strings.Cut(item, "=")
		key, keyErr := url.PathUnescape(strings.TrimSpace(key))
		value, valueErr := url.PathUnescape(strings.TrimSpace(value))
		if !ok || key == "" || keyErr != nil || valueErr != nil {
			return nil, fmt.Errorf("item %d is not KEY=VALUE, with a comma written as %%2C and a percent sign as %%25", i+1)
		}
		pairs = append(pairs, [2]string{key, value})
	}
	return pairs, nil
}
