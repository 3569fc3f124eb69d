package access

import (
	"crypto/hmac"
	"crypto/sha256"
	"encoding/base64"
	"net/http"
	"strconv"
	"strings"
	"time"
)

const (
	sessionPrefix = "session."
	sessionLength = 12 * time.Hour
)

// SignIn returns what a browser keeps in place of the request's token: a token that only reads, and that lapses
// after a while or when the collector's tokens change. It is empty if the request needs none, or has one already.
func (t Tokens) SignIn(r *http.Request) (string, *Refusal) {
	if _, refusal := t.Allow(r, false); refusal != nil || !t.Any() || t.isSession(tokenOf(r), time.Now()) {
		return "", refusal
	}
	return t.session(time.Now().Add(sessionLength).Unix()), nil
}

func (t Tokens) session(until int64) string {
	claim := sessionPrefix + strconv.FormatInt(until, 10)
	mac := hmac.New(sha256.New, []byte(t.All+" "+t.Read))
	mac.Write([]byte(claim))
	return claim + "." + base64.RawURLEncoding.EncodeToString(mac.Sum(nil))
}

func (t Tokens) isSession(token string, now time.Time) bool {
	text, _, _ := strings.Cut(strings.TrimPrefix(token, sessionPrefix), ".")
	until, err := strconv.ParseInt(text, 10, 64)
	// Without a token that reads, the key would be no secret.
	return err == nil && t.All+t.Read != "" && now.Unix() < until && hmac.Equal([]byte(token), []byte(t.session(until)))
}
