package window

// graft gives the windows of other senders their place among the agents'.
func graft(windows []*Window) []*Window { return windows }
