package e2e

import (
	"crypto/rand"
	"encoding/pem"
	"io"
	"net"
	"net/http"
	"net/http/httptest"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"github.com/sandprof/sandprof/internal/rig"
	"github.com/sandprof/sandprof/report"
)

// noise is a label's value that does not compress.
func noise() (text string) {
	const length = 1000
	for len(text) < length {
		text += rand.Text()
	}
	return text[:length]
}

func TestAUnixSocketNeedsNoNetwork(t *testing.T) {
	t.Parallel()
	rig.EachPlace(t, func(t *testing.T, s *rig.Sandbox) {
		s.Isolated, s.HostSockets = true, true
		socket := filepath.Join(s.Dir, "otlp.sock")
		server := newReceiver(t, nil, func(server *httptest.Server) {
			listener, err := net.Listen("unix", socket)
			must(t, err)
			must(t, server.Listener.Close())
			server.Listener = listener
		})
		if result := succeed(t, s, profiled("--endpoint unix://"+socket, "sandprof-agent", "flush")...); result.Stderr != "" {
			t.Errorf("it printed %q", result.Stderr)
		}
		if delivered, waiting, dropped := server.wantBalance(t, s); delivered < 2 || waiting+dropped > 0 {
			t.Error("not all arrived")
		}
	})
}

func TestAProfileIsPulledWithItsToken(t *testing.T) {
	t.Parallel()
	s, address := rig.New(t, rig.Native), rig.FreeAddress(t)
	addWorkloads(t, s)
	s.Env = []string{"SANDPROF_TOKEN=sesame"}
	p := s.Start(t, profiled("--serve "+address, "python3", "-uc", "import burn\nburn.burn(0.5)\nprint('burnt')\ninput()\nwhile True: burn.burn(1)")...)
	p.Await(t, "burnt")
	for _, source := range [][]string{{"--token", "sesame", "http://" + address}, {"http://:sesame@" + address}, {"http://" + address + "/?token=sesame"}} {
		wantBetween(t, "CPU that was pulled", reportOf(t, s, source...).CPU.TotalSeconds, 0.5, 5)
	}
	for _, source := range []string{"http://" + address, "http://:wrongword@" + address} {
		if _, err := tryReport(s, "", source); err == nil || !strings.Contains(err.Error(), "401 Unauthorized") || strings.Count(err.Error(), "wrongword") > 1 {
			t.Errorf("%s gives %v", source, err)
		}
	}
	pprof := func(args ...string) string {
		cmd := exec.Command("go", append([]string{"tool", "pprof", "-top", "-symbolize=none"}, args...)...)
		cmd.Env = append(os.Environ(), "PPROF_TMPDIR="+t.TempDir())
		output, _ := cmd.CombinedOutput()
		return string(output)
	}
	if top := pprof("http://:sesame@" + address + "/debug/pprof/profile"); !strings.Contains(top, " burn") {
		t.Errorf("go tool pprof gives %s", top)
	}
	if idle := pprof("-seconds=1", "http://:sesame@"+address+"/debug/pprof/profile"); strings.Contains(idle, " burn") || !strings.Contains(idle, "Type: cpu") {
		t.Errorf("for an idle second it gives %s", idle)
	}
	_, _ = io.WriteString(p.Stdin, "\n")
	if busy := pprof("-seconds=2", "http://"+address+"/debug/pprof/profile?token=sesame"); !strings.Contains(busy, " burn") {
		t.Errorf("for two busy ones it gives %s", busy)
	}
}

// flushing writes a window as often as it can, in a folder so small that files keep being rewritten.
func flushing(t *testing.T, s *rig.Sandbox) *rig.Process {
	p := s.Start(t, profiled("--max-disk 256KiB --label pad="+noise(), "sh", "-c",
		"sandprof-agent flush; echo begun; until [ -e stop ]; do sandprof-agent flush; sleep 0.005; done")...)
	p.Await(t, "begun")
	return p
}

func wantWhole(t *testing.T, got *report.Sandbox) uint64 {
	t.Helper()
	if d := got.Delivery; d.Missing > 0 || d.Corrupt > 0 || d.Branches != 1 {
		t.Fatalf("delivery is %s", asJSON(d))
	}
	return got.Delivery.Windows
}

func TestAnArchiveIsWholeWhileTheFolderIsWritten(t *testing.T) {
	t.Parallel()
	s := rig.New(t, rig.Native)
	flushing(t, s)
	for windows := uint64(0); windows < 300; {
		got, err := tryReport(s, succeed(t, s, "sandprof-agent", "archive", "--out", "out").Stdout, "-")
		must(t, err)
		windows = wantWhole(t, got)
	}
}

