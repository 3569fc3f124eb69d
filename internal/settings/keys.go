package settings

import (
	"slices"
	"strconv"
	"strings"
)

// allKeys lists the flags of every command, since one file serves them all.
const allKeys = "out export id label idle-window max-disk rate cpu-budget no-cpu-timers pid quiet " +
	"endpoint protocol compression signals header ca-file client-cert client-key proxy timeout " +
	"pyroscope pyroscope-user pyroscope-password pyroscope-tenant pyroscope-header serve token provider tier deadline traceparent " +
	"checkpoints no-python-hook no-node-hook no-jvm no-perf no-ebpf ptrace go-pprof uploads trace for whole-sandbox " + // sandprof-agent
	"data listen ingest watch read-token write-token tls-cert tls-key detail retention max-data probe wasm ebpf vsock-port poll " +
	"clickhouse clickhouse-password metrics-label forward forward-protocol forward-every " + // sandprof collect
	"sandboxes max-windows max-time life ramp busy own-code tasks job seed backfill batch senders " + // sandprof load
	"json html sandbox unit as-sandbox fleet node-memory node-cores oom-risk density-on task-label " + // sandprof report
	"price vcpus memory disk bill csv what-if concurrency max-cpu max-memory max-sandbox-memory max-cost cost " + // cost
	"tiers launcher launcher-cleanup repeats starts checkpoint-at run-timeout exit-code kernel accel vm-memory vm-cpus chart " + // sandprof compare
	"type format output lines diff normalize from to base-sandbox base-from base-to " +
	"tool phase branch base-label base-tool base-phase base-branch" // sandprof flamegraph

// IsKey reports whether a config file may hold name. Each command's tests
// check this for its flags, so that no command refuses another's settings.
func IsKey(name string) bool { return slices.Contains(strings.Fields(allKeys), name) }

// Nearest returns the name that word is most likely a slip for, or "".
func Nearest(word string, names []string) string {
	word = strings.ToLower(word)
	best, least := "", 2+len(word)/6
	for _, name := range names {
		distance := editDistance(word, name)
		if min(len(word), len(name)) >= 3 && (strings.Contains(name, word) || strings.HasPrefix(word, name)) {
			distance = min(distance, 1)
		}
		if distance < least {
			best, least = name, distance
		}
	}
	return best
}

// editDistance counts the insertions, deletions, changes and swaps from a to b.
func editDistance(a, b string) int {
	before, above, row := make([]int, len(b)+1), make([]int, len(b)+1), make([]int, len(b)+1)
	for j := range row {
		row[j] = j
	}
	for i := range len(a) {
		before, above, row = above, row, before
		row[0] = i + 1
		for j := range len(b) {
			row[j+1] = min(row[j], above[j+1], above[j]) + 1
			if a[i] == b[j] {
				row[j+1] = min(row[j+1], above[j])
			}
			if i > 0 && j > 0 && a[i] == b[j-1] && a[i-1] == b[j] {
				row[j+1] = min(row[j+1], before[j-1]+1)
			}
		}
	}
	return row[len(b)]
}

// printable escapes what would break a one-line message.
func printable(text string) string {
	quoted := strconv.Quote(text)
	return quoted[1 : len(quoted)-1]
}
