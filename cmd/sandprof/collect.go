package main

import (
	"cmp"
	"context"
	"errors"
	"flag"
	"fmt"
	"io"
	"os"
	"os/signal"
	"runtime"
	"runtime/debug"
	"strconv"
	"strings"
	"syscall"
	"time"

	"github.com/sandprof/sandprof/collector"
	"github.com/sandprof/sandprof/exporters/otlp"
	"github.com/sandprof/sandprof/internal/settings"
	"github.com/sandprof/sandprof/platforms/price"
	"github.com/sandprof/sandprof/platforms/remote"
)

var collectHelp = settings.Options{
	Usage: `Usage: sandprof collect --data DIR [flags]

Takes in agents' windows, joins them with what this host measures of their sandboxes,
keeps them, serves a dashboard, and answers sandprof report and sandprof flamegraph.
An ADDRESS is [HOST]:PORT, unix:///PATH or vsock://:PORT. All but loopback and unix sockets need a token.`,
	Examples: []string{
		"sandprof collect --data /var/lib/sandprof --ingest unix:///run/sandprof/ingest.sock",
		"sandprof-agent run --endpoint unix:///run/sandprof/ingest.sock -- COMMAND",
		"sandprof report http://localhost:4318",
		"sandprof collect --data /var/lib/sandprof --clickhouse http://clickhouse:8123",
	},
}

// softMemory is where Go's collector starts to work harder. Below it, it is left to work less.
const softMemory, lazyPercent = 160 << 20, 300

// softMemoryWithClickHouse is higher, since a fast flow of large windows takes such a collector past softMemory.
const softMemoryWithClickHouse = 512 << 20

type collectFlags struct {
	collector.Config
	probe, protocol string
	wasm, cards     []string
	size            sizeFlags
}

func (f *collectFlags) define() *flag.FlagSet {
	flags := flag.NewFlagSet("collect", flag.ContinueOnError)
	flags.StringVar(&f.Data, "data", "", "keep the windows in `DIR`")
	clickHouseFlags(flags, &f.Config)
	settings.TextsVar(flags, &f.Listen, "listen", "serve OTLP, the dashboard, the API and /metrics at `ADDRESS`; repeatable (default: "+collector.DefaultListen+")")
	settings.TextsVar(flags, &f.Ingest, "ingest", "only take windows at `ADDRESS`, or those of one sandbox at ID=unix:///PATH; repeatable")
	settings.TextsVar(flags, &f.Watch, "watch", "read the folder or log at `PATH` as it grows; ID=PATH or FOLDER/* names its sandboxes; repeatable")

	flags.StringVar(&f.Token, "token", "", "let `TOKEN` read and write")
	flags.StringVar(&f.ReadToken, "read-token", "", "let `TOKEN` only read")
	flags.StringVar(&f.WriteToken, "write-token", "", "let `TOKEN` only write")
	flags.StringVar(&f.TLSCert, "tls-cert", "", "speak TLS on TCP, with the certificate in `FILE`")
	flags.StringVar(&f.TLSKey, "tls-key", "", "read the key of --tls-cert from `FILE` (default: the certificate's)")

	settings.DurationVar(flags, &f.Detail, "detail", time.Second, "roll windows up after `DURATION` (default: 1h)")
	settings.DurationVar(flags, &f.Retention, "retention", time.Second, "delete windows after `DURATION` (default: 7d)")
	settings.SizeVar(flags, &f.MaxBytes, "max-data", collector.MinBytes, "keep --data within `SIZE`, by deleting the oldest, or with --clickhouse by refusing more (default: 10GiB)")

	flags.StringVar(&f.probe, "probe", "", "measure `WHICH` sandboxes from the host: all, none, or those under a pid (default: all, on Linux)")
	settings.TextsVar(flags, &f.wasm, "wasm", "also measure the WebAssembly runtime `PID`; repeatable")
	flags.BoolVar(&f.EBPF, "ebpf", false, "count sandboxes' run-queue delay and host system calls with eBPF, which slows all system calls a little")
	flags.Func("vsock-port", "take windows on vsock `PORT` from each Firecracker and Cloud Hypervisor VM", func(text string) error {
		port, err := strconv.ParseUint(text, 10, 32)
		if f.VsockPort = uint32(port); err != nil || port == 0 {
			return fmt.Errorf("%q is not a port", text)
		}
		return nil
	})
	settings.TextsVar(flags, &f.Poll, "poll", "ask the provider `NAME`[=URL] for its sandboxes' figures: "+strings.Join(remote.Names(), ", ")+"; repeatable")
	settings.TextsVar(flags, &f.CAFiles, "ca-file", "for --poll and --clickhouse, also trust the CAs in `FILE`; repeatable")

	settings.TextsVar(flags, &f.cards, "price", "price a sandbox without a provider's card on `CARD`, a name or a file; more can be named in queries")
	f.size.define(flags, "a sandbox that shows no size", "")

	flags.StringVar(&f.MetricsLabel, "metrics-label", "", "group sandboxes in /metrics by the label `KEY` too")
	flags.StringVar(&f.Forward, "forward", "", "send each sandbox's figures to the OTLP server at `URL`")
	settings.ChoiceVar(flags, &f.protocol, "forward-protocol", []string{otlp.ProtocolHTTP, otlp.ProtocolGRPC}, "speak to --forward's server as `NAME`: http/protobuf (the default) or grpc")
	settings.DurationVar(flags, &f.ForwardEvery, "forward-every", time.Second, "send to --forward's server every `DURATION` (default: 1m)")
	return flags
}

