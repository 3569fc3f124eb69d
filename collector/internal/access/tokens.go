// Package access decides what a request may do, from its token and from the way by which it came.
package access

import (
	"crypto/hmac"
	"crypto/sha256"
	"encoding/base64"
	"errors"
	"fmt"
	"strings"
	"time"
	"unicode"
)

// Tokens are the collector's. Any may be empty.
type Tokens struct {
	// All reads and writes.
	All, Read, Write string
}

// Grant is what a request may do.
type Grant struct {
	Read, Write bool
	// Sandbox, if set, is the one as which it writes, whatever its windows claim.
	Sandbox string
}

const (
	shortestToken = 16
	sandboxPrefix = "sb."
)

// Any reports whether tokens are in force.
func (t Tokens) Any() bool { return t != Tokens{} }

// Check refuses tokens that are easy to guess, or that would undo each other.
func (t Tokens) Check() error {
	for _, token := range [][2]string{{"--token", t.All}, {"--read-token", t.Read}, {"--write-token", t.Write}} {
		if text := token[1]; text != "" && (len(text) < shortestToken || strings.ContainsFunc(text, func(r rune) bool { return r <= ' ' || r > unicode.MaxASCII-1 })) {
			return fmt.Errorf("%s needs at least %d ASCII characters, without spaces; make one with: openssl rand -hex 16", token[0], shortestToken)
		}
	}
	if t.Write != "" && (t.Write == t.Read || t.Write == t.All) || t.Read != "" && t.Read == t.All {
		return errors.New("--token, --read-token and --write-token must differ, or one would do the other's work")
	}
	return nil
}

// ForSandbox returns a token that writes only as one sandbox. Whoever has key, a token that writes, can make it, and nothing need be stored.
func ForSandbox(key, id string) string {
	mac := hmac.New(sha256.New, []byte(key))
	mac.Write([]byte(sandboxPrefix + id))
	encode := base64.RawURLEncoding.EncodeToString
	return sandboxPrefix + encode([]byte(id)) + "." + encode(mac.Sum(nil)[:16])
}

func (t Tokens) grant(token string) Grant {
	same := func(own string) bool {
		a, b := sha256.Sum256([]byte(own)), sha256.Sum256([]byte(token))
		return own != "" && hmac.Equal(a[:], b[:])
	}
	if all, read, write := same(t.All), same(t.Read), same(t.Write); all || read || write {
		return Grant{Read: all || read, Write: all || write}
	} else if t.isSession(token, time.Now()) {
		return Grant{Read: true}
	}
	encoded, _, _ := strings.Cut(strings.TrimPrefix(token, sandboxPrefix), ".")
	id, _ := base64.RawURLEncoding.DecodeString(encoded)
	for _, key := range []string{t.Write, t.All} {
		if key != "" && len(id) > 0 && same(ForSandbox(key, string(id))) {
			return Grant{Write: true, Sandbox: string(id)}
		}
	}
	return Grant{}
}
