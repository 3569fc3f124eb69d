package main

import (
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"strings"
	"sync/atomic"

	"github.com/sandprof/sandprof/internal/rig"
)

const systemRoots = "/etc/ssl/certs/ca-certificates.crt"

// withOTLP makes a trial's agent send all four signals over TLS. The server's CA is put among the
// system's roots, so that the agent loads those as it would for a public endpoint.
func withOTLP(t *trial) *trial {
	return &trial{name: t.name + ", with OTLP over TLS", run: func(b *bench) ([]float64, error) {
		pki, err := rig.NewPKI(b.bin, "127.0.0.1")
		if err != nil {
			return nil, err
		}
		var requests atomic.Int64
		server := httptest.NewUnstartedServer(http.HandlerFunc(func(_ http.ResponseWriter, r *http.Request) {
			if _, err := io.Copy(io.Discard, r.Body); err == nil && strings.HasSuffix(r.URL.Path, "profiles") {
				requests.Add(1)
			}
		}))
		public, publicErr := os.ReadFile(systemRoots)
		own, ownErr := os.ReadFile(pki.CA)
		roots := filepath.Join(b.bin, "roots.pem")
		server.TLS, err = pki.Server()
		if err = errors.Join(err, publicErr, ownErr, os.WriteFile(roots, append(public, own...), 0o644)); err != nil {
			return nil, fmt.Errorf("prepare TLS: %w", err)
		}
		server.StartTLS()
		defer server.Close()
		sending := *b
		sending.env = []string{"SANDPROF_ENDPOINT=" + server.URL, "SSL_CERT_FILE=" + roots}
		figures, err := t.run(&sending)
		if err == nil && requests.Load() == 0 {
			err = errors.New("nothing arrived")
		}
		return figures, err
	}}
}
