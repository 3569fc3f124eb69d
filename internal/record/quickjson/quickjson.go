// Package quickjson halves the time in which a program that imports it reads a record's JSON.
// The parser is the standard library's next one, with the present one's rules.
package quickjson

import (
	json "github.com/go-json-experiment/json/v1"

	"github.com/sandprof/sandprof/internal/record"
)

func init() { record.ParseJSON = json.Unmarshal }
