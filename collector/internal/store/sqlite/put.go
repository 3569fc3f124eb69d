package sqlite

import (
	"cmp"
	"encoding/json"
	"hash/maphash"
	"maps"

	"github.com/sandprof/sandprof/collector/internal/store"
	"github.com/sandprof/sandprof/window"
)

const blockLength, mostKnown = store.BlockLength, 1 << 15

func (w *writer) put(e *store.Entry) (fresh bool) {
	head := e.Head
	start := int64(e.Start())
	finish := start + int64(head.Wall)
	name := streamName{e.Sandbox, head.Stream}
	stream := w.stream(name)
	if stream != nil && w.holds(stream.key, head) || w.heldElsewhere(stream, head) {
		return false
	} else if stream == nil {
		stream = w.addStream(name, start, int64(e.Received))
	}
	w.exec("INSERT INTO windows (stream, seq, next_seq, start, finish, skew, received, rolls, ids, record) VALUES (?, ?, ?, ?, ?, ?, ?, ?, ?, ?)",
		stream.key, int64(head.Seq), int64(head.NextSeq()), start, finish, int64(e.Skew), int64(e.Received), e.Rolls(), head.ID[:], e.Record)
	w.exec(`UPDATE sandboxes SET start = min(start, ?), finish = max(finish, ?), last_received = max(last_received, ?), bytes = bytes + ?,
		latest = last_insert_rowid(), revision = revision + 1 WHERE key = ?`,
		start, finish, int64(e.Received), len(e.Record), stream.sandbox)
	w.describe(stream, head)
	return true
}

// holds reports whether a window is there already: itself, inside a block, or as all the parts of the block that it is.
func (w *writer) holds(stream int64, head *window.Window) bool {
	seq, next := int64(head.Seq), int64(head.NextSeq())
	has := func(seq int64, id window.ID) bool {
		return w.row("SELECT 1 FROM windows WHERE stream = ?1 AND seq BETWEEN ?2 AND ?3 AND next_seq > ?3 AND instr(ids, ?4)",
			[]any{stream, seq - blockLength, seq, id[:]}, new(int))
	}
	if found := has(seq, head.ID); found || head.Merged == 0 {
		return found
	}
	var covered int64
	w.row(`SELECT coalesce(sum(min(next_seq, ?3) - max(seq, ?2)), 0) FROM windows WHERE stream = ?1 AND seq BETWEEN ?2 - ?4 AND ?3 - 1 AND next_seq > ?2`,
		[]any{stream, seq, next, blockLength}, &covered)
	return covered == next-seq && has(next-1, head.Tip)
}

// heldElsewhere finds a window under another sandbox: clones share one, and a second way in may give another name.
// Thousands of clones can share a stream, so it looks only for a window that follows none of its own sandbox's.
func (w *writer) heldElsewhere(known *knownStream, head *window.Window) bool {
	seq := int64(head.Seq)
	if known != nil && w.row("SELECT 1 FROM windows WHERE stream = ? AND seq <= ? LIMIT 1", []any{known.key, seq}, new(int)) {
		return false
	}
	return head.Foreign == "" && head.Host == nil && w.row(`SELECT 1 FROM streams s JOIN windows w ON w.stream = s.key
		WHERE s.name = ?1 AND w.seq BETWEEN ?2 AND ?3 AND w.next_seq > ?3 AND instr(w.ids, ?4)`, []any{head.Stream, seq - blockLength, seq, head.ID[:]}, new(int))
}

type streamName struct{ sandbox, stream string }

type knownStream struct {
	key, sandbox int64
	// described is the hash of the description that was last written.
	described uint64
}

// stream is nil if the store has no such one.
func (w *writer) stream(name streamName) *knownStream {
	if len(w.streams) >= mostKnown {
		clear(w.streams)
	}
	if w.streams[name] == nil {
		known := &knownStream{}
		if w.row("SELECT s.key, b.key FROM sandboxes b JOIN streams s ON s.sandbox = b.key WHERE b.id = ? AND s.name = ?", []any{name.sandbox, name.stream}, &known.key, &known.sandbox) {
			w.streams[name] = known
		}
	}
	return w.streams[name]
}

func (w *writer) addStream(name streamName, start, received int64) *knownStream {
	known := &knownStream{}
	if !w.row("SELECT key FROM sandboxes WHERE id = ?", []any{name.sandbox}, &known.sandbox) {
		w.row("INSERT INTO sandboxes (id, start, finish, first_received, last_received) VALUES (?1, ?2, ?2, ?3, ?3) RETURNING key",
			[]any{name.sandbox, start, received}, &known.sandbox)
	}
	w.row("INSERT INTO streams (sandbox, name) VALUES (?, ?) RETURNING key", []any{known.sandbox, name.stream}, &known.key)
	w.streams[name] = known
	return known
}

var seed = maphash.MakeSeed()

func (w *writer) describe(stream *knownStream, head *window.Window) {
	text, err := json.Marshal(head.Sandbox)
	hash := maphash.Bytes(seed, text)
	if w.fail(err); hash == stream.described {
		return
	}
	stream.described = hash
	query := "UPDATE sandboxes SET inside = ? WHERE key = ?"
	if head.Host != nil {
		query = "UPDATE sandboxes SET outside = ? WHERE key = ?"
	} else if head.Foreign != "" {
		// An agent knows more.
		query = "UPDATE sandboxes SET inside = iif(inside = '{}', ?, inside) WHERE key = ?"
	}
	w.exec(query, string(text), stream.sandbox)
	var labels int
	if w.row("SELECT count(*) FROM labels WHERE sandbox = ?", []any{stream.sandbox}, &labels); labels < store.MostLabels || head.Host != nil {
		for name, value := range head.Sandbox.Labels {
			w.exec("INSERT OR IGNORE INTO labels (sandbox, name, value) VALUES (?, ?, ?)", stream.sandbox, name, value)
		}
	}
}

// description believes the host over the guest.
func description(id, inside, outside string) window.Sandbox {
	var guest, host window.Sandbox
	// We wrote both.
	_, _ = json.Unmarshal([]byte(inside), &guest), json.Unmarshal([]byte(outside), &host)
	labels := map[string]string{}
	maps.Copy(labels, guest.Labels)
	maps.Copy(labels, host.Labels)
	return window.Sandbox{
		ID: id, Tier: cmp.Or(host.Tier, guest.Tier), Runtime: cmp.Or(host.Runtime, guest.Runtime), Provider: cmp.Or(host.Provider, guest.Provider),
		Labels: labels, CPUs: cmp.Or(host.CPUs, guest.CPUs),
	}
}
