package transport

import (
	"errors"
	"fmt"
	"net/http"
	"slices"
	"strings"
)

// AddHeader adds NAME=VALUE or NAME: VALUE. Its error never repeats a value, nor what may be one.
func AddHeader(headers http.Header, text string) error {
	at := strings.IndexAny(text, "=:")
	if at < 0 {
		return errors.New("a header must look like NAME=VALUE")
	}
	name, value := strings.TrimSpace(text[:at]), strings.TrimSpace(text[at+1:])
	const tokenMarks = "!#$%&'*+-.^_`|~"
	if name == "" || strings.ContainsFunc(strings.ToLower(name), func(r rune) bool {
		return (r < 'a' || r > 'z') && (r < '0' || r > '9') && !strings.ContainsRune(tokenMarks, r)
	}) {
		return errors.New("a header must look like NAME=VALUE, with no space or separator in NAME")
	}
	name = http.CanonicalHeaderKey(name)
	switch {
	case strings.ContainsFunc(value, func(r rune) bool { return r < ' ' && r != '\t' || r == 0x7f }):
		return fmt.Errorf("the value of %s has a line break or another control character", name)
	case slices.Contains([]string{"Content-Length", "Content-Type", "Content-Encoding", "Transfer-Encoding", "Connection", "Te", "Upgrade"}, name):
		return fmt.Errorf("%s is the exporter's own to set", name)
	}
	headers.Set(name, value)
	return nil
}
