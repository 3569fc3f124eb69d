package collector

import (
	"cmp"
	"crypto/tls"
	"fmt"
	"os"
	"sync"
	"time"
)

// serverTLS is nil without a certificate. It reads the files again when they change, so a renewal needs no restart.
func (c *Config) serverTLS() (*tls.Config, error) {
	if c.TLSCert == "" {
		return nil, nil
	}
	var mu sync.Mutex
	var current *tls.Certificate
	var loaded time.Time
	load := func() error {
		info, err := os.Stat(c.TLSCert)
		if err != nil || info.ModTime().Equal(loaded) {
			return err
		}
		pair, err := tls.LoadX509KeyPair(c.TLSCert, cmp.Or(c.TLSKey, c.TLSCert))
		if err == nil {
			current, loaded = &pair, info.ModTime()
		}
		return err
	}
	if err := load(); err != nil {
		return nil, fmt.Errorf("reading --tls-cert and its key: %w", err)
	}
	return &tls.Config{NextProtos: []string{"h2", "http/1.1"}, GetCertificate: func(*tls.ClientHelloInfo) (*tls.Certificate, error) {
		mu.Lock()
		defer mu.Unlock()
		_ = load() // halfway through a renewal, the old pair stands
		return current, nil
	}}, nil
}
