package transport

import (
	"net/http"
	"strings"
	"testing"
)

func FuzzEndpoint(f *testing.F) {
	for _, text := range []string{"https://user:word@host:4318/v1?a=b", "http://[::1]", "unix:///run/a.sock", "vsock://2:4318"} {
		f.Add(text)
	}
	f.Fuzz(func(t *testing.T, text string) {
		_, _ = ParseAddress(text) // It must only not panic.
		if e, err := ParseEndpoint(text); err == nil && e.Host() != "" && strings.Contains(e.String(), "@") {
			t.Errorf("%q shows a user", e)
		}
	})
}

func FuzzHeader(f *testing.F) {
	for _, text := range []string{"Authorization=Bearer x", "x-scope: a=b", "a=b\r\nc: d"} {
		f.Add(text)
	}
	f.Fuzz(func(t *testing.T, text string) {
		var sent strings.Builder
		headers := http.Header{}
		if AddHeader(headers, text) != nil {
			return
		}
		// Write leaves out a name that is not valid.
		if err := headers.Write(&sent); err != nil || strings.Count(sent.String(), "\n") != 1 {
			t.Errorf("%q is sent as %q", text, sent.String())
		}
	})
}
