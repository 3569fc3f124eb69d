package transport

import (
	"bytes"
	"crypto/tls"
	"crypto/x509"
	"encoding/pem"
	"errors"
	"fmt"
	"os"
	"slices"
	"sync"
	"sync/atomic"

	"golang.org/x/crypto/x509roots/fallback/bundle"
)

// checkTLS reads the files that were named, so that a mistake shows at the start.
func (o *Options) checkTLS() error {
	for _, path := range o.CAFiles {
		if err := addCAs(x509.NewCertPool(), path); err != nil {
			return err
		}
	}
	if o.CertFile == "" && o.KeyFile != "" {
		return errors.New("a client key needs a client certificate")
	}
	_, err := o.clientCertificate(nil)
	return err
}

// Trusting returns the settings of a client of host that also trusts the CAs in some files.
func Trusting(host string, caFiles []string) (*tls.Config, error) {
	o := &Options{CAFiles: caFiles}
	return o.tlsConfig(host), o.checkTLS()
}

// addCAs reads PEM, or one certificate in DER.
func addCAs(pool *x509.CertPool, path string) error {
	data, err := os.ReadFile(path)
	if err != nil {
		return fmt.Errorf("reading a CA: %w", err)
	}
	if !pool.AppendCertsFromPEM(withoutMark(data)) && !pool.AppendCertsFromPEM(pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: data})) {
		return fmt.Errorf("%s holds no certificate in PEM or DER", path)
	}
	return nil
}

func withoutMark(text []byte) []byte { return bytes.TrimPrefix(text, []byte("\ufeff")) }

// clientCertificate reads the files at each handshake, since they may be renewed.
func (o *Options) clientCertificate(*tls.CertificateRequestInfo) (*tls.Certificate, error) {
	if o.CertFile == "" {
		return &tls.Certificate{}, nil
	}
	certificate, err := os.ReadFile(o.CertFile)
	key := certificate
	if err == nil && o.KeyFile != "" {
		key, err = os.ReadFile(o.KeyFile)
	}
	var pair tls.Certificate
	if err == nil {
		pair, err = tls.X509KeyPair(withoutMark(certificate), withoutMark(key))
	}
	if err != nil {
		return nil, fmt.Errorf("reading the client certificate %s and its key: %w", o.CertFile, err)
	}
	return &pair, nil
}

// tlsConfig checks a server against the few CAs that may suit it, before it loads
// all the system's roots, which takes tens of milliseconds and is kept for good.
func (o *Options) tlsConfig(host string) *tls.Config {
	var lastRoot atomic.Pointer[x509.Certificate]
	verify := func(state tls.ConnectionState) error {
		// Read each time: a platform may put its CA there after the start.
		check := x509.VerifyOptions{DNSName: state.ServerName, Roots: x509.NewCertPool(), Intermediates: x509.NewCertPool()}
		for _, path := range slices.Concat(o.CAFiles, o.OptionalCAFiles) {
			_ = addCAs(check.Roots, path) // the server is then not trusted, and the error says that
		}
		if root := lastRoot.Load(); root != nil {
			check.Roots.AddCert(root)
		}
		if check.DNSName == "" {
			check.DNSName = host // an IP address is not sent as a name
		}
		for _, certificate := range state.PeerCertificates[1:] {
			check.Intermediates.AddCert(certificate)
		}
		_, err := state.PeerCertificates[0].Verify(check)
		if is[x509.UnknownAuthorityError](err) {
			addIssuers(check.Roots, state.PeerCertificates)
			var chains [][]*x509.Certificate
			if chains, err = state.PeerCertificates[0].Verify(check); err == nil {
				lastRoot.Store(chains[0][len(chains[0])-1])
			}
		}
		if is[x509.UnknownAuthorityError](err) {
			check.Roots = publicRoots()
			_, err = state.PeerCertificates[0].Verify(check)
		}
		return err
	}
	return &tls.Config{
		InsecureSkipVerify:   true, //nolint:gosec // VerifyConnection does all of it
		VerifyConnection:     verify,
		GetClientCertificate: o.clientCertificate,
	}
}

// bundles are where Linux distributions keep their roots in one file, in the order in which crypto/x509 tries them.
var bundles = []string{"/etc/ssl/certs/ca-certificates.crt", "/etc/pki/tls/certs/ca-bundle.crt", "/etc/ssl/ca-bundle.pem"}

// addIssuers adds those of the system's roots that have the name of an issuer in a chain.
func addIssuers(pool *x509.CertPool, chain []*x509.Certificate) {
	paths := bundles
	if path := os.Getenv("SSL_CERT_FILE"); path != "" {
		paths = []string{path}
	}
	var text []byte
	for ; len(paths) > 0 && text == nil; paths = paths[1:] {
		text, _ = os.ReadFile(paths[0])
	}
	for block, rest := pem.Decode(text); block != nil; block, rest = pem.Decode(rest) {
		if block.Type == "CERTIFICATE" && slices.ContainsFunc(chain, func(c *x509.Certificate) bool { return bytes.Contains(block.Bytes, c.RawIssuer) }) {
			pool.AppendCertsFromPEM(pem.EncodeToMemory(block))
		}
	}
}

// publicRoots are the system's or, in an image that ships none, Mozilla's.
var publicRoots = sync.OnceValue(func() *x509.CertPool {
	if pool, err := x509.SystemCertPool(); err == nil && !pool.Equal(x509.NewCertPool()) {
		return pool
	}
	pool := x509.NewCertPool()
	for root := range bundle.Roots() {
		if root.Constraint == nil {
			// This way it is kept unparsed until it is needed.
			pool.AppendCertsFromPEM(pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: root.Certificate}))
		} else if certificate, err := x509.ParseCertificate(root.Certificate); err == nil {
			pool.AddCertWithConstraint(certificate, root.Constraint)
		}
	}
	return pool
})
