package rig

import (
	"fmt"
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"sync"
	"syscall"
	"testing"
)

// buildCollector takes minutes the first time, and seconds after that.
var buildCollector = sync.OnceValues(func() (string, error) {
	root, err := Root()
	if err != nil {
		return "", err
	}
	cmd := exec.Command("make", "-C", root, "otelcol", "BIN="+binDir)
	cmd.Env = append(os.Environ(), "MAKEFLAGS=", "GOFLAGS=")
	if output, err := cmd.CombinedOutput(); err != nil {
		return "", fmt.Errorf("make otelcol: %w\n%s", err, output)
	}
	return filepath.Join(binDir, "otelcol"), nil
})

// Collector is a real OpenTelemetry Collector on loopback. It writes each signal to SIGNAL.json in Dir.
type Collector struct {
	Dir, HTTP, GRPC string
	PKI             *PKI
	process         *Process
}

const collectorConfig = `
receivers: {otlp: {protocols: {http: {endpoint: %q %[3]s}, grpc: {endpoint: %[2]q %[3]s}}}}
exporters: {file/logs: {path: logs.json}, file/metrics: {path: metrics.json}, file/traces: {path: traces.json}, file/profiles: {path: profiles.json}}
service:
  telemetry: {metrics: {level: none}}
  pipelines:
`

// StartCollector serves some signals, perhaps with mutual TLS.
func StartCollector(t testing.TB, secure bool, signals ...string) *Collector {
	t.Helper()
	var err error
	c, tls := &Collector{Dir: Dir(t), HTTP: FreeAddress(t), GRPC: FreeAddress(t)}, ""
	if secure {
		httpHost, _, _ := net.SplitHostPort(c.HTTP)
		grpcHost, _, _ := net.SplitHostPort(c.GRPC)
		if c.PKI, err = NewPKI(c.Dir, httpHost, grpcHost); err != nil {
			t.Fatal(err)
		}
		tls = fmt.Sprintf(", tls: {cert_file: %q, key_file: %q, client_ca_file: %q}", c.PKI.Cert, c.PKI.Key, c.PKI.CA)
	}
	config := fmt.Appendf(nil, collectorConfig, c.HTTP, c.GRPC, tls)
	for _, signal := range signals {
		config = fmt.Appendf(config, "    %s: {receivers: [otlp], exporters: [file/%[1]s]}\n", signal)
	}
	c.start(t, string(config))
	return c
}

const relayConfig = `
receivers: {otlp: {protocols: {grpc: {endpoint: %q}}}}
exporters: {otlp_http: {endpoint: %q, encoding: %s}}
service:
  telemetry: {metrics: {level: none}}
  pipelines:
    logs: &onward {receivers: [otlp], exporters: [otlp_http]}
    metrics: *onward
    traces: *onward
    profiles: *onward
`

// StartRelay takes all four signals over gRPC, and passes them on to a URL in an encoding: proto or json.
func StartRelay(t testing.TB, to, encoding string) *Collector {
	t.Helper()
	c := &Collector{Dir: Dir(t), GRPC: FreeAddress(t)}
	c.start(t, fmt.Sprintf(relayConfig, c.GRPC, to, encoding))
	return c
}

// Log returns what it has printed.
func (c *Collector) Log() string { return c.process.Stdout.String() }

func (c *Collector) start(t testing.TB, config string) {
	t.Helper()
	Bin(t)
	program, err := buildCollector()
	if err != nil {
		t.Fatal(err)
	}
	c.process = (&Sandbox{Place: Native, Dir: c.Dir, Env: []string{"CONFIG=" + config}}).Start(t,
		"sh", "-c", `exec "$0" --config env:CONFIG --feature-gates service.profilesSupport 2>&1`, program)
	c.process.Await(t, "Everything is ready")
}

// Stop returns once all that was received is in the files.
func (c *Collector) Stop(t testing.TB) {
	t.Helper()
	if err := c.process.Signal(syscall.SIGTERM); err != nil {
		t.Fatal(err)
	}
	c.process.Wait(t)
}

var hosts struct {
	sync.Mutex
	used int
}

func freeHost() string {
	hosts.Lock()
	defer hosts.Unlock()
	hosts.used++
	return fmt.Sprintf("127.%d.%d.%d", 1+os.Getpid()%250, 1+os.Getpid()/250%60*4+hosts.used/250%4, 1+hosts.used%250)
}

// FreeAddress returns one on loopback where nothing listens. Each has a host of its own, so no other test can take its port.
func FreeAddress(t testing.TB) string {
	t.Helper()
	listener, err := net.Listen("tcp", freeHost()+":0")
	if err != nil {
		t.Fatal(err)
	}
	defer listener.Close()
	return listener.Addr().String()
}
