package report

// Snapshots is what a sandbox's checkpoints cost, and the branches that were restored from them.
type Snapshots struct{}

func (h *history) snapshots() Snapshots { return Snapshots{} }

func (s *Sandbox) snapshotSection(int) []string { return nil }
