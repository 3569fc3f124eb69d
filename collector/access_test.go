package collector

import (
	"net"
	"net/http"
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"testing"

	"github.com/sandprof/sandprof/internal/rig"
	"github.com/sandprof/sandprof/platforms/host"
	"github.com/sandprof/sandprof/window"
)

const allToken, readToken, writeToken = "all-0123456789abcdef", "read-0123456789abcdef", "write-0123456789abcdef"

func TestWhatEachTokenMayDo(t *testing.T) {
	s := serve(t, Config{Token: allToken, ReadToken: readToken, WriteToken: writeToken})
	own := SandboxToken(writeToken, "mine")
	forged := strings.TrimSuffix(SandboxToken(writeToken, "them"), SandboxToken(writeToken, "them")[len(own)-22:]) + own[len(own)-22:]
	for token, want := range map[string][2]int{
		"": {401, 401}, "wrong": {401, 401}, allToken: {200, 200}, readToken: {200, 403}, writeToken: {403, 200},
		own: {403, 200}, SandboxToken(allToken, "mine"): {403, 200}, SandboxToken(readToken, "mine"): {401, 401}, forged: {401, 401},
	} {
		written, _ := s.as(token).do(http.MethodPost, "/v1/logs", nil)
		for _, path := range []string{"/api/v1/sandboxes", "/api/v1/fleet", "/api/v1/cards", "/api/v1/changes", "/metrics"} {
			if read, _ := s.as(token).do(http.MethodGet, path, nil); [2]int{read, written} != want {
				t.Errorf("%q reads %s with %d and writes with %d, want %v", token, path, read, written, want)
			}
		}
	}
	for _, path := range []string{"/api/v1/report", "/api/v1/flamegraph", "/api/v1/windows", "/v1/windows"} {
		if status, _ := s.as(own).do(http.MethodGet, path, nil); status != http.StatusForbidden {
			t.Errorf("a sandbox reads %s with %d", path, status)
		}
	}
	s.get("/healthz")

	victim := agentOf(t, 1, "victim")
	s.as(writeToken).send(victim.Busy(5))
	before := s.as(readToken).report("sandbox=victim")
	s.as(own).send(victim.Busy(5))
	sameJSON(t, "another sandbox's report", s.as(readToken).report("sandbox=victim"), before)
	if got := s.as(readToken).report("sandbox=mine"); got[0].Delivery.Windows != 1 {
		t.Errorf("the token's own sandbox has %+v", got[0].Delivery)
	}
}

func TestWithoutTokensBrowsersAndSandboxesAreKeptOut(t *testing.T) {
	dir := rig.Dir(t)
	s := serve(t, Config{Ingest: []string{"unix://" + dir + "/all", "vm=unix://" + dir + "/v.sock_4318"}})
	for what, status := range map[string]func() (int, string){
		"a rebound name":     func() (int, string) { return s.do(http.MethodGet, "/metrics", nil, "Host", "evil.example") },
		"another site":       func() (int, string) { return s.do(http.MethodPost, "/ingest", nil, "Origin", "https://evil.example") },
		"a sandbox's socket": func() (int, string) { return s.at("unix://"+dir+"/all").do(http.MethodGet, "/api/v1/sandboxes", nil) },
	} {
		if got, answer := status(); got != http.StatusForbidden {
			t.Errorf("%s gets %d: %s", what, got, answer)
		}
	}
	s.at("unix://" + dir + "/v.sock_4318").send(agentOf(t, 1, "claimed").Busy(2))
	if got := s.report(""); len(got) != 1 || got[0].ID != "vm" {
		t.Errorf("a VM's socket files its windows under %q", got[0].ID)
	}
}

func TestEachVMThatIsFoundGetsItsVsock(t *testing.T) {
	s, open := serve(t, Config{}), map[string]net.Listener{}
	vm := host.Reading{Sandbox: window.Sandbox{ID: "fc-1"}, Life: "1", Vsock: filepath.Join("/proc", strconv.Itoa(os.Getpid()), "root", rig.Dir(t), "v.sock")}
	probing := &Collector{config: Config{VsockPort: 4318}, server: s.server, troubles: s.troubles, crowd: crowd{byPeer: map[string]int{}}}
	probing.serveVsocks(open, []host.Reading{vm, vm})
	s.at("unix://" + vm.Vsock + "_4318").send(agentOf(t, 1, "claimed").Busy(2))
	vm.Ended = true
	probing.serveVsocks(open, []host.Reading{vm})
	if _, err := os.Lstat(vm.Vsock + "_4318"); err == nil || s.report("")[0].ID != "fc-1" {
		t.Error("the socket outlives its VM, or does not name it")
	}
}

func TestTLS(t *testing.T) {
	address := rig.FreeAddress(t)
	name, _, _ := net.SplitHostPort(address)
	pki, err := rig.NewPKI(t.TempDir(), name)
	must(t, err)
	s := serve(t, Config{Listen: []string{address}, TLSCert: pki.Cert, TLSKey: pki.Key}).at("https://" + address)
	s.options.CAFiles = []string{pki.CA}
	for seed, http2 := range []bool{false, true} {
		s.options.HTTP2 = http2
		s.send(agentOf(t, uint64(seed), "box").Busy(2))
	}
	if runs := s.report("")[0].Runs; runs != 2 {
		t.Errorf("%d runs arrived", runs)
	}
}

func TestSettingsThatAreRefused(t *testing.T) {
	for want, config := range map[string]Config{
		"needs a token":       {Listen: []string{":4318"}},
		"--ingest 10.0.0.1:1": {Ingest: []string{"10.0.0.1:1"}},
		"vsock://:1 can be":   {Ingest: []string{"vsock://:1"}},
		"at least 16":         {Token: "secret"},
		"must differ":         {ReadToken: allToken, WriteToken: allToken},
		"only a unix socket":  {Ingest: []string{"box=127.0.0.1:1"}},
		"it must look like":   {Listen: []string{"4318"}},
		"--vsock-port needs":  {VsockPort: 1},
		"PATH, ID=PATH or":    {Watch: []string{"out/*/x"}},
		"--poll":              {Poll: []string{"nobody"}},
		"--tls-key needs":     {TLSKey: "key"},
	} {
		config.Data = "unused"
		if err := config.Check(); err == nil || !strings.Contains(err.Error(), want) || strings.Contains(err.Error(), "secret") {
			t.Errorf("got %v, want %q", err, want)
		}
	}
}
