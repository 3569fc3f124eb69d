package main

import (
	"flag"
	"fmt"
	"strings"
	"time"

	"github.com/sandprof/sandprof/agent"
	"github.com/sandprof/sandprof/exporters/otlp"
	"github.com/sandprof/sandprof/internal/settings"
	"github.com/sandprof/sandprof/internal/units"
	"github.com/sandprof/sandprof/platforms"
)

func networkFlags(flags *flag.FlagSet, config *agent.Config) {
	flags.StringVar(&config.Endpoint, "endpoint", "",
		"send OTLP to `URL`: https://, http://, unix:///PATH or vsock://CID:PORT (with --export otlp, default: the OTEL_* variables)")
	settings.ChoiceVar(flags, &config.Protocol, "protocol", []string{otlp.ProtocolHTTP, otlp.ProtocolGRPC},
		"speak OTLP as `NAME`: http/protobuf (the default) or grpc")
	settings.ChoiceVar(flags, &config.Compression, "compression", []string{"gzip", "none"}, "compress OTLP with `NAME`: gzip (the default) or none")
	settings.ListVar(flags, &config.Signals, "signals", []string{otlp.SignalLogs, otlp.SignalMetrics, otlp.SignalTraces, otlp.SignalProfiles},
		"send only these `NAMES` over OTLP: logs (the windows themselves), metrics, traces, profiles")
	settings.TextsVar(flags, &config.Headers, "header", "send `NAME=VALUE` with OTLP requests; repeatable")

	flags.StringVar(&config.Pyroscope, "pyroscope", "", "send profiles to the Pyroscope server at `URL`")
	flags.StringVar(&config.PyroscopeUser, "pyroscope-user", "", "sign in to Pyroscope as `USER`")
	flags.StringVar(&config.PyroscopePassword, "pyroscope-password", "", "sign in to Pyroscope with `PASSWORD`")
	flags.StringVar(&config.PyroscopeTenant, "pyroscope-tenant", "", "store profiles in Pyroscope under the tenant `ID`")
	settings.TextsVar(flags, &config.PyroscopeHeaders, "pyroscope-header", "send `NAME=VALUE` with requests to Pyroscope; repeatable")

	settings.TextsVar(flags, &config.CAFiles, "ca-file", "also trust the CAs in `FILE`; repeatable")
	flags.StringVar(&config.ClientCert, "client-cert", "", "show servers the certificate in `FILE`")
	flags.StringVar(&config.ClientKey, "client-key", "", "read the key of --client-cert from `FILE` (default: the certificate's)")
	flags.StringVar(&config.Proxy, "proxy", "", "reach servers through the proxy at `URL` (default: HTTPS_PROXY or HTTP_PROXY)")
	settings.DurationVar(flags, &config.Timeout, "timeout", 10*time.Millisecond, "give up on a request after `DURATION` (default: 10s)")

	flags.StringVar(&config.Serve, "serve", "", "let the profile be pulled at `ADDRESS`: [HOST]:PORT, unix:///PATH or vsock://:PORT")
	flags.StringVar(&config.Token, "token", "", "ask those who pull for `TOKEN`")
}

func platformFlags(flags *flag.FlagSet, config *agent.Config) {
	var names []string
	for _, provider := range platforms.Providers() {
		names = append(names, provider.Name)
	}
	names = append(names, agent.NoProvider)
	settings.ChoiceVar(flags, &config.Provider, "provider", names, "take the defaults of `NAME`: "+strings.Join(names, ", ")+" (default: detected)")
	tiers := []string{string(platforms.None), string(platforms.Container), string(platforms.GVisor), string(platforms.MicroVM)}
	settings.ChoiceVar(flags, &config.Tier, "tier", tiers, "record the isolation as `NAME`: "+strings.Join(tiers, ", ")+" (default: detected)")
	flags.StringVar(&config.ID, "id", "", "name the sandbox `ID` (default: the provider's, or from its host name and boot)")
	settings.DurationVar(flags, &config.IdleWindow, "idle-window", time.Second,
		"flush within half of `DURATION`, the time after which the platform freezes an idle sandbox (default: the provider's)")
	flags.Func("deadline", "flush just before `WHEN` the platform ends the sandbox: a duration, an RFC 3339 time, or none (default: the provider's)",
		func(text string) (err error) {
			config.Deadline, err = parseDeadline(text, time.Now())
			return err
		})
}

// parseDeadline takes one that has passed for none: it was put off, or the guest's clock is wrong.
func parseDeadline(text string, now time.Time) (time.Duration, error) {
	text = strings.TrimSpace(text)
	left, err := units.ParseDuration(text)
	if at, notTime := time.Parse(time.RFC3339, strings.ToUpper(strings.Replace(text, " ", "T", 1))); notTime == nil {
		left, err = at.Sub(now), nil
	}
	switch {
	case strings.EqualFold(text, "none") || err == nil && left <= 0:
		return agent.NoDeadline, nil
	case err != nil:
		return 0, fmt.Errorf("%q is not a duration such as 5m, a time such as 2027-01-31T12:00:00Z, or none", text)
	}
	return left, nil
}
