package access

import (
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"
	"time"
)

func TestSessionOnlyReadsAndLapses(t *testing.T) {
	tokens := Tokens{All: "all-0123456789abcdef", Write: "write-0123456789abcdef"}
	signIn := func(token string) (string, *Refusal) {
		r := httptest.NewRequest(http.MethodPost, "/", nil)
		r.Header.Set("Authorization", "Bearer "+token)
		return tokens.SignIn(r)
	}
	session, refusal := signIn(tokens.All)
	if refusal != nil || tokens.grant(session) != (Grant{Read: true}) {
		t.Fatalf("signing in gives %v, and %+v", refusal, tokens.grant(session))
	}
	if renewed, refusal := signIn(session); renewed != "" || refusal != nil {
		t.Errorf("a session gives %q, %v; want it accepted and not renewed", renewed, refusal)
	}
	if got, refusal := signIn(tokens.Write); got != "" || refusal == nil {
		t.Errorf("a token that writes gives %q, %v", got, refusal)
	}
	writeOnly := Tokens{Write: tokens.Write}
	for what, accepted := range map[string]bool{
		"lapsed":                      tokens.isSession(session, time.Now().Add(sessionLength+time.Second)),
		"prolonged":                   tokens.isSession(strings.Replace(session, ".", ".9", 1), time.Now()),
		"of other tokens":             Tokens{All: tokens.All + "2"}.isSession(session, time.Now()),
		"made where nothing may read": writeOnly.isSession(writeOnly.session(1<<40), time.Now()),
	} {
		if accepted {
			t.Errorf("a session that is %s is accepted", what)
		}
	}
}
