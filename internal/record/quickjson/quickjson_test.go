package quickjson

import (
	"encoding/json"
	"reflect"
	"testing"

	"github.com/sandprof/sandprof/internal/record"
	"github.com/sandprof/sandprof/window"
)

// An agent and a collector must read one window from the same bytes.
func FuzzBothParsersAgree(f *testing.F) {
	for _, seed := range []string{
		`{"sandbox":{"id":"a\ud800","labels":{"k":"v","k":"w"}},"stream":"s","seq":1,"wall":5,"programs":{"sh":{"cpu":3}},"timeline":[{"wall":5}]}`,
		`{"merged":4,"MERGED":1,"tip":"000102030405060708090a0b0c0d0e0f","exit":null,"later":[{}],"totals":{"wall":1},"totals":{"cpu":2}}`,
		`{"wall":1.5}`, `{"level":256}`, `{"parent":"zz"}`, `{"notes":{}}`, `{} x`, `null`,
	} {
		f.Add([]byte(seed))
	}
	f.Fuzz(func(t *testing.T, text []byte) {
		var want, got window.Window
		wantErr, gotErr := json.Unmarshal(text, &want), record.ParseJSON(text, &got)
		if (wantErr == nil) != (gotErr == nil) || wantErr == nil && !reflect.DeepEqual(got, want) {
			t.Errorf("%q gives %+v, %v; want %+v, %v", text, got, gotErr, want, wantErr)
		}
	})
}
