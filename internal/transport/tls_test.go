package transport

import (
	"crypto/tls"
	"crypto/x509"
	"encoding/pem"
	"io"
	"log"
	"net/http"
	"net/http/httptest"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"golang.org/x/crypto/x509roots/fallback/bundle"

	"github.com/sandprof/sandprof/internal/rig"
)

func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

func TestAServerIsTrustedOnlyByItsCAAndName(t *testing.T) {
	own, other := must(rig.NewPKI(t.TempDir(), "127.0.0.1")), must(rig.NewPKI(t.TempDir(), "elsewhere.invalid"))
	text := must(os.ReadFile(own.CA))
	block, _ := pem.Decode(text)
	saved := func(data []byte) []string {
		path := filepath.Join(t.TempDir(), "ca")
		if err := os.WriteFile(path, data, 0o644); err != nil {
			t.Fatal(err)
		}
		return []string{path}
	}
	for i, c := range []struct {
		shown   *rig.PKI
		asks    tls.ClientAuthType
		options Options
		want    string
	}{
		{own, 0, Options{CAFiles: []string{other.CA, own.CA}}, ""},
		{own, 0, Options{CAFiles: saved(block.Bytes)}, ""},
		{own, 0, Options{CAFiles: saved([]byte("\ufeff" + strings.ReplaceAll(string(text), "\n", "\r\n")))}, ""},
		{own, 0, Options{OptionalCAFiles: []string{"/absent", own.CA}}, ""},
		{own, 0, Options{}, "unknown authority"},
		{own, 0, Options{CAFiles: []string{other.CA}}, "unknown authority"},
		{other, 0, Options{CAFiles: []string{other.CA}}, "for another host"},
		{own, tls.RequireAnyClientCert, Options{CAFiles: []string{own.CA}, CertFile: own.Cert, KeyFile: own.Key}, ""},
		{own, tls.RequireAnyClientCert, Options{CAFiles: []string{own.CA}}, "check "},
	} {
		server := httptest.NewUnstartedServer(http.NotFoundHandler())
		server.TLS, server.Config.ErrorLog = must(c.shown.Server()), log.New(io.Discard, "", 0)
		server.TLS.ClientAuth = c.asks
		server.StartTLS()
		endpoint := must(ParseEndpoint(server.URL))
		client := must(NewClient(endpoint, c.options))
		if _, err := client.Post(t.Context(), endpoint, nil, nil); (err == nil) != (c.want == "") || err != nil && !strings.Contains(err.Error(), c.want) {
			t.Errorf("case %d gives %v, want %q", i, err, c.want)
		}
		client.HangUp()
		server.Close()
	}
}

func TestTheSystemsBundleIsSearchedForTheIssuer(t *testing.T) {
	own, pool := must(rig.NewPKI(t.TempDir(), "127.0.0.1")), x509.NewCertPool()
	leaf := must(own.Server()).Certificates[0].Leaf
	t.Setenv("SSL_CERT_FILE", own.CA)
	addIssuers(pool, []*x509.Certificate{leaf})
	if _, err := leaf.Verify(x509.VerifyOptions{Roots: pool}); err != nil {
		t.Error(err)
	}
}

func TestAnImageWithoutRootsGetsMozillas(t *testing.T) {
	// The system's roots are read once in a process.
	if os.Getenv("SSL_CERT_FILE") != os.DevNull {
		again := exec.Command(os.Args[0], "-test.run", t.Name())
		again.Env = []string{"SSL_CERT_FILE=" + os.DevNull, "SSL_CERT_DIR=" + t.TempDir()}
		if output, err := again.CombinedOutput(); err != nil {
			t.Errorf("%v: %s", err, output)
		}
		return
	}
	trusted := 0
	for root := range bundle.Roots() {
		certificate := must(x509.ParseCertificate(root.Certificate))
		if _, err := certificate.Verify(x509.VerifyOptions{Roots: publicRoots(), CurrentTime: certificate.NotBefore}); err == nil {
			trusted++
		}
	}
	if trusted < 50 {
		t.Errorf("%d roots are trusted", trusted)
	}
}
