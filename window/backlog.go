package window

// Backlog is what one export has yet to send of one stream, as an output folder tells it.
type Backlog struct {
	Export, Stream string
	// The windows from Next until End wait.
	Next, End uint64
	// Dropped counts those that the export gave up on, and that no window's Totals show.
	Dropped uint64
}

// Waiting is the number of windows that wait.
func (b Backlog) Waiting() uint64 { return b.End - b.Next }