func clickHouseFlags(flags *flag.FlagSet, config *collector.Config) {
	settings.TextsVar(flags, &config.ClickHouse, "clickhouse", "store windows in the ClickHouse at `URL`, as http[s]://[USER@]HOST:PORT[/DATABASE]; repeatable, for each shard")
	flags.StringVar(&config.ClickHousePassword, "clickhouse-password", "", "the ClickHouse user's `PASSWORD`; better given as SANDPROF_CLICKHOUSE_PASSWORD")
}

func (f *collectFlags) finish() (err error) {
	livePID := func(flag, text string) (int, error) {
		pid, err := strconv.Atoi(text)
		if err != nil || pid < 1 {
			return 0, fmt.Errorf("%s: %q is not %s", flag, text, map[bool]string{true: "all, none or a pid", false: "a pid"}[flag == "--probe"])
		} else if errors.Is(syscall.Kill(pid, 0), syscall.ESRCH) {
			return 0, fmt.Errorf("%s: there is no process %d", flag, pid)
		}
		return pid, nil
	}
	switch strings.ToLower(f.probe) {
	case "":
		f.Probe = runtime.GOOS == "linux"
	case "all":
		f.Probe = true
	case "none":
		if len(f.wasm) > 0 {
			return errors.New("--wasm needs the probes, which --probe none turns off")
		}
	default:
		f.Probe = true
		f.ProbeUnder, err = livePID("--probe", f.probe)
	}
	f.Wasm, f.ForwardGRPC = make([]int, len(f.wasm)), f.protocol == otlp.ProtocolGRPC
	for i := 0; i < len(f.wasm) && err == nil; i++ {
		f.Wasm[i], err = livePID("--wasm", f.wasm[i])
	}
	if err = cmp.Or(err, f.loadPrices()); err != nil {
		return err
	}
	return f.Check()
}

func (f *collectFlags) loadPrices() (err error) {
	f.Size = f.size.parsed
	f.Cards = make([]*price.Card, len(f.cards))
	for i := 0; i < len(f.cards) && err == nil; i++ {
		f.Cards[i], err = price.Load(f.cards[i])
	}
	return err
}

func collectCommand(args []string, _ io.Reader, stdout, stderr io.Writer) error {
	var f collectFlags
	help := collectHelp
	help.Help = stdout
	rest, err := settings.Parse(f.define(), args, help)
	if err != nil {
		return err
	} else if len(rest) > 0 {
		return settings.Errorf("collect takes only flags; to read %q as it grows, give it to --watch", rest[0])
	} else if err := f.finish(); err != nil {
		return settings.Errorf("%v", err)
	}
	if os.Getenv("GOMEMLIMIT")+os.Getenv("GOGC") == "" {
		limit := int64(softMemory)
		if len(f.ClickHouse) > 0 {
			limit = softMemoryWithClickHouse
		}
		debug.SetMemoryLimit(limit)
		debug.SetGCPercent(lazyPercent)
	}
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	defer stop()
	f.Log = stderr
	running, err := collector.Start(f.Config)
	if err != nil {
		return err
	}
	if len(f.Listen) == 0 {
		f.Listen = []string{collector.DefaultListen}
	}
	fmt.Fprintf(stderr, "sandprof: collecting into %s, and listening at %s\n", running.Store(), strings.Join(append(f.Listen, f.Ingest...), ", "))
	<-ctx.Done()
	stop()
	return running.Close()
}
