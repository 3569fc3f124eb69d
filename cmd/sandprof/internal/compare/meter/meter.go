// Package meter measures, from the host, the sandboxes that this process has started, and ends what they leave.
package meter

// Memory is in bytes, by part.
type Memory map[string]int64

// Target says which instances are alive.
type Target struct {
	IDs []string
	// External ones may have been handed to a daemon. If they are Named, they are then looked for by their IDs.
	External, Named bool
}
