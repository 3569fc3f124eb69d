package compat

import (
	"bytes"
	"cmp"
	"io"
	"net/http"
	"os/exec"
	"path/filepath"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/sandprof/sandprof/collector"
	"github.com/sandprof/sandprof/internal/rig"
)

func TestMain(m *testing.M) { rig.Main(m) }

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// run returns what sandprof or sandprof-agent prints, with no SANDPROF_* variable set.
func run(t *testing.T, program string, args ...string) string {
	t.Helper()
	var stderr bytes.Buffer
	cmd := exec.Command(filepath.Join(rig.Bin(t), program), args...)
	cmd.Env, cmd.Stderr = []string{}, &stderr
	output, err := cmd.Output()
	if err != nil {
		t.Fatalf("%s %q: %v\n%s", program, args, err, &stderr)
	}
	return string(output)
}

// served is a collector on loopback.
type served struct {
	url  string
	stop func()
}

func serve(t *testing.T, config collector.Config) served {
	t.Helper()
	address := rig.FreeAddress(t)
	config.Data, config.Listen = cmp.Or(config.Data, t.TempDir()), []string{address}
	c, err := collector.Start(config)
	must(t, err)
	stop := sync.OnceFunc(func() { must(t, c.Close()) })
	t.Cleanup(stop)
	return served{"http://" + address, stop}
}

func until(t *testing.T, what string, holds func() bool) {
	t.Helper()
	for deadline := time.Now().Add(rig.Patience); !holds(); time.Sleep(50 * time.Millisecond) {
		if time.Now().After(deadline) {
			t.Fatalf("waited in vain until %s", what)
		}
	}
}

func (c served) get(t *testing.T, path string) string {
	t.Helper()
	status, answer := request(t, http.MethodGet, c.url+path, "")
	if status != http.StatusOK {
		t.Fatalf("%s gives %d: %s", path, status, answer)
	}
	return answer
}

func request(t *testing.T, method, url, body string) (status int, answer string) {
	t.Helper()
	r, err := http.NewRequestWithContext(t.Context(), method, url, strings.NewReader(body))
	must(t, err)
	response, err := http.DefaultClient.Do(r)
	must(t, err)
	defer response.Body.Close()
	text, err := io.ReadAll(response.Body)
	must(t, err)
	return response.StatusCode, string(text)
}