func TestRcloneSyncsTheFolderWhileItIsWritten(t *testing.T) {
	t.Parallel()
	s, address := rig.New(t, rig.Native), rig.FreeAddress(t)
	s.Tools = append(s.Tools, filepath.Dir(rig.Need(t, "rclone")))
	must(t, os.MkdirAll(filepath.Join(s.Dir, "store", "bucket"), 0o755))
	s.Start(t, "sh", "-c", "exec rclone serve s3 --auth-key anyone,anything --addr "+address+" store 2>&1").Await(t, "Starting s3 server")
	for _, setting := range []string{"TYPE=s3", "PROVIDER=Rclone", "ACCESS_KEY_ID=anyone", "SECRET_ACCESS_KEY=anything", "ENDPOINT=http://" + address} {
		s.Env = append(s.Env, "RCLONE_CONFIG_STORE_"+setting)
	}
	recipe, err := filepath.Abs("../../examples/deploy/rclone.sh")
	must(t, err)
	writer := flushing(t, s)
	for windows := uint64(0); windows < 300; {
		succeed(t, s, "sh", recipe, "out", "store:bucket/one")
		windows = wantWhole(t, reportOf(t, s, "store"))
	}
	must(t, os.WriteFile(filepath.Join(s.Dir, "stop"), nil, 0o644))
	writer.Wait(t)
	succeed(t, s, "sh", recipe, "out", "store:bucket/one")
	succeed(t, s, "rclone", "copy", "store:bucket", "fetched")
	if fetched, own := reportOf(t, s, "fetched"), reportOf(t, s, "out"); asJSON(fetched) != asJSON(own) {
		t.Errorf("the bucket gives\n%s, and the folder\n%s", asJSON(fetched), asJSON(own))
	}
}

func TestProxiesCarryEveryProtocol(t *testing.T) {
	t.Parallel()
	s, plain, secure := rig.New(t, rig.Native), rig.StartCollector(t, false, "logs"), rig.StartCollector(t, true, "logs")
	// The agent is given names that only the proxy knows.
	relay := http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		target := map[string]string{"http.invalid": plain.HTTP, "grpc.invalid:80": plain.GRPC, secure.HTTP: secure.HTTP, secure.GRPC: secure.GRPC}[r.Host]
		if r.Header.Get("Proxy-Authorization") != "Basic dTpw" || target == "" {
			w.WriteHeader(http.StatusProxyAuthRequired)
			return
		}
		far, err := net.Dial("tcp", target)
		if err != nil {
			return
		}
		defer far.Close()
		if r.Method != http.MethodConnect {
			_ = r.Write(far)
		}
		near, _, _ := http.NewResponseController(w).Hijack()
		defer near.Close()
		if r.Method == http.MethodConnect {
			_, _ = io.WriteString(near, "HTTP/1.1 200 OK\r\n\r\n")
		}
		go func() {
			_, _ = io.Copy(far, near)
			_ = far.Close()
		}()
		_, _ = io.Copy(near, far)
	})
	proxy, secureProxy := httptest.NewServer(relay), httptest.NewTLSServer(relay)
	defer proxy.Close()
	defer secureProxy.Close()
	must(t, os.WriteFile(filepath.Join(s.Dir, "proxy.pem"), pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: secureProxy.Certificate().Raw}), 0o644))
	through := strings.Replace(proxy.URL, "//", "//u:p@", 1)
	mutual := " --proxy " + through + " --ca-file " + secure.PKI.CA + " --client-cert " + secure.PKI.Cert + " --client-key " + secure.PKI.Key
	s.Env = []string{"HTTP_PROXY=" + through}
	for _, flags := range []string{
		"--endpoint http://http.invalid", "--protocol grpc --endpoint http://grpc.invalid",
		"--endpoint https://" + secure.HTTP + mutual, "--protocol grpc --endpoint https://" + secure.GRPC + mutual,
		"--endpoint https://" + secure.HTTP + mutual + " --ca-file proxy.pem --proxy " + strings.Replace(secureProxy.URL, "//", "//u:p@", 1),
	} {
		if result := succeed(t, s, profiled("--signals logs "+flags, "true")...); result.Stderr != "" {
			t.Errorf("%s printed %q", flags, result.Stderr)
		}
	}
	plain.Stop(t)
	secure.Stop(t)
	if runs := reportOf(t, s, filepath.Join(plain.Dir, "logs.json"), filepath.Join(secure.Dir, "logs.json")).Runs; runs != 5 {
		t.Errorf("%d of 5 runs arrived", runs)
	}
}

