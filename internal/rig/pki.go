package rig

import (
	"crypto/ecdsa"
	"crypto/elliptic"
	"crypto/rand"
	"crypto/tls"
	"crypto/x509"
	"crypto/x509/pkix"
	"encoding/pem"
	"errors"
	"fmt"
	"net"
	"os"
	"path/filepath"
	"time"
)

// PKI is the files of a CA, and of one certificate from it that serves a server or a client.
type PKI struct{ CA, Cert, Key string }

// NewPKI makes them in dir.
func NewPKI(dir string, hosts ...string) (*PKI, error) {
	p := &PKI{filepath.Join(dir, "ca.pem"), filepath.Join(dir, "cert.pem"), filepath.Join(dir, "key.pem")}
	key, err := ecdsa.GenerateKey(elliptic.P256(), rand.Reader)
	if err != nil {
		return nil, err
	}
	from, until := time.Now().Add(-time.Hour), time.Now().Add(24*time.Hour)
	ca := &x509.Certificate{
		Subject: pkix.Name{CommonName: "test CA"}, NotBefore: from, NotAfter: until, IsCA: true, BasicConstraintsValid: true, KeyUsage: x509.KeyUsageCertSign,
	}
	leaf := &x509.Certificate{NotBefore: from, NotAfter: until, Subject: pkix.Name{CommonName: "test"}}
	for _, host := range hosts {
		if ip := net.ParseIP(host); ip != nil {
			leaf.IPAddresses = append(leaf.IPAddresses, ip)
		} else {
			leaf.DNSNames = append(leaf.DNSNames, host)
		}
	}
	caDER, caErr := x509.CreateCertificate(rand.Reader, ca, ca, key.Public(), key)
	leafDER, leafErr := x509.CreateCertificate(rand.Reader, leaf, ca, key.Public(), key)
	keyDER, keyErr := x509.MarshalPKCS8PrivateKey(key)
	write := func(path, kind string, der []byte) error {
		return os.WriteFile(path, pem.EncodeToMemory(&pem.Block{Type: kind, Bytes: der}), 0o644)
	}
	err = errors.Join(caErr, leafErr, keyErr, write(p.CA, "CERTIFICATE", caDER), write(p.Cert, "CERTIFICATE", leafDER), write(p.Key, "PRIVATE KEY", keyDER))
	if err != nil {
		return nil, fmt.Errorf("make certificates: %w", err)
	}
	return p, nil
}

// Server returns the configuration of a server that shows the certificate.
func (p *PKI) Server() (*tls.Config, error) {
	pair, err := tls.LoadX509KeyPair(p.Cert, p.Key)
	return &tls.Config{Certificates: []tls.Certificate{pair}}, err
}
