// Package ring keeps windows in a folder of bounded size.
package ring

import "github.com/sandprof/sandprof/window/internal/record"

// Scanner finds records.
type Scanner = record.Scanner