func TestSecretsReachOnlyTheServer(t *testing.T) {
	t.Parallel()
	seen := make(chan string, 99)
	server := newReceiver(t, func(_ http.ResponseWriter, r *http.Request) bool {
		user, password, _ := r.BasicAuth()
		seen <- strings.Join([]string{r.Header.Get("X-One"), r.Header.Get("X-Two"), user, password}, " ")
		return false
	})
	s := rig.New(t, rig.Native)
	s.Isolated, s.Network = true, "/proc/"+asJSON(os.Getpid())+"/ns/net"
	s.Env = []string{
		"SANDPROF_ENDPOINT=" + strings.Replace(server.URL, "//", "//me:hush1@", 1), "SANDPROF_EXPORT=otlp,stdout", "SANDPROF_TOKEN=hush2",
		"SANDPROF_SERVE=unix://@" + s.Dir, "SANDPROF_PYROSCOPE_PASSWORD=hush3", "OTEL_EXPORTER_OTLP_HEADERS=x-one=a%20b", "SANDPROF_LABEL=kept=yes",
	}
	s.PID1 = true
	result := succeed(t, s, profiled("--header=X-Two=hush4", "sh", "-c", "sandprof-agent run -- env; cat /proc/[0-9]*/environ /proc/[0-9]*/cmdline 2>/dev/null; true")...)
	if got := <-seen; got != "a b hush4 me hush1" {
		t.Errorf("the server saw %q", got)
	}
	all := "\n" + result.Stdout + result.Stderr + asJSON(reportOf(t, s, "out"))
	if strings.Contains(all, "hush") || !strings.Contains(all, "\nOTEL_EXPORTER_OTLP_HEADERS=x-one=a%20b\n") || !strings.Contains(all, "\nSANDPROF_LABEL=kept=yes\n") {
		t.Errorf("the workload saw %q", all)
	}
}

func TestAMalformedSettingStopsTheRunBeforeItStarts(t *testing.T) {
	t.Parallel()
	s := rig.New(t, rig.Native)
	for setting, want := range map[string]string{
		"SANDPROF_ENDPOINT=localhost:4318":                    "--endpoint: it must look like",
		"SANDPROF_ENDPOINT=https://me:hush@127.0.0.1:99999":   "port must be",
		"SANDPROF_ENDPOINT=https://me:12/hush@127.0.0.1":      "in a password",
		"SANDPROF_ENDPOINT=http://127.0.0.1:1/v1/traces":      "must be the base URL",
		"SANDPROF_ENDPOINT=vsock://host":                      "vsock needs two numbers",
		"OTEL_EXPORTER_OTLP_ENDPOINT=":                        "no default endpoint",
		"OTEL_EXPORTER_OTLP_TRACES_ENDPOINT=ftp://hush":       "OTEL_EXPORTER_OTLP_TRACES_ENDPOINT: it must",
		"SANDPROF_HEADER=Bearer hush":                         "--header: a header must look like",
		"SANDPROF_HEADER=Bearer hush==":                       "--header: a header must look like",
		`SANDPROF_HEADER=Authorization="Bearer hush`:          "SANDPROF_HEADER",
		"OTEL_EXPORTER_OTLP_HEADERS=a=b,hush":                 "OTEL_EXPORTER_OTLP_HEADERS: item 2",
		"OTEL_EXPORTER_OTLP_HEADERS=a=hush%0d%0aInjected:%20": "line break",
		"OTEL_EXPORTER_OTLP_TIMEOUT=10s":                      "milliseconds",
		"SANDPROF_CA_FILE=/dev/null":                          "holds no certificate",
		"SANDPROF_CLIENT_CERT=absent.pem":                     "absent.pem",
		"SANDPROF_PROXY=me:hush@proxy":                        "a proxy must look like",
		"SANDPROF_SERVE=127.0.0.1:1":                          "needs a token",
		"SANDPROF_PYROSCOPE=hush":                             "--pyroscope: it must",
		"SANDPROF_DEADLINE=soon":                              "not a duration",
	} {
		s.Env = []string{"OTEL_EXPORTER_OTLP_ENDPOINT=http://127.0.0.1:1", setting}
		result := s.Run(t, profiled("--export otlp", "echo", "started")...)
		if line := result.Stderr; result.Code != 2 || result.Stdout != "" || strings.Count(line, "\n") != 1 || !strings.Contains(line, want) || strings.Contains(line, "hush") {
			t.Errorf("%s gives %+v", setting, result)
		}
	}
}
